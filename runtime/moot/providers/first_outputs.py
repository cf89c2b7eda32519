"""How long each model has taken to its first output, which says when a silence is too long."""

from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import trio

from moot.errors import StateError
from moot.state.ledger import Ledger

KEPT = 200


class FirstOutputs:
    """The times by member and phase, since a review and a step of an agent take very different ones."""

    def __init__(self) -> None:
        self._seconds: defaultdict[tuple[str, str], deque[float]] = defaultdict(partial(deque, maxlen=KEPT))
        self._has_read = False
        self._reading = trio.Lock()

    def add(self, member: str, phase: str, ms: int) -> None:
        self._seconds[member, phase].append(ms / 1000)

    async def of(self, member: str, phase: str, ledger: Ledger | None) -> Sequence[float]:
        """The ledger has those of earlier processes. It is read only once some request is slow."""
        if ledger and not self._has_read:
            async with self._reading:
                if not self._has_read:
                    await self._read(ledger)
        return self._seconds[member, phase]

    async def _read(self, ledger: Ledger) -> None:
        with suppress(StateError):
            lines = await ledger.read()
            self._seconds.clear()  # The ledger has this process's too.
            for line in lines:
                if line.first_output_ms is not None:
                    self.add(line.member, line.phase, line.first_output_ms)
        self._has_read = True
