"""A campaign's coordinator: which task is next, what became of each, and when to stop."""

import os
import re
import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path

import trio

from moot.errors import MootError, Refused, UsageError
from moot.modes.campaign.agenda import Agenda
from moot.modes.campaign.branch import BranchUnavailable, CampaignBranch
from moot.modes.campaign.intake import Intake, as_task, is_repeat, require_can_be_ordered, with_answer
from moot.modes.campaign.notify import Notification, notify
from moot.modes.campaign.task import Superseded, TaskRun
from moot.modes.campaign.task_file import NoTasks, read_tasks
from moot.modes.campaign.tracking import find_positions
from moot.modes.campaign.waiting import GaveUp, Wait, clock_time, describe, wall_clock
from moot.requests import make_request
from moot.requests.campaign import MAX_TASKS, CampaignRequest, CampaignTask, moment_of
from moot.runs.parts import Parts
from moot.state.results import to_json
from moot.state.tables import PART_MARK
from moot_actors.calls.context import RunContext
from moot_actors.campaign.results import REPORT_SO_FAR, CampaignResult, TaskResult
from moot_actors.campaign.rules import (
    SPEND_CAP,
    STILL_RED,
    BlockedByBase,
    Cause,
    NotLanded,
    hopeless_streak,
    outcome_fields,
)
from moot_actors.kernel.events import TaskChanged
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import Cost, Outage, Status
from moot_records.wording import count
from moot_sandbox.errors import SandboxError

MAX_LAST_LOOK_SECONDS = 30
# At the end, how long members that are down are waited for, for tasks that the others could not do.
MAX_WAIT_FOR_ABSENT_SECONDS = 120
EDIT_POLL_SECONDS = 5
MAX_ENDINGS_KEPT = 100

_UNTIL = Step("campaign", "until")


