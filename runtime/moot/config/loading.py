"""The config that a run uses: the user's file overlaid by the project's, or one named file."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from moot._util.user_folders import named_path
from moot.config.documents import without
from moot.config.files import ConfigFile, from_mapping, project_file, read_file, user_file
from moot.config.schema import Config
from moot.config.trust import Trust, trust_needed
from moot.config.validation import validate


@dataclass(frozen=True, kw_only=True)
class LoadedConfig:
    config: Config
    """Includes the whole project file. If `trust` is set, use this only after the user has trusted it."""
    without_untrusted: Config
    """Without the parts in `trust`, so always safe to act on."""
    trust: Trust | None
    files: tuple[Path, ...]
    """Those that were read, the user's first."""
    editable: Path
    """Where a setting is written: the named file, else the project's, which may not exist yet."""
    warnings: tuple[str, ...]


def load_config(
    project: Path, path: str | Path | None = None, environ: Mapping[str, str] = os.environ
) -> LoadedConfig:
    """Read the config for work in the folder `project`, or raise `ConfigError`.

    `path`, else `MOOT_CONFIG`, names one trusted file to use alone. The files are read on every call; while
    they and their variables are unchanged, the same object is returned.
    """
    own = projects = None
    if named := path or environ.get("MOOT_CONFIG"):
        editable = named_path(named)
        own = read_file(editable)
    else:
        user, editable = user_file(), project_file(project.resolve())
        if os.path.lexists(user):
            own = read_file(user)
        if os.path.isfile(editable) and not (own and editable.samefile(user)):  # noqa: PTH113
            projects = read_file(editable)
    names = {name for file in (own, projects) if file for name in file.variables}
    return _combine(own, projects, editable, frozenset((name, environ.get(name, "")) for name in names))


def load_mapping(project: Path, given: Mapping[str, object], environ: Mapping[str, str]) -> LoadedConfig:
    """Return a trusted config that stands in for all files, or raise `ConfigError`."""
    own = from_mapping(given)
    values = frozenset((name, environ.get(name, "")) for name in own.variables)
    return replace(_combine(own, None, project_file(project), values), files=())


@functools.lru_cache(maxsize=64)
def _combine(
    user: ConfigFile | None, project: ConfigFile | None, editable: Path, values: frozenset[tuple[str, str]]
) -> LoadedConfig:
    variables = dict(values)
    trusted = [user] if user else []
    files = [*trusted, project] if project else trusted
    warnings = [warning for file in files for warning in file.warnings]
    config = without_untrusted = validate(trusted, variables)
    trust = None
    if project:
        own = config
        if own.local_only and project.document.get("localOnly", True) is not True:
            warnings.append(f"{project.path}: localOnly: ignored, because a project cannot turn it off")
            project = replace(project, document=without(project.document, [("localOnly",)]))
        config = validate([*trusted, project], variables)
        trust = trust_needed(project, own, config)
        harmless = replace(project, document=without(project.document, trust.keys if trust else ()))
        without_untrusted = validate([*trusted, harmless], variables)
    return LoadedConfig(
        config=config,
        without_untrusted=without_untrusted,
        trust=trust,
        files=tuple(file.path for file in files),
        editable=editable,
        warnings=tuple(warnings),
    )
