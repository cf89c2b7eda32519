"""The coordinator's post: orders go out, and the workers' requests reach each order's desk."""

import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from pydantic import ValidationError

from moot.config.schema import WorkersConfig
from moot.workers import messages as m
from moot.workers.desk import Desk
from moot.workers.errors import Declined, Lost
from moot.workers.link import Link
from moot.workers.relay import Call, readers

_REQUESTS_AT_ONCE = 200


@dataclass
class Dispatcher:
    link: Link
    terms: m.Terms
    home: str
    _desks: dict[str, Desk] = field(default_factory=dict)

    async def ask(self, queue: str, task: m.Hello) -> m.Outcome:
        """For an order that needs nothing from here."""
        reply = await self.link.call(self.home, queue, self._order("", task), task.kind)
        return _accepted(m.Outcome.model_validate_json, reply)

    async def send(
        self, queue: str, task: m.Task, desk: Desk, on_late: Callable[[m.Outcome], None]
    ) -> m.Outcome:
        """Raises a `WorkerError`. If this is cancelled, `on_late` first gets what the worker had."""

        def late(reply: bytes) -> None:
            with suppress(Declined):
                on_late(_accepted(desk.read, reply))

        ticket = secrets.token_hex(8)
        self._desks[ticket] = desk
        try:
            reply = await self.link.call(
                self.home,
                queue,
                self._order(ticket, task),
                task.kind,
                on_progress=lambda beat: desk.hear(m.Progress.model_validate_json(beat)),
                on_late_reply=late,
            )
            return _accepted(desk.read, reply)
        finally:
            self._desks.pop(ticket).close()

    async def answer(self, call: Call) -> bytes:
        request = m.Request.model_validate_json(call.message)
        desk = self._desks.get(request.ticket)
        response = await desk.answer(request) if desk else m.Response(refusal="the job is over")
        return response.model_dump_json().encode()

    def chunk(self, request: bytes) -> bytes:
        get = m.Get.model_validate_json(request)
        return self._desks[get.ticket].chunk(get)

    def _order(self, ticket: str, task: m.Task) -> bytes:
        order = m.Order(
            version=m.VERSION,
            home=self.home,
            ticket=ticket,
            timeout_ms=self.link.settings.timeout_ms,
            terms=self.terms,
            task=task,
        )
        return order.model_dump_json().encode()


@asynccontextmanager
async def open_dispatcher(settings: WorkersConfig, terms: m.Terms) -> AsyncIterator[Dispatcher]:
    """Raises `Unreachable`."""
    link = await Link.connect(settings, f"coordinator {terms.run_id}")
    # A resumed run has the same id, and must not get what was meant for its earlier life.
    dispatcher = Dispatcher(link, terms, f"{settings.task_queue}/run/{terms.run_id}.{secrets.token_hex(2)}")
    readers[dispatcher.home] = dispatcher.chunk
    try:
        async with link.answering({dispatcher.home: _REQUESTS_AT_ONCE}, dispatcher.answer, is_home=True):
            yield dispatcher
    finally:
        del readers[dispatcher.home]


def _accepted(read: Callable[[bytes], m.Outcome], reply: bytes) -> m.Outcome:
    try:
        outcome = read(reply)
    except (ValidationError, OSError):
        raise Lost("its reply could not be read") from None
    if outcome.declined:
        raise Declined(outcome.declined)
    return outcome
