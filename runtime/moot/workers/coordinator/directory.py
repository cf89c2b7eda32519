"""This module finds out which workers poll a queue, and which of them can do a job."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import trio

from moot.workers import messages as m
from moot.workers.coordinator.dispatcher import Dispatcher
from moot.workers.messages import Declined, Lost, Unclaimed, Unreachable

# Temporal lists a dead worker for minutes, so once one has offered, the others get only this long.
STRAGGLER_SECONDS = 5


@dataclass
class WorkerDirectory:
    """Holds the offer of each worker that can take part in a run, by the worker's name."""

    offers: dict[str, m.Offer] = field(default_factory=dict)
    excluded: dict[str, str] = field(default_factory=dict)
    """Why each of the others that poll the queue cannot take part."""

    def workers_for(self, spec: m.MemberSpec | None) -> list[str]:
        """Return the workers that have exactly this member, or all of them for None."""
        return sorted(name for name, offer in self.offers.items() if spec is None or spec in offer.members)

    def specs(self) -> list[m.MemberSpec]:
        """Return each member once. Where workers define it differently, the first by name decides."""
        found: dict[str, m.MemberSpec] = {}
        for _, offer in sorted(self.offers.items()):
            for spec in offer.members:
                found.setdefault(spec.id, spec)
        return list(found.values())

    def named(self, name: str) -> m.MemberSpec | None:
        """Return the member that a name stands for, or None if no worker has it."""
        ids = [offer.names[name] for _, offer in sorted(self.offers.items()) if name in offer.names]
        return next((spec for spec in self.specs() if spec.id == [*ids, name][0]), None)

    def why_lacking(self, name: str) -> str:
        """Return each worker's reason for having no member of this name."""
        return " ".join(
            f"On {worker}: {offer.lacks[name]}"
            for worker, offer in sorted(self.offers.items())
            if name in offer.lacks
        )

    def exclusion_notes(self) -> list[str]:
        """Return a note for each worker that takes no part."""
        return [
            f"The worker {name} is not used: {why.rstrip('.')}."
            for name, why in sorted(self.excluded.items())
        ]

    def missing_member_notes(self, members: Collection[str]) -> Iterator[str]:
        """Yield a note for each of these members that some worker cannot run."""
        for spec in self.specs():
            if spec.id in members and (lacking := sorted(self.offers.keys() - self.workers_for(spec))):
                why = self.why_lacking(spec.id) or "It is missing there, or defined differently."
                yield f"{spec.id} cannot run on {', '.join(lacking)}. {why}"

    def exclude(self, worker: str, why: str) -> None:
        """Stop offering jobs to a worker, and remember why."""
        self.offers.pop(worker, None)
        self.excluded[worker] = why


async def discover_workers(dispatcher: Dispatcher, members: Sequence[str]) -> WorkerDirectory:
    """Ask each worker on the queue what it offers. Only the members' names are sent. Raises `Unreachable`."""
    queue, directory = dispatcher.connection.settings.task_queue, WorkerDirectory()
    listed_by = trio.current_time() + min(STRAGGLER_SECONDS, dispatcher.connection.timeout_seconds)
    while not (names := await dispatcher.connection.pollers(queue)) and trio.current_time() < listed_by:  # noqa: ASYNC110
        await trio.sleep(0.25)  # One may be starting.
    directory.excluded = dict.fromkeys(names, "it did not answer")

    async def ask_for_offer(name: str) -> None:
        try:
            outcome = await dispatcher.ask(m.own_queue(queue, name), m.HelloTask(members=list(members)))
        except (Unclaimed, Unreachable):
            return
        except (Declined, Lost) as error:
            directory.excluded[name] = str(error)
            return
        if outcome.offer is None:
            directory.excluded[name] = outcome.failure or "it made no offer"
            return
        directory.offers[name] = outcome.offer
        del directory.excluded[name]
        scope = nursery.cancel_scope
        scope.deadline = min(scope.deadline, trio.current_time() + STRAGGLER_SECONDS)

    async with trio.open_nursery() as nursery:
        for name in list(directory.excluded):
            nursery.start_soon(ask_for_offer, name)
    return directory
