"""`moot ledger`, `moot runs` and `moot show`."""

import json

import pytest
import trio
from click.testing import CliRunner

from moot.faces.cli import moot
from moot.reports.render import render
from moot.state.folder import open_state
from moot.state.ledger import LEDGER_NAME
from moot_actors.agent.assignment import TranscriptEntry
from moot_actors.agent.results import AgentResult
from moot_actors.kernel.events import Noted
from support.results import contestant, council, implement_arena
from support.state import ledger_line, new_run

HOSTILE = "\x1b]0;owned\x07\n# Forged heading | cell \udcff"


@pytest.fixture(autouse=True)
def folder(home, tmp_path, monkeypatch):
    monkeypatch.setenv("MOOT_STATE_DIR", str(tmp_path / "state"))
    return tmp_path / "state"


def run(*arguments):
    return CliRunner().invoke(moot, arguments, catch_exceptions=False)


def store(folder, *results, unfinished=None, lines=(), title="Is it safe?"):
    async def write():
        async with open_state(folder) as state:
            for result in results:
                stored = state.store.begin(new_run(result.run_id, tool=result.tool, title=title))
                stored.record(Noted(run_id=result.run_id, at_ms=0, text=title))
                assert await stored.finish(result)
            if unfinished:
                state.store.begin(new_run(unfinished))
            for line in lines:
                state.ledger.add(line)

    trio.run(write)


def test_with_no_state_the_commands_say_so_and_create_nothing(folder):
    assert run("ledger").stdout == "The ledger has no calls yet.\n"
    assert run("runs").stdout == "No runs are stored.\n"
    assert json.loads(run("runs", "--format", "json").stdout) == {"version": 1, "runs": [], "more": False}
    missing = run("show", "abc")
    assert (missing.exit_code, "no stored run has the id 'abc'" in missing.stderr) == (2, True)
    assert not folder.exists()


def test_the_ledger_gives_each_members_success_latency_and_cost(folder):
    lines = [ledger_line(duration_ms=ms, cost_usd=0.1) for ms in (1000, 2000, 9000)]
    lines += [ledger_line(outcome=outcome, duration_ms=1, cost_usd=0) for outcome in ("timeout", "cancelled")]
    store(folder, lines=[*lines, ledger_line(member="q/unpriced", cost_usd=None)])
    with (folder / LEDGER_NAME).open("a") as ledger:
        ledger.write("damaged\n")

    first, second = json.loads(run("ledger", "--format", "json").stdout)["members"]
    text = run("ledger").stdout

    assert [first[key] for key in ("successRate", "medianMs", "p95Ms", "costUsd")] == [0.75, 2000, 9000, 0.3]
    assert second["costUsd"] is None
    assert text.startswith("Left out: 1 line")
    assert "| 75% | 2 s | 9 s | $0.30 | 1 timeout, 1 cancelled |" in " ".join(text.split())
    assert "unknown" in text.splitlines()[-1]


def test_runs_are_listed_newest_first_and_a_cut_list_says_so(folder):
    store(folder, council(run_id="aaa"), implement_arena(run_id="bbb"), unfinished="ccc")

    listed = json.loads(run("runs", "--format", "json").stdout)["runs"]

    assert [(entry["runId"], entry["tool"], entry["status"]) for entry in listed] == [
        ("ccc", "council", "interrupted"),
        ("bbb", "arena", "ok"),
        ("aaa", "council", "ok"),
    ]
    cut = run("runs", "--limit", "2").stdout
    assert ("bbb" in cut, "aaa" in cut, "older runs" in cut) == (True, False, True)


@pytest.mark.parametrize("format", ["markdown", "json", "html", "sarif"])
def test_show_prints_what_the_run_printed(folder, format):
    store(folder, council(run_id="abc123"), implement_arena(run_id="def456"))

    assert run("show", "abc", "--format", format).stdout == render(council(run_id="abc123"), format)


def test_last_is_the_newest_run(folder):
    store(folder, council(run_id="zzz"), implement_arena(run_id="aaa"))

    assert run("show", "last").stdout == render(implement_arena(run_id="aaa"))


def test_a_run_with_no_result_says_why(folder):
    store(folder, unfinished="abc")

    shown = run("show", "abc", "--format", "json")

    assert (shown.exit_code, json.loads(shown.stdout)["status"]) == (1, "interrupted")
    assert "it is interrupted. `moot resume abc` finishes it." in run("show", "abc").stderr


def test_a_transcript_is_found_by_id_or_rank(folder):
    transcript = [TranscriptEntry(role="call", tool="bash", text="make test")]
    contestants = [contestant("a/x", 1, "pass"), contestant("a/x#2", 2, "fail", transcript=transcript)]
    agent = AgentResult(run_id="solo", status="ok", message="Done.", model="a/x", transcript=transcript)
    store(folder, agent, council(run_id="talk"), implement_arena(run_id="race", contestants=contestants))

    assert "make test" in run("show", "race", "--transcript", "a/x#2").stdout
    assert "make test" in run("show", "solo", "--transcript", "1").stdout
    assert json.loads(run("show", "race", "--transcript", "2", "--format", "json").stdout)["transcript"] == [
        {"role": "call", "text": "make test", "tool": "bash"}
    ]
    assert "It has a/x (1), a/x#2 (2)" in run("show", "race", "--transcript", "b/y").stderr
    assert "no transcript" in run("show", "talk", "--transcript", "1").stderr


@pytest.mark.parametrize("arguments", [["runs"], ["ledger"], ["show", "last", "--transcript", "1"]])
def test_stored_text_stays_text(folder, arguments):
    transcript = [TranscriptEntry(role="result", tool=HOSTILE, text=HOSTILE)]
    result = implement_arena(contestants=[contestant("a/x", 1, "pass", transcript=transcript)])
    store(folder, result, title=HOSTILE, lines=[ledger_line(member=HOSTILE)])

    for format in ("markdown", "json"):
        text = run(*arguments, "--format", format).stdout
        assert "owned" in text
        assert not {"\x1b", "\x07"} & set(text)
        assert "\n# Forged" not in text


def test_a_result_from_a_newer_moot_is_one_clear_error(folder):
    store(folder, council().model_copy(update={"version": 2}))

    shown = run("show", "last")

    assert (shown.exit_code, "a newer Moot" in shown.stderr) == (1, True)
