"""Paid and slow steps are kept by key, so that resuming a run is just running it again."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Step:
    """Names one step within a run."""

    seat: str
    phase: str
    round: int = 0

    @property
    def key(self) -> str:
        return f"{self.phase}:{self.round}:{self.seat}"


class Journal(Protocol):
    """One run's finished steps, as JSON."""

    def recall(self, step: Step) -> str | None: ...

    async def keep(self, step: Step, outcome: str) -> None:
        """Return once the outcome would survive a crash of this process."""

    def forget(self, is_obsolete: Callable[[str], bool]) -> None:
        """Drop steps by their keys, so that a run that lasts for weeks does not grow."""


class MemoryJournal:
    """For a run that is not stored."""

    def __init__(self) -> None:
        self._outcomes: dict[str, str] = {}

    def recall(self, step: Step) -> str | None:
        return self._outcomes.get(step.key)

    async def keep(self, step: Step, outcome: str) -> None:
        self._outcomes[step.key] = outcome

    def forget(self, is_obsolete: Callable[[str], bool]) -> None:
        for key in list(filter(is_obsolete, self._outcomes)):
            del self._outcomes[key]
