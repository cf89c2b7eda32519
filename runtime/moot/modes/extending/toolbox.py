"""The tools that one run's built-in agents get beside Moot's own."""

import shlex
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import trio
from pydantic import BaseModel

from moot._util.extras import require_extra
from moot._util.nurseries import open_background
from moot.config.schema import McpServerConfig
from moot.errors import UsageError
from moot.runs.job import Job
from moot_actors.agent.builtin import FILE_TOOLS
from moot_actors.agent.external import ExternalTool
from moot_actors.agent.role import Answer
from moot_actors.agent.tool import AnyTool, plain_schema
from moot_actors.calls.members import Member
from moot_actors.kernel.results import RunPlan
from moot_records.schemas import CannotFlatten
from moot_records.wording import listed

ANSWER_TOOL = "final_answer"
_BUILT_IN = {*(tool.name for tool in FILE_TOOLS), "council", "arena", "task_parallel", ANSWER_TOOL}


def own_answer(schema: type[BaseModel]) -> Answer[BaseModel]:
    """Return the tool with which a model gives an answer of the caller's schema. Raises `UsageError`."""
    try:
        plain_schema(schema.model_json_schema())
    except CannotFlatten as error:
        raise UsageError(f"schema {schema.__name__} cannot be used by a model with tools: {error}.") from None
    return Answer(ANSWER_TOOL, schema, alone=True)


class Toolbox:
    """Make it in preflight, which raises `UsageError` for a wrong tool. Servers start only in `open`."""

    def __init__(self, job: Job[Any], *, with_servers: bool = True) -> None:
        self._job = job
        self._tools: dict[str, ExternalTool] = {}
        for name, tool in job.attached.own.tools.items():
            from moot.modes.extending.functions import function_tool

            if name in _BUILT_IN:
                raise UsageError(
                    f"Moot has a tool named {name}. Rename yours with moot.Tool(function, name=...)."
                )
            self._tools[name] = function_tool(name, tool, job.ask_about_action)
        self._servers = self._usable_servers() if with_servers else {}

    @property
    def tools(self) -> list[AnyTool]:
        return [tool.as_tool() for tool in self._tools.values()]

    def added_to(self, plan: RunPlan) -> RunPlan:
        """Return the plan with the servers, which the user must approve like any command or host."""
        hosts, commands = list(plan.hosts), list(plan.commands)
        for name, server in self._servers.items():
            if server.url:
                hosts.append(f"{urlsplit(server.url).netloc.rpartition('@')[2]} (the MCP server {name})")
            else:
                typed = shlex.join([server.command or "", *server.args])
                command = self._job.run.secrets.known.hide(typed)
                commands.append(f"{command} (the MCP server {name}, outside the sandbox)")
        return plan.model_copy(update={"hosts": hosts, "commands": commands})

    def disclose_programs(self, members: Iterable[Member]) -> None:
        programs = list(dict.fromkeys(member.id for member in members if member.command))
        if programs and (names := [*self._tools, *self._servers]):
            self._job.run.note(
                f"Agent programs have their own tools, so {listed(programs)} cannot use {listed(names)}."
            )

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Start the MCP servers and add their tools. They are stopped when the block ends."""
        if not self._servers:
            yield
            return
        from moot.modes.extending.mcp_servers import McpServer

        offered: dict[str, list[ExternalTool]] = {}

        async def start(name: str) -> None:
            offered[name] = await servers.start(McpServer(name, self._servers[name], self._job).serve)

        async with open_background() as servers:
            async with trio.open_nursery() as starting:
                for name in self._servers:
                    starting.start_soon(start, name)
            for name in self._servers:  # In a fixed order, or a resumed run could not use its stored replies.
                self._add(name, offered[name])
            yield
            servers.cancel_scope.cancel()

    def _add(self, server: str, tools: list[ExternalTool]) -> None:
        for tool in tools:
            if (name := tool.spec.name) in self._tools or name in _BUILT_IN:
                self._job.run.note(f"A tool of the MCP server {server} was left out: {name} is taken.")
            else:
                self._tools[name] = tool

    def _usable_servers(self) -> dict[str, McpServerConfig]:
        servers = {}
        for name, server in self._job.config.mcp_servers.items():
            if server.enabled and self._job.local_only and not server.local:
                self._job.run.note(
                    f"The MCP server {name} was left out: this run is local-only, and "
                    f"mcpServers.{name}.local is not true."
                )
            elif server.enabled:
                require_extra("mcp", "mcp")
                servers[name] = server
        return servers
