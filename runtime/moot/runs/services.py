"""What all the runs of one runtime share."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from moot.config.loading import LoadedConfig, load_config
from moot.config.schema import Config
from moot.own_code import CheckFunction
from moot.providers.catalog import Catalog
from moot.providers.gate import Gates
from moot.providers.http.clients import ClientPool
from moot.runs.approval import Approver
from moot.state.folder import State
from moot_actors.kernel.tracing import Tracer
from moot_sandbox.secrets.filter import SecretFilter
from moot_sandbox.secrets.project import learn_secret_files
from moot_sandbox.secrets.settings import secrets_among

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

_SALT_BYTES = 32


@dataclass(kw_only=True)
class Services:
    project: Path
    config_path: Path | None
    environ: Mapping[str, str]
    approver: Approver | None = None
    trust_project: bool
    local_only: bool
    state: State
    pool: ClientPool
    gates: Gates = field(default_factory=Gates)
    fixed_config: LoadedConfig | None = None
    """If set, it is used in place of the config files."""
    secrets_from: Path | None = None
    """The user's own checkout, where `project` is a copy of it."""
    check_functions: Mapping[str, CheckFunction] = field(default_factory=dict)
    """The caller's own, for an operation such as `apply` that repeats an earlier run's checks."""
    tracer_provider: "TracerProvider | None" = None
    trace_content: bool = False
    _catalogs: dict[bool, tuple[Config, Catalog]] = field(default_factory=dict)

    def load_config(self) -> LoadedConfig:
        return self.fixed_config or load_config(self.project, self.config_path, self.environ)

    def with_config(self, loaded: LoadedConfig) -> "Services":
        return replace(self, fixed_config=loaded, _catalogs={})

    def tracer(self) -> Tracer:
        """A program that has not imported OpenTelemetry has no one to receive spans, and pays nothing."""
        if "opentelemetry.trace" not in sys.modules:
            return Tracer()
        from moot.runs.telemetry import OpenTelemetryTracer

        return OpenTelemetryTracer(self.tracer_provider, with_content=self.trace_content)

    def is_trusted(self, loaded: LoadedConfig) -> bool:
        if loaded.trust is None or self.trust_project:
            return True
        return self.state.approvals.is_trusted(self.project, loaded.trust.digest)

    async def secret_filter(self) -> SecretFilter:
        """Return a new filter for evidence, which knows this machine's secrets and the project's."""
        secrets = machine_filter(self.load_config().config, self.environ, self.state.folder)
        await learn_secret_files(secrets.known, self.secrets_from or self.project)
        return secrets

    def catalog(self, config: Config, local_only: bool) -> Catalog:
        """Return the same catalog until the config changes, so that its cached model lists are reused."""
        kept = self._catalogs.get(local_only)
        if kept is None or kept[0] is not config:
            kept = config, Catalog(config, self.environ, self.pool, local_only=local_only)
            self._catalogs[local_only] = kept
        return kept[1]


def machine_filter(config: Config, environ: Mapping[str, str], state_folder: Path) -> SecretFilter:
    """Return a new filter, whose placeholders are the same in every run that uses this state folder."""
    return SecretFilter(credentials(config, environ), partial(_salt, state_folder / "placeholder-salt"))


def credentials(config: Config, environ: Mapping[str, str]) -> Iterator[str]:
    """Yield the secrets in the environment and in the providers' settings."""
    yield from secrets_among(environ)
    for provider in config.provider.values():
        options = provider.options
        headers = {name: value.get_secret_value() for name, value in options.headers.items()}
        key = options.api_key.get_secret_value() if options.api_key else None
        yield from secrets_among(headers, {"key": key, "url": options.base_url})
    for server in config.mcp_servers.values():
        values = {name: value.get_secret_value() for name, value in {**server.env, **server.headers}.items()}
        yield from secrets_among(values, {"url": server.url})


def _salt(path: Path) -> bytes:
    """Read the salt, or create it. If it cannot be saved, it lasts for one run."""
    fresh = os.urandom(_SALT_BYTES)
    with suppress(OSError):
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft:
                draft.write(fresh)
                os.link(draft.name, path)  # Fails if another process was first.
    with suppress(OSError):
        if len(kept := path.read_bytes()) == _SALT_BYTES:
            return kept
    return fresh
