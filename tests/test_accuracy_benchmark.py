"""`scripts/bench accuracy`, with scripted models. The published accuracy figures rest on its counting."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from moot.scripted import Answer, Call, ScriptedProvider, Status
from support.repos import make_repo, write

SCRIPTS = Path(__file__).parents[1] / "scripts"
VALUES = {"a": 3, "b": 2}


def script(request):
    """`a` writes a wrong patch and `b` a right one. The examiner accepts both."""
    if "examination" in request.tools:
        return {"ruling": "right"}
    if "selection" in request.tools:
        return {"choice": None}
    if request.messages[-1].role == "tool":
        return "Done."
    command = f"echo 'X = {VALUES[request.model]}' > app.py; echo 'import app' > test_app.py"
    return Answer(tool_calls=[Call("bash", {"command": command})])


@pytest.fixture
def task(tmp_path):
    folder = tmp_path / "tasks/set-x"
    make_repo(folder / "repo", {"app.py": "X = 1\n"})
    settings = {"test": "sh label.sh", "verify": ["true"], "set": "held out"}
    files = {"task.md": "Set X to 2", "hidden/label.sh": "grep 'X = 2' app.py && test ! -e test_app.py"}
    write(folder, {**files, "task.json": "\ufeff" + json.dumps(settings)})
    return folder


def bench(server, folder, *arguments):
    (folder / "moot.json").write_text(json.dumps(server.config()))
    start = f"import sys; sys.path.insert(0, {str(SCRIPTS)!r}); from benchmarks.accuracy import main; main()"
    members = ["-m", "scripted/a", "-m", "scripted/b", "--judge", "scripted/c"]
    command = [sys.executable, "-c", start, "tasks", "results", "--config", "moot.json", *members, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_patches_are_labelled_by_the_hidden_tests_and_a_second_run_pays_nothing(task, tmp_path):
    with ScriptedProvider(script) as server:
        first = bench(server, tmp_path)
        calls = len(server.requests)
        second = bench(server, tmp_path)

        assert len(server.requests) == calls
        assert not any("label.sh" in request.text for request in server.requests)
    assert first.returncode == 0, first.stderr
    assert second.stdout == first.stdout
    assert "## held out: 1 task\n" in first.stdout
    assert "| `scripted/a` alone | 0 | 1 | 0 |" in first.stdout
    assert "| `scripted/b` alone | 1 | 0 | 0 |" in first.stdout
    assert "| An adaptive arena | 0 | 1 | 0 |" in first.stdout
    assert "examiner | 1 of 2, 50% (9% to 91%) (**missed**) | 1 of 1, 100% (21% to 100%) |" in first.stdout


def test_hidden_tests_that_pass_without_a_patch_are_refused_before_any_call(task, tmp_path):
    write(task, {"hidden/label.sh": "true"})

    with ScriptedProvider(script) as server:
        done = bench(server, tmp_path)

        assert not server.requests
    assert done.returncode == 1
    assert "its hidden tests pass without a patch" in done.stderr


def test_an_examiner_that_is_down_does_not_count_as_a_refusal(task, tmp_path):
    def without_examiner(request):
        return Status(401) if request.model == "c" else script(request)

    with ScriptedProvider(without_examiner) as server:
        done = bench(server, tmp_path, "--arm", "alone")

    assert (done.returncode, done.stdout) == (1, "")
    assert "1 of 1 tasks did not finish" in done.stderr
