"""Where the user has told a CLI to send its prompts.

A run has a new home, so the CLI would forget that choice and fall back on its maker's service. The choice is
therefore carried over, and where it cannot be, the CLI is not run.
"""

import json
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import json5

from moot_sandbox.confinement.host import home_folder

Settings = dict[str, Any]

_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export )?(\w+)[ \t]*=[ \t]*["']?([^\s"']*)""", re.MULTILINE)


class NoRoute(Exception):
    """The CLI could reach a service that the user did not choose. The message is a cause, then a remedy."""


@dataclass(frozen=True)
class User:
    """The user's choices that are known before the CLI's own settings are read."""

    environ: Mapping[str, str] = field(repr=False)
    model: str | None
    """None is the CLI's default."""
    passed: tuple[str, ...] = ()
    """The variables that the provider's `env` names."""

    def folder(self, variable: str, usual: str) -> Path:
        return Path(self.environ.get(variable) or home_folder(self.environ) / usual)

    def refuse_switch(self, name: str, environ: Mapping[str, str]) -> None:
        """For a variable that selects another cloud, whose credentials Moot does not pass on unasked."""
        is_on = environ.get(name, "").lower() not in ("", "0", "false", "no", "off")
        if is_on and not (name in self.passed and self.environ.get(name)):
            raise other_cloud(name)


@dataclass(frozen=True)
class Route:
    model: str | None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    settings: Settings = field(default_factory=dict, repr=False)
    """The part of the user's config that the run gets, in the CLI's own terms."""
    provider: str | None = None
    """For a CLI that stores one login for each provider, the only one that the run gets."""


def other_cloud(switch: str) -> NoRoute:
    return NoRoute(
        "it is set up to use another cloud provider instead of its vendor's own API. "
        f"Export {switch}, and name it and that cloud's variables in this provider's `env`."
    )


def parse_json(text: str) -> Any:
    """With comments and trailing commas. json5 is too slow to be given the files that have none."""
    try:
        return json.loads(text)
    except ValueError:
        return json5.loads(text)


def read_json(path: Path) -> Settings:
    return _read(path, parse_json)


def read_toml(path: Path) -> Settings:
    return _read(path, tomllib.loads)


def read_variables(path: Path) -> Settings:
    """From a `.env` file. A virtual environment is often a folder of that name."""
    return {} if path.is_dir() else _read(path, lambda text: dict(_ASSIGNMENT.findall(text)))


def _read(path: Path, parse: Callable[[str], Any]) -> Settings:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return dict(parse(text)) if text.strip() else {}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError):
        raise NoRoute(
            f"{path} cannot be read, so Moot cannot tell which service to use. Fix that file."
        ) from None
