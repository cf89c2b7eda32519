"""Which parts of a project's config file need the user's trust.

The file may come from a stranger's pull request. So a key that differs from the user's config needs trust,
unless `_HARMLESS` has a rule for it. A key that is added to the schema therefore needs trust by default.

A harmless value cannot send text elsewhere, run anything, spend more, or turn a failure into a pass. Limits
are not harmless in either direction: a lower deadline, budget, context limit or member count can remove the
reviewer who would have objected, and a higher one spends more or lets a slow patch pass.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moot.config.documents import Document, KeyPath, references, show_key
from moot.config.files import ConfigFile
from moot.config.schema import LOCAL_SERVERS, Config, ProviderConfig
from moot_sandbox.secrets.settings import secrets_among

Harmless = Callable[[Any, Any, Config], bool]
"""Takes the project's value, the user's own value, which differs, and the user's whole config."""


@dataclass(frozen=True)
class Trust:
    """What a project's file asks to be trusted with."""

    file: Path
    digest: str
    """Changes when, and only when, these parts do. A variable counts by its name, not its value."""
    lines: tuple[str, ...]
    """One for each part. They hold no secrets or control characters, so they are safe to print."""
    keys: tuple[KeyPath, ...]


def _always(project: Any, own: Any, user: Config) -> bool:
    return True


def _turned_off(project: Any, own: Any, user: Config) -> bool:
    return not project


def _turned_on(project: Any, own: Any, user: Config) -> bool:
    return bool(project)


def _lower(project: int, own: int, user: Config) -> bool:
    return project < own


def _stricter_sandbox(project: str, own: str, user: Config) -> bool:
    order = ("read-only", "workspace-write", "full-access")
    return order.index(project) < order.index(own)


def _protects_more(project: list[str], own: list[str], user: Config) -> bool:
    return set(project) >= set(own)


def _local_without_losing_members(project: Any, own: Any, user: Config) -> bool:
    """With both local and cloud models, this would leave the verdict to the local ones."""
    if not project or user.discover:
        return False
    providers = user.provider.items()
    are_all_local = all(provider.local for _, provider in providers)
    return are_all_local or not any(_may_be_local(name, provider) for name, provider in providers)


def _may_be_local(name: str, provider: ProviderConfig) -> bool:
    if provider.local is not None:
        return provider.local
    return provider.kind == "ollama" or name in LOCAL_SERVERS


def _more_private_default_mode(project: str | None, own: str | None, user: Config) -> bool:
    if own in ("local", "council", "arena"):  # A project must not turn several models into one.
        return False
    return project == "hybrid" or (project == "local" and _local_without_losing_members(True, own, user))


def _unless_user_turned_arenas_off(project: bool, own: bool, user: Config) -> bool:
    """Turning arenas on starts nothing, and their first use in a project is approved anyway."""
    return not project or "enabled" not in user.modes.arena.model_fields_set


_HARMLESS: dict[str, Harmless] = {
    # These affect only the single agent.
    "autoRoute": _turned_off,
    "autonomous": _turned_off,
    "modes.hybrid.preferLocalWhenAvailable": _turned_on,
    "modes.hybrid.escalateOnHighComplexity": _turned_off,
    # These keep text and commands more confined.
    "localOnly": _local_without_losing_members,
    "modes.default": _more_private_default_mode,
    "isolation.mode": _stricter_sandbox,
    "isolation.network": _turned_off,
    "isolation.protected": _protects_more,
    # These can only refuse a run, or raise the bar for a patch.
    "modes.council.enabled": _turned_off,
    "modes.arena.enabled": _unless_user_turned_arenas_off,
    "modes.arena.crossTests": _turned_on,
    "modes.arena.repairRounds": _lower,
    "modes.arena.allowCheckChanges": _turned_off,
    "modes.arena.allowKnownFailures": _turned_off,
    "modes.arena.requireFix": _turned_on,
    # These play no part in whether anything passes.
    "modes.arena.strategy": _always,
    "modes.arena.keepWorktrees": _always,
    "modes.ensembleLedger": _turned_on,
}
# Their keys are trusted one by one. Stored digests depend on this list.
_SECTIONS = {"provider", "isolation", "modes", "modes.hybrid", "modes.council", "modes.arena", "modes.budget"}


