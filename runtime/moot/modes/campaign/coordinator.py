"""A campaign's coordinator: which task is next, what became of each, and when to stop."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import trio

from moot.errors import MootError
from moot.modes.campaign.branch import BranchUnavailable, CampaignBranch
from moot.modes.campaign.task import TaskRun
from moot.modes.campaign.tracking import Positions, find_positions
from moot.requests.campaign import CampaignRequest
from moot.runs.parts import Parts
from moot.state.results import to_json
from moot.state.tables import PART_MARK
from moot_actors.calls.context import RunContext
from moot_actors.campaign.results import REPORT_SO_FAR, CampaignResult, TaskResult
from moot_actors.campaign.rules import Cause, NotLanded, hopeless_streak, tally
from moot_actors.kernel.events import TaskChanged
from moot_actors.kernel.journal import Step
from moot_records import Record
from moot_sandbox.errors import SandboxError

_POSITIONS = Step("branch", "positions")
_MAX_LAST_LOOK_SECONDS = 30


class TaskRecord(Record):
    """What the journal keeps of a task that has ended."""

    result: TaskResult
    tries: int = 0
    retry: bool = False
    """Whether it failed for the reason that stopped the campaign, so a resume tries it again."""


@dataclass
class Campaign:
    context: RunContext
    request: CampaignRequest
    branch: CampaignBranch
    parts: Parts
    reviewers: Sequence[str]

    def __post_init__(self) -> None:
        self._numbers = {id: number for number, id in enumerate(self.request.ids, 1)}
        self._records = {number: self._recall(number, id) for id, number in self._numbers.items()}
        self._waiting = [
            n for n, each in self._records.items() if each.retry or each.result.status == "pending"
        ]
        self._working: set[int] = set()
        self._endings: list[tuple[int, Cause | None]] = []
        self._changed = trio.Event()
        self._stopped: str | None = None
        self._positions = Positions.model_validate_json(self.context.journal.recall(_POSITIONS) or "{}")

    async def run(self) -> None:
        await self.branch.remove_stale_lock()
        try:
            if not self._landed_commits():
                await self.branch.create()
            await self._look_at_branch()
            for number in self._records:
                if number not in self._waiting:
                    self._tell(number)
            await self._work_through_tasks()
        except BranchUnavailable as error:
            self._stopped = str(error)
        finally:
            # The result of a cancelled campaign must match the branch too.
            with trio.move_on_after(_MAX_LAST_LOOK_SECONDS, shield=True):
                await self._look_at_branch()

    async def _work_through_tasks(self) -> None:
        async with trio.open_nursery() as nursery:
            while self._working or (self._waiting and not self._stopped):
                has_room = len(self._working) < self.request.parallel and not self._stopped
                if has_room and (ready := self._take_next()):
                    self._working.add(ready)
                    nursery.start_soon(self._work_on, ready)
                elif self._working:
                    await self._keep_report()
                    await self._changed.wait()
                    self._changed = trio.Event()
                    await self._look_at_branch()

    def result(self) -> CampaignResult:
        tasks = [self._result_of(number) for number in self._records]
        landed = sum(task.status == "landed" for task in tasks)
        is_finished = all(task.is_done for task in tasks)
        stopped = None if is_finished else self._stopped
        message = tally(tasks, self.branch.name)
        return CampaignResult(
            run_id=self.context.id,
            status="ok" if is_finished else "incomplete",
            message=f"{message} It stopped early. {stopped}" if stopped else message,
            title=self.request.title,
            branch=self.branch.name,
            base_commit=self.branch.checkout.commit,
            stopped=stopped,
            tasks=tasks,
            notes=self._branch_notes() if landed else [],
        )

    async def _keep_report(self) -> None:
        so_far = {
            "is_running": True,
            "cost": self.parts.whole.meter.cost(),
            "duration_ms": self.context.now_ms,
        }
        await self.context.journal.keep(REPORT_SO_FAR, to_json(self.result().model_copy(update=so_far)))

    def _result_of(self, number: int) -> TaskResult:
        """A record says how a task ended. The branch says whether it is still landed, and as which commit."""
        result = self._records[number].result
        position = self._positions.tasks.get(number)
        task = self.request.tasks[number - 1]
        result = result.model_copy(update={"issue": task.issue, "after": list(task.after)})
        return position.describe(result) if position else result

    def _landed_commits(self) -> dict[int, str]:
        return {number: each.result.commit for number, each in self._records.items() if each.result.commit}

    def _branch_notes(self) -> list[str]:
        if self._positions.tip in (None, *self._landed_commits().values()):
            return []
        return [f"{self.branch.name} was changed outside the campaign, and its tip has not been checked."]

    async def _look_at_branch(self) -> None:
        """Bring the landed tasks up to date with whatever the user has done in git.

        A task that the user removed is reported, and is not landed again behind their back.
        """
        before = self._positions
        try:
            self._positions = await find_positions(self.branch, self._landed_commits(), before)
        except (SandboxError, OSError) as error:
            self._stopped = f"The branch could not be read: {error}"
            self.context.note(f"The tasks' statuses may be out of date. {self._stopped}")
            return
        if self._positions != before:
            await self.context.keep_paid(_POSITIONS, to_json(self._positions))
        for number, position in self._positions.tasks.items():
            earlier = before.tasks.get(number)
            if position.loss != (earlier.loss if earlier else None):
                self._tell(number)
        if self._positions.tip and any(each.loss == "branch" for each in self._positions.tasks.values()):
            restore = shlex.join(["git", "branch", self.branch.name, self._positions.tip[:12]])
            self._stopped = f"The branch {self.branch.name} was deleted. To restore it, run `{restore}`."

    def _recall(self, number: int, id: str) -> TaskRecord:
        if kept := self.context.journal.recall(Step(str(number), "task")):
            return TaskRecord.model_validate_json(kept)
        return TaskRecord(result=TaskResult(id=id, title=self.request.tasks[number - 1].title))

    def _take_next(self) -> int | None:
        """Take the first task that is ready. A task whose dependency did not land is marked as blocked."""
        for number in list(self._waiting):
            others = [self._numbers[id] for id in self.request.tasks[number - 1].after]
            if any(other in self._waiting or other in self._working for other in others):
                continue
            self._waiting.remove(number)
            missing = [each for each in map(self._result_of, others) if not each.is_done]
            if not missing:
                return number
            blocked = {
                "status": "blocked",
                "reason": f"It waits for task {missing[0].id}, which did not land.",
            }
            self._records[number] = TaskRecord(result=self._records[number].result.model_copy(update=blocked))
            self._tell(number)
            self._changed.set()  # An earlier task may wait for this one.
        return None

    async def _work_on(self, number: int) -> None:
        before, began = self._records[number], self.context.now_ms
        work = TaskRun(
            campaign=self.request,
            number=number,
            prefix=f"{self.context.id}{PART_MARK}{number}" + (f"x{before.tries}" if before.tries else ""),
            branch=self.branch,
            parts=self.parts,
            reviewers=self.reviewers,
            tell=lambda doing: self._tell(number, doing),
            result=TaskResult(id=before.result.id, title=before.result.title),
        )
        try:
            cause = await self._attempt(work)
        finally:
            cost = sum(
                (self.parts.costs.pop(id) for id in work.run_ids if id in self.parts.costs),
                before.result.cost,
            )
            spent = {"cost": cost, "duration_ms": before.result.duration_ms + self.context.now_ms - began}
            self._records[number] = TaskRecord(
                result=work.result.model_copy(update=spent), tries=before.tries + 1
            )
        if work.result.status != "pending":
            self._endings.append((number, cause))
            await self._keep(number, retry=cause is not None and cause.kind == "spend_exhausted")
            await self._stop_if_hopeless()
        self._working.remove(number)
        self._tell(number)
        self._changed.set()

    async def _attempt(self, work: TaskRun) -> Cause | None:
        cause = None
        try:
            await work.land()
        except BranchUnavailable as error:
            self._stopped = str(error)
            return None
        except NotLanded as ending:
            cause = ending.cause
            work.result = work.result.model_copy(update={"status": ending.status, "reason": str(ending)})
        except (MootError, SandboxError, OSError) as error:
            cause = Cause(type(error).__name__, is_outage=True)
            work.result = work.result.model_copy(update={"status": "failed", "reason": str(error)})
        if cause and cause.kind == "spend_exhausted":
            self._stopped = "A spend cap under modes.budget was reached."
        try:
            await work.tidy()
        except (MootError, SandboxError, OSError) as error:
            self.context.note(f"Some worktrees could not be removed ({error}). Run `moot clean`.")
        return cause

    async def _stop_if_hopeless(self) -> None:
        causes = [cause for _, cause in self._endings]
        if self._waiting and (streak := hopeless_streak(causes)):
            reason = self._records[self._endings[-1][0]].result.reason
            self._stopped = self._stopped or f"{streak} tasks in a row failed for the same reason: {reason}"
            for number, cause in self._endings[-streak:]:
                if cause and cause.is_outage:
                    await self._keep(number, retry=True)

    async def _keep(self, number: int, *, retry: bool) -> None:
        record = self._records[number].model_copy(update={"retry": retry})
        await self.context.keep_paid(Step(str(number), "task"), to_json(record))

    def _tell(self, number: int, doing: str = "") -> None:
        result, total = self._result_of(number), len(self._records)
        self.context.emit(
            TaskChanged(
                run_id=self.context.id,
                at_ms=self.context.now_ms,
                number=number,
                title=result.title[:200],
                state="running" if doing else result.status,
                detail=(doing or result.reason)[:400],
                done=total - len(self._waiting) - len(self._working),
                total=total,
                cost=self.parts.whole.meter.cost(),
            )
        )
