"""Which model runs the single agent, why, and which takes over if a local server fails."""

from dataclasses import dataclass, replace
from typing import Literal

from moot.config.schema import HybridConfig
from moot_actors.agent.results import Complexity, Placement
from moot_actors.calls.members import Member
from moot_actors.calls.model import Model, ModelError, ModelRequest, OnOutput, Reply
from moot_actors.kernel.results import ErrorKind

OUTAGES: frozenset[ErrorKind] = frozenset({"unavailable", "stalled", "circuit_open"})
MAX_LOCAL_TRIES = 3

PlacementMode = Literal["cloud", "hybrid"]
"""`local` is not among them: it makes the run local-only."""


@dataclass(frozen=True, kw_only=True)
class PlacementOptions:
    """The models to choose from. In a local-only run, all of them are local."""

    mode: PlacementMode | None
    hybrid: HybridConfig
    private: bool = False
    local: Member | None = None
    cloud: Member | None = None
    small: Member | None = None
    """Set when autoRoute is on."""
    configured: Member | None = None
    """Pinned by the config's `model`."""
    requested: Member | None = None
    """Pinned by this request."""


@dataclass(frozen=True)
class Choice:
    member: Member | None
    reasons: tuple[str, ...]
    shortfall: str | None = None
    """A note for the user, if the preferred kind of model was not available."""
    fallback: Member | None = None
    """The model that takes over if a local server fails."""


def place(options: PlacementOptions, complexity: Complexity) -> tuple[Placement, str]:
    """Where the task should run, and why. The first rule that matches wins."""
    if options.private:
        return "local", "The run is local-only."
    if options.mode == "cloud":
        return "cloud", "modes.default is cloud."
    if options.local is None:
        return "cloud", "No local model is available."
    if complexity == "high" and options.hybrid.escalate_on_high_complexity:
        return "cloud", "High complexity goes to the cloud (modes.hybrid.escalateOnHighComplexity)."
    if options.hybrid.prefer_local_when_available:
        return "local", "A local model is available and preferred (modes.hybrid.preferLocalWhenAvailable)."
    return "cloud", "modes.hybrid.preferLocalWhenAvailable is off."


def choose(options: PlacementOptions, complexity: Complexity) -> Choice:
    if options.requested:
        return Choice(options.requested, (f"The request names {options.requested.id}.",))
    if options.small and complexity == "low":
        reason = "Low complexity goes to small_model (autoRoute)."
        return Choice(options.small, (reason,), fallback=_fallback(options.small, options))
    if options.configured:
        return Choice(options.configured, (f"The config's model is {options.configured.id}.",))
    wanted, reason = place(options, complexity)
    first, second = (options.local, options.cloud) if wanted == "local" else (options.cloud, options.local)
    if first:
        return Choice(first, (reason,), fallback=_fallback(first, options))
    if options.private or second is None:
        return Choice(None, (reason,))
    shortfall = f"No {wanted} model is available, so the run fell back to {describe(second)}."
    return Choice(second, (reason, shortfall), shortfall)


def describe(member: Member) -> str:
    return f"the {placement_of(member)} model {member.id}"


def placement_of(member: Member) -> Placement:
    return "local" if member.local else "cloud"


def _fallback(member: Member, options: PlacementOptions) -> Member | None:
    return options.cloud if member.local and not options.private else None


def fail_fast_if_local(member: Member) -> Member:
    """Stop retrying a local server after a few failures: it stays down until the user starts it.

    A cloud outage usually ends by itself, so those calls are still retried until their deadline.
    """
    return replace(member, model=_FailFast(member.model)) if member.local else member


class _ServerDown(ModelError):
    @property
    def transient(self) -> bool:
        return False


class _FailFast:
    def __init__(self, model: Model) -> None:
        self.id = model.id
        self._model = model
        self._failures = 0

    async def generate(self, request: ModelRequest, on_output: OnOutput) -> Reply:
        try:
            reply = await self._model.generate(request, on_output)
        except ModelError as error:
            self._failures += error.kind == "unavailable"
            if error.kind == "unavailable" and self._failures >= MAX_LOCAL_TRIES:
                raise _ServerDown(error.kind, str(error)) from error
            raise
        self._failures = 0
        return reply
