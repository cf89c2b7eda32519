import subprocess
from collections import Counter

import pytest

from moot.scripted.script import Answer, Call, Hang
from moot.scripted.server import ScriptedProvider
from support.models import review
from support.product import MOOT, moot_json, run_moot, write_config
from support.repos import commit, make_repo, run_git, write

PRICED = {name: {"cost": {"input": 1, "output": 1}} for name in "abc"}


@pytest.fixture
def hanging():
    return {"c"}


@pytest.fixture
def server(hanging):
    def script(request):
        if request.model in hanging:
            return Hang()
        if request.schema_name:
            return review("The file handle leaks")
        writing = Call("edit", {"path": "answer", "old": "0", "new": "42" if request.model == "c" else "41"})
        return Answer("Done.") if len(request.messages) > 1 else Answer(tool_calls=[writing])

    with ScriptedProvider(script) as server:
        yield server


def start_until(line, count, *arguments, cwd):
    process = subprocess.Popen(
        [MOOT, *map(str, arguments), "--yes"], cwd=cwd, stderr=subprocess.PIPE, text=True
    )
    seen = (said for said in process.stderr if line in said)
    for _ in range(count):
        next(seen)
    return process


def test_a_killed_council_is_finished_without_paying_twice(server, hanging, tmp_path, home):
    config = write_config(tmp_path / "c.json", server, PRICED)
    named = [f"--member=mock/{name}" for name in "abcd"]
    with start_until("review ok", 2, "council", "Safe?", *named, "--config", config, cwd=tmp_path) as first:
        owned = run_moot("resume", "last", cwd=tmp_path)
        first.kill()
    assert (owned.returncode, "still running" in owned.stderr) == (2, True)

    write_config(config, server, PRICED, council={"enabled": False})
    assert moot_json("resume", "last", cwd=home)[1]["status"] == "disabled"

    hanging.clear()
    write_config(config, server, {"new": {}, **PRICED})
    code, result = moot_json("resume", "last", cwd=home)
    assert (code, result["findings"][0]["members"]) == (0, ["mock/a", "mock/b", "mock/c"])
    assert Counter(request.model for request in server.requests) == {"a": 1, "b": 1, "c": 2}
    assert result["cost"]["calls"] == 3
    assert any("leaving out mock/d" in note for note in result["notes"])
    assert "has finished" in run_moot("resume", "last", cwd=tmp_path).stderr


def test_a_killed_arena_is_finished_on_its_own_commit(server, hanging, tmp_path):
    repo = make_repo(tmp_path / "repo", {"answer": "0"})
    base = run_git(repo, "rev-parse", "HEAD").strip()
    config = write_config(tmp_path / "c.json", server, arena={"enabled": True})
    arguments = [
        "arena",
        "Answer",
        "--mode",
        "implement",
        "--verify",
        "grep -q 42 answer",
        "--config",
        config,
    ]
    with start_until("implement ok", 2, *arguments, cwd=repo) as first:
        first.kill()
    commit(repo, {"later": "work"})
    write(repo, {"unsaved": "work"})
    hanging.clear()
    code, result = moot_json("resume", "last", cwd=repo)
    assert (code, result["winner"], result["baseCommit"]) == (0, "mock/c", base)
    contestants = Counter(request.model for request in server.requests if "bash" in request.tools)
    assert contestants == {"a": 2, "b": 2, "c": 3}


def test_a_killed_agent_is_not_run_again(server, tmp_path):
    config = write_config(tmp_path / "c.json", server)
    with start_until(
        "running", 1, "run", "Deploy", "--model", "mock/c", "--config", config, cwd=tmp_path
    ) as first:
        assert moot_json("runs", cwd=tmp_path)[0] == 0
        first.kill()
    code, result = moot_json("resume", "last", cwd=tmp_path)
    assert (code, result["status"], "not resumed" in result["message"]) == (1, "failed", True)
    assert len(server.requests) <= 1
