"""The real `moot mcp`."""

import json
import signal
import subprocess

import pytest
import trio

from support.arenas import FIX, IDLE, calc_repo, write_config
from support.mcp_clients import PROTOCOLS, Progress, User, call, give_up, over_stdio
from support.product import MOOT
from support.sandboxes import until


@pytest.mark.parametrize("mode", PROTOCOLS)
async def test_a_council_is_approved_given_up_and_fetched_after_a_restart(project, config, panel, mode):
    panel.held, progress = {"c"}, Progress()

    def two_have_answered():
        return progress.says("a review ok") and progress.says("b review ok") and len(panel.asked) == 3

    async with over_stdio(project, "--config", config, mode=mode, user=User("accept")) as client:
        assert client.protocol_version == PROTOCOLS[mode]
        await give_up(client, "council", two_have_answered, progress, question="Safe?")
    panel.held.clear()
    async with over_stdio(project, "--config", config, mode=mode) as client:
        result = await call(client, "run_result", runId=progress[0][1].split()[1])
    assert (result["status"], result["successfulMembers"]) == ("ok", 3)
    assert panel.reviewers == ["a", "b", "c", "c"]


async def test_an_implement_arena_names_its_winner(tmp_path):
    repo = calc_repo(tmp_path)
    # A program that reads all its input must get its prompt, and not the client's messages.
    contestants = {"idle": IDLE, "fixer": f"cat >/dev/null; {FIX}"}
    config = write_config(tmp_path, contestants, verify=["grep -q 'a + b' calc.py"])
    async with over_stdio(repo, "--yes", "--config", config) as client:
        result = await call(client, "arena", task="Fix add.", mode="implement", waitSeconds=120)
    assert (result["status"], result["winner"]) == ("ok", "fixer/x")
    assert "a - b" in (repo / "calc.py").read_text()


async def test_a_bad_line_is_survived_and_sigterm_leaves_the_run_to_be_resumed(project, config, panel):
    panel.held = {"a", "b", "c"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "council", "arguments": {"question": "Safe?"}}},
    ]
    lines = [json.dumps({"jsonrpc": "2.0", **message}).encode() for message in messages]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    server = await trio.lowlevel.open_process(
        [MOOT, "mcp", "--yes", "--config", config], cwd=project, **pipes
    )
    try:
        await server.stdin.send_all(b"\r\n".join([*lines[:2], b"\xff not JSON", lines[2], b""]))
        await until(lambda: len(panel.asked) == 3)
        server.send_signal(signal.SIGTERM)
        with trio.fail_after(60):
            assert await server.wait() == 0
    finally:
        server.kill()
    output, errors = [b"".join([part async for part in pipe]) for pipe in (server.stdout, server.stderr)]
    assert all(json.loads(line)["jsonrpc"] == "2.0" for line in output.splitlines())
    assert b"Traceback" not in errors
    listed = await trio.run_process([MOOT, "runs"], cwd=project, capture_stdout=True)
    assert b"interrupted" in listed.stdout
