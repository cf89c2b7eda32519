"""The tools of MCP servers that the config names. The server is the official SDK's."""

import json
import socket
import subprocess
import sys

import psutil
import pytest
import trio

import moot
from support.agents import call, together
from support.hosting import CONFIG, Player, open_host

SERVER = '''
import os, sys
from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations

server = MCPServer("notes")

@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def about() -> str:
    """Describe the server."""
    return f"{os.getpid()} {os.environ.get('NOTES_TOKEN')}"

@server.tool()
def save(text: str) -> str:
    return f"saved {text}"

@server.tool()
def wipe() -> str:
    return "wiped"

@server.tool()
def crash() -> str:
    os._exit(1)

server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
'''
TOKEN = "n0tes-Zq81kPw7Lx42mVb9"
NOTES = {"command": sys.executable, "args": ["-c", SERVER], "env": {"NOTES_TOKEN": TOKEN}}


async def test_an_agent_calls_a_servers_tools_and_the_server_ends_with_the_run(tmp_path):
    broken = {"command": "sh", "args": ["-c", "echo no database >&2"]}
    config = {**CONFIG, "mcpServers": {"notes": {**NOTES, "autoApprove": ["save"]}, "broken": broken}}
    model = Player("my/a", together(call("notes_about"), call("notes_save", text="x"), call("notes_wipe")))
    async with open_host(tmp_path, config, approve=moot.approve_runs) as runtime:
        result = await runtime.run("Go.", model=model)
    about, saved, wiped = model.results
    assert (result.status, saved, "did not allow" in wiped) == ("ok", "saved x", True)
    assert TOKEN not in about
    assert "None" not in about
    assert not psutil.pid_exists(int(about.split()[0]))
    assert sum("outside the sandbox" in command for command in result.plan.commands) == 2
    notes = "\n".join(result.notes)
    assert "broken could not be used" in notes
    assert "It printed: no database" in notes
    assert 'add "wipe" to mcpServers.notes.autoApprove' in notes


async def test_a_server_that_dies_fails_the_call_and_not_the_run(tmp_path):
    model = Player("my/a", call("notes_crash"), call("notes_about"))
    async with open_host(tmp_path, {**CONFIG, "mcpServers": {"notes": NOTES}}) as runtime:
        result = await runtime.run("Go.", model=model)
    sent = [each for each in model.requests[-1].messages if isinstance(each, moot.ToolResult)]
    assert (result.status, [each.is_error for each in sent]) == ("ok", [True, True])


async def test_a_read_only_run_gets_only_the_read_only_tools_of_an_http_server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    model = Player("my/a", call("notes_about"))
    config = {**CONFIG, "mcpServers": {"notes": {"url": f"http://127.0.0.1:{port}/mcp"}}}
    server = await trio.lowlevel.open_process(
        [sys.executable, "-c", SERVER, str(port)], stderr=subprocess.DEVNULL
    )
    try:
        while not psutil.Process(server.pid).net_connections():  # noqa: ASYNC110
            await trio.sleep(0.1)
        async with open_host(tmp_path, config) as runtime:
            result = await runtime.run("Go.", model=model, sandbox="read-only")
    finally:
        server.kill()
        await server.wait()
    assert model.results == [f"{server.pid} None"]
    assert [tool.name for tool in model.requests[0].tools if "notes" in tool.name] == ["notes_about"]
    assert f"127.0.0.1:{port} (the MCP server notes)" in result.plan.hosts


@pytest.mark.parametrize("is_trusted", [False, True])
async def test_a_server_is_not_started_untrusted_or_in_a_local_only_run(tmp_path, is_trusted):
    server = {"command": "touch", "args": ["started"], "env": {"NOTES_TOKEN": TOKEN, "MODE": "fast"}}
    (tmp_path / "moot.json").write_text(json.dumps({"discover": False, "mcpServers": {"notes": server}}))
    member = moot.Member(model=Player("my/a"), family="my", host="memory", local=True)
    async with open_host(tmp_path, None, trust_project=is_trusted) as runtime:
        result = await runtime.run("Go.", model=member, local_only=is_trusted)
    assert not (tmp_path / "started").exists()
    if is_trusted:
        assert any("notes was left out" in note for note in result.notes)
    else:
        assert result.status == "approval_required"
        assert '"NOTES_TOKEN": "(hidden)", "MODE": "fast"' in result.message
