"""A council's use of the repository that its evidence comes from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from moot.errors import UsageError
from moot.evidence.repository import repository_root, reviewed_tree
from moot.requests.council import CouncilRequest
from moot.runs.earlier import stored_council
from moot.runs.job import Job
from moot_actors.calls.blinding import Blinder
from moot_actors.calls.members import Seat
from moot_actors.council.checked import FollowUp
from moot_actors.council.exploring import Exploration
from moot_actors.council.fact_check import FactChecking
from moot_actors.council.places import PlaceFinder
from moot_actors.council.results import CouncilResult, Finding
from moot_actors.council.split import Scope


@dataclass(frozen=True)
class ReviewedRepository:
    job: Job[CouncilRequest]
    root: Path
    earlier: Sequence[Finding]
    checks_facts: bool

    @classmethod
    async def of(cls, job: Job[CouncilRequest], checks_facts: bool) -> Self:
        """Raises `UsageError` outside a repository."""
        if (root := await repository_root(job.services.project)) is None:
            raise UsageError("--fact-check and --explore read a git checkout, and this folder is not in one.")
        since = job.request.since
        return cls(
            job,
            root,
            (await stored_council(job.services, since, by_a_council=True)).findings if since else (),
            checks_facts,
        )

    @property
    def readers(self) -> str | None:
        """Return who may read it, for the approval."""
        who = ["the members"] * self.job.request.explore + [
            "a fact check by one of the members"
        ] * self.checks_facts
        return " and ".join(who) or None

    def exploration(self, sharers: int) -> Exploration | None:
        tree = reviewed_tree(self.root, self._exclude)
        return Exploration(tree, self.job.headroom, sharers) if self.job.request.explore else None

    def follow_up(self, seats: Sequence[Seat], scopes: Sequence[Scope]) -> FollowUp:
        job = self.job
        places = PlaceFinder(
            tree=reviewed_tree(self.root, self._exclude),
            secrets=job.run.secrets,
            spans=job.evidence.spans,
            prefix=str(job.services.project.relative_to(self.root)),
        )

        def checking(council: CouncilResult) -> FactChecking | None:
            answered = {member.id for member in council.members if member.status == "ok"}
            able = [seat for seat in seats if seat.id in answered or not council.members]
            if not able or council.status == "spend_exhausted":
                job.run.note("The findings are unchecked, since no member was left to check them.")
                return None
            return FactChecking(
                run=job.run,
                places=places,
                headroom=job.headroom,
                seat=min(able, key=lambda seat: bool(seat.member.command)),
                blinder=Blinder(seat.member for seat in seats),
                evidence=[scope.brief.text for scope in scopes],
            )

        dismissed = job.services.state.dismissals.of(self.root)
        return FollowUp(
            places=places,
            checking=checking if self.checks_facts else None,
            earlier=self.earlier,
            dismissed=dismissed,
        )

    @property
    def _exclude(self) -> list[str]:
        return [*self.job.config.modes.council.exclude, *self.job.request.exclude]
