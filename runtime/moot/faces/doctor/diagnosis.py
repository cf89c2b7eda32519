"""The state of the config, the providers, the modes and the sandbox. No model is called."""

import shutil
from collections.abc import Mapping
from typing import Literal

import trio

from moot.config.files import user_file
from moot.config.loading import LoadedConfig
from moot.modes.availability import ModeAvailability, mode_availability
from moot.providers.catalog import Catalog, ProviderStatus
from moot.providers.http.clients import ClientPool
from moot_actors.calls.members import Member
from moot_records import Record
from moot_sandbox.confinement.mechanisms import choose_mechanism
from moot_sandbox.confinement.policy import SandboxMode
from moot_sandbox.errors import SandboxUnavailable


class ConfigDiagnosis(Record):
    files: list[str]
    user_file: str
    """Where the user's file belongs, whether or not it exists."""
    warnings: list[str]
    untrusted: list[str]
    """The parts of the project's file that were ignored because it is not trusted."""
    discover: bool
    local_only: bool


class ModelDiagnosis(Record):
    id: str
    family: str
    host: str
    local: bool
    reasoning: bool
    limit: dict[str, int | None]
    """`context`, `input` and `output`, in tokens. Null is unknown."""
    cost: dict[str, float] | None
    """`input` and `output`, in USD per million tokens. Null is unknown."""


class ProviderDiagnosis(Record):
    id: str
    kind: str | None
    configured: bool
    connected: bool
    reason: str
    remedy: str | None
    warning: str | None
    """Why calls will probably fail although it is connected, such as a rejected key."""
    max_concurrent: int | None
    models: list[ModelDiagnosis]


class SandboxDiagnosis(Record):
    mode: SandboxMode
    mechanism: str | None
    """Null if none starts."""
    reasons: list[str]
    """Why each stronger mechanism was not used, or why none starts, with the remedy."""
    unprotected: list[str]


class Diagnosis(Record):
    version: Literal[1] = 1
    config: ConfigDiagnosis
    providers: list[ProviderDiagnosis]
    modes: list[ModeAvailability]
    sandbox: SandboxDiagnosis
    workers: str | None
    """The address of the server through which implement arenas run. It is not contacted."""
    git: str | None
    """Where the program is. Null if it is not on PATH."""
    advice: str | None
    """How to reach two members, if there are fewer."""


async def diagnose(loaded: LoadedConfig, environ: Mapping[str, str], *, trusted: bool) -> Diagnosis:
    """Unless the project is `trusted`, nothing that its file names is contacted."""
    config = loaded.config if trusted else loaded.without_untrusted
    warnings: dict[str, str | None] = {}
    async with ClientPool() as pool:
        catalog = Catalog(config, environ, pool)
        providers = await catalog.providers()
        members = [member for provider in providers for member in provider.members]
        advice = await catalog.ways_to_two_members() if len(members) < 2 else None

        async def check(provider_id: str) -> None:
            warnings[provider_id] = await catalog.trouble(provider_id)

        async with trio.open_nursery() as nursery:
            for provider in providers:
                if provider.members:
                    nursery.start_soon(check, provider.id)
    sandbox, workers = await _sandbox(config.isolation.mode), config.modes.arena.workers
    return Diagnosis(
        config=ConfigDiagnosis(
            files=[str(path) for path in loaded.files],
            user_file=str(user_file()),
            warnings=list(loaded.warnings),
            untrusted=list(loaded.trust.lines) if loaded.trust and not trusted else [],
            discover=config.discover,
            local_only=config.local_only,
        ),
        providers=[_provider(provider, warnings.get(provider.id)) for provider in providers],
        modes=[_given_sandbox(mode, sandbox) for mode in mode_availability(config, members)],
        sandbox=sandbox,
        workers=workers.address if workers else None,
        git=shutil.which("git", path=environ.get("PATH")),
        advice=advice,
    )


def _given_sandbox(mode: ModeAvailability, sandbox: SandboxDiagnosis) -> ModeAvailability:
    if sandbox.mechanism or not mode.available or mode.mode == "council":
        return mode
    if mode.mode == "arena":
        return mode.model_copy(update={"reason": f"{mode.reason}; with no sandbox, only plan arenas can run"})
    remedy = "install bubblewrap, or choose --sandbox full-access"
    return mode.model_copy(update={"available": False, "reason": "no sandbox starts", "remedy": remedy})


def _provider(status: ProviderStatus, warning: str | None) -> ProviderDiagnosis:
    return ProviderDiagnosis(
        id=status.id,
        kind=status.kind,
        configured=status.configured,
        connected=bool(status.members),
        reason=status.reason,
        remedy=status.remedy,
        warning=warning,
        max_concurrent=status.members[0].max_concurrent if status.members else None,
        models=[_model(member) for member in status.members],
    )


def _model(member: Member) -> ModelDiagnosis:
    limits, price = member.limits, member.price
    return ModelDiagnosis(
        id=member.id,
        family=member.family,
        host=member.host,
        local=member.local,
        reasoning=member.reasoning,
        limit={"context": limits.context, "input": limits.input, "output": limits.output},
        cost={"input": float(price.input), "output": float(price.output)} if price else None,
    )


async def _sandbox(mode: SandboxMode) -> SandboxDiagnosis:
    try:
        mechanism = await choose_mechanism(mode)
    except SandboxUnavailable as reason:
        return SandboxDiagnosis(mode=mode, mechanism=None, reasons=[str(reason)], unprotected=[])
    return SandboxDiagnosis(
        mode=mode,
        mechanism=mechanism.name,
        reasons=list(mechanism.passed_over),
        unprotected=list(mechanism.unprotected),
    )
