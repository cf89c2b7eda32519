"""What a council returns."""

from typing import Literal, get_args

from moot_actors.kernel.results import EnsembleResult, MemberOutcome, Status
from moot_records import Record

CouncilKind = Literal["review", "design"]
Severity = Literal["high", "medium", "low"]
Tier = Literal["consensus", "majority", "minority", "singleton"]
StopReason = Literal[
    "not_requested",
    "converged",
    "unchanged",
    "max_rounds",
    "too_few_members",
    "prompt_too_large",
    "spend_exhausted",
    "cancelled",
]


class Source(Record):
    """A finding as one member wrote it."""

    member: str
    summary: str
    severity: Severity
    category: str
    location: str | None = None
    suggested_fix: str | None = None


class Rejection(Record):
    """A member's reason, in a debate, for not holding another's finding."""

    member: str
    reason: str


class FactCheck(Record):
    """What a checker found when it tried to prove or disprove a finding from the code."""

    status: Literal["confirmed", "refuted", "unclear"]
    reason: str
    path: str | None = None
    quote: str | None = None
    """Unless the status is `unclear`, Moot has seen that this stands in that file."""


class CodePlace(Record):
    """A place that exists in the reviewed tree."""

    path: str
    """From the repository's root."""
    first: int | None = None
    last: int | None = None
    code: str = ""
    """The lines from `first` on, without secrets, as far as they are shown."""
    in_diff: bool = False
    """Whether those lines lie within one hunk of the diff."""


class Finding(Record):
    """One issue, however many members raised it."""

    id: str
    """Stays the same across rounds."""
    tier: Tier
    support: int
    """The distinct members that raised it."""
    attempted: int
    """What support is shown against."""
    first_round_support: int
    """Support before any debate, which alone was independent."""
    members: list[str]
    severity: Severity
    category: str
    location: str | None = None
    summary: str
    suggested_fix: str | None = None
    ungrounded: bool = False
    """Whether it quotes code that is not in the context."""
    sources: list[Source]
    part: int | None = None
    """The part of a split diff that it was found in."""
    fact_check: FactCheck | None = None
    place: CodePlace | None = None
    """Its location, where that was looked up and found."""
    location_missing: bool = False
    """Whether the file or the line that it names does not exist."""
    rejections: list[Rejection] = []
    fingerprint: str = ""
    """It stays the same in later reviews that are made with `--since`."""
    state: Literal["new", "open", "dismissed"] = "new"
    """`open` was found by an earlier review too."""

    @property
    def is_confirmed(self) -> bool:
        return self.stands and self.fact_check is not None and self.fact_check.status == "confirmed"

    @property
    def stands(self) -> bool:
        """Tell whether it is neither refuted nor dismissed."""
        return self.state != "dismissed" and not (self.fact_check and self.fact_check.status == "refuted")

    @property
    def is_disputed(self) -> bool:
        """Tell whether every member raised it and the fact check refuted it. One model cannot settle that."""
        return self.tier == "consensus" and self.state != "dismissed" and not self.stands


class EarlierFinding(Record):
    """What has become of a finding of the review that `--since` names."""

    fingerprint: str
    status: Literal["fixed", "open", "dismissed"]
    summary: str
    location: str | None = None
    reason: str


class FactChecker(Record):
    status: Literal["disabled", "not_needed", "ok", "failed", "skipped"] = "disabled"
    member: str | None = None
    error: str | None = None


class Reviewed(Record):
    """What a later review with `--since` need not read again."""

    base: str
    hunks: list[str]
    """A digest of each."""


class CouncilMember(MemberOutcome):
    overall: str | None = None
    """Its own summing up."""


class Debate(Record):
    rounds_run: int = 0
    stop_reason: StopReason = "not_requested"


class Chairman(Record):
    status: Literal["disabled", "ok", "failed", "skipped"] = "disabled"
    member: str | None = None
    verdict: str | None = None
    recommended_actions: list[str] = []
    dissent: list[str] = []
    error: str | None = None


class Clerk(Record):
    """How the final findings were grouped. Unless it is `ok`, they were grouped locally."""

    status: Literal["disabled", "not_needed", "ok", "failed", "skipped"] = "disabled"
    member: str | None = None
    error: str | None = None


class Part(Record):
    """One of the scoped councils of a split diff."""

    number: int
    hunks: list[str]
    """What it was shown, each as `path:first-last`, or `path` for a change without lines."""
    characters: int
    status: Status
    message: str
    low_coverage: bool = False
    members: list[CouncilMember] = []


class LeftOut(Record):
    """A file with text that members did not see."""

    path: str
    reason: str
    excluded: bool = False
    """Whether the user asked for that. If not, a gate cannot pass."""


class CouncilResult(EnsembleResult):
    tool: Literal["council"] = "council"
    question: str
    kind: CouncilKind = "review"
    left_out: list[LeftOut] = []
    attempted_members: int = 0
    successful_members: int = 0
    quorum: int = 0
    low_coverage: bool = False
    """Two or more members answered, but fewer than quorum."""
    families: int = 0
    """How many model families answered."""
    members: list[CouncilMember] = []
    findings: list[Finding] = []
    """By tier, then severity, then support."""
    clerk: Clerk = Clerk.model_construct()
    debate: Debate = Debate.model_construct()
    chairman: Chairman = Chairman.model_construct()
    fact_checker: FactChecker = FactChecker.model_construct()
    since: str | None = None
    earlier: list[EarlierFinding] = []
    reviewed: Reviewed | None = None
    parts: list[Part] = []
    """Empty unless the diff was split."""

    @property
    def unread(self) -> list[LeftOut]:
        """Return the files that were left out although no one excluded them."""
        return [file for file in self.left_out if not file.excluded]

    @property
    def missing_answers(self) -> int:
        """Return how many members were asked and gave no review, in the part where most did not."""
        in_parts = [sum(member.status != "ok" for member in part.members) for part in self.parts]
        return max([self.attempted_members - self.successful_members, *in_parts])

    @property
    def lacks_quorum(self) -> bool:
        """Tell whether it, or any part of it, heard fewer members than quorum."""
        return self.low_coverage or any(part.low_coverage for part in self.parts)


def severity_rank(severity: Severity) -> int:
    """Return 0 for the gravest, so that sorting puts it first."""
    return get_args(Severity).index(severity)
