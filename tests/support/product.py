"""Moot as users meet it: a config file, a scripted provider and the command."""

import json
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from moot.faces.cli import moot

MOOT = str(Path(sys.executable).with_name("moot"))


def provider_config(server, models=("a", "b", "c"), **provider):
    """One provider's entry. `models` is names, or a dict of names and their settings."""
    models = models if isinstance(models, dict) else {name: {} for name in models}
    return {"options": {"baseURL": server.base_url(), "apiKey": "dummy-key"}, "models": models, **provider}


def write_config(path, server=None, models=("a", "b", "c"), *, council=None, arena=None, modes=None, **top):
    """A config with discovery off and, given a server, the members `mock/a`, `mock/b` and `mock/c`."""
    config = {
        "discover": False,
        "provider": {"mock": provider_config(server, models)} if server else {},
        "modes": {"council": council or {}, "arena": arena or {}, **(modes or {})},
        **top,
    }
    path.write_text(json.dumps(config))
    return path


def run_moot(*args, cwd, input=""):
    """Run the real command in the cleared environment that every test has."""
    return subprocess.run(
        [MOOT, *map(str, args)], cwd=cwd, input=input, capture_output=True, text=True, check=False
    )


def moot_json(*args, cwd, input=""):
    """The exit code and the parsed result."""
    done = run_moot(*args, "--format", "json", cwd=cwd, input=input)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def run_moot_here(*args):
    """The command in this process, which spares a start. It works in the current folder."""
    return CliRunner().invoke(moot, [*map(str, args)], catch_exceptions=False)
