import json
import os
import pty
import re
import signal
import subprocess

import pytest

from moot.scripted.script import Hang, Status
from moot.scripted.server import ScriptedProvider
from support.models import issue, review
from support.product import MOOT, moot_json, run_moot, write_config
from support.repos import make_repo, write

TIMEOUT = review(issue("`urlopen(url)` has no timeout", "high", "app.py:2"))


@pytest.fixture
def replies():
    """By model, or by schema for the clerk. Tests change it."""
    return {"a": TIMEOUT, "b": TIMEOUT, "c": TIMEOUT, "grouping": {"groups": []}}


@pytest.fixture
def server(replies, tmp_path, monkeypatch):
    def script(request):
        reply = replies.get(request.schema_name) or replies[request.model]
        return reply(request) if callable(reply) else reply

    with ScriptedProvider(script) as server:
        monkeypatch.setenv("MOOT_CONFIG", str(write_config(tmp_path / "config.json", server)))
        yield server


def test_a_council_reviews_a_real_diff_over_http(server, tmp_path):
    repo = make_repo(tmp_path / "repo", {"app.py": "def load(url):\n    pass\n"})
    write(repo, {"app.py": "def load(url):\n    return urlopen(url)\n"})
    code, result = moot_json("council", "Safe?", "--diff", "--yes", cwd=repo)
    [finding] = result["findings"]
    assert (code, result["version"], result["tool"], result["successfulMembers"]) == (0, 1, "council", 3)
    assert (finding["tier"], finding["support"], finding["ungrounded"]) == ("consensus", 3, False)
    assert "+    return urlopen(url)" in server.requests[0].text


def test_a_design_critique_of_standard_input(server, tmp_path):
    done = run_moot(
        "council", "Sound?", "--kind", "design", "--file", "-", "--yes", cwd=tmp_path, input="One queue"
    )
    assert (done.returncode, "3/3" in done.stdout, "mock/a review ok" in done.stderr) == (0, True, True)
    assert "One queue" in server.requests[0].text
    assert "critics of a design" in server.requests[0].system


def test_a_refusal_is_one_json_object_and_exit_3(server, tmp_path):
    code, result = moot_json("council", "Safe?", cwd=tmp_path)
    assert (code, result["status"], server.requests) == (3, "approval_required", [])


def test_falling_short_is_exit_1(server, replies, tmp_path):
    replies.update(a=Status(401), b="Review complete.")
    code, result = moot_json("council", "Safe?", "--yes", cwd=tmp_path)
    assert (code, [member["status"] for member in result["members"]]) == (1, ["error", "invalid", "ok"])


