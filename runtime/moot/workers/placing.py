"""Get a job done by some worker, whichever of them are busy, unfit or lost."""

import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import trio

from moot.providers.spend import Account
from moot.workers import messages as m
from moot.workers.desk import Desk
from moot.workers.dispatch import Dispatcher
from moot.workers.errors import Declined, Lost, Unclaimed, WorkerError
from moot.workers.roster import Roster, call_roll
from moot_actors.context import RunContext
from moot_actors.members import Member

_MOST_REFUSALS = 8


@dataclass(kw_only=True)
class Errand:
    """One job, on its way."""

    task: m.Job
    folder: Path
    """For the files that travel."""
    payer: Member | None = None
    on_retry: Callable[[str], None] = lambda cause: None
    outcome: m.Outcome | None = None
    """Also after a cancel, if the worker replied in time."""
    snapshot_pack: Path | None = None

    @property
    def title(self) -> str:
        return m.title_of(self.task)

    @property
    def card(self) -> m.Card | None:
        return None if isinstance(self.task, m.Check) else self.task.card


@dataclass(kw_only=True)
class Placer:
    run: RunContext
    account: Account
    git_dir: Path
    dispatcher: Dispatcher
    roster: Roster
    members: Sequence[str]
    """The names to ask about in a roll call."""
    used: set[str]
    """Gets the name of each worker that has done a job."""
    _addressed: Counter[str] = field(default_factory=Counter)
    _roll: trio.Lock = field(default_factory=trio.Lock)

    async def place(self, errand: Errand) -> m.Outcome:
        """Raises `WorkerError`."""
        avoided: dict[str, str] = {}
        losses = 0
        while len(avoided) < _MOST_REFUSALS:
            roster, addressee = self.roster, self._addressee(errand, avoided)
            desk = Desk(
                run=self.run,
                account=self.account,
                git_dir=self.git_dir,
                folder=Path(tempfile.mkdtemp(dir=errand.folder)),
                commits=errand.task.commits,
                member=errand.payer,
            )
            try:
                return await self._send(errand, addressee, desk)
            except Unclaimed:
                await self._call_roll_again(roster)
            except Declined as refusal:
                avoided[desk.worker or ""] = f"{desk.worker} declined: {refusal}"
                self.run.note(f"The worker {desk.worker} declined {errand.title}: {refusal}")
            except Lost as loss:
                name = desk.worker or addressee
                cause = f"{f'the worker {name}' if name else 'a worker'} was lost: {loss}"
                avoided[name or ""] = cause
                if name:
                    self.roster.strike(name, f"it was lost: {loss}")
                if (losses := losses + 1) > 1:
                    raise WorkerError(f"on the second try too, {cause}") from None
                if not self._able(errand, avoided):
                    await self._call_roll_again(self.roster)
                self._addressee(errand, avoided)
                self.run.note(
                    f"{errand.title[0].upper()}{errand.title[1:]} was retried elsewhere, as {cause}."
                )
                errand.on_retry(cause)
        raise WorkerError("; ".join(avoided.values()))

    def _able(self, errand: Errand, avoided: Collection[str]) -> list[str]:
        return [name for name in self.roster.able(errand.card) if name not in avoided]

    def _addressee(self, errand: Errand, avoided: dict[str, str]) -> str | None:
        """None leaves the choice to Temporal, which is right when any worker on the queue will do."""
        able, offers = self._able(errand, avoided), self.roster.offers
        if not able:
            gone = (f"{name}: {why}" for name, why in self.roster.unfit.items() if name not in avoided)
            causes = "; ".join([*avoided.values(), *gone]) or "none polls the queue"
            raise WorkerError(f"no worker is left for {errand.title} ({causes})")
        if len(able) == len(offers) and not self.roster.unfit and not avoided:
            return None
        return min(able, key=lambda name: self._addressed[name] / offers[name].slots)

    async def _send(self, errand: Errand, addressee: str | None, desk: Desk) -> m.Outcome:
        queue = self.dispatcher.link.settings.task_queue
        if addressee:
            queue = m.own_queue(queue, addressee)
        elif isinstance(errand.task, m.Check):
            queue = m.check_queue(queue)

        def keep(outcome: m.Outcome) -> None:
            errand.outcome, errand.snapshot_pack = outcome, desk.folder / "snapshot"
            self.used.add(outcome.worker)

        self._addressed[addressee or ""] += 1
        try:
            outcome = await self.dispatcher.send(queue, errand.task, desk, keep)
        finally:
            self._addressed[addressee or ""] -= 1
        keep(outcome)
        return outcome

    async def _call_roll_again(self, stale: Roster) -> None:
        """Tells workers that are busy from workers that are gone. Jobs that wait together share one."""
        async with self._roll:
            if self.roster is stale:
                self.roster = await call_roll(self.dispatcher, self.members)
