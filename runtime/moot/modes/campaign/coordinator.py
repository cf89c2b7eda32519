"""A campaign's coordinator: which task is next, what became of each, and when to stop."""

from dataclasses import dataclass

import trio

from moot.errors import MootError
from moot.modes.campaign.branch import BranchUnavailable, CampaignBranch
from moot.modes.campaign.task import NotLanded, TaskRun
from moot.requests import CampaignRequest
from moot.runs.parts import Parts
from moot.state.results import to_json
from moot.state.tables import PART_MARK
from moot_actors.calls.context import RunContext
from moot_actors.campaign.results import CampaignResult, TaskResult
from moot_actors.campaign.rules import Cause, hopeless_streak
from moot_actors.kernel.events import TaskChanged
from moot_actors.kernel.journal import Step
from moot_records import Record
from moot_records.wording import count
from moot_sandbox.errors import SandboxError


class TaskRecord(Record):
    """What the journal keeps of a task that has ended."""

    result: TaskResult
    tries: int = 0
    retry: bool = False
    """Whether it fell to what stopped the campaign, so that a resumed one tries it afresh."""


@dataclass
class Campaign:
    context: RunContext
    request: CampaignRequest
    branch: CampaignBranch
    parts: Parts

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

    async def run(self) -> None:
        if not any(record.result.commit for record in self._records.values()):
            await self.branch.create()
        for number in self._records:
            if number not in self._waiting:
                self._tell(number)
        async with trio.open_nursery() as nursery:
            while self._working or (self._waiting and not self._stopped):
                has_room = len(self._working) < self.request.parallel and not self._stopped
                if has_room and (ready := self._take_next()):
                    self._working.add(ready)
                    nursery.start_soon(self._work_on, ready)
                elif self._working:
                    await self._changed.wait()
                    self._changed = trio.Event()

    def result(self) -> CampaignResult:
        tasks = [record.result for record in self._records.values()]
        landed = sum(task.status == "landed" for task in tasks)
        stopped = self._stopped if landed < len(tasks) else None
        message = f"{landed} of {count(len(tasks), 'task')} landed on {self.branch.name}."
        return CampaignResult(
            run_id=self.context.id,
            status="ok" if landed == len(tasks) else "incomplete",
            message=f"{message} It stopped early. {stopped}" if stopped else message,
            title=self.request.title,
            branch=self.branch.name,
            base_commit=self.branch.checkout.commit,
            stopped=stopped,
            tasks=tasks,
        )

    def _recall(self, number: int, id: str) -> TaskRecord:
        if kept := self.context.journal.recall(Step(str(number), "task")):
            return TaskRecord.model_validate_json(kept)
        return TaskRecord(result=TaskResult(id=id, title=self.request.tasks[number - 1].title))

    def _take_next(self) -> int | None:
        """Take the first task that has nothing to wait for. One that waits in vain is blocked."""
        for number in list(self._waiting):
            others = [self._numbers[id] for id in self.request.tasks[number - 1].after]
            if any(other in self._waiting or other in self._working for other in others):
                continue
            self._waiting.remove(number)
            missing = [each for other in others if (each := self._records[other].result).status != "landed"]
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
        except (NotLanded, MootError, SandboxError, OSError) as error:
            cause = (
                error.cause if isinstance(error, NotLanded) else Cause(type(error).__name__, is_outage=True)
            )
            work.result = work.result.model_copy(update={"status": "failed", "reason": str(error)})
        if cause and cause.kind == "spend_exhausted":
            self._stopped = "A spend cap under modes.budget was reached."
        try:
            await work.tidy()
        except (MootError, SandboxError, OSError) as error:
            self.context.note(f"Some worktrees were not freed, which `moot clean` will do: {error}")
        return cause

    async def _stop_if_hopeless(self) -> None:
        causes = [cause for _, cause in self._endings]
        if self._waiting and (streak := hopeless_streak(causes)):
            reason = self._records[self._endings[-1][0]].result.reason
            self._stopped = self._stopped or f"{streak} tasks in a row failed for one cause: {reason}"
            for number, cause in self._endings[-streak:]:
                if cause and cause.is_outage:
                    await self._keep(number, retry=True)

    async def _keep(self, number: int, *, retry: bool) -> None:
        record = self._records[number].model_copy(update={"retry": retry})
        await self.context.keep_paid(Step(str(number), "task"), to_json(record))

    def _tell(self, number: int, doing: str = "") -> None:
        result, total = self._records[number].result, len(self._records)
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
