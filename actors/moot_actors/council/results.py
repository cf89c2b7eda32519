"""What a council returns."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, get_args

from moot_actors.calls.members import Seat
from moot_actors.kernel.results import EnsembleResult, MemberOutcome, Status
from moot_records import Record

CouncilKind = Literal["review", "design"]
Severity = Literal["high", "medium", "low"]
Tier = Literal["consensus", "majority", "minority", "singleton"]
CheckStatus = Literal["confirmed", "preexisting", "harmless", "refuted", "unclear"]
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

ISSUES_ASKED_FOR = 20


class Source(Record):
    """A finding as one member wrote it."""

    member: str
    summary: str
    severity: Severity
    category: str
    location: str | None = None
    suggested_fix: str | None = None


class Rejection(Record):
    """A member's reason, in a debate, for disagreeing with another's finding."""

    member: str
    reason: str


class FactCheck(Record):
    """What a checker found when it tried to prove or disprove a finding from the code."""

    status: CheckStatus
    """`preexisting` is a real fault that is older than the change. `harmless` is true, but does no harm."""
    reason: str
    path: str | None = None
    quote: str | None = None
    """Unless the status is `unclear`, Moot has verified that this text is in that file."""
    claimed: CheckStatus | None = None
    """What the checker answered, if its quote did not hold up and the status became `unclear`."""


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
    """How many members were asked."""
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
    found_by: str | None = None
    """The pass of `--thorough` that raised it. It then has no support, and counts only once confirmed."""

    @property
    def is_confirmed(self) -> bool:
        return self._check_status == "confirmed"

    @property
    def is_cleared(self) -> bool:
        """Tell whether the fact check found that it is no reason to stop the change."""
        return self._check_status in ("refuted", "harmless", "preexisting")

    @property
    def stands(self) -> bool:
        """Tell whether it counts: it is not dismissed or cleared, and is confirmed if a pass raised it."""
        if self.found_by:
            return self.is_confirmed
        return self.state != "dismissed" and not self.is_cleared

    @property
    def is_disputed(self) -> bool:
        """Tell whether every member raised it and the fact check cleared it. One model cannot settle that."""
        return self.tier == "consensus" and self.is_cleared

    @property
    def is_unchecked(self) -> bool:
        """Tell whether the fact check gave no answer on it, or called it real without valid proof."""
        if self.state == "dismissed":
            return False
        return self.fact_check is None or self.fact_check.claimed in ("confirmed", "preexisting")

    @property
    def is_followed(self) -> bool:
        """Tell whether a later review with `--since` takes it over."""
        return self.stands or self.is_disputed or self.is_unchecked or self.state == "dismissed"

    @property
    def _check_status(self) -> CheckStatus | None:
        return self.fact_check.status if self.fact_check and self.state != "dismissed" else None


class EarlierFinding(Record):
    """What has become of a finding of the review that `--since` names."""

    fingerprint: str
    status: Literal["fixed", "open", "dismissed"]
    summary: str
    location: str | None = None
    reason: str


class FactChecker(Record):
    status: Literal["disabled", "not_needed", "ok", "failed", "skipped"] = "disabled"
    """It is `failed` or `skipped` if that happened to any of its calls. The others' answers still count."""
    member: str | None = None
    error: str | None = None


class ReviewPass(Record):
    """One of the narrow reviewers of `--thorough`."""

    name: str
    status: Literal["ok", "failed", "skipped"]
    member: str | None = None
    error: str | None = None
    raised: int = 0
    """How many findings it raised, including those that others had raised too."""


class Reviewed(Record):
    """What a later review with `--since` does not need to read again."""

    base: str
    hunks: list[str]
    """A digest of each hunk."""
    head: str | None = None
    """The commit that was checked out."""
    thorough: bool = False
    """Whether the passes of `--thorough` have read these hunks too."""
    files: dict[str, str] = {}
    """A digest of each changed file's diff."""


class CouncilMember(MemberOutcome):
    overall: str | None = None
    """Its own overall answer."""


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
    """The council of one part of a split diff."""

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
    passes: list[ReviewPass] = []
    """Empty without `--thorough`."""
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
    def is_complete(self) -> bool:
        """Tell whether every member and pass answered, and the findings were grouped as configured."""
        is_grouped = self.clerk.status not in ("failed", "skipped")
        has_all_passes = all(each.status == "ok" for each in self.passes)
        return self.status == "ok" and not self.missing_answers and is_grouped and has_all_passes

    def answered(self, seats: Sequence[Seat]) -> list[Seat]:
        """Return those of the seats that gave a review."""
        answered = {member.id for member in self.members if member.status == "ok"}
        return [seat for seat in seats if seat.id in answered]

    def members_with_full_lists(self, severity: Severity = "low") -> list[str]:
        """Return those that used up their list on findings this severe, and so may have held one back."""
        raised: Counter[tuple[str, int | None]] = Counter()
        for finding in self.findings:
            for source in finding.sources:
                if source.member in finding.members and severity_rank(source.severity) <= severity_rank(
                    severity
                ):
                    raised[source.member, finding.part] += 1
        return list(
            dict.fromkeys(member for (member, _), count in raised.items() if count >= ISSUES_ASKED_FOR)
        )

    @property
    def lacks_quorum(self) -> bool:
        """Tell whether it, or any part of it, had too few answers for a quorum."""
        return self.low_coverage or any(part.low_coverage for part in self.parts)


def severity_rank(severity: Severity) -> int:
    """Return 0 for the most severe, so that sorting puts it first."""
    return get_args(Severity).index(severity)


def tier_rank(tier: Tier) -> int:
    """Return 0 for the strongest."""
    return get_args(Tier).index(tier)
