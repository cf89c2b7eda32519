"""Which parts of a project's file need the user's trust.

The file may come from a stranger's pull request. So a key that differs from the user's needs trust unless it
is listed here as harmless, and a key added to the schema is safe by default.
"""

import hashlib
import json
import math
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moot.config.documents import Document, KeyPath, show_key
from moot.config.files import ConfigFile
from moot.config.schema import Config
from moot.config.variables import references

Harmless = Callable[[Any, Any], bool]
"""Takes the project's value, then the user's."""


@dataclass(frozen=True)
class Trust:
    """What a project's file asks to be trusted with."""

    file: Path
    digest: str
    """Changes when, and only when, these parts do. A variable counts by its name, not its value."""
    lines: tuple[str, ...]
    """One a part, safe to print: without secrets or control characters."""
    keys: tuple[KeyPath, ...]


def _always(project: Any, user: Any) -> bool:
    return True


def _turned_off(project: Any, user: Any) -> bool:
    return not project


def _turned_on(project: Any, user: Any) -> bool:
    return bool(project)


def _lower_cap(project: Any, user: Any) -> bool:
    return project is not None and project <= (math.inf if user is None else user)


def _earlier_in(*order: str | None) -> Harmless:
    return lambda project, user: order.index(project) <= order.index(user)


_HARMLESS: dict[str, Harmless] = {
    "discover": _turned_off,
    "autoRoute": _turned_off,
    "localOnly": _turned_on,
    "autonomous": _turned_off,
    "isolation.mode": _earlier_in("read-only", "workspace-write", "full-access"),
    "isolation.network": _turned_off,
    "isolation.protected": lambda project, user: set(project) >= set(user),
    "isolation.memoryMb": _lower_cap,
    "modes.default": _earlier_in("local", "hybrid", None, "cloud", "council", "arena"),
    "modes.hybrid.preferLocalWhenAvailable": _turned_on,
    "modes.hybrid.escalateOnHighComplexity": _turned_off,
    "modes.council.enabled": _turned_off,
    "modes.council.maxMembers": _lower_cap,
    "modes.council.timeoutMs": _always,
    "modes.council.reasoningTimeoutScale": _always,
    "modes.council.memberTimeoutMs": _always,
    "modes.council.debateRounds": _lower_cap,
    "modes.council.chairman": _turned_off,
    "modes.council.adaptive": _always,
    "modes.council.matching": _earlier_in("local", "model"),
    "modes.council.stragglerGraceMs": _always,
    "modes.council.hedgeAfterMs": lambda project, user: project is None or project is False,
    "modes.council.standby": _turned_off,
    # This starts nothing, and an arena's first use in a project is approved anyway.
    "modes.arena.enabled": _always,
    "modes.arena.maxContestants": _lower_cap,
    "modes.arena.strategy": _always,
    "modes.arena.judge": _turned_off,
    "modes.arena.timeoutMs": _always,
    "modes.arena.implementTimeoutMs": _always,
    "modes.arena.verifyTimeoutMs": _always,
    "modes.arena.reasoningTimeoutScale": _always,
    "modes.arena.memberTimeoutMs": _always,
    "modes.arena.crossTests": _always,
    "modes.arena.patchJudge": _turned_off,
    "modes.arena.repairRounds": _lower_cap,
    "modes.arena.allowCheckChanges": _always,
    "modes.arena.allowKnownFailures": _always,
    "modes.arena.requireFix": _always,
    "modes.arena.keepWorktrees": _always,
    "modes.budget.maxEstimatedUsd": _lower_cap,
    "modes.budget.maxSpendUsd": _lower_cap,
    "modes.budget.maxDailyUsd": _lower_cap,
    "modes.maxContextChars": _lower_cap,
    "modes.maxPromptBytes": _lower_cap,
    "modes.bytesPerToken": operator.le,
    "modes.stallTimeoutMs": _always,
    "modes.ensembleLedger": _turned_on,
}
_SECTIONS = {key.rpartition(".")[0] for key in _HARMLESS} | {"provider"}


def trust_needed(project: ConfigFile, user: Config, overlaid: Config) -> Trust | None:
    """Compare the user's config with what it becomes under the project's file."""
    before, after = user.model_dump(), overlaid.model_dump()
    parts = {path: value for path, value in _settings(project.document) if _needs(path, value, before, after)}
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


def _needs(path: tuple[str, ...], written: Any, before: Any, after: Any) -> bool:
    if path[0] == "provider" or any(references(written)):
        return True
    if path[-1] == "estimatedUsdPerMember" and before["modes"]["budget"]["maxEstimatedUsd"] is None:
        return False  # It matters only as a way round that cap.
    for key in path:
        before, after = before[key], after[key]
    return after != before and not _HARMLESS.get(show_key(path), operator.eq)(after, before)


def _line(path: tuple[str, ...], written: Any, user: Config) -> str:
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
        shown["baseURL"] = re.sub(r"(?<=://)[^/?#\\]*@|[?#].*", "", url, flags=re.DOTALL)
    return {**provider, "options": shown}
