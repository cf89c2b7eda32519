"""Recording a turn: in the transcript and events for people, and in the journal for a resume.

A resumed turn starts in a fresh workspace, so its tools run again. While each call succeeds or fails as it
did before, the stored replies are used and nothing is paid twice. After the first that differs, the model is
asked again.
"""

import hashlib
import json
from dataclasses import replace
from typing import Literal

from moot_actors.agent.assignment import TranscriptEntry, TurnContext
from moot_actors.agent.history import as_json, reply_from
from moot_actors.agent.tool import clip
from moot_actors.calls.call import generate
from moot_actors.calls.model import ModelRequest, OnOutput, Reply, ToolCall, ToolResult
from moot_actors.kernel.events import TextStreamed, ToolFinished, ToolUsed
from moot_actors.kernel.journal import Step
from moot_actors.kernel.tracing import Attributes
from moot_records import storable

_ENTRY_CHARACTERS = 4_000
_SUMMARY_CHARACTERS = 200


class Transcriber:
    """Writes the transcript of a turn, and emits its events."""

    def __init__(self, context: TurnContext) -> None:
        self._context = context
        self._run = context.run
        self._seat = context.step.seat
        self._has_streamed = False

    def prompted(self, text: str) -> None:
        self._add("user", text)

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
        tool = storable(result.call.name[:_SUMMARY_CHARACTERS])
        self._add("result", result.text, tool)
        self._run.emit(
            ToolFinished(
                run_id=self._run.id,
                at_ms=self._run.now_ms,
                member=self._seat,
                tool=tool,
                result=self._context.transcript[-1].text,
                is_error=result.is_error,
            )
        )

    def trace_content(self, result: ToolResult) -> Attributes:
        def shown(text: str) -> str:
            return clip(self._run.secrets.hide_output(storable(text), "a tool's result"), _ENTRY_CHARACTERS)

        return {
            "gen_ai.tool.call.arguments": shown(result.call.arguments),
            "gen_ai.tool.call.result": shown(result.text),
        }

    def _add(
        self, role: Literal["user", "assistant", "call", "result"], text: str, tool: str | None = None
    ) -> None:
        entry = TranscriptEntry(role=role, text=storable(clip(text, _ENTRY_CHARACTERS)), tool=tool)
        self._context.transcript.append(entry)


async def journalled_reply(
    request: ModelRequest, context: TurnContext, step: Step, on_text: OnOutput | None = None
) -> Reply:
    """Return the stored reply to this request, or ask the model and store it. Raises `ModelError`."""
    run, key = context.run, _journal_key(context, "reply", request)
    if key and (stored := run.journal.recall(key)):
        run.note(f"{step.seat} resumed from its stored replies, and its commands were run again.")
        return reply_from(json.loads(stored))
    reply = await generate(run, context.member, request, step, context.deadline, on_text)
    if key:
        await run.keep_paid(key, as_json(reply))
    return reply


async def journalled_result(result: ToolResult, before: ModelRequest, context: TurnContext) -> ToolResult:
    """Return the result as the model first saw it, since times and temporary names differ on every run."""
    journal = context.run.journal
    key = _journal_key(context, "failure" if result.is_error else "result", before)
    if key and (stored := journal.recall(key)):
        return replace(result, text=json.loads(stored))
    if key:
        await journal.keep(key, json.dumps(result.text))
    return result


def _journal_key(context: TurnContext, kind: str, request: ModelRequest) -> Step | None:
    """Signed reasoning is valid only after the same system prompt, tools and messages, so all three count."""
    if not context.resumable:
        return None
    said = [(each.text, each.tool_calls if isinstance(each, Reply) else ()) for each in request.messages]
    digest = hashlib.sha256(ascii((request.system, request.tools, said)).encode()).hexdigest()[:16]
    return Step(f"{context.step.seat}:{digest}", kind, len(context.transcript))
