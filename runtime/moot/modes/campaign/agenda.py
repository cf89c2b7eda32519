"""A campaign's tasks and what became of each, as its journal keeps them.

The list may be reordered or edited at any time, so a task's number is not its place in the list. It keeps the
number that it got when this run first saw it. Journal keys, its arenas' ids and its commit use that number.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import trio

from moot.modes.campaign.identity import asks_the_same, keeping_answers, keys_of, match_tasks
from moot.modes.campaign.tracking import Positions
from moot.requests.campaign import CampaignRequest, CampaignTask
from moot.state.results import to_json
from moot_actors.arena.policy import EarlierTask, VerificationPolicy
from moot_actors.campaign.results import EDITED_SINCE_LANDING, TaskResult, TaskStatus
from moot_actors.campaign.rules import LastAttempt
from moot_actors.kernel.journal import Journal, Step
from moot_actors.kernel.results import Cost
from moot_records import Record

MAX_SAVING_SECONDS = 30
MAX_ENDED_TASKS_KEPT = 200

LISTING = Step("campaign", "listing")
_POSITIONS = Step("branch", "positions")


class TaskRecord(Record):
    result: TaskResult
    tries: int = 0
    """How often it was started over. Each try has its own arenas."""
    retry: bool = False
    """Whether something outside the task kept it from landing, so that a resume takes it up again."""
    last_attempt: LastAttempt | None = None
    """What its next try starts from."""
    costs: dict[str, Cost] = {}
    """What each of its runs has cost, so that one that is continued is not counted twice."""
    landed_by: tuple[str, int] | None = None
    """The run and the number in its commit's trailers, if an earlier run landed it."""

    @property
    def is_open(self) -> bool:
        return self.retry or self.result.status in ("pending", "blocked")


class Listing(Record):
    branch: str = ""
    base: str = ""
    planned_on: str = ""
    """The commit on which the checks were detected for the approval."""
    started_from: str | None = None
    """The branch or revision that the base was taken from."""
    command: list[str] = []
    """The command line that would start it again, without `--branch`. Empty if the tasks came as values."""
    continues: bool = False
    """Whether the branch was there before this run."""
    terms: VerificationPolicy | None = None
    """How a task with no options of its own is checked."""
    context: str = ""
    list_context: str = ""
    """The part of `context` that came from the task file."""
    tasks: dict[int, CampaignTask] = {}
    """Every task that is known, also those that have left the list. Each has its `id`."""
    order: list[int] = []
    """The tasks to work on and report."""
    retired: dict[TaskStatus, int] = {}
    """How many tasks of each status a queue has dropped from `tasks`."""


