"""Which workers are there, and which of them can do a job."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import trio

from moot.workers import messages as m
from moot.workers.dispatch import Dispatcher
from moot.workers.errors import Declined, Lost, Unclaimed, Unreachable

# Temporal lists a dead worker for minutes, so once one has offered, the others get only this long.
STRAGGLER_SECONDS = 5


@dataclass
class Roster:
    offers: dict[str, m.Offer] = field(default_factory=dict)
    unfit: dict[str, str] = field(default_factory=dict)
    """Why each of the others that poll the queue cannot take part."""

    def able(self, card: m.Card | None) -> list[str]:
        """The workers that have exactly this member. Any can run a check."""
        return sorted(name for name, offer in self.offers.items() if card is None or card in offer.members)

    def cards(self) -> list[m.Card]:
        """One for each member. Where workers define it differently, the first by name decides."""
        found: dict[str, m.Card] = {}
        for _, offer in sorted(self.offers.items()):
            for card in offer.members:
                found.setdefault(card.id, card)
        return list(found.values())

    def named(self, name: str) -> m.Card | None:
        ids = [offer.names[name] for _, offer in sorted(self.offers.items()) if name in offer.names]
        return next((card for card in self.cards() if card.id == [*ids, name][0]), None)

    def why_lacking(self, name: str) -> str:
        return " ".join(
            f"On {worker}: {offer.lacks[name]}"
            for worker, offer in sorted(self.offers.items())
            if name in offer.lacks
        )

    def absences(self) -> list[str]:
        return [
            f"The worker {name} takes no part: {why.rstrip('.')}." for name, why in sorted(self.unfit.items())
        ]

    def gaps(self, members: Collection[str]) -> Iterator[str]:
        """Which workers cannot run each of these members, and why."""
        for card in self.cards():
            if card.id in members and (lacking := sorted(self.offers.keys() - self.able(card))):
                why = self.why_lacking(card.id) or "It is missing there, or defined differently."
                yield f"{card.id} cannot run on {', '.join(lacking)}. {why}"

    def strike(self, worker: str, why: str) -> None:
        self.offers.pop(worker, None)
        self.unfit[worker] = why


async def call_roll(dispatcher: Dispatcher, members: Sequence[str]) -> Roster:
    """Ask each worker on the queue what it offers. Only the members' names are sent. Raises `Unreachable`."""
    queue, roster = dispatcher.link.settings.task_queue, Roster()
    listed_by = trio.current_time() + min(STRAGGLER_SECONDS, dispatcher.link.patience)
    while not (names := await dispatcher.link.pollers(queue)) and trio.current_time() < listed_by:  # noqa: ASYNC110
        await trio.sleep(0.25)  # One may be starting.
    roster.unfit = dict.fromkeys(names, "it did not answer")

    async def greet(name: str) -> None:
        try:
            outcome = await dispatcher.ask(m.own_queue(queue, name), m.Hello(members=list(members)))
        except (Unclaimed, Unreachable):
            return
        except (Declined, Lost) as error:
            roster.unfit[name] = str(error)
            return
        if outcome.offer is None:
            roster.unfit[name] = outcome.failure or "it made no offer"
            return
        roster.offers[name] = outcome.offer
        del roster.unfit[name]
        scope = nursery.cancel_scope
        scope.deadline = min(scope.deadline, trio.current_time() + STRAGGLER_SECONDS)

    async with trio.open_nursery() as nursery:
        for name in list(roster.unfit):
            nursery.start_soon(greet, name)
    return roster
