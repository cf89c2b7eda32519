"""Taking a contestant's conversation up again after a crash, without paying twice for a reply.

Its worktree is made afresh, so its tools run again. While each ends as it did before, the model's stored
replies stand in for calls. From the first that does not, the conversation is new, and the model is asked.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import is_dataclass, replace

from moot_actors.agent.assignment import TurnContext
from moot_actors.calls.call import generate
from moot_actors.calls.model import Message, ModelRequest, OnOutput, Reply, ToolCall, ToolResult, Usage
from moot_actors.kernel.journal import Step


async def reply_to(
    request: ModelRequest, assignment: TurnContext, step: Step, on_text: OnOutput | None = None
) -> Reply:
    """Raises `ModelError`."""
    run, key = assignment.run, _key(assignment, "reply", request.messages)
    if key and (kept := run.journal.recall(key)):
        run.note(f"{step.seat} went on from its stored replies, and its commands were run again.")
        return _read_reply(kept)
    reply = await generate(run, assignment.member, request, step, assignment.deadline, on_text)
    if key:
        await run.keep_paid(key, _write_reply(reply))
    return reply


async def as_first_told(result: ToolResult, before: Sequence[Message], assignment: TurnContext) -> ToolResult:
    """The words that the model first read, since a time or a temporary name differs on every run."""
    journal = assignment.run.journal
    key = _key(assignment, "failure" if result.is_error else "result", before)
    if key and (kept := journal.recall(key)):
        return replace(result, text=json.loads(kept))
    if key:
        await journal.keep(key, json.dumps(result.text))
    return result


def _key(assignment: TurnContext, kind: str, messages: Sequence[Message]) -> Step | None:
    if not assignment.resumable:
        return None
    said = [(message.text, message.tool_calls if isinstance(message, Reply) else ()) for message in messages]
    digest = hashlib.sha256(ascii(said).encode()).hexdigest()[:16]
    return Step(f"{assignment.step.seat}:{digest}", kind, len(assignment.transcript))


def _write_reply(reply: Reply) -> str:
    """Not through pydantic, which refuses the half of a surrogate pair that a model's JSON can hold."""
    return json.dumps(reply, default=lambda part: vars(part) if is_dataclass(part) else str(part))


def _read_reply(kept: str) -> Reply:
    fields = json.loads(kept)
    if usage := fields["usage"]:
        fields["usage"] = Usage(**usage)
    return Reply(**{**fields, "tool_calls": tuple(ToolCall(**call) for call in fields["tool_calls"])})
