"""The SDK's server, with Moot's tools and prompts."""

import logging
from importlib.metadata import version

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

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
            logger.exception("the %s tool broke down", params.name)
            return error_reply(
                f"Moot broke down: {describe_crash(error)}. `moot runs` shows what had started."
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
