"""The MCP server, over standard input and output or over Streamable HTTP."""

import logging
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any, cast

import trio
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.types import ASGIApp

from moot.errors import MootError, UsageError
from moot.faces.host.host import Host
from moot.faces.mcp.caller import Caller, InputRequired
from moot.faces.mcp.handlers import ToolHandlers
from moot.faces.mcp.prompts import describe_prompts, fill_prompt
from moot.faces.mcp.replies import error_reply
from moot.faces.mcp.tools import CancelCall, ResultCall, describe_tools, read_call, tool_names
from moot.operations import Action
from moot_actors.kernel.supervision import describe_crash

logger = logging.getLogger("moot.faces.mcp")

Context = ServerRequestContext[object]

_INSTRUCTIONS = (
    "Moot puts several AI models to work on one job. Use `council` for independent reviews of code or a "
    "design where a mistake would be costly, and `arena` for competing plans or tested patches. Both cost "
    "money and can take minutes. Members see only what you pass in the call."
)


def make_server(host: Host) -> Server[object]:
    tool_handlers, tools = ToolHandlers(host), describe_tools()

    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name not in tool_names():
            message = f"There is no tool {params.name[:80]!r}. Use: {', '.join(tool_names())}."
            raise MCPError(types.INVALID_PARAMS, message)
        try:
            return await _perform(tool_handlers, params, Caller(context, params))
        except InputRequired as question:
            return question.result
        except MootError as error:
            return error_reply(str(error))
        except Exception as error:  # The SDK would say only that the tool failed.
            logger.exception("the %s tool crashed", params.name)
            return error_reply(
                f"Internal error in Moot: {describe_crash(error)}. `moot runs` shows what had started."
            )

    async def list_prompts(context: Context, params: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=describe_prompts())

    async def get_prompt(context: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        try:
            return fill_prompt(params.name, params.arguments or {})
        except UsageError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None

    return Server(
        "moot",
        title="Moot",
        version=version("moot"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
    )


async def _perform(
    tool_handlers: ToolHandlers, params: types.CallToolRequestParams, caller: Caller
) -> types.CallToolResult:
    call = read_call(params.name, params.arguments or {})
    match call:
        case CancelCall():
            return await tool_handlers.cancel(call.run_id)
        case ResultCall():
            return await tool_handlers.fetch(call.run_id, call.wait_seconds, caller)
    if isinstance(call.operation, Action):
        return await tool_handlers.perform(call.operation, call.request, call.wait_seconds, caller)
    return await tool_handlers.start(call.request, call.wait_seconds, caller)


@asynccontextmanager
async def open_mcp_app(host: Host) -> AsyncIterator[ASGIApp]:
    """An app for one route. It checks no token, `Host` or `Origin`: whoever mounts it must."""
    sessions = StreamableHTTPSessionManager(make_server(host))
    async with sessions.run():
        yield StreamableHTTPASGIApp(sessions)


async def serve_stdio(host: Host) -> None:
    """Returns when the client closes standard input or stops reading, or at SIGINT or SIGTERM."""
    server = make_server(host)

    async def converse() -> None:
        try:
            async with stdio_server(cast(Any, _lines())) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
        except* BrokenPipeError:
            pass
        nursery.cancel_scope.cancel()

    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(converse)
            await anext(signals)
            nursery.cancel_scope.cancel()


async def _lines() -> AsyncIterator[str]:
    """The SDK's own reader cannot be cancelled, so a signal would wait for the client's next line."""
    # Not `sys.stdin`, whose lock the abandoned thread would still hold when Python shuts down.
    wire = open(sys.stdin.fileno(), encoding="utf-8", errors="replace", closefd=False)  # noqa: ASYNC230, SIM115
    while line := await trio.to_thread.run_sync(wire.readline, abandon_on_cancel=True):
        yield line
