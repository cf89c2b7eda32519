"""The model that the user chose in OpenCode, and a config under which no other provider can be reached.

In a new home, OpenCode would pick the first usable provider, and its own provider needs no key.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from moot.providers.programs.route import NoRoute, Route, Settings, User, parse_json, read_json
from moot_sandbox.confinement.host import home_folder

_REFERENCE = re.compile(r"\{(env|file):([^}]+)\}")


def route(user: User) -> Route:
    folder = user.folder("XDG_CONFIG_HOME", ".config") / "opencode"
    inline = parse_json(user.environ.get("OPENCODE_CONFIG_CONTENT") or "{}")
    config: Settings = {}
    for path in _config_files(user, folder):
        config = _merged(config, _anchored(read_json(path), path.parent, user))
    config = _merged(config, inline)

    model = user.model or _resolved(_chosen_model(config, user), user)
    name = model.partition("/")[0]
    if not _is_allowed(name, config):
        raise NoRoute(f"its own config disables the provider {name}. Choose a model from another provider.")
    provider = _resolved(config.get("provider", {}).get(name, {}), user)
    settings = inline | {
        "model": model,
        "small_model": model,
        "enabled_providers": [name],
        "provider": {name: provider} if provider else {},
        "share": "disabled",
    }
    # The vendors' libraries within it take their address from such a variable.
    variables = (*provider.get("env", ()), f"{name.upper()}_BASE_URL")
    env = {key: user.environ[key] for key in variables if user.environ.get(key)}
    return Route(model, env, settings, provider=name)


def _config_files(user: User, folder: Path) -> list[Path]:
    """A later one overrides an earlier one."""
    names = ("opencode.json", "opencode.jsonc")
    files = [folder / name for name in ("config.json", *names)]
    if named := user.environ.get("OPENCODE_CONFIG"):
        files.append(Path(named))
    files += [home_folder(user.environ) / ".opencode" / name for name in names]
    if extra := user.environ.get("OPENCODE_CONFIG_DIR"):
        files += [Path(extra, name) for name in names]
    return files


def _chosen_model(config: Settings, user: User) -> str:
    agent = config.get("agent", {}).get(config.get("default_agent", "build"), {})
    if model := agent.get("model") or config.get("model"):
        return str(model)
    history = read_json(user.folder("XDG_STATE_HOME", ".local/state") / "opencode/model.json")
    for used in history.get("recent", ()):
        if _is_allowed(used["providerID"], config):
            return f"{used['providerID']}/{used['modelID']}"
    raise NoRoute(
        "no model has been chosen in it, and it would pick a service by itself. "
        'Set "model" in its opencode.json, or name a model such as opencode/anthropic/claude-sonnet-4-5.'
    )


def _is_allowed(name: str, config: Settings) -> bool:
    return name in config.get("enabled_providers", [name]) and name not in config.get(
        "disabled_providers", ()
    )


def _merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: _merged(base.get(key), value) for key, value in over.items()}


def _anchored(config: Settings, folder: Path, user: User) -> Any:
    """A `{file:…}` is relative to the config that holds it, which merging forgets."""

    def anchor(found: re.Match[str]) -> str:
        path = home_folder(user.environ) / found[2][2:] if found[2].startswith("~/") else folder / found[2]
        return f"{{file:{path}}}" if found[1] == "file" else found[0]

    return _substituted(config, anchor)


def _resolved(value: Any, user: User) -> Any:
    """OpenCode reads a missing value as empty, and an empty address as the vendor's own."""

    def resolve(found: re.Match[str]) -> str:
        try:
            return user.environ[found[2]] if found[1] == "env" else Path(found[2]).read_text().strip()
        except (KeyError, OSError):
            raise NoRoute(f"its config needs {found[0]}, which is missing. Provide it to Moot.") from None

    return _substituted(value, resolve)


def _substituted(value: Any, replace: Callable[[re.Match[str]], str]) -> Any:
    if isinstance(value, dict):
        return {key: _substituted(inner, replace) for key, inner in value.items()}
    return _REFERENCE.sub(replace, value) if isinstance(value, str) else value
