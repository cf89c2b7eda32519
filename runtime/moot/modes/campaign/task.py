"""One task of a campaign, from its arena to its commit.

After a crash it is simply done again: its runs have fixed ids, and the branch knows what has landed.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import cast

from moot.modes.arena.clean import Cleaner
from moot.modes.campaign.branch import CampaignBranch
from moot.modes.campaign.review import review, review_request
from moot.requests import make_request
from moot.requests.arena import ArenaRequest
from moot.requests.campaign import CampaignRequest, CampaignTask
from moot.runs.attachments import Attachments
from moot.runs.earlier import list_findings
from moot.runs.parts import Parts
from moot_actors.arena.implement.recheck import Recheck
from moot_actors.arena.policy import overrides_in
from moot_actors.arena.results import ArenaResult, Contestant
from moot_actors.campaign.results import TaskResult
from moot_actors.campaign.rules import Cause, best_attempt, fit_to_land, why_not
from moot_actors.council.results import Finding
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import RunResult
from moot_sandbox.git.program import list_paths

MOST_ARENAS = 3

_GROUNDS = {
    "fixed": "a check that failed before now passes",
    "tested": "it brings a test that fails without it",
}


class NotLanded(Exception):
    def __init__(self, reason: str, cause: Cause) -> None:
        super().__init__(reason)
        self.cause = cause


def arena_request(campaign: CampaignRequest, task: CampaignTask, base: str) -> ArenaRequest:
    return make_request(
        ArenaRequest,
        task=task.task,
        mode="implement",
        base=base,
        context="\n\n".join(filter(None, [campaign.context, task.context])),
        members=task.members or campaign.members,
        verify=task.verify or campaign.verify,
        acceptance=task.acceptance,
        acceptance_files=task.acceptance_files,
        **{name: getattr(campaign, name) for name in ("strategy", "attempts", "max_context", "remote")},
        **overrides_in(campaign) | overrides_in(task),
    )


@dataclass(frozen=True)
class Candidate:
    """A commit that is fit to land on `base`."""

    base: str
    winner: Contestant
    may_change_tests: bool

    @property
    def commit(self) -> str:
        assert self.winner.commit
        return self.winner.commit


@dataclass(kw_only=True)
class TaskRun:
    campaign: CampaignRequest
    number: int
    prefix: str
    """The ids of its runs begin with this."""
    branch: CampaignBranch
    parts: Parts
    tell: Callable[[str], None]
    result: TaskResult
    """This is kept up to date, so it can be read after a failure or a cancel."""
    arenas: list[str] = field(default_factory=list)
    run_ids: list[str] = field(default_factory=list)

    @property
    def task(self) -> CampaignTask:
        return self.campaign.tasks[self.number - 1]

    async def land(self) -> None:
        """Raises `NotLanded`, `BranchUnavailable`, `GitError` or `MootError`."""
        problem = ""
        for attempt in range(MOST_ARENAS):
            # While a task is redone nothing else lands, so that it cannot be overtaken again and again.
            async with self.branch.turn if attempt else nullcontext():
                name = f"{self.prefix}r{attempt}" if attempt else self.prefix
                self.tell(f"being redone, since {problem}" if attempt else "in its arena")
                candidate = await self._find_candidate(name)
                async with nullcontext() if attempt else self.branch.turn:
                    problem = await self._land(name, candidate)
            if not problem:
                return
            self._note(f"It was done again on the new tip, since {problem}.")
        raise NotLanded(f"It could not be landed: {problem}.", Cause("conflict"))

    async def tidy(self) -> None:
        """Free its worktrees and its contestants' branches, except that of its best attempt."""
        services, best = self.parts.services, self.result.best_attempt
        cleaner = Cleaner(
            state=services.state,
            project=services.project,
            environ=services.environ,
            branches=True,
            spared=[best.branch] if best and best.branch else [],
        )
        for run_id in self.arenas:
            await cleaner.clean_run(run_id)

    async def _find_candidate(self, name: str) -> Candidate:
        arena = await self._arena(name, arena_request(self.campaign, self.task, await self.branch.tip()))
        self._amend(run_id=arena.run_id, best_attempt=best_attempt(arena) or self.result.best_attempt)
        if (winner := fit_to_land(arena)) is None:
            raise NotLanded(*why_not(arena))
        assert arena.base_commit
        self._amend(winner=winner.id, evidence=winner.evidence)
        if arena.judge.choice not in (None, winner.id) and winner.evidence != "no_regression":
            self._note(
                f"It won on evidence, but the judge preferred {arena.judge.choice}: {arena.judge.reason}"
            )
        candidate = Candidate(arena.base_commit, winner, winner.dispute == "justified")
        return await self._reviewed(name, candidate) if self.campaign.review else candidate

    async def _reviewed(self, name: str, candidate: Candidate) -> Candidate:
        if not (findings := await self._review(f"{name}c1", candidate)):
            return candidate
        self.tell("being repaired after its review")
        text = (
            "The last commit was made for the task below. Fix what a review found in it:\n"
            f"{list_findings(findings)}\n\nThe task:\n{self.task.task}"
        )
        task = self.task.model_copy(update={"task": text})
        repair = await self._arena(f"{name}f", arena_request(self.campaign, task, candidate.commit))
        if winner := fit_to_land(repair):
            candidate = Candidate(
                candidate.base, winner, candidate.may_change_tests or winner.dispute == "justified"
            )
            self._amend(best_attempt=best_attempt(repair))
            self._note(f"A review's findings were repaired by {winner.id}, in run {repair.run_id}.")
            findings = await self._review(f"{name}c2", candidate)
        elif (failure := why_not(repair))[1].is_outage:
            raise NotLanded(*failure)
        if grave := [finding for finding in findings if finding.severity != "low"]:
            raise NotLanded(f"A confirmed finding was not repaired: {grave[0].summary}", Cause("review"))
        for finding in findings:
            self._note(f"A minor finding stands: {finding.summary}")
        return candidate

    async def _review(self, run_id: str, candidate: Candidate) -> list[Finding]:
        """Return the confirmed findings."""
        self.tell("in review")
        self.run_ids.append(run_id)
        request = review_request(self.campaign, self.task, candidate.base)
        council = await review(self.parts, run_id, request, self.branch.checkout, candidate.commit)
        self._disclose(council)
        if council.status != "ok":
            cause = Cause(council.status, is_outage=council.status != "context_rejected")
            raise NotLanded(f"Its review did not finish: {council.message}", cause)
        if unread := [file.path for file in council.unread]:
            raise NotLanded(f"Its review could not read {list_paths(unread)}.", Cause("unread"))
        if council.lacks_quorum:
            raise NotLanded("Its review had no quorum.", Cause("quorum", is_outage=True))
        if any(finding.stands and finding.fact_check is None for finding in council.findings):
            cause_text = council.fact_checker.error or "the checker gave no answer on them"
            reason = f"Its review's findings could not be checked: {cause_text}"
            raise NotLanded(reason, Cause("fact check", is_outage=True))
        return [finding for finding in council.findings if finding.is_confirmed]

    async def _land(self, name: str, candidate: Candidate) -> str:
        """Return what keeps it from landing on the tip, or nothing once it has landed."""
        run, step = self.parts.whole.run, Step(name, "turned back")
        if problem := run.journal.recall(step):
            return problem
        while True:
            tip = await self.branch.tip()
            if (commit := await self.branch.commit_of(self.number, tip)) is None:
                commit, problem = await self._on_tip(name, candidate, tip)
                if problem:
                    await run.journal.keep(step, problem)
                    return problem
                if not await self.branch.advance(tip, commit):
                    continue
            self._amend(status="landed", commit=commit, reason=self._grounds, best_attempt=None)
            return ""

    async def _on_tip(self, name: str, candidate: Candidate, tip: str) -> tuple[str, str]:
        """Return the task's commit on top of `tip`, and what is wrong with it."""
        combination = await self.branch.combine(tip, candidate.base, candidate.commit)
        if combination.conflicts:
            return "", f"its patch conflicts with the branch in {list_paths(combination.conflicts)}"
        if not combination.changes:
            return "", "the branch has its patch already"
        facts = {
            "Moot-Run": name,
            "Moot-Contestant": self.result.winner or "",
            "Moot-Evidence": self._grounds,
        }
        commit = await self.branch.make_commit(combination.tree, tip, self.number, self.task.task, facts)
        if tip == candidate.base:
            return commit, ""
        self.tell("being checked on the combined tree")
        request = arena_request(self.campaign, self.task, tip)
        attached = Attachments(recheck=Recheck(commit, candidate.may_change_tests))
        checked = await self._arena(f"{name}v{tip[:10]}", request, attached)
        return commit, "" if checked.status == "ok" else f"the combined tree did not pass: {checked.message}"

    async def _arena(
        self, run_id: str, request: ArenaRequest, attached: Attachments | None = None
    ) -> ArenaResult:
        self.run_ids.append(run_id)
        self.arenas.append(run_id)
        arena = cast(ArenaResult, await self.parts.hold(run_id, request, attached))
        self._disclose(arena)
        return arena

    def _disclose(self, result: RunResult) -> None:
        self.parts.whole.run.secrets.record(result.withheld)

    @property
    def _grounds(self) -> str:
        return _GROUNDS.get(self.result.evidence or "", "it passes the checks, and the judge chose it")

    def _note(self, text: str) -> None:
        self._amend(notes=[*self.result.notes, text])

    def _amend(self, **fields: object) -> None:
        self.result = self.result.model_copy(update=fields)