@pytest.mark.parametrize(
    ("changes", "bar", "code"),
    [
        ({}, "majority:high", 4),
        ({"b": review(), "c": review()}, "majority", 0),
        ({"b": review("Other"), "c": review(), "grouping": Status(401)}, "majority", 1),
    ],
)
def test_fail_on_gates_the_exit_code(server, replies, tmp_path, changes, bar, code):
    replies.update(changes)
    assert moot_json("council", "Safe?", "--yes", "--fail-on", bar, cwd=tmp_path)[0] == code


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["council", "  "], "question is empty"),
        (["council", "q", "--file", "absent.py"], "absent.py"),
        (["council", "q", "--file", "image.png"], "binary"),
        (["council", "q", "-m", "mock/", "-m", "mock/a"], "mock/"),
        (["council", "q", "-m", "mokc/a", "-m", "mock/a"], "mokc"),
        (["council", "q", "--config", "broken.json"], "broken.json"),
        (["council", "q", "--fail-on", "sometimes"], "sometimes"),
        (["arena", "t", "--verify", "true"], "--mode implement"),
        (["arena", "t", "--mode", "implement", "--verify", ""], "An entry of verify is empty."),
    ],
)
def test_bad_input_gets_one_message_and_exit_2(server, tmp_path, arguments, cause):
    (tmp_path / "image.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    (tmp_path / "broken.json").write_text('{"modes": ')
    done = run_moot(*arguments, "--yes", cwd=tmp_path)
    assert (done.returncode, done.stdout, server.requests) == (2, "", [])
    [message] = done.stderr.splitlines()
    assert cause in message


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_prints_the_partial_result(server, replies, tmp_path, number, code):
    replies["c"] = Hang()
    command = [MOOT, "council", "Safe?", "--yes", "--format", "json"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as moot:
        answered = (line for line in moot.stderr if "review ok" in line)
        next(answered), next(answered)
        moot.send_signal(number)
        result = json.loads(moot.stdout.read())
    assert (moot.returncode, result["status"], result["findings"][0]["support"]) == (code, "cancelled", 2)
    assert [member["status"] for member in result["members"]] == ["ok", "ok", "cancelled"]


@pytest.mark.parametrize(("answer", "code"), [(b"y\n", 0), (b"\n", 3)])
def test_a_terminal_is_asked_for_approval(server, tmp_path, answer, code):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    done = subprocess.run(
        [MOOT, "council", "Safe?"], cwd=tmp_path, stdin=terminal, capture_output=True, text=True
    )
    assert os.get_blocking(terminal)
    os.close(keyboard), os.close(terminal)
    assert done.returncode == code
    assert f"Text goes to: {server.url.removeprefix('http://')}" in done.stderr


def test_a_yes_that_was_typed_ahead_gives_no_trust(server, tmp_path, monkeypatch):
    write_config(tmp_path / "moot.json", server)
    monkeypatch.delenv("MOOT_CONFIG")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\ny\n")
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([MOOT, "council", "Safe?"], cwd=tmp_path, stdin=terminal, **pipes) as process:
        shown = b""
        while b"[y/N]" not in shown and (more := process.stderr.read1()):
            shown += more
        os.write(keyboard, b"n\n")
        process.communicate()
    os.close(keyboard), os.close(terminal)
    assert (b"Trust" in shown, process.returncode) == (True, 3)


@pytest.fixture
def large_diff(tmp_path):
    repo = make_repo(tmp_path / "repo", {"README": "hello\n"})
    write(repo, {f"m{n}.py": "".join(f"value_{n}_{i} = {i}\n" for i in range(500 + n)) for n in range(5)})
    return repo


def test_a_large_diff_goes_whole_where_it_fits(server, large_diff):
    code, result = moot_json("council", "Safe?", "--diff", "--yes", cwd=large_diff)
    assert (code, result["parts"], result["plan"]["parts"]) == (0, [], 1)
    assert len(set(re.findall(r"value_\d_\d+", server.requests[0].text))) == 2_510


def test_the_limit_still_holds_for_the_callers_own_context(server, large_diff):
    code, result = moot_json("council", "Safe?", "--diff", "--context", "x" * 24_001, "--yes", cwd=large_diff)
    assert (code, result["status"], server.requests) == (3, "context_rejected", [])
    assert all(part in result["message"] for part in ("24,001", "24,000", "--file", "--max-context"))


def test_every_part_opens_with_the_callers_own_context_and_the_budget_counts_the_parts(
    server, large_diff, tmp_path
):
    own = "\nLike this:\ndiff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n"
    modes = {"maxPromptBytes": 30_000, "budget": {"estimatedUsdPerMember": 1}}
    write_config(tmp_path / "config.json", server, {"a": {}, "b": {}}, modes=modes)
    command = ("council", "Safe?", "--diff", "--context", own)

    asked = run_moot(*command, "--dry-run", cwd=large_diff).stdout
    _, result = moot_json(*command, "--yes", cwd=large_diff)

    parts = len(result["parts"])
    assert (parts > 2, f"{parts} parts" in asked, result["plan"]["estimatedUsd"]) == (True, True, 4 * parts)
    assert sum(own in each.text for each in server.requests if each.schema_name == "review") == 2 * parts


@pytest.mark.parametrize("options", [(), ("--split",)])
def test_a_split_diff_fits_the_smallest_window_and_shows_every_line_once(
    server, large_diff, tmp_path, options
):
    small = {"limit": {"context": 16_000, "output": 2_000}}
    write_config(tmp_path / "config.json", server, {"a": {}, "b": small})
    code, result = moot_json("council", "Safe?", "--diff", *options, "--yes", cwd=large_diff)
    texts = [request.text for request in server.requests if request.model == "b"]
    shown = [line for text in texts for line in re.findall(r"value_\d_\d+", text)]
    assert (code, len(shown), len(set(shown))) == (0, 2_510, 2_510)
    assert max(len(text.encode()) for text in texts) + 2_048 <= 14_000
    assert len(result["parts"]) == len(texts) == result["plan"]["maxCalls"] / 4
    assert len(result["findings"]) == 1


def test_one_failed_part_makes_a_split_council_incomplete(server, replies, large_diff):
    replies["a"] = replies["b"] = lambda request: Status(400) if "+value_2_0 " in request.text else TIMEOUT
    code, result = moot_json("council", "Safe?", "--diff", "--split", "--yes", cwd=large_diff)
    [failed] = [part for part in result["parts"] if part["status"] != "ok"]
    assert (code, result["status"], result["successfulMembers"]) == (1, "incomplete", 1)
    assert any(hunk.startswith("m2.py") for hunk in failed["hunks"])


def test_a_council_imports_nothing_heavy(server, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = run_moot("council", "Safe?", "--yes", cwd=tmp_path)
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert (done.returncode, "trio" in imported) == (0, True)
    assert not imported & {"dulwich", "jinja2", "genai_prices", "asyncio", "mcp", "textual", "temporalio"}
