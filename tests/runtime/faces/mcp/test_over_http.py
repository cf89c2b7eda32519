"""MCP at /mcp of the real `moot serve`."""

from contextlib import asynccontextmanager

import httpx
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from support.mcp_clients import PROTOCOLS, Progress, User, call, give_up
from support.serving import TOKEN, serving


@asynccontextmanager
async def over_http(server, mode, user=None):
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60) as http:
        transport = streamable_http_client(f"{server.url}mcp", http_client=http)
        async with Client(transport, mode=mode, elicitation_callback=user) as client:
            assert client.protocol_version == PROTOCOLS[mode]
            yield client


@pytest.fixture
def server(project, config):
    with serving(project, config) as server:
        yield server


@pytest.mark.parametrize("mode", PROTOCOLS)
async def test_runs_are_approved_and_outlive_their_connection(server, panel, mode):
    panel.held, progress = {"c"}, Progress()
    async with over_http(server, mode, User("accept")) as client:
        await give_up(client, "council", lambda: progress.says("a review ok"), progress, question="Safe?")
    panel.held.clear()
    async with over_http(server, mode, User("accept")) as client:
        council = await call(client, "council", question="Safe?")
        arena = await call(client, "arena", task="Fix it.", enableIfDisabled=True)
    assert (council["status"], council["runId"]) == ("ok", progress[0][1].split()[1])
    assert panel.reviewers == ["a", "b", "c"]
    assert (arena["status"], len(arena["contestants"])) == ("ok", 3)
    assert server.result(council["runId"])["findings"] == council["findings"]
    assert httpx.post(f"{server.url}mcp", json={}).status_code == 401  # noqa: ASYNC210
    assert [line for line in server.log() if line["level"] == "error"] == []
