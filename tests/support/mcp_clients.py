"""The MCP SDK's own client, connected to Moot in this process or as a child."""

import os
from contextlib import asynccontextmanager

import trio
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

import moot
from moot.faces.host.host import open_host
from moot.faces.mcp.server import make_server
from moot.runs.approval import approve_runs
from support.product import MOOT

PROTOCOLS = {"legacy": "2025-11-25", "auto": "2026-07-28"}
"""The version that each of the client's modes arrives at."""

_ISSUE = {"severity": "high", "category": "security", "summary": "The token is never checked."}
_REPLIES = {
    "review": {"overall": "Unsafe.", "issues": [_ISSUE]},
    "grouping": {"groups": [["F1", "F2", "F3"]]},
    "proposal": {"approach": "Check the token.", "steps": ["Check it."], "risks": [], "riskScore": 2},
}


class Panel:
    """A script whose members agree. Those in `held` answer only once they are taken out of it."""

    def __init__(self):
        self.held = set()
        self.asked = []

    async def __call__(self, request):
        self.asked.append((request.schema_name, request.model))
        while request.model in self.held and request.schema_name != "grouping":  # noqa: ASYNC110
            await trio.sleep(0.01)
        return _REPLIES[request.schema_name]

    @property
    def reviewers(self):
        return sorted(model for schema, model in self.asked if schema == "review")


class User:
    """Answers each elicitation with the next of these actions or filled forms, and keeps what was asked."""

    def __init__(self, *actions):
        self.actions = list(actions)
        self.questions = []

    async def __call__(self, context, params):
        self.questions.append(params.message)
        action = self.actions.pop(0)
        if action == "away":
            await trio.sleep_forever()
        if isinstance(action, dict):
            return ElicitResult(action="accept", content=action)
        ticked = dict.fromkeys(params.requested_schema["required"], True)
        return ElicitResult(action=action, content=ticked if action == "accept" else None)


class Progress(list):
    async def __call__(self, progress, total, message):
        self.append((progress, message))

    def says(self, text):
        return any(text in message for _, message in self)


@asynccontextmanager
async def connected(project, config=None, *, yes=True, limits=None, mode="auto", user=None, on_result=None):
    approve = approve_runs if yes else None
    async with (
        moot.open_runtime(config, project=project, approve=approve) as runtime,
        open_host(runtime, limits, on_result) as host,
        Client(make_server(host), mode=mode, elicitation_callback=user) as client,
    ):
        yield client


def over_stdio(project, *flags, mode="auto", user=None):
    arguments = ["mcp", "--project", str(project), *map(str, flags)]
    command = StdioServerParameters(command=MOOT, args=arguments, env=dict(os.environ), cwd="/")
    return Client(command, mode=mode, elicitation_callback=user)


async def call(client, tool, progress=None, **arguments):
    """The structured result of a call that is no error."""
    reply = await client.call_tool(tool, arguments, progress_callback=progress)
    assert not reply.is_error, reply.content
    return reply.structured_content


async def complaint(client, tool, **arguments):
    reply = await client.call_tool(tool, arguments)
    assert reply.is_error, reply.content
    return reply.content[0].text


async def give_up(client, tool, when, progress=None, **arguments):
    """Make a call, and cancel it as soon as `when()` holds, as a client does whose time is up."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(client.call_tool, tool, arguments, None, progress)
        with trio.fail_after(60):
            while not when():  # noqa: ASYNC110
                await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