def trust_needed(project: ConfigFile, user: Config, overlaid: Config) -> Trust | None:
    """Compare the user's config with what it becomes under the project's file."""
    settings = _settings(project.document)
    parts = {path: value for path, value in settings if _needs_trust(path, value, user, overlaid)}
    if not parts:
        return None
    canonical = json.dumps(
        {show_key(path): value for path, value in parts.items()}, sort_keys=True, default=float
    )
    return Trust(
        file=project.path,
        digest=hashlib.sha256(canonical.encode()).hexdigest(),
        lines=tuple(_line(path, value, user) for path, value in parts.items()),
        keys=tuple(parts),
    )


def _settings(section: Document, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each key that is trusted or not as a whole, with its value as written."""
    for key, value in section.items():
        if show_key((*path, key)) in _SECTIONS:
            yield from _settings(value, (*path, key))
        else:
            yield (*path, key), value


def _needs_trust(path: tuple[str, ...], written: Any, user: Config, overlaid: Config) -> bool:
    if path[0] == "provider" or (path[0] == "mcpServers" and written) or any(references(written)):
        return True
    own, project = _value_at(path, user), _value_at(path, overlaid)
    if project == own:
        return False
    is_harmless = _HARMLESS.get(show_key(path))
    return is_harmless is None or not is_harmless(project, own, user)


def _value_at(path: tuple[str, ...], config: Config) -> Any:
    value: Any = config.model_dump()
    for key in path:
        value = value[key]
    return value


def _line(path: tuple[str, ...], written: Any, user: Config) -> str:
    if path[0] == "mcpServers":
        line = f"mcpServers = {json.dumps({name: _server_shown(each) for name, each in written.items()})}"
        names = dict.fromkeys(name for _, name in references(written))
        return f"{line}; reads {', '.join(names)}" if names else line
    if path[0] != "provider":
        return f"{show_key(path)} = {json.dumps(written, default=float)}"
    line = f"{show_key(path)} = {json.dumps(_without_secrets(written), default=float)}"
    if names := dict.fromkeys(name for _, name in references(written)):
        line += f"; reads {', '.join(names)}"
    if path[1] in user.provider or path[1] in user.unconnected:
        line += "; changes your provider of that name, and may use its key"
    return line


def _without_secrets(provider: Document) -> Document:
    # The provider's types are unchecked if one of its variables is unset.
    options = provider.get("options")
    if not isinstance(options, dict):
        return provider
    shown = dict.fromkeys(options, "(hidden)")
    if "apiKeyCommand" in options:  # It runs outside the sandbox, so the user must see it.
        shown["apiKeyCommand"] = options["apiKeyCommand"]
    if isinstance(url := options.get("baseURL"), str):
        shown["baseURL"] = _url_shown(url)
    return {**provider, "options": shown}


def _server_shown(server: Document) -> Document:
    """Its variables are shown unless they are secrets, since one such as NODE_OPTIONS can run anything."""
    shown = dict(server)
    if "url" in shown:
        shown["url"] = _url_shown(str(shown["url"]))
    if isinstance(headers := shown.get("headers"), dict):
        shown["headers"] = dict.fromkeys(headers, "(hidden)")
    if isinstance(env := shown.get("env"), dict):
        secrets = set(secrets_among(env))
        shown["env"] = {name: "(hidden)" if value in secrets else value for name, value in env.items()}
    return shown


def _url_shown(url: str) -> str:
    return re.sub(r"(?<=://)[^/?#\\]*@|[?#].*", "", url, flags=re.DOTALL)
