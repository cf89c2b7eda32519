"""Real implement arenas on small projects, with shell scripts as contestants."""

import json
import os
from pathlib import Path

import moot
from support.repos import make_repo

CALC = {
    ".gitignore": "__pycache__/\n.pytest_cache/\n.venv/\n.env\n",
    "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",  # Ours would more than double its start.
    "calc.py": "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return 2 * a\n",
    "tests/test_calc.py": (
        "import calc\n\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n\n\n"
        "def test_double():\n    assert calc.double(2) == 4\n"
    ),
}
FIX = "sed -i 's/a - b/a + b/' calc.py"
IDLE = "true"


def calc_repo(folder, **more):
    return make_repo(folder / "project", CALC | more)


def write_config(folder, contestants, isolation=None, **arena):
    """One provider a contestant, whose only model is `NAME/x` and whose program is the given script."""
    providers = {
        name: {"kind": "command", "command": ["sh", "-c", script], "models": {"x": {}}}
        for name, script in contestants.items()
    }
    modes = {"arena": {"enabled": True, "maxContestants": 16, **arena}}
    path = folder / "moot.json"
    path.write_text(
        json.dumps({"discover": False, "provider": providers, "modes": modes, "isolation": isolation or {}})
    )
    return path


def open_arena_runtime(repo, config):
    return moot.open_runtime(config, project=repo, approve=moot.approve_all, environ=dict(os.environ))


async def run_arena(repo: Path, contestants, *, config=None, task="Fix the bug.", **options):
    path = write_config(repo.parent, contestants, **config or {})
    async with open_arena_runtime(repo, path) as runtime:
        members = [f"{name}/x" for name in contestants]
        return await runtime.arena(task, mode="implement", members=members, **options)


def by_name(result):
    return {contestant.id.partition("/")[0]: contestant for contestant in result.contestants}


def verdicts(result):
    return {name: contestant.verification for name, contestant in by_name(result).items()}
