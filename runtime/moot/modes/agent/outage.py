"""Giving up soon on a local server. It is off or on, and someone is waiting who could start it."""

from dataclasses import replace

from moot_actors.calls.members import Member
from moot_actors.calls.model import Model, ModelError, ModelRequest, OnOutput, Reply
from moot_actors.kernel.results import ErrorKind

OUTAGES: frozenset[ErrorKind] = frozenset({"unavailable", "stalled", "circuit_open"})
TRIES = 3


def impatient(member: Member) -> Member:
    """A cloud's outages pass, so its calls are still retried until their deadline."""
    return replace(member, model=_Impatient(member.model)) if member.local else member


class _ServerDown(ModelError):
    @property
    def transient(self) -> bool:
        return False


class _Impatient:
    def __init__(self, model: Model) -> None:
        self.id = model.id
        self._model = model
        self._failures = 0

    async def generate(self, request: ModelRequest, on_output: OnOutput) -> Reply:
        try:
            reply = await self._model.generate(request, on_output)
        except ModelError as error:
            self._failures += error.kind == "unavailable"
            if error.kind == "unavailable" and self._failures >= TRIES:
                raise _ServerDown(error.kind, str(error)) from error
            raise
        self._failures = 0
        return reply
