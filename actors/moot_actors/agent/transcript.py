"""Telling those who watch, and those who read the result, what the agent does."""

from typing import Literal

from moot_actors.agent.assignment import TranscriptEntry, TurnContext
from moot_actors.agent.tool import clip
from moot_actors.calls.model import ToolCall, ToolResult
from moot_actors.kernel.events import TextStreamed, ToolUsed
from moot_records import storable

_ENTRY_CHARACTERS = 4_000
_SUMMARY_CHARACTERS = 200


class Transcriber:
    def __init__(self, assignment: TurnContext) -> None:
        self._assignment = assignment
        self._run = assignment.run
        self._seat = assignment.step.seat
        self._has_streamed = False

    def prompted(self) -> None:
        self._add("user", self._assignment.prompt)

    def streamed(self, text: str) -> None:
        self._has_streamed = True
        self._run.emit(
            TextStreamed(run_id=self._run.id, at_ms=self._run.now_ms, member=self._seat, text=storable(text))
        )

    def replied(self, text: str) -> None:
        if text:
            if not self._has_streamed:
                self.streamed(text)
            self._add("assistant", text)
        self._has_streamed = False

    def called(self, call: ToolCall) -> None:
        self._add("call", call.arguments, storable(call.name[:_SUMMARY_CHARACTERS]))

    def using(self, tool: str, summary: str) -> None:
        summary = " ".join(summary.split())[:_SUMMARY_CHARACTERS]
        self._run.emit(
            ToolUsed(
                run_id=self._run.id, at_ms=self._run.now_ms, member=self._seat, tool=tool, summary=summary
            )
        )

    def answered(self, result: ToolResult) -> None:
        self._add("result", result.text, storable(result.call.name[:_SUMMARY_CHARACTERS]))

    def _add(
        self, role: Literal["user", "assistant", "call", "result"], text: str, tool: str | None = None
    ) -> None:
        entry = TranscriptEntry(role=role, text=storable(clip(text, _ENTRY_CHARACTERS)), tool=tool)
        self._assignment.transcript.append(entry)
