"""A council's use of the repository that its evidence comes from."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from moot.errors import UsageError
from moot.evidence.dependencies import dependency_trees
from moot.evidence.items import matcher
from moot.evidence.repository import base_tree, main_checkout, repository_root, reviewed_tree
from moot.evidence.selecting import HunkSelector
from moot.requests.council import CouncilRequest
from moot.runs.earlier import earlier_review, names_a_file
from moot.runs.job import Job
from moot_actors.calls.blinding import Blinder
from moot_actors.calls.members import Seat
from moot_actors.calls.prompt_budget import fitting
from moot_actors.council.exploring import Exploration, ThoroughReview
from moot_actors.council.fact_check import FactChecking, ReviewTrees
from moot_actors.council.follow_up import FollowUp
from moot_actors.council.places import PlaceFinder
from moot_actors.council.results import CouncilResult, Finding
from moot_actors.council.review import Brief
from moot_actors.council.split import Scope

# Of the fact checker's evidence, at most this much goes to the caller's own context, and again to background.
_SHARE_BESIDE_HUNKS = 0.2


@dataclass(frozen=True)
class ReviewedRepository:
    job: Job[CouncilRequest]
    root: Path
    trees: ReviewTrees
    earlier: CouncilResult | None
    checks_facts: bool

    @classmethod
    async def of(cls, job: Job[CouncilRequest], checks_facts: bool) -> Self:
        """Raises `UsageError` outside a repository."""
        project, reviewed = job.services.project, job.evidence.reviewed
        if (root := await repository_root(project)) is None:
            raise UsageError(
                "--fact-check, --explore and --thorough read a git checkout, and this folder is not in one."
            )
        exclude = [*job.config.modes.council.exclude, *job.request.exclude]
        # A temporary worktree has nothing installed, so the checkout that it was made from is tried too.
        folders = list(dict.fromkeys([project, root, await main_checkout(root)]))
        trees = ReviewTrees(
            reviewed=reviewed_tree(root, exclude),
            base=base_tree(root, reviewed.base, exclude) if reviewed else None,
            dependencies=dependency_trees(folders, os.environ, matcher(exclude)) if checks_facts else {},
        )
        earlier = await earlier_review(job.services, job.request) if job.request.since else None
        return cls(job, root, trees, earlier, checks_facts)

    @property
    def readers(self) -> str | None:
        """Return who may read it, for the approval."""
        who = []
        if self.job.request.explore:
            who.append("the members")
        if self.job.request.thorough:
            who.append("the passes of --thorough")
        if self.checks_facts:
            who.append("a fact check by one of the members")
        also = ", with the source of its installed dependencies" if self.trees.dependencies else ""
        return " and ".join(who) + also if who else None

    def exploration(self, sharers: int) -> Exploration | None:
        if not self.job.request.explore:
            return None
        return Exploration(self.trees.reviewed, self.job.headroom, sharers)

    def thorough_review(self, briefs: Sequence[Brief]) -> ThoroughReview:
        return ThoroughReview(
            run_context=self.job.run,
            trees=self.trees.by_name,
            legend=self.trees.legend,
            briefs=briefs,
            headroom=self.job.headroom,
        )

    def follow_up(self, seats: Sequence[Seat], scopes: Sequence[Scope]) -> FollowUp:
        job = self.job
        places = PlaceFinder(
            tree=self.trees.reviewed,
            secrets=job.run.secrets,
            spans=job.evidence.spans,
            prefix=str(job.services.project.relative_to(self.root)),
        )

        def checking(council: CouncilResult) -> FactChecking | None:
            able = council.answered(seats) if council.members else seats
            if not able or council.status == "spend_exhausted":
                job.run.note("The findings are unchecked, since no member was left to check them.")
                return None
            return FactChecking(
                run=job.run,
                seat=min(able, key=lambda seat: bool(seat.member.command)),
                places=places,
                trees=self.trees,
                blinder=Blinder(seat.member for seat in seats),
                headroom=job.headroom,
                evidence=lambda findings, max_bytes: self._evidence_about(findings, max_bytes, scopes),
            )

        earlier = self.earlier.findings if self.earlier else []
        dismissed = job.services.state.dismissals.of(self.root)
        if names_a_file(job.request):  # It comes from another machine, whose dismissals are not stored here.
            dismissed = [*dismissed, *(each for each in earlier if each.state == "dismissed")]
        return FollowUp(
            places=places,
            checking=checking if self.checks_facts else None,
            earlier=earlier,
            changed_paths=self._changed_paths(),
            dismissed=dismissed,
        )

    @property
    def earlier_files(self) -> Mapping[str, str]:
        return self.earlier.reviewed.files if self.earlier and self.earlier.reviewed else {}

    def _changed_paths(self) -> set[str]:
        now = self.job.evidence.reviewed.files if self.job.evidence.reviewed else {}
        return {path for path, _ in set(now.items()) ^ set(self.earlier_files.items())}

    @cached_property
    def _selector(self) -> HunkSelector:
        return HunkSelector(self.job.evidence.whole_diff or self.job.request.context)

    def _evidence_about(self, findings: Sequence[Finding], max_bytes: int, scopes: Sequence[Scope]) -> str:
        """Return what the members read if that is the whole diff and fits, or else the hunks that matter."""
        brief, evidence = scopes[0].brief, self.job.evidence
        if len(scopes) == 1 and not evidence.whole_diff and len(brief.text.encode()) <= max_bytes:
            return brief.text
        own = self.job.request.context[: evidence.own_length or 0]
        opening = "".join(fitting([f"{own}\n"] if own else [], max_bytes * _SHARE_BESIDE_HUNKS))
        paths = {finding.place.path for finding in findings if finding.place}
        excerpts = [each.text for each in evidence.excerpts if each.about is None or each.about in paths]
        background = "".join(fitting(excerpts, max_bytes * _SHARE_BESIDE_HUNKS))
        opening += "These are the hunks that the findings are about. The change may have others.\n"
        brief = replace(brief, context=opening, background=background)
        # A long question must not crowd the hunks out.
        room = max(max_bytes - len(brief.text.encode()), max_bytes // 3)
        return replace(brief, context=opening + self._selector.about(findings, room)).text
