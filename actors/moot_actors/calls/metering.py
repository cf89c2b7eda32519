"""The interface through which every generation is admitted, paid for and recorded."""

import math
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Protocol

from moot_actors.calls.members import Member
from moot_actors.calls.model import ModelRequest, Reply
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import Cost


@dataclass(eq=False)
class Generation:
    """One request to one model. The caller fills in the fields with defaults as they become known."""

    member: Member
    request: ModelRequest
    step: Step
    deadline: Deadline
    max_pause: float = math.inf
    """A rate limit of more seconds than this does not hold back the provider's other calls."""
    began: bool = False
    """Whether any output came, which makes it billable."""
    dropped: bool = False
    """Whether the response was lost after the provider began working, so that it may be billed."""
    reply: Reply | None = None
    sent_at: float = 0.0
    first_output_ms: int | None = None
    outcome: str | None = None
    """The meter sets this and `cost` when the generation ends."""
    cost: Cost = field(default_factory=Cost)


class Meter(Protocol):
    """One run's view of the provider gates, the spend caps and the ledger."""

    def turn(self, member: Member, deadline: Deadline) -> AbstractAsyncContextManager[None]:
        """Hold one of the provider's slots. The deadline is paused while waiting for it."""

    def metered(self, generation: Generation) -> AbstractAsyncContextManager[None]:
        """Wrap one generation, made within a turn, and learn its outcome from how the block ends.

        Entering waits out a rate-limit pause and reserves the worst-case cost. It raises `ModelError`
        (`rate_limit`, `circuit_open` or `spend_exhausted`) if the generation must not start.
        """

    async def first_outputs(self, generation: Generation) -> Sequence[float]:
        """Return the seconds that this model's recent generations of the same kind took to any output."""
