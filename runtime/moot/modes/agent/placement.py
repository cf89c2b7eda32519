"""Where a single agent runs, and on which model. Each decision comes with its reasons."""

from dataclasses import dataclass
from typing import Literal

from moot.config.schema import HybridConfig
from moot_actors.agent.results import Complexity, Placement
from moot_actors.calls.members import Member

PlacementMode = Literal["cloud", "hybrid"]
"""A default of `local` makes a run private."""


@dataclass(frozen=True, kw_only=True)
class PlacementOptions:
    """What there is to choose from. Under privacy every member here is local."""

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
    """Set if this is not where the config would have it."""
    fallback: Member | None = None
    """Who takes over if a local server fails."""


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
        return Choice(options.requested, (f"The request pins {options.requested.id}.",))
    if options.small and complexity == "low":
        reason = "Low complexity goes to small_model (autoRoute)."
        return Choice(options.small, (reason,), fallback=_fallback(options.small, options))
    if options.configured:
        return Choice(options.configured, (f"The config's model pins {options.configured.id}.",))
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
