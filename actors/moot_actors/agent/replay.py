"""Taking a contestant's conversation up again after a crash, without paying twice for a reply.

Its worktree is made afresh, so its tools run again. While each ends as it did before, the model's stored
replies stand in for calls. From the first that does not, the conversation is new, and the model is asked.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

from moot_actors.agent.assignment import TurnContext
from moot_actors.agent.history import as_json, reply_from
from moot_actors.calls.call import generate
from moot_actors.calls.model import Message, ModelRequest, OnOutput, Reply, ToolResult
from moot_actors.kernel.journal import Step


async def reply_to(
    request: ModelRequest, assignment: TurnContext, step: Step, on_text: OnOutput | None = None
) -> Reply:
    """Raises `ModelError`."""
    run, key = assignment.run, _key(assignment, "reply", request.messages)
    if key and (kept := run.journal.recall(key)):
        run.note(f"{step.seat} went on from its stored replies, and its commands were run again.")
        return reply_from(json.loads(kept))
    reply = await generate(run, assignment.member, request, step, assignment.deadline, on_text)
    if key:
        await run.keep_paid(key, as_json(reply))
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
