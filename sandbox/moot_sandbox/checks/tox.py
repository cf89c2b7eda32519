"""The commands that a tox environment runs, read from its config without running tox."""

import configparser
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from moot_sandbox.ecosystems.project import Files, has_folder, read_table, read_text

MAX_ENVIRONMENTS = 200
MAX_REFERENCE_DEPTH = 3

_Settings = Mapping[str, str]

_FACTORS = re.compile(r"((?:[\w!.-]|,\s*|\{[\w!., -]*\})+):\s+(.*)")
_REFERENCE = re.compile(r"\{\[([^]]+)\](\w+)\}")
_WITH_A_DEFAULT = re.compile(r"\{(?:env:\w+|posargs)(?::([^{}]*))?\}")
_SUBSTITUTIONS = {
    r"\{env_?python\}": "python",
    r"\{env_?bin_?dir\}(/|\{/\})": "",
    r"\{/\}": "/",
    r"\{(env_?(tmp_?|log_?)?dir|(tox)?work_?dir|temp_dir)\}": ".tox",
}


@dataclass(frozen=True)
class _Config:
    default_environments: str
    sections: Mapping[str, _Settings]
    """As in tox.ini: `testenv`, and `testenv:NAME` for each environment with settings of its own."""

    def setting(self, environment: str, *keys: str) -> list[str]:
        """Return the lines of a setting that apply to an environment."""
        own = (settings for name, settings in self.sections.items() if _configures(name, environment))
        for settings in (*own, self.sections.get("testenv", {})):
            for key in settings.keys() & keys:
                return list(_lines_for(environment, self._resolved(settings[key])))
        return []

    def _resolved(self, text: str) -> str:
        for _ in range(MAX_REFERENCE_DEPTH):
            text = _REFERENCE.sub(lambda found: self.sections.get(found[1], {}).get(found[2], ""), text)
        return text


def tox_commands(files: Files, folder: str, environment: str | None) -> list[tuple[str, str]]:
    """Return each command of an environment, or of the default ones, with the folder that it runs in."""
    config = _read_config(files, folder)
    names = [environment] if environment else _names(config.default_environments) or ["py"]
    commands = []
    for name in names:
        start = _start_folder(files, folder, "".join(config.setting(name, "changedir", "change_dir")))
        for key in ("commands_pre", "commands", "commands_post"):
            lines = config.setting(name, key)
            commands += [(start, _as_shell_command(line, files, folder, start)) for line in lines]
    return list(dict.fromkeys(commands))


def _read_config(files: Files, folder: str) -> _Config:
    ini, cfg, pyproject, toml = (
        posixpath.normpath(f"{folder}/{name}")
        for name in ("tox.ini", "setup.cfg", "pyproject.toml", "tox.toml")
    )
    table = read_table(files, pyproject, "tool", "tox") or read_table(files, toml)
    for text in (read_text(files, ini), read_text(files, cfg), str(table.get("legacy_tox_ini", ""))):
        if re.search(r"^\s*\[(tox|tox:tox|testenv.*)\]", text, re.M):
            return _from_ini(text)
    return _from_toml(table)


def _from_ini(text: str) -> _Config:
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=["#"])
    try:
        parser.read_string(text)
    except configparser.Error:
        return _Config("", {})
    sections = {name: dict(parser[name]) for name in parser.sections()}
    core = sections.get("tox") or sections.get("tox:tox", {})
    return _Config(core.get("envlist") or core.get("env_list", ""), sections)


def _from_toml(table: Mapping[str, Any]) -> _Config:
    named = table["env"] if isinstance(table.get("env"), dict) else {}
    tables = {"testenv": table.get("env_run_base")} | {f"testenv:{name}": own for name, own in named.items()}
    sections = {
        name: {key: _as_ini_value(value) for key, value in settings.items()}
        for name, settings in tables.items()
        if isinstance(settings, dict)
    }
    return _Config(_as_ini_value(table.get("env_list") or table.get("envlist")), sections)


def _as_ini_value(value: object) -> str:
    """In TOML, a command is a list of words."""
    if not isinstance(value, list):
        return value if isinstance(value, str) else ""
    return "\n".join(" ".join(_words(line)) if isinstance(line, list) else str(line) for line in value)


def _words(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield shlex.quote(value) if " " in value and "{" not in value else value
    elif isinstance(value, dict):  # A replacement, such as that of `posargs`.
        yield from _words(value.get("default"))
    elif isinstance(value, list):
        for each in value:
            yield from _words(each)


def _configures(section: str, environment: str) -> bool:
    return section.startswith("testenv:") and environment in _names(section.removeprefix("testenv:"))


def _names(text: str) -> list[str]:
    """Expand a list such as `py{312,313}-cov, lint`."""
    items = re.findall(r"(?:\{[^{}]*\}|[^\s,{}])+", text)
    return list(islice((name for item in items for name in _expanded(item)), MAX_ENVIRONMENTS))


def _expanded(name: str) -> Iterator[str]:
    if not (group := re.search(r"\{([^{}]*)\}", name)):
        yield name
        return
    for choice in group[1].split(","):
        yield from _expanded(name[: group.start()] + choice.strip() + name[group.end() :])


def _lines_for(environment: str, text: str) -> Iterator[str]:
    """A line such as `cov-!pypy: coverage report` is only for environments with those factors."""
    factors = set(environment.split("-"))

    def holds(condition: str) -> bool:
        return all((each.lstrip("!") in factors) != each.startswith("!") for each in condition.split("-"))

    for line in filter(None, map(str.strip, text.replace("\\\n", " ").splitlines())):
        if not (conditional := _FACTORS.fullmatch(line)):
            yield line
        elif any(map(holds, _names(conditional[1]))):
            yield conditional[2]


def _start_folder(files: Files, root: str, change_dir: str) -> str:
    """A scratch folder, or that of the tests, only keeps the source off Python's path."""
    relative = re.sub(r"^\{tox(inidir|_root)\}(/|\{/\})?", "", change_dir)
    folder = posixpath.normpath(posixpath.join(root, relative))
    is_tracked = has_folder(files, folder)
    return folder if is_tracked and not re.fullmatch(r"test(s|ing)?/?", relative) else root


def _as_shell_command(line: str, files: Files, root: str, start: str) -> str:
    """Replace tox's variables, so that a user can run the command on the source."""

    def source_of(installed: re.Match[str]) -> str:
        in_src = posixpath.normpath(f"{root}/src/{installed[1]}")
        prefix = "src/" if any(path.startswith(in_src) for path in files) else ""
        return f"{{tox_root}}/{prefix}{installed[1]}"

    line = line.removeprefix("-").strip()  # tox ignores the exit status of such a command.
    for pattern, replacement in _SUBSTITUTIONS.items():
        line = re.sub(pattern, replacement, line)
    line = re.sub(r"\{env_?site_?packages_?dir\}/(\S*)", source_of, line)
    line = re.sub(r"\{tox(inidir|_root)\}", lambda _: posixpath.relpath(root, start), line)
    for _ in range(MAX_REFERENCE_DEPTH):  # A default may hold another variable.
        line = _WITH_A_DEFAULT.sub(r"\1", line)
    return " ".join(line.split())
