"""Turns the config and what can be discovered into members."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import trio

from moot.config.keys import nearest
from moot.config.schema import Config, ProviderConfig
from moot.config.values import MEMBER_ID
from moot.errors import UsageError
from moot.providers.connection import Connection, Missing
from moot.providers.connection import NotConnected as NotConnected
from moot.providers.endpoints import endpoint_for
from moot.providers.http.clients import ClientPool
from moot.providers.http.presets import PRESETS, Preset
from moot.providers.server_connection import ServerConnection
from moot_actors.calls.members import Member


@dataclass(frozen=True, kw_only=True)
class ProviderStatus:
    id: str
    kind: str | None
    """None if its settings could not be read."""
    configured: bool
    members: list[Member]
    """Empty if it is not connected."""
    reason: str
    remedy: str | None = None


class Catalog:
    """The members of one config. Reuse it while the config is unchanged: it caches the model lists.

    Under `local_only`, or the config's, nothing that is not local is contacted or selectable.
    `presets` says where discovery looks.
    """

    def __init__(
        self,
        config: Config,
        environ: Mapping[str, str],
        pool: ClientPool,
        local_only: bool = False,
        presets: Mapping[str, Preset] = PRESETS,
    ) -> None:
        self._config = config
        self._environ = environ
        self._pool = pool
        self._local_only = local_only or config.local_only
        self._presets = presets
        self._configured = {name: self._connect(name, settings) for name, settings in config.provider.items()}
        for name, reason in config.unconnected.items():
            self._configured[name] = Missing(name, None, reason, "Set that variable.")

    async def named(self, member_id: str) -> Member:
        """The member `provider/model`, or a provider's first. Raises `UsageError` or its `NotConnected`.

        It is returned even if it is not local, so that the caller can say why it is left out.
        """
        if not re.fullmatch(MEMBER_ID, member_id):
            raise UsageError(
                f"{member_id[:200]!r} is not a member's id. Write provider/model, or a provider's id."
            )
        provider_id, _, model_id = member_id.partition("/")
        connection = self._configured.get(provider_id) or self._discovered.get(provider_id)
        connection = connection or self._clouds.get(provider_id)
        if connection is None:
            raise self._unknown_provider(member_id)
        if not model_id and (settings := self._config.provider.get(provider_id)):
            model_id = next(iter(settings.models), "")
        return await connection.member(model_id) if model_id else (await connection.offer())[0]

    async def selectable(self, among: Collection[str] | None = None) -> list[Member]:
        """Return the connected providers' members in order of preference, the config's first."""
        return [member for provider in await self.providers(among) for member in provider.members]

    async def providers(self, among: Collection[str] | None = None) -> list[ProviderStatus]:
        """Every provider that is configured or was looked for. Servers are asked concurrently."""
        everyone = self._configured | self._discovered
        connections = {name: each for name, each in everyone.items() if among is None or name in among}
        statuses: dict[str, ProviderStatus] = {}

        async def ask(name: str) -> None:
            statuses[name] = await self._status(name, connections[name])

        async with trio.open_nursery() as nursery:
            for name in connections:
                nursery.start_soon(ask, name)
        return [statuses[name] for name in connections]

    async def trouble(self, provider_id: str) -> str | None:
        """Return a problem with a configured provider, from a check that costs nothing."""
        return await (self._configured | self._discovered)[provider_id].trouble()

    async def ways_to_two_members(self) -> str:
        """Return advice for a run with too few members, starting with providers that failed to connect."""

        providers = await self.providers()
        nearly = [
            f"Provider {provider.id} is not connected: {provider.reason}. {provider.remedy}\n"
            for provider in providers
            if provider.configured and not provider.members
        ]
        connected = sum(len(provider.members) for provider in providers)
        return "".join(nearly) + _ways_to_two_members(connected, self._local_only, self._config.discover)

    async def _status(self, name: str, connection: Connection) -> ProviderStatus:
        configured = name in self._configured
        try:
            members, remedy = await connection.offer(), None
            reason = "defined in the config" if configured else "discovered"
        except NotConnected as error:
            members, reason, remedy = [], error.reason, error.remedy
        return ProviderStatus(
            id=name,
            kind=connection.kind,
            configured=configured,
            members=members,
            reason=reason,
            remedy=remedy,
        )

    @cached_property
    def _discovered(self) -> dict[str, Connection]:
        if not self._config.discover:
            return {}

        found: dict[str, Connection] = {}
        for name, settings in _candidates(self._presets).items():
            if name not in self._configured:
                connection = self._connect(name, settings, discovered=True)
                # The same model under two names would count twice towards a consensus.
                twin = next(
                    (key for key, other in self._configured.items() if _same(connection, other)), None
                )
                reason, remedy = f"the config defines it as {twin}", f"Use {twin} instead."
                found[name] = Missing(name, connection.kind, reason, remedy) if twin else connection
        return found

    @cached_property
    def _clouds(self) -> dict[str, Connection]:
        """Azure and Bedrock need no config either, but serve only the members that are named."""
        if not self._config.discover:
            return {}
        clouds = [name for name, preset in self._presets.items() if preset.is_cloud]
        return {name: self._connect(name, ProviderConfig()) for name in clouds}

    def _connect(self, name: str, settings: ProviderConfig, discovered: bool = False) -> Connection:
        if settings.is_program:
            # The agent programs are imported only for a run that may use one.
            from moot.providers.program_connection import ProgramConnection

            return ProgramConnection(
                id=name,
                settings=settings,
                environ=self._environ,
                isolation=self._config.isolation,
                local_only=self._local_only,
                discovered=discovered,
            )
        endpoint = endpoint_for(name, settings, self._presets, self._environ)
        if isinstance(endpoint, Missing):
            return endpoint
        return ServerConnection(
            id=name,
            settings=settings,
            endpoint=endpoint,
            pool=self._pool,
            local_only=self._local_only,
            discovered=discovered,
        )

    def _unknown_provider(self, member_id: str) -> UsageError:
        provider_id, slash, model_id = member_id.partition("/")
        known = [*self._configured, *self._discovered]
        owners = (name for name, settings in self._config.provider.items() if member_id in settings.models)
        if owner := next(owners, None):
            advice = f"Did you mean {owner}/{member_id}?"
        elif provider_id in self._presets:
            advice = 'Define it under "provider" in the config, or set "discover" to true.'
        elif close := nearest(provider_id, known):
            advice = f"Did you mean {close}{slash}{model_id}?"
        elif not slash:
            advice = "Write a member as provider/model. `moot doctor` lists them."
        else:
            advice = f"The providers are {', '.join(known)}." if known else "The config defines none."
        return UsageError(f"Member {member_id}: there is no provider {provider_id}. {advice}")


def _same(one: Connection, other: Connection) -> bool:
    if isinstance(one, ServerConnection):
        return isinstance(other, ServerConnection) and one.address == other.address
    return not isinstance(one, Missing) and one.kind == other.kind


def _candidates(presets: Mapping[str, Preset]) -> dict[str, ProviderConfig]:
    """Return the providers that need no config, best first: API keys, agent CLIs, local servers."""
    from moot.providers.programs.known import KNOWN_CLIS

    hosted = {
        name: ProviderConfig() for name, preset in presets.items() if not (preset.local or preset.is_cloud)
    }
    programs = {kind: ProviderConfig.model_validate({"kind": kind}) for kind in KNOWN_CLIS}
    local = {name: ProviderConfig() for name, preset in presets.items() if preset.local}
    return hosted | programs | local


def _ways_to_two_members(connected: int, local_only: bool, discover: bool) -> str:
    from moot.providers.programs.known import KNOWN_CLIS

    ways = [f"run Ollama, and `ollama pull` {'a second model' if connected else 'two models'}"]
    if not local_only:
        programs = ", ".join(cli.executable for cli in KNOWN_CLIS.values())
        ways[:0] = [
            "set OPENROUTER_API_KEY: one key gives three families of models",
            "set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY: one gives several models of one family",
            f"install and log in to {'another' if connected else 'two'} of these agent programs: {programs}",
        ]
    if not discover:
        ways = [f'set "discover" to true, and {way}' for way in ways]
    provider = 'a provider that has "local": true' if local_only else '"provider"'
    ways.append(f"list {'another model' if connected else 'two models'} under {provider} in moot.json")
    lines = "\n".join(f"• {way}" for way in ways)  # A report would escape a dash.
    return f"To get two members, do one of these:\n{lines}"
