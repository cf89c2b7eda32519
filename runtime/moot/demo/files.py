"""Create the demo's repository and config."""

import json
import shutil
from pathlib import Path

from moot.demo.replies import MODELS
from moot_sandbox.git.program import IDENTITY, git

_PROJECT = Path(__file__).with_name("project")
_NO_USER_SETTINGS = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1", **IDENTITY}


async def make_project(folder: Path) -> None:
    """Make `folder` a repository whose last commit adds `bills.py`, with its bug."""
    shutil.copytree(
        _PROJECT, folder, ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copyfile
    )
    (folder / ".gitignore").write_text("__pycache__/\n")
    for arguments in (
        ("init", "--quiet"),
        ("add", ".gitignore", "tests"),
        ("commit", "--quiet", "--message", "Say how a bill is split"),
        ("add", "bills.py"),
        ("commit", "--quiet", "--message", "Split a bill"),
    ):
        await git(folder, *arguments, env=_NO_USER_SETTINGS)


def write_config(path: Path, base_url: str) -> None:
    """Write a config whose only provider is the scripted one at `base_url`."""
    model = {"cost": {"input": 0, "output": 0}, "limit": {"context": 128_000}}
    provider = {"options": {"baseURL": base_url}, "models": dict.fromkeys(MODELS, model)}
    config = {"discover": False, "provider": {"scripted": provider}, "modes": {"arena": {"enabled": True}}}
    path.write_text(json.dumps(config))
