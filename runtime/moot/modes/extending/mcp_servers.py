"""Connect to an MCP server of the config, and offer its tools to the built-in agent."""

import logging
import math
import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TextIO

import httpx2
import mcp_types
import trio
from mcp import Client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from moot.config.schema import McpServerConfig
from moot.runs.job import Job
from moot_actors.agent.external import ExternalTool
from moot_actors.agent.tool import ToolError, plain_schema
from moot_actors.calls.model import ToolSpec
from moot_actors.kernel.supervision import describe_crash
from moot_records.schemas import CannotFlatten

MAX_START_SECONDS = 60
MAX_TOOLS = 100
MAX_COMPLAINT_CHARACTERS = 300

# Its failures reach the user as notes. Without a handler, Python would print its tracebacks too.
logging.getLogger("mcp").addHandler(logging.NullHandler())


@dataclass
class McpServer:
    name: str
    settings: McpServerConfig
    job: Job[Any]

    async def serve(self, task_status: trio.TaskStatus[list[ExternalTool]]) -> None:
        """Hand over the tools, and stay connected until cancelled. A failure is a note, and ends no run."""
        has_started = False
        with tempfile.TemporaryFile("w+", errors="replace") as stderr:
            problem = f"it did not answer within {MAX_START_SECONDS} s"
            try:
                with trio.move_on_after(MAX_START_SECONDS) as starting:
                    async with self._connect(stderr) as client:
                        tools = await self._tools(client)
                        starting.deadline, has_started = math.inf, True
                        task_status.started(tools)
                        await trio.sleep_forever()
            except Exception as error:
                problem = describe_crash(error)
            stderr.seek(0)
            hide = partial(self.job.run.secrets.hide_output, where=f"the output of MCP server {self.name}")
            said = " ".join(hide(stderr.read()).split())[-MAX_COMPLAINT_CHARACTERS:]
        how = "failed during the run" if has_started else "could not be used, so its tools were left out"
        printed = f" It printed: {said}" if said else ""
        self.job.run.note(f"The MCP server {self.name} {how}: {hide(problem).rstrip('.')}.{printed}")
        if not has_started:
            task_status.started([])

    @asynccontextmanager
    async def _connect(self, stderr: TextIO) -> AsyncIterator[Client]:
        settings = self.settings
        async with AsyncExitStack() as stack:
            if settings.url:
                headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
                # The member's deadline limits a call.
                http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=None))
                transport = streamable_http_client(settings.url, http_client=http)
            else:
                assert settings.command
                program = StdioServerParameters(
                    command=settings.command,
                    args=list(settings.args),
                    env={name: value.get_secret_value() for name, value in settings.env.items()},
                    cwd=self.job.services.project,
                )
                transport = stdio_client(program, stderr)
            yield await stack.enter_async_context(Client(transport))

    async def _tools(self, client: Client) -> list[ExternalTool]:
        page = await client.list_tools()
        offered = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            offered += page.tools
        if (wanted := self.settings.tools) is not None:
            offered = [tool for tool in offered if tool.name in wanted]
            for name in sorted(set(wanted) - {tool.name for tool in offered}):
                self.job.run.note(f"The MCP server {self.name} has no tool {name}.")
        if self.job.isolation.mode == "read-only" and not all(map(_is_read_only, offered)):
            offered = list(filter(_is_read_only, offered))
            self.job.run.note(f"The run is read-only, so it has only the read-only tools of {self.name}.")
        if len(offered) > MAX_TOOLS:
            raise ValueError(f"it has over {MAX_TOOLS} tools. Choose some in mcpServers.{self.name}.tools")
        return [self._external(client, tool) for tool in offered]

    def _external(self, client: Client, tool: mcp_types.Tool) -> ExternalTool:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{self.name}_{tool.name}")[:64]
        schema = {key: value for key, value in tool.input_schema.items() if key != "$schema"}
        with suppress(CannotFlatten):  # Most providers take the schema as it is.
            schema = plain_schema(schema)
        approved = self.settings.auto_approve
        is_approved = approved if isinstance(approved, bool) else tool.name in approved
        return ExternalTool(
            spec=ToolSpec(name, tool.description or tool.name, schema),
            call=partial(_call, client, tool.name),
            requires_approval=lambda _: not (is_approved or _is_read_only(tool)),
            how_to_allow=f'To always allow it, add "{tool.name}" to mcpServers.{self.name}.autoApprove.',
            ask=self.job.ask_about_action,
        )


def _is_read_only(tool: mcp_types.Tool) -> bool:
    return bool(tool.annotations and tool.annotations.read_only_hint)


async def _call(client: Client, name: str, arguments: dict[str, Any]) -> str:
    result = await client.call_tool(name, arguments)
    text = "\n".join(map(_as_text, result.content))
    if not text and result.structured_content is not None:
        text = result.model_dump_json(include={"structured_content"})
    if result.is_error:
        raise ToolError(text or "The tool failed, and gave no reason.")
    return text or "[Done. It returned nothing.]"


def _as_text(block: mcp_types.ContentBlock) -> str:
    match block:
        case mcp_types.TextContent(text=text):
            return text
        case mcp_types.EmbeddedResource(resource=mcp_types.TextResourceContents(text=text)):
            return text
        case mcp_types.ResourceLink(uri=uri):
            return f"[A link to {uri}]"
    return f"[Left out: content of the type {block.type}, since only text is passed on.]"
