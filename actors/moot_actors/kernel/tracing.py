"""The interface through which a run makes spans. Their names follow OpenTelemetry's GenAI conventions."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext

Attributes = Mapping[str, str | int | float | bool | list[str] | None]
"""One that is None is left out."""


class TraceSpan:
    """This base class records nothing."""

    def set(self, attributes: Attributes) -> None: ...

    def set_content(self, attributes: Callable[[], Attributes]) -> None:
        """Record prompts, replies and results, only if the user asked for them."""

    def end_as(self, status: str) -> None:
        """Record how it ended. Anything but `ok`, `pass` and `cancelled` is an error of that type."""


class Tracer:
    """This base class records nothing."""

    def span(
        self, name: str, attributes: Attributes, *, is_client: bool = False
    ) -> AbstractContextManager[TraceSpan]:
        """Open a span under the calling task's current one."""
        return nullcontext(TraceSpan())

    def run(self, run_id: str, tool: str) -> AbstractContextManager[TraceSpan]:
        attributes = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": tool}
        return self.span(f"invoke_workflow {tool}", {**attributes, "moot.run.id": run_id})

    def member(self, seat: str, phase: str, round: int) -> AbstractContextManager[TraceSpan]:
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": seat}
        return self.span(f"invoke_agent {seat}", {**attributes, "moot.phase": phase, "moot.round": round})

    def tool(self, name: str, call_id: str) -> AbstractContextManager[TraceSpan]:
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.type": "function"}
        return self.span(
            f"execute_tool {name}", {**attributes, "gen_ai.tool.name": name, "gen_ai.tool.call.id": call_id}
        )

    def check(self, name: str) -> AbstractContextManager[TraceSpan]:
        return self.span(f"check {name}", {"moot.check.name": name})
