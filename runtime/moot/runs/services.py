"""What all the runs of one runtime share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from moot.config.loading import LoadedConfig, load_config
from moot.config.schema import Config
from moot.providers.catalog import Catalog
from moot.providers.gate import Gates
from moot.providers.http.clients import ClientPool
from moot.runs.preflight.approval import Approver
from moot.runs.secret_filter import machine_filter
from moot.state.folder import State
from moot_sandbox.secrets.filter import SecretFilter
from moot_sandbox.secrets.project import learn_secret_files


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
    """It stands in for the config files."""
    secrets_from: Path | None = None
    """The user's own checkout, where `project` is a copy of it."""
    _catalogs: dict[bool, tuple[Config, Catalog]] = field(default_factory=dict)

    def load_config(self) -> LoadedConfig:
        return self.fixed_config or load_config(self.project, self.config_path, self.environ)

    def with_config(self, loaded: LoadedConfig) -> "Services":
        return replace(self, fixed_config=loaded, _catalogs={})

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
        """The same one until the config changes, so that what it has learnt is reused."""
        kept = self._catalogs.get(local_only)
        if kept is None or kept[0] is not config:
            kept = config, Catalog(config, self.environ, self.pool, local_only=local_only)
            self._catalogs[local_only] = kept
        return kept[1]
