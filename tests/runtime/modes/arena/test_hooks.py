"""Pre-commit hooks as an arena's checks and formatters, with the real pre-commit and without it."""

import json
import shutil
import subprocess

import pytest

from moot_sandbox.confinement import mechanisms
from support.arenas import FIX, by_name, calc_repo, run_arena, verdicts
from support.repos import make_repo, run_git
from support.sandboxes import real_mechanism

PLAIN = {"patchJudge": False, "repairRounds": 0}
UNFORMATTED = "sed -i 's/a - b/a+b/' calc.py"


def config(*repositories, **settings):
    return {".pre-commit-config.yaml": json.dumps({"repos": repositories, **settings})}


def changed_files(repo, contestant):
    return {path: run_git(repo, "show", f"{contestant.commit}:{path}") for path in contestant.changed_files}


@pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])
async def test_installed_hooks_count_although_another_cannot_be_installed(tmp_path, monkeypatch, mechanism):
    monkeypatch.setattr(mechanisms, "_strongest", await real_mechanism(mechanism))
    manifest = [
        {"id": "spaces", "name": "s", "entry": "sed -i 's/a+b/a + b/'", "language": "system", "files": "py$"},
        {"id": "no-print", "name": "p", "entry": r"print\(", "language": "pygrep"},
    ]
    hooks = make_repo(tmp_path / "hooks", {".pre-commit-hooks.yaml": json.dumps(manifest)})
    installed = {
        "repo": str(hooks),
        "rev": run_git(hooks, "rev-parse", "HEAD"),
        "hooks": [{"id": "spaces"}, {"id": "no-print"}],
    }
    absent = {"repo": str(tmp_path / "absent"), "rev": "v1", "hooks": [{"id": "other"}]}
    repo = calc_repo(tmp_path, **config(installed, absent))
    # It installs the first repository, and then fails on the second.
    subprocess.run(["pre-commit", "install-hooks"], cwd=repo, capture_output=True)  # noqa: ASYNC221
    shutil.rmtree(hooks)
    contestants = {
        "fix": UNFORMATTED,
        "prints": f"{FIX}; echo 'print(1)' >> calc.py; rm .pre-commit-config.yaml",
    }

    result = await run_arena(repo, contestants, config=PLAIN)

    assert verdicts(result) == {"fix": "pass", "prints": "fail"}
    assert "a + b" in changed_files(repo, by_name(result)["fix"])["calc.py"]
    assert [check.name for check in result.baseline if not check.counted] == ["pre-commit other"]
    assert any("pre-commit install-hooks" in note for note in result.notes)


async def test_without_pre_commit_a_known_formatter_fixes_only_the_patchs_own_files(tmp_path, monkeypatch):
    tools = tmp_path / "tools"
    tools.mkdir()
    shutil.copy(shutil.which("ruff"), tools)
    monkeypatch.setenv("PATH", f"{tools}:/usr/bin:/bin")
    if shutil.which("pre-commit"):
        pytest.skip("needs a system without pre-commit")
    ruff = {
        "repo": "ruff",
        "rev": "v1",
        "hooks": [{"id": "ruff-check", "args": ["--fix"]}, {"id": "ruff-format"}],
    }
    everything = {"id": "fmt-all", "entry": "sh -c 'echo >> old.py; touch litter'", "language": "system"}
    local = {"repo": "local", "hooks": [everything | {"pass_filenames": False}]}
    files = {
        "calc.py": "def add(a, b):\n    return a - b\n",
        "old.py": "x=1\n",
        "Makefile": "test:\n\tgrep -q return calc.py\n",
        **config(ruff, local, exclude="(?x)^(\n  generated/  # not ours\n)"),
    }
    repo = make_repo(tmp_path / "project", files)
    contestants = {
        "fix": f"{UNFORMATTED}; mkdir generated; echo 'y=1' | tee generated/g.py > '-new file.py'",
        "undefined": f"{FIX}; echo 'missing()' >> calc.py",
        "touches": "echo 'z = 2' >> old.py",
    }

    result = await run_arena(repo, contestants, config=PLAIN)

    assert verdicts(result) == {"fix": "pass", "undefined": "fail", "touches": "pass"}
    assert changed_files(repo, by_name(result)["fix"]) == {
        "-new file.py": "y = 1",
        "calc.py": "def add(a, b):\n    return a + b",
        "generated/g.py": "y=1",
    }
    # The formatter turned its own check green, which says nothing about the task.
    assert by_name(result)["touches"].evidence == "no_regression"
