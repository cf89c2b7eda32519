"""What the commands print on a terminal."""

import os
import pty
import re
import subprocess
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

import moot
from moot.reports.terminal import to_terminal
from moot.reports.text import width
from moot_actors.agent.results import AgentResult
from moot_actors.kernel.results import IsolationReport
from support.arenas import FIX, IDLE, calc_repo, write_config
from support.product import MOOT, run_moot
from support.repos import run_git

COLOUR = re.compile(r"\x1b\[[0-9;]*m")
words = st.text(max_size=30) | st.sampled_from(["word " * 300, "漢字" * 200, "\x1b[2J\n" * 60, "x" * 999])


def on_terminal(*args, cwd, **variables):
    ours, theirs = pty.openpty()
    environ = {**os.environ, "TERM": "xterm", "COLUMNS": "120", **variables}
    quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    printed = b""
    with subprocess.Popen([MOOT, *map(str, args)], cwd=cwd, env=environ, stdout=theirs, **quiet):
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as screen:
            while chunk := screen.read(65_536):
                printed += chunk
    return printed.decode().replace("\r\n", "\n")


def test_an_arena_shows_its_verdict_and_the_rest_when_asked(tmp_path):
    repo = calc_repo(tmp_path)
    wrong = "sed -i 's/a - b/a * b/' calc.py"
    config = write_config(tmp_path, {"fix": FIX, "wrong": wrong, "idle": IDLE})

    screen = on_terminal("arena", "Fix add.", "--mode", "implement", "--yes", "--config", config, cwd=repo)

    plain = on_terminal("show", "last", cwd=repo, NO_COLOR="1")
    assert (COLOUR.sub("", screen), "\x1b" in screen) == (plain, True)
    for said in ("Winner: fix/x", "Evidence: strong", "calc.py", "wrong/x · failed", "Apply: moot apply"):
        assert said in plain
    assert "## Contestants" in on_terminal("show", "last", "--format", "markdown", cwd=repo)
    assert "+    return a * b" in on_terminal("show", "last", "--full", cwd=repo)
    assert "-    return a + b\n+    return a * b" in run_moot("diff", "last", "1", "wrong/x", cwd=repo).stdout
    (tmp_path / "patch").write_text(run_moot("diff", "last", cwd=repo).stdout)
    run_git(repo, "apply", tmp_path / "patch")
    assert "a + b" in (repo / "calc.py").read_text()

    def offered(line):
        asked = {"_MOOT_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return on_terminal(cwd=repo, MOOT_CONFIG=str(config), **asked).replace("plain,", "").split()

    assert (offered("moot camp"), offered("moot council -m w")) == (["campaign"], ["wrong/x"])
    assert offered("moot apply ") == ["last", re.search(r"moot apply (\w+)", plain)[1]]


@given(words, st.integers(0, 16), st.integers(0, 60), st.sampled_from([60, 100]))
def test_every_result_fits_the_screen(text, members, notes, columns):
    common = {
        "run_id": "a" * 12,
        "status": "ok",
        "message": text,
        "notes": [f"{n} {text}" for n in range(notes)],
    }
    outcome = {
        "status": "ok",
        "timeout_ms": 1,
        "verification": "pass",
        "evidence": "fixed",
        "reasons": [text],
    }
    contestants = [
        moot.Contestant(id=f"m/{rank}", rank=rank, changed_files=[text] * 30, **outcome)
        for rank in range(members)
    ]
    tasks = [moot.TaskResult(id=str(n), title=text, status="failed", reason=text) for n in range(notes * 9)]
    for result in (
        moot.ArenaResult(task=text, mode="implement", winner="m/0", contestants=contestants, **common),
        moot.CampaignResult(title=text, tasks=tasks, **common),
        moot.AgentResult(text=text * 3, changed_files=[text] * members, **common),
        moot.CouncilResult(question=text, **common),
    ):
        lines = to_terminal(result, columns, colour=False).split("\n")
        assert len(lines) <= 40
        assert max(map(width, lines)) <= columns
        assert "\x1b" not in "".join(lines)
        assert "--full" in " ".join(lines[-3:])


def test_the_verdict_has_this_runs_sandbox_gaps_and_leaves_the_standing_ones_to_the_report():
    standing, own = "Disk space is not limited.", "The setup commands have the network."
    isolation = IsolationReport(
        mode="workspace-write",
        mechanism="bubblewrap",
        unprotected=[standing, own],
        standing_limits=[standing],
    )
    result = AgentResult(run_id="r", status="ok", message="Done.", isolation=isolation)

    assert (standing in to_terminal(result), own in to_terminal(result)) == (False, True)
    assert standing in moot.render(result)
