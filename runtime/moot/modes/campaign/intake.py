"""Tasks that reach a campaign while it runs: from its handle, or from the caller's async iterable."""

from collections.abc import AsyncIterable, Awaitable, Callable
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

import trio
from pydantic import ValidationError

from moot.errors import UsageError
from moot.modes.campaign.agenda import Agenda
from moot.modes.campaign.identity import ANSWER_LEAD, asks_the_same
from moot.reports.text import one_line
from moot.requests.campaign import CampaignTask
from moot_actors.calls.context import RunContext
from moot_actors.kernel.events import Noted
from moot_actors.kernel.supervision import describe_crash
from moot_records import storable

MAX_NOTES_ON_REFUSED_TASKS = 20

_END = object()


def as_task(given: object) -> CampaignTask:
    try:
        return CampaignTask.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "task"
        raise UsageError(f"The task is not valid. {where}: {first['msg']}.") from None


def with_answer(task: CampaignTask, answer: str) -> CampaignTask:
    if not isinstance(answer, str) or not answer.strip():
        raise UsageError("The answer is empty, or is not text.")
    return task.model_copy(update={"task": f"{task.task.rstrip()}{ANSWER_LEAD}{storable(answer.strip())}"})


def is_repeat(known: CampaignTask, given: CampaignTask) -> bool:
    """Tell whether a queue has delivered a task again. It may have been answered in between."""
    as_first_given = known.model_copy(update={"task": known.task.partition(ANSWER_LEAD)[0]})
    stripped = given.model_copy(update={"task": given.task.rstrip()})
    is_same = asks_the_same(known, given) or asks_the_same(as_first_given, stripped)
    return is_same and known.after == given.after


def require_can_be_ordered(agenda: Agenda, task: CampaignTask) -> None:
    waits = {id: agenda.listing.tasks[number].after for id, number in agenda.numbers_by_id().items()}
    if unknown := [other for other in task.after if other not in waits]:
        raise UsageError(f"Task {task.id} waits for {unknown[0]!r}, and no task has that id.")
    try:
        TopologicalSorter({**waits, task.id or "": task.after}).prepare()
    except CycleError as error:
        raise UsageError(f"Tasks would wait for each other: {' → '.join(error.args[1][:10])}.") from None


@dataclass
class Intake:
    """Says whether more tasks may come, and reads the caller's iterable."""

    source: AsyncIterable[object] | None = None
    is_open: bool = False
    """Whether the campaign waits for more tasks when it has none."""
    _waiting_for_task: trio.CancelScope = field(default_factory=trio.CancelScope)
    _refused: int = 0

    def close(self) -> None:
        self.is_open = False
        self._waiting_for_task.cancel()

    async def read_source(
        self,
        run: RunContext,
        add: Callable[[object], Awaitable[None]],
        has_room: Callable[[], Awaitable[None]],
    ) -> str | None:
        """Add the iterable's tasks until it ends or `close` is called. Return why it failed, if it did."""
        assert self.source is not None
        tasks = aiter(self.source)
        while self.is_open:
            task = _END
            # A task that has been read is never dropped, so only the wait for one is cancelled.
            with trio.CancelScope() as self._waiting_for_task:
                await has_room()
                try:
                    task = await anext(tasks, _END)
                except Exception as error:
                    return f"The iterable of tasks raised {run.secrets.known.hide(describe_crash(error))}"
            if task is _END:
                break
            try:
                await add(task)
            except UsageError as error:
                self._note_refused(run, task, error)
        return None

    def _note_refused(self, run: RunContext, task: object, error: UsageError) -> None:
        shown = one_line(storable(task.title if isinstance(task, CampaignTask) else str(task)), 100)
        text = run.secrets.known.hide(f"A task from the iterable was left out ({shown}). {error}")
        self._refused += 1
        if self._refused <= MAX_NOTES_ON_REFUSED_TASKS:
            run.note(text)
        else:
            run.note("More tasks from the iterable were left out. Only the events name them.")
            run.emit(Noted(run_id=run.id, at_ms=run.now_ms, text=text))
