"""A council's answers so far, and the result that follows from them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from moot_actors.calls.blinding import Blinder
from moot_actors.calls.panel import Round
from moot_actors.council.issue_index import IssueIndex, Wording
from moot_actors.council.results import (
    Chairman,
    Clerk,
    CouncilMember,
    CouncilResult,
    Debate,
    Finding,
    Rejection,
    Source,
)
from moot_actors.council.review import Brief, DebateReview, Review
from moot_actors.council.tiers import quorum
from moot_actors.kernel.results import Status


@dataclass
class CouncilState:
    brief: Brief
    blinder: Blinder
    rounds: list[Round[Review]]
    """The first is the independent one."""
    issue_index: IssueIndex = field(default_factory=IssueIndex)
    clerk: Clerk = field(default_factory=Clerk)
    debate: Debate = field(default_factory=Debate)
    chairman: Chairman = field(default_factory=Chairman)
    chairman_unaffordable: bool = False
    _clerk_has_grouped: bool = False

    @property
    def attempted(self) -> int:
        return len(self.rounds[0].asked)

    @property
    def reviews(self) -> dict[str, Review]:
        """Each member's latest answer."""
        return {member: review for round in self.rounds for member, review in round.answers.items()}

    @property
    def held(self) -> list[Source]:
        """The findings in each member's latest answer."""
        return [
            issue.by(member, self.blinder.restore)
            for member, review in self.reviews.items()
            for issue in review.issues
        ]

    @property
    def spend_exhausted(self) -> bool:
        return self.chairman_unaffordable or any(round.spend_exhausted for round in self.rounds)

    def enter_new_wordings(self) -> bool:
        """Put what members now hold into the index, and say whether that brought a new wording."""
        known = len(self.issue_index.wordings)
        self.issue_index = self.issue_index.with_sources(self.held, len(self.rounds) - 1)
        if len(self.issue_index.wordings) == known:
            return False
        if self.clerk.status != "disabled":
            self.clerk = Clerk(status="skipped")
        return True

    def regroup(self, groups: Iterable[Iterable[Wording]]) -> None:
        self.issue_index = self.issue_index.grouped(groups)
        self._clerk_has_grouped = True

    def findings(self) -> list[Finding]:
        """Return the findings now. Those that the clerk has not grouped are grouped by their words."""
        self.enter_new_wordings()
        if self.issue_index.has_new_wordings:
            self.issue_index = self.issue_index.grouped_locally(keep_issues=self._clerk_has_grouped)
        evidence = (
            ""
            if self.brief.explores
            else f"{self.brief.question}\n{self.brief.context}{self.brief.background}"
        )
        findings = self.issue_index.findings(self.held, len(self.reviews), self.attempted, evidence)
        return [each.model_copy(update={"rejections": self._rejections(each)}) for each in findings]

    def _rejections(self, finding: Finding) -> list[Rejection]:
        """Return the latest reason of each member that rejected the finding and does not hold it now."""
        reasons = {
            member: objection.reason
            for round in self.rounds
            for member, review in round.answers.items()
            for objection in (review.rejections if isinstance(review, DebateReview) else ())
            if objection.id == finding.id and member not in finding.members
        }
        return [
            Rejection(member=member, reason=self.blinder.restore(reason))
            for member, reason in reasons.items()
        ]

    def result(self, run_id: str, families: int) -> CouncilResult:
        reviews, needed = self.reviews, quorum(self.attempted)
        findings = self.findings()
        status, message = self._verdict(len(reviews), needed)
        return CouncilResult(
            run_id=run_id,
            status=status,
            message=message,
            question=self.brief.question,
            kind=self.brief.kind,
            attempted_members=self.attempted,
            successful_members=len(reviews),
            quorum=needed,
            low_coverage=2 <= len(reviews) < needed,
            families=families,
            members=[
                CouncilMember(
                    **outcome.model_dump(exclude={"value"}),
                    overall=reviews[outcome.id].overall if outcome.id in reviews else None,
                )
                for outcome in self.rounds[0].outcomes
            ],
            findings=findings,
            clerk=self.clerk,
            debate=self.debate,
            chairman=self.chairman,
        )

    def _verdict(self, successes: int, needed: int) -> tuple[Status, str]:
        answered = f"{successes} of {self.attempted} members answered"
        if self.spend_exhausted:
            return "spend_exhausted", f"The spend cap was reached. {answered}."
        if successes < 2:
            return "incomplete", f"{answered}, and agreement needs at least two."
        if self.debate.stop_reason == "prompt_too_large":
            return (
                "incomplete",
                f"{answered}, but the debate stopped early because its next prompt was too large.",
            )
        if successes < needed:
            return "ok", f"Low coverage: {answered}, and consensus needs a quorum of {needed}."
        return "ok", f"{answered}."