@dataclass
class Agenda:
    """Changes are made in memory. `save` writes those that the journal lacks."""

    listing: Listing = field(default_factory=Listing)
    records: dict[int, TaskRecord] = field(default_factory=dict)
    bindings: dict[int, EarlierTask] = field(default_factory=dict)
    """The acceptance tests of the tasks that have landed, which later patches must pass."""
    positions: Positions = field(default_factory=Positions)
    _saved: dict[Step, Record] = field(default_factory=dict)
    _saving: trio.Lock = field(default_factory=trio.Lock)

    @classmethod
    def load(cls, steps: Mapping[str, str], request: CampaignRequest) -> Self:
        """Read a stored run's steps. One that has no listing still has the tasks of its request."""
        agenda = cls()
        if kept := steps.get(LISTING.key):
            agenda.listing = Listing.model_validate_json(kept)
        else:
            agenda.relist(request)
        for number, task in agenda.listing.tasks.items():
            if kept := steps.get(_record_step(number).key):
                record = agenda.records[number] = TaskRecord.model_validate_json(kept)
                if not record.costs and record.result.cost.calls:  # Release 0.1.0 kept only the sum.
                    agenda.update(number, costs={"": record.result.cost})
            else:
                agenda.records[number] = TaskRecord(result=TaskResult(id=task.id or "", title=task.title))
            if kept := steps.get(_binding_step(number).key):
                agenda.bindings[number] = EarlierTask.model_validate_json(kept)
        agenda.positions = Positions.model_validate_json(steps.get(_POSITIONS.key) or "{}")
        agenda._saved = {step: value for step, value in agenda._by_step().items() if step.key in steps}
        return agenda

    async def save(self, journal: Journal) -> None:
        """What it records has been paid for, so a cancel does not stop it."""
        with trio.move_on_after(MAX_SAVING_SECONDS, shield=True):
            async with self._saving:
                for step, value in self._by_step().items():
                    if self._saved.get(step) is not value:
                        await journal.keep(step, to_json(value))
                        self._saved[step] = value

    def _by_step(self) -> dict[Step, Record]:
        """The listing is last, so that a crash cannot leave a task in it without its record."""
        values: dict[Step, Record] = {_binding_step(n): binding for n, binding in self.bindings.items()}
        for number, record in self.records.items():
            is_untouched = record.result.status == "pending" and record.model_fields_set == {"result"}
            if not is_untouched or _record_step(number) in self._saved:
                values[_record_step(number)] = record
        return {**values, _POSITIONS: self.positions, LISTING: self.listing}

    def result_of(self, number: int) -> TaskResult:
        """A record says how a task ended. The branch says whether it is still landed, and as which commit."""
        task, position = self.listing.tasks[number], self.positions.tasks.get(number)
        named = {"id": task.id, "title": task.title, "issue": task.issue, "after": list(task.after)}
        result = self.records[number].result.model_copy(update=named)
        return position.describe(result) if position else result

    def results(self) -> list[TaskResult]:
        return [self.result_of(number) for number in self.listing.order]

    def numbers_by_id(self) -> dict[str, int]:
        return {self.listing.tasks[number].id or "": number for number in self.listing.order}

    def landed_commits(self) -> dict[int, str]:
        return {number: each.result.commit for number, each in self.records.items() if each.result.commit}

    def marks(self) -> dict[int, tuple[str, int]]:
        return {number: each.landed_by for number, each in self.records.items() if each.landed_by}

    def update(self, number: int, **fields: object) -> None:
        self.records[number] = self.records[number].model_copy(update=fields)

    def update_result(self, number: int, **fields: object) -> None:
        self.update(number, result=self.records[number].result.model_copy(update=fields))

    def update_listing(self, **fields: object) -> None:
        self.listing = self.listing.model_copy(update=fields)

    def bind(self, number: int, terms: VerificationPolicy | None) -> None:
        """Make later tasks pass the acceptance tests that this one was checked with, if it had any."""
        if terms is None or terms.acceptance is None:
            return
        hidden = [spec for spec in terms.checks if spec.hidden]
        tests = hidden or [spec for spec in terms.checks if spec.essential and not spec.builds]
        checks = [*(spec for spec in terms.checks if spec.builds), *tests]
        task = self.listing.tasks[number]
        self.bindings[number] = EarlierTask(
            id=task.id or "", task=task.task, checks=checks, acceptance=terms.acceptance
        )

    def binding_tasks(self, *, except_for: int | None = None) -> list[EarlierTask]:
        return [binding for number, binding in self.bindings.items() if number != except_for]

    def relist(self, request: CampaignRequest) -> list[int]:
        """Take over the request's list, and return the unlanded tasks that it changes.

        A task that has left the list stays in the report only if it has landed.
        """
        known = self.listing.tasks
        found = match_tasks(request.tasks, {number: keys_of(task) for number, task in known.items()})
        numbers, free = [], max(known, default=0) + 1
        for place in range(len(request.tasks)):
            numbers.append(found.get(place, free))
            free += place not in found
        kept = [n for n in self.listing.order if n not in numbers and self.records[n].result.commit]
        listed = self._with_ids(request, numbers, kept)
        for number in listed.keys() & known.keys():
            listed[number] = keeping_answers(known[number], listed[number])
        changed = []
        for number, task in listed.items():
            if number not in known:
                self.records[number] = TaskRecord(result=TaskResult(id=task.id or "", title=task.title))
            elif not asks_the_same(known[number], task):
                if self.records[number].result.commit:
                    self.note_edit(number, known[number], task)
                else:
                    changed.append(number)
        self.update_listing(
            tasks={**known, **listed},
            order=[*kept, *numbers],
            context=request.context,
            list_context=request.list_context,
        )
        return changed

    def put(self, task: CampaignTask) -> int:
        """Add a task, or replace the one with its id and open it again. Return its number."""
        listing, numbers = self.listing, self.numbers_by_id()
        if task.id in numbers:
            number = numbers[task.id]
            self.update_listing(tasks={**listing.tasks, number: task})
            self.start_over(number)
            return number
        number = max(listing.tasks, default=0) + 1
        id = task.id or str(number)
        while id in numbers:
            id += "+"
        task = task.model_copy(update={"id": id})
        self.records[number] = TaskRecord(result=TaskResult(id=id, title=task.title))
        self.update_listing(tasks={**listing.tasks, number: task}, order=[*listing.order, number])
        return number

    def retire_oldest(self, unended: Collection[int]) -> set[int]:
        """Drop the oldest ended tasks, of which a queue would gather ever more. Return their numbers.

        Tasks that wait for a person are counted apart, so that a run of landings does not push them out.
        """
        listing, numbers = self.listing, self.numbers_by_id()
        # A task that has not landed may be run again, and must then still wait for the others.
        unlanded = [number for number in listing.order if not self.records[number].result.is_done]
        awaited = {numbers.get(id) for number in unlanded for id in listing.tasks[number].after}
        kept = {*unended, *awaited, *self.bindings, max(listing.tasks, default=0)}
        groups: dict[bool, list[int]] = {True: [], False: []}
        for number in sorted(listing.tasks.keys() - set(unended)):
            groups[self.records[number].result.status in ("held", "needs_answer")].append(number)
        gone = {number for group in groups.values() for number in group[:-MAX_ENDED_TASKS_KEPT]} - kept
        if not gone:
            return gone
        statuses = Counter(self.result_of(number).status for number in gone.intersection(listing.order))
        gone_ids = {listing.tasks[number].id for number in gone}
        self.update_listing(
            tasks={n: _not_waiting_for(gone_ids, task) for n, task in listing.tasks.items() if n not in gone},
            order=[number for number in listing.order if number not in gone],
            retired=dict(statuses + Counter(listing.retired)),
            continues=True,
        )
        for number in gone:
            del self.records[number]
            self._saved.pop(_record_step(number), None)
            self.forget_position(number)
        return gone

    def note_edit(self, number: int, before: CampaignTask, now: CampaignTask) -> None:
        notes = self.records[number].result.notes
        if before.task.split() != now.task.split() and EDITED_SINCE_LANDING not in notes:
            self.update_result(number, notes=[*notes, EDITED_SINCE_LANDING])

    def start_over(self, number: int) -> None:
        """Open a task again. Its next try has new arenas, which start from its last attempt."""
        record, task = self.records[number], self.listing.tasks[number]
        spent = {"cost": record.result.cost, "duration_ms": record.result.duration_ms}
        self.records[number] = TaskRecord(
            result=TaskResult(id=task.id or "", title=task.title).model_copy(update=spent),
            tries=record.tries + 1,
            costs=record.costs,
            last_attempt=record.last_attempt,
        )

    def forget_position(self, number: int) -> None:
        others = {other: each for other, each in self.positions.tasks.items() if other != number}
        self.positions = self.positions.model_copy(update={"tasks": others})

    def _with_ids(
        self, request: CampaignRequest, numbers: Sequence[int], kept: Sequence[int]
    ) -> dict[int, CampaignTask]:
        """Give each task an id that stays when the list is reordered, and make `after` use those ids."""
        known = self.listing.tasks
        named = {task.id for task in request.tasks if task.id}
        taken = {known[number].id for number in kept}
        ids = {}
        for id_in_list, number, task in zip(request.ids, numbers, request.tasks, strict=True):
            id = task.id or (known[number].id if number in known else None) or str(number)
            while id in taken or (id in named and id != task.id):
                id += "+"
            taken.add(id)
            ids[id_in_list] = id
        return {
            number: task.model_copy(update={"id": ids[id], "after": tuple(ids[each] for each in task.after)})
            for id, number, task in zip(request.ids, numbers, request.tasks, strict=True)
        }


def _not_waiting_for(ids: Collection[str | None], task: CampaignTask) -> CampaignTask:
    return task.model_copy(update={"after": tuple(each for each in task.after if each not in ids)})


def _record_step(number: int) -> Step:
    return Step(str(number), "task")


def _binding_step(number: int) -> Step:
    return Step(str(number), "acceptance")
