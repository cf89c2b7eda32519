"""What a member is asked, and the shape of its answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from moot_actors.calls.prompts import Prompt, fenced, with_context
from moot_actors.calls.replies import clipped
from moot_actors.council.results import ISSUES_ASKED_FOR, CouncilKind, Severity, Source
from moot_records import Record

MAX_ISSUES = 100

# Any other word counts as high, so that no severe finding slips under a gate.
_SEVERITIES: dict[str, Severity] = {
    **dict.fromkeys(("medium", "med", "moderate", "normal", "warning", "warn", "p2"), "medium"),
    **dict.fromkeys(("low", "minor", "trivial", "nit", "nitpick", "info", "informational"), "low"),
    **dict.fromkeys(("suggestion", "note", "p3", "p4"), "low"),
}

_ROLES: dict[CouncilKind, str] = {
    "review": (
        "You are one of several independent reviewers. Report defects: wrong behaviour, security holes, "
        "lost data, races, missing error handling and missing tests."
    ),
    "design": (
        "You are one of several independent critics of a design. Report weaknesses: unmet requirements, "
        "failure modes, costly trade-offs, limits of scale and simpler alternatives."
    ),
}
_MANNER = (
    "Raise each issue once, as its own entry, the most severe first "
    f"and {ISSUES_ASKED_FOR} at most. State what is wrong and why it matters in a sentence or two, and quote "
    "code only as it stands, in backticks. Where there is nothing to raise, give an empty list. Do not say "
    "who you are."
)
SEVERITY_SCALE = (
    "Severity is high for a wrong result, a crash, lost data or a security hole in realistic use; medium if "
    "that takes unusual conditions; and otherwise low."
)
_BACKGROUND = (
    "What follows is not under review. It is the code around the change, and the project's rules "
    "from before the change. Use it to see what the change breaks, and whether it keeps those rules."
)


def _as_text(value: Any) -> Any:
    """For a location such as {"file": "a.py", "line": 3}, and a fix given in steps."""
    if isinstance(value, dict):
        return ":".join(str(part) for part in value.values() if part is not None)
    return "; ".join(str(_as_text(part)) for part in value) if isinstance(value, list) else value


class Issue(Record):
    severity: Severity
    category: Annotated[str, clipped(60)]
    """A word such as correctness, security, performance or testing."""
    summary: Annotated[str, Field(min_length=1), clipped(2_000)]
    location: Annotated[str | None, clipped(300)] = None
    """path:line, where there is one."""
    suggested_fix: Annotated[str | None, clipped(2_000)] = None

    @model_validator(mode="before")
    @classmethod
    def _normalise(cls, raw: Any) -> Any:
        if not isinstance(raw, dict):
            return raw
        severity = _SEVERITIES.get(str(raw.get("severity")).strip().lower(), "high")
        joined = {name: _as_text(raw[name]) for name in ("location", "suggestedFix") if name in raw}
        return {**raw, **joined, "severity": severity, "category": raw.get("category") or "general"}

    def by(self, member: str, restore: Callable[[str], str]) -> Source:
        """`restore` puts names back into words that were copied from a debate's anonymous synthesis."""
        return Source(
            member=member,
            summary=restore(self.summary),
            severity=self.severity,
            category=restore(self.category),
            location=restore(self.location) if self.location else None,
            suggested_fix=restore(self.suggested_fix) if self.suggested_fix else None,
        )


class Review(Record):
    overall: Annotated[str, clipped(4_000)]
    """Your answer to the question, in a few sentences."""
    issues: list[Issue]

    @model_validator(mode="before")
    @classmethod
    def _normalise(cls, raw: Any) -> Any:
        if not isinstance(raw, dict):
            return raw
        for key, value in raw.items():
            entries = value if key != "issues" and isinstance(value, list) else []
            if any(isinstance(entry, dict) and "severity" in entry for entry in entries):
                raise ValueError("it has findings outside of issues")
        return {**raw, "overall": raw.get("overall") or ""}


class Objection(Record):
    id: Annotated[str, clipped(20)]
    reason: Annotated[str, clipped(1_000)]


class DebateReview(Review):
    rejections: Annotated[list[Objection], BeforeValidator(lambda given: given or [])] = Field(
        default=[], max_length=MAX_ISSUES
    )
    """The findings of others that you hold to be wrong, each by its id and with your reason."""


def check_review(review: Review) -> None:
    if len(review.issues) > MAX_ISSUES:
        raise ValueError(f"it has {len(review.issues)} issues, and the limit is {MAX_ISSUES}")
    if not review.issues and not review.overall:
        raise ValueError("it says nothing")


@dataclass(frozen=True)
class Brief:
    """Everything that is sent to the members."""

    question: str
    context: str = ""
    kind: CouncilKind = "review"
    background: str = ""
    """What Moot has added to help with reading a diff."""
    explores: bool = False
    debated: bool = False
    """Whether rounds of debate may follow. All rounds then begin alike, so that providers can cache that."""

    @property
    def text(self) -> str:
        text = with_context("Question", self.question, self.context)
        return (
            f"{text}\n\n{_BACKGROUND}\n{fenced('BACKGROUND', self.background)}" if self.background else text
        )

    def prompt(self, addition: str = "") -> Prompt[Review]:
        """An addition makes it a debate round's prompt, which still starts with the first round's text."""
        sources = (
            "You may read the repository." if self.explores else "You have only the question and the context."
        )
        return Prompt(
            name="review",
            reply=DebateReview if addition or self.debated else Review,
            instructions=f"{_ROLES[self.kind]} {sources} {_MANNER}",
            text=self.text + addition,
            check=check_review,
            shared=len(self.text) if self.debated else 0,
        )