@dataclass
class Campaign:
    context: RunContext
    request: CampaignRequest
    agenda: Agenda
    branch: CampaignBranch
    parts: Parts
    reviewers: Sequence[str]
    require_approved: Callable[[Agenda], Awaitable[None]]
    """Raises `Refused` or `UsageError` if an edited list needs more than the user approved."""
    stopped: str | None = None
    intake: Intake = field(default_factory=Intake)

    def __post_init__(self) -> None:
        self._queue = {number for number, record in self.agenda.records.items() if record.is_open}
        self._working: set[int] = set()
        self._endings: list[Cause | None] = []
        self._changed = trio.Event()
        self._until: datetime | None = None
        self._waits: dict[int, str] = {}
        """What each task that is waiting out an outage waits for."""
        self._is_outage_announced = False
        self._short_handed: dict[int, list[Outage]] = {}
        """The tasks that did not land while some of their contestants were down."""
        self._awaiting_green: set[int] = set()
        """The tasks that were not started because the base is red, while another task may fix that."""
        self._last_chance_ends: datetime | None = None
        self._file_stamp: tuple[int, int] | None = None
        self._reading = trio.Lock()
        self._has_begun = trio.Event()
        self._has_ended = False
        self._task_taken = trio.Event()

    async def run(self) -> None:
        cut_short: Status | None = "cancelled"
        try:
            await self._begin()
            self._has_begun.set()
            await self._work_through_tasks()
            cut_short = None
        except Exception:
            cut_short = "failed"
            raise
        finally:
            self._has_ended = True
            # The result of a cancelled campaign must match the branch too.
            with trio.move_on_after(MAX_LAST_LOOK_SECONDS, shield=True):
                await self._look_at_branch()
            result = self.result()
            await self._notify("ended", result.message, status=cut_short or result.status)

    async def _begin(self) -> None:
        await self.agenda.save(self.context.journal)
        if self.request.until:
            kept = self.context.journal.recall(_UNTIL)
            until = datetime.fromisoformat(kept) if kept else moment_of(self.request.until, datetime.now())
            await self.context.journal.keep(_UNTIL, until.isoformat())
            # Whoever resumes a campaign after its time is up wants it to go on.
            self._until = None if kept and until <= wall_clock() else until
        await self.branch.remove_stale_lock()
        has_landed = self.agenda.landed_commits().keys() - self.agenda.marks().keys()
        if not (has_landed or self.agenda.listing.continues or self.stopped):
            try:
                await self.branch.create()
            except BranchUnavailable as error:
                self.stopped = str(error)
        await self._look_at_branch()
        for number in self.agenda.listing.order:
            if number not in self._queue:
                self._tell(number)

    async def _work_through_tasks(self) -> None:
        async with trio.open_nursery() as nursery:
            if self.intake.source is not None:
                nursery.start_soon(self._read_source)
            while True:
                await self._pick_up_edits()
                if self._is_past_until and self._has_more_to_do:
                    assert self._until
                    time = clock_time(self._until, wall_clock())
                    self.stopped = self.stopped or f"It started no task after {time} (--until)."
                has_room = len(self._working) < self.request.parallel and not self.stopped
                if has_room and (ready := self._take_next()):
                    self._working.add(ready)
                    nursery.start_soon(self._work_on, ready)
                    self._task_taken.set()
                elif self._working or (self.intake.is_open and not (self.stopped or self._queued())):
                    await self._retire_oldest()
                    await self._keep_report()
                    await self._next_change()
                    await self._look_at_branch()
                elif self.stopped or not (self._queued() or self._give_last_chance()):
                    break
            self._has_ended = True
            nursery.cancel_scope.cancel()  # Only the reader of the iterable can be left.
        await self._retire_oldest()
        if self._short_handed and not self.stopped:
            outages = [outage for each in self._short_handed.values() for outage in each]
            self.stopped = (
                f"{count(len(self._short_handed), 'task')} could not be tried by {describe(outages)}"
            )
        await self.agenda.save(self.context.journal)

    async def _next_change(self) -> None:
        """Return when a task has ended or begun to wait, or the task file has been saved."""
        while not self._changed.is_set():
            with trio.move_on_after(EDIT_POLL_SECONDS):
                await self._changed.wait()
            if self._stamp_of_file() != self._file_stamp or (self._is_past_until and not self._working):
                break
        self._changed = trio.Event()

    @property
    def _is_past_until(self) -> bool:
        return bool(self._until and wall_clock() >= self._until)

    @property
    def _has_more_to_do(self) -> bool:
        return bool(self.intake.is_open or self._queued())

    async def add(self, given: object) -> str:
        """Store one more task, and return its id. Raises `UsageError` if it cannot be taken."""
        task = as_task(given)
        await self._has_begun.wait()
        async with self._reading:
            return await self._add(task)

    async def answer(self, task_id: str, text: str) -> None:
        await self._has_begun.wait()
        async with self._reading:
            if (number := self.agenda.numbers_by_id().get(task_id)) is None:
                raise UsageError(f"The campaign has no task {task_id!r}.")
            await self._add(with_answer(self.agenda.listing.tasks[number], text))

    def close(self) -> None:
        self.intake.close()
        self._changed.set()

    async def _add(self, task: CampaignTask) -> str:
        agenda = self.agenda
        if self.request.task_file:
            raise UsageError(f"This campaign's tasks are those of {self.request.task_file}. Edit that file.")
        known = agenda.numbers_by_id().get(task.id or "")
        if task.id and known and is_repeat(agenda.listing.tasks[known], task):
            return task.id
        edited = replace(agenda, records=dict(agenda.records))
        number = edited.put(task)
        if self.request.keep_open:  # The others have been approved, and share no budget with it.
            edited.update_listing(order=[number])
        try:
            await self.require_approved(edited)
        except Refused as refusal:
            raise UsageError(str(refusal)) from None
        # Tasks may have ended meanwhile, so these come after the last await.
        self._require_can_take(task)
        number = agenda.put(task)
        self._short_handed.pop(number, None)
        self._queue.add(number)
        self._unblock()
        id = agenda.result_of(number).id
        self._tell(number)
        self._changed.set()
        await agenda.save(self.context.journal)
        return id

    def _require_can_take(self, task: CampaignTask) -> None:
        if self._has_ended:
            raise UsageError("The campaign has ended.")
        known = self.agenda.numbers_by_id().get(task.id or "")
        if known and self.agenda.records[known].result.commit:
            raise UsageError(f"Task {task.id} has landed. Give a further change an id of its own.")
        held = self._queue if self.request.keep_open else self.agenda.listing.order
        if not known and len(held) >= MAX_TASKS:
            raise UsageError(f"The campaign has {MAX_TASKS:,} tasks to do, which is its limit.")
        require_can_be_ordered(self.agenda, task)

    async def _read_source(self) -> None:
        async def has_room() -> None:
            while len(self._queued()) >= self.request.parallel or self.stopped:
                self._task_taken = trio.Event()
                await self._task_taken.wait()

        async def add(task: object) -> None:
            try:
                await self.add(task)
            except UsageError:
                retired = self.agenda.listing.retired  # So that the campaign does not end as `ok`.
                self.agenda.update_listing(retired={**retired, "failed": retired.get("failed", 0) + 1})
                raise

        if failure := await self.intake.read_source(self.context, add, has_room):
            self.stopped = self.stopped or failure
            self._changed.set()
        else:
            self.close()

    async def _retire_oldest(self) -> None:
        """Keep the memory and the journal of a queue from growing with the tasks that it has done."""
        commits = set(self.agenda.landed_commits().values())
        if not (self.request.keep_open and (gone := self.agenda.retire_oldest(self._queue | self._working))):
            return
        await self.agenda.save(self.context.journal)
        numbers = "|".join(map(str, gone))
        own_steps = re.compile(rf"task:0:({numbers})|[^:]*:0:{self.context.id}{PART_MARK}({numbers})(\D.*)?")
        self.context.journal.forget(lambda key: bool(own_steps.fullmatch(key)))
        self.branch.marks = self.agenda.marks()
        self.branch.landed_commits -= commits - set(self.agenda.landed_commits().values())
        self._awaiting_green -= gone
        for number in gone:
            self._short_handed.pop(number, None)

    def result(self) -> CampaignResult:
        tasks, listing = self.agenda.results(), self.agenda.listing
        checked = (None, listing.base, *self.agenda.landed_commits().values())
        notes = []
        if self.agenda.positions.tip not in checked and any(task.commit for task in tasks):
            notes.append(
                f"{self.branch.name} was changed outside the campaign, and its tip has not been checked."
            )
        return CampaignResult(
            run_id=self.context.id,
            title=self.request.title,
            branch=self.branch.name,
            base_commit=listing.base,
            continue_command=shlex.join([*listing.command, "--branch", self.branch.name])
            if listing.command
            else None,
            notes=notes,
            **outcome_fields(
                tasks, self.branch.name, self.stopped, listing.retired, expects_more=self.intake.is_open
            ),
        )

    async def _keep_report(self) -> None:
        so_far = {
            "is_running": True,
            "waiting": next((f"It is waiting {what}" for what in self._waits.values()), None),
            "cost": self.parts.whole.meter.cost(),
            "duration_ms": self.context.now_ms,
        }
        await self.context.journal.keep(REPORT_SO_FAR, to_json(self.result().model_copy(update=so_far)))

    async def _look_at_branch(self) -> None:
        """Bring the landed tasks up to date with whatever the user has done in git.

        A task that the user removed is reported, and is not landed again behind their back.
        """
        agenda, before = self.agenda, self.agenda.positions
        try:
            positions = await find_positions(self.branch, agenda.landed_commits(), before)
        except (SandboxError, OSError) as error:
            self.stopped = f"The branch could not be read: {error}"
            self.context.note(f"The tasks' statuses may be out of date. {self.stopped}")
            return
        if positions != before:
            agenda.positions = positions
        if agenda.listing.branch != self.branch.name:
            agenda.update_listing(branch=self.branch.name)
        await agenda.save(self.context.journal)
        for number in agenda.listing.order:
            now, earlier = positions.tasks.get(number), before.tasks.get(number)
            if now and now.loss != (earlier.loss if earlier else None):
                self._tell(number)
        if positions.tip and any(each.loss == "branch" for each in positions.tasks.values()):
            restore = shlex.join(["git", "branch", self.branch.name, positions.tip[:12]])
            self.stopped = f"The branch {self.branch.name} was deleted. To restore it, run `{restore}`."

    async def _pick_up_edits(self) -> None:
        """Read the task file again if it was saved. A list that cannot be used changes nothing."""
        async with self._reading:
            if (stamp := self._stamp_of_file()) == self._file_stamp:
                return
            self._file_stamp = stamp
            if stamp is None or not stamp[1]:  # An editor may be in the middle of saving it.
                return
            try:
                request = await trio.to_thread.run_sync(self._read_list)
                edited = replace(self.agenda, records=dict(self.agenda.records))
                edited.relist(request)
                if edited.listing == self.agenda.listing:
                    return
                await self.require_approved(edited)
            except (MootError, Refused) as error:
                self.context.note(f"An edit of the task file was not picked up. {error}")
                return
            known = set(self.agenda.records)
            for number in self.agenda.relist(request):
                self.agenda.start_over(number)
                self._short_handed.pop(number, None)
                self._queue.add(number)
            self._queue |= self.agenda.records.keys() - known
            self._unblock()
            self.context.note("The task file was edited during the run, and the edits were picked up.")
            await self.agenda.save(self.context.journal)
            self._changed.set()

    def _stamp_of_file(self) -> tuple[int, int] | None:
        with suppress(OSError):
            if self.request.task_file:
                found = os.stat(self.request.task_file)  # noqa: PTH116
                return found.st_mtime_ns, found.st_size
        return None

    def _read_list(self) -> CampaignRequest:
        listing = self.agenda.listing
        try:
            listed = read_tasks(Path(self.request.task_file or ""))
        except NoTasks:
            return self._request_now().model_copy(update={"tasks": ()})
        if listing.list_context:
            context = listing.context.replace(listing.list_context, listed.context, 1)
        else:
            context = "\n\n".join(filter(None, [listing.context, listed.context]))
        return make_request(CampaignRequest, tasks=listed.tasks, context=context, list_context=listed.context)

    def _request_now(self) -> CampaignRequest:
        return self.request.model_copy(
            update=self.agenda.listing.model_dump(include={"context", "list_context"}, by_alias=False)
        )

    def _queued(self) -> list[int]:
        return [number for number in self.agenda.listing.order if number in self._queue]

    def _take_next(self) -> int | None:
        """Take the first task that is ready. A task whose dependency did not land is marked as blocked."""
        numbers = self.agenda.numbers_by_id()
        for number in self._queued():
            others = [numbers[id] for id in self.agenda.listing.tasks[number].after]
            if number in self._working or any(
                each in self._queue or each in self._working for each in others
            ):
                continue
            self._queue.remove(number)
            missing = [each for each in map(self.agenda.result_of, others) if not each.is_done]
            if not missing:
                return number
            reason = f"It waits for task {missing[0].id}, which did not land."
            self.agenda.update_result(number, status="blocked", reason=reason)
            self._tell(number)
            self._task_taken.set()
            self._changed.set()  # An earlier task may wait for this one.
        return None

    def _unblock(self) -> None:
        for number, record in self.agenda.records.items():
            if record.result.status == "blocked" and number not in self._working:
                self.agenda.update_result(number, status="pending", reason="")
                self._queue.add(number)

    def _give_last_chance(self) -> bool:
        """Once, queue the tasks whose absent contestants may be back. Tell whether there are any."""
        if self._last_chance_ends:
            return False
        ends = wall_clock() + timedelta(seconds=MAX_WAIT_FOR_ABSENT_SECONDS)
        self._last_chance_ends = ends = min(ends, self._until or ends)
        for number, outages in self._short_handed.items():
            if any(each.passes_by_itself and (each.resets_at or ends) <= ends for each in outages):
                self._queue.add(number)
        if self._queued():
            self._unblock()
        return bool(self._queued())

    async def _work_on(self, number: int) -> None:
        agenda, began = self.agenda, self.context.now_ms
        tries, was_tried_before = agenda.records[number].tries, bool(agenda.records[number].last_attempt)
        work = self._task_run(number)
        cause, retry = None, True
        try:
            cause, retry = await self._attempt(work)
        finally:
            self._waits.pop(number, None)
            self._record(work, self.context.now_ms - began, tries=tries, cause=cause, retry=retry)
        await agenda.save(self.context.journal)
        # Tasks that failed before may well fail again in a row, and must not keep the new ones from running.
        is_telling = (cause and cause.is_outage) or work.result.is_done or not (retry or was_tried_before)
        if is_telling and number not in self._awaiting_green:
            self._endings = [*self._endings[-MAX_ENDINGS_KEPT:], cause]
            self._stop_if_hopeless(work.result.reason)
        if work.result.status == "landed" and (waiting := self._awaiting_green - self._working):
            self._queue |= waiting
            self._awaiting_green -= waiting
            self._unblock()
        self._working.remove(number)
        self._tell(number)
        if (result := agenda.result_of(number)).status == "needs_answer":
            await self._notify("question", result.reason, task=result.id, questions=result.questions)
        self._changed.set()

    def _task_run(self, number: int) -> TaskRun:
        agenda = self.agenda
        record, task = agenda.records[number], agenda.listing.tasks[number]

        async def is_current() -> bool:
            await self._pick_up_edits()
            return number in agenda.listing.order and agenda.records[number].tries == record.tries

        async def announce(what: str, until: datetime) -> None:
            self._waits[number] = what
            self._tell(number, what)
            self._changed.set()
            if not self._is_outage_announced:
                self._is_outage_announced = True
                await self._notify("waiting", f"It is waiting {what}", task=task.id, until=until)

        def tell(doing: str) -> None:
            if self._waits.pop(number, None):
                self._changed.set()
            self._tell(number, doing)

        last_chance = self._last_chance_ends
        return TaskRun(
            campaign=self._request_now(),
            task=task,
            number=number,
            prefix=f"{self.context.id}{PART_MARK}{number}" + (f"x{record.tries}" if record.tries else ""),
            agenda=agenda,
            branch=self.branch,
            parts=self.parts,
            reviewers=self.reviewers,
            tell=tell,
            new_wait=lambda: Wait(until=self._until, announce=announce),
            wait_for_absent=Wait(until=last_chance, announce=announce) if last_chance else None,
            is_current=is_current,
            result=TaskResult(id=task.id or "", title=task.title),
            last_attempt=record.last_attempt,
        )

    async def _attempt(self, work: TaskRun) -> tuple[Cause | None, bool]:
        """Return why the task failed, and whether it is to be taken up again."""
        cause, retry, ending = None, False, {}
        self._short_handed.pop(work.number, None)
        try:
            await work.land()
        except BranchUnavailable as error:
            self.stopped = str(error)
            work.result = work.result.model_copy(update={"reason": ""})
            return None, True
        except Superseded:
            retry, ending = True, {"reason": ""}
            self._queue.add(work.number)
        except GaveUp as error:
            self.stopped = self.stopped or str(error)
            retry, ending = True, {"reason": f"It was cut off. {error}"}
            if work.result.decision == "needs_review":
                ending = {"status": "held", "reason": f"Its patch needs your review: {work.result.reason}."}
        except BlockedByBase as error:
            cause, retry = error.cause, True
            ending = {"status": "failed", "reason": str(error)}
            self._wait_or_stop(work, error)
        except NotLanded as error:
            cause, ending = error.cause, {"status": error.status, "reason": str(error)}
            if cause == STILL_RED and work.task.verify:  # Its own checks say nothing about other tasks.
                cause = Cause("fail")
            retry = bool(work.absent or (cause and cause.is_outage))
            if work.absent:
                self._short_handed[work.number] = work.absent
                ending["reason"] = f"{error} It could not be tried by {describe(work.absent)}"
        except (MootError, SandboxError, OSError) as error:
            cause, retry = Cause(type(error).__name__, is_outage=True), True
            ending = {"status": "failed", "reason": str(error)}
        work.result = work.result.model_copy(update=ending)
        self._is_outage_announced = bool(self._waits.keys() - {work.number})
        if cause == SPEND_CAP:
            self.stopped = "A spend cap under modes.budget was reached."
        try:
            await work.tidy()
        except (MootError, SandboxError, OSError) as error:
            self.context.note(f"Some worktrees could not be removed ({error}). Run `moot clean`.")
        return cause, retry

    def _wait_or_stop(self, work: TaskRun, blocked: BlockedByBase) -> None:
        """If the baseline lets nothing land from the start, stop, unless another task may change that."""
        tasks, red_base = self.agenda.listing.tasks, blocked.red_base
        others = [tasks[number] for number in (self._queue | self._working) - {work.number}]
        if work.task.verify or work.task.acceptance or work.task.acceptance_files:
            return

        def may_land(task: CampaignTask) -> bool:
            if task.verify or red_base is None:
                return bool(task.verify)
            return bool(task.require_fix) or red_base.may_be_fixed_by(f"{task.task}\n{task.context}")

        if any(map(may_land, others)):
            self._awaiting_green.add(work.number)
        elif not self._endings:
            self.stopped = self.stopped or str(blocked)

    def _record(
        self, work: TaskRun, duration_ms: int, *, tries: int, cause: Cause | None, retry: bool
    ) -> None:
        """A task that an outage or a cap cut off continues its arenas. Any other gets new ones."""
        record = self.agenda.records[work.number]
        costs = record.costs | {id: self.parts.costs.pop(id) for id in work.run_ids if id in self.parts.costs}
        spent = {"cost": sum(costs.values(), Cost()), "duration_ms": record.result.duration_ms + duration_ms}
        if record.tries != tries and work.result.status != "landed":  # It was edited, and is queued again.
            self.agenda.update(work.number, costs=costs, last_attempt=work.last_attempt)
            self.agenda.update_result(work.number, **spent)
            return
        if work.result.status == "landed":
            self._queue.discard(work.number)
            retry = False
        is_continued = retry and (cause in (None, SPEND_CAP) or bool(work.absent))
        self.agenda.update(
            work.number,
            result=work.result.model_copy(update=spent),
            costs=costs,
            retry=retry,
            tries=tries if is_continued else tries + 1,
            last_attempt=None if work.result.is_done else work.last_attempt,
        )

    def _stop_if_hopeless(self, reason: str) -> None:
        if self._has_more_to_do and (streak := hopeless_streak(self._endings)):
            self.stopped = self.stopped or f"{streak} tasks in a row failed for the same reason: {reason}"

    async def _notify(self, event: str, message: str, **fields: object) -> None:
        whole = self.parts.whole
        if command := whole.config.modes.notify:
            about = {"run_id": self.context.id, "title": self.request.title, "branch": self.branch.name}
            notification = Notification.model_validate(
                {"event": event, "message": message, **about, **fields}
            )
            await notify(command, notification, self.context, whole.services.environ)

    def _tell(self, number: int, doing: str = "") -> None:
        result, order = self.agenda.result_of(number), self.agenda.listing.order
        at_work = "waiting" if number in self._waits else "running"
        self.context.emit(
            TaskChanged(
                run_id=self.context.id,
                at_ms=self.context.now_ms,
                number=number,
                task_id=result.id,
                questions=result.questions if result.status == "needs_answer" else [],
                commit=result.commit,
                title=result.title[:200],
                state=at_work if doing else result.status,
                detail=(doing or result.reason)[:400],
                done=sum(each not in self._queue and each not in self._working for each in order),
                total=len(order),
                cost=self.parts.whole.meter.cost(),
            )
        )
