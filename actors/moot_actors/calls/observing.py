"""Meter one generation, and report it as an event and as a span."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import trio

from moot_actors.calls.context import RunContext
from moot_actors.calls.metering import Generation
from moot_actors.calls.model import Message, Reply, ToolResult
from moot_actors.kernel.events import ModelCalled
from moot_actors.kernel.tracing import Attributes, TraceSpan
from moot_records import storable

# Where the conventions' name for a provider is not Moot's.
_PROVIDER_NAMES = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_FINISH_REASONS = {"complete": "stop", "truncated": "length", "refused": "content_filter"}


@asynccontextmanager
async def observed(run: RunContext, generation: Generation) -> AsyncIterator[None]:
    """Wrap one generation, as `Meter.metered` does."""
    provider, _, model = generation.member.id.partition("/")
    attributes: Attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDER_NAMES.get(provider, provider),
        "gen_ai.request.model": model or provider,
        "gen_ai.request.max_tokens": generation.request.max_output_tokens,
    }
    with run.tracer.span(f"chat {model or provider}", attributes, is_client=True) as span:
        began = trio.current_time()
        try:
            async with run.meter.metered(generation):
                began = trio.current_time()
                yield
        finally:
            if generation.outcome:
                _report(run, generation, span, round((trio.current_time() - began) * 1000))


def _report(run: RunContext, generation: Generation, span: TraceSpan, duration_ms: int) -> None:
    step, cost, reply = generation.step, generation.cost, generation.reply
    assert generation.outcome
    span.set(
        {
            "gen_ai.usage.input_tokens": cost.input_tokens or None,
            "gen_ai.usage.output_tokens": cost.output_tokens or None,
            "gen_ai.usage.cache_read.input_tokens": cost.cached_tokens or None,
            "gen_ai.response.finish_reasons": [_finish_reason(reply)] if reply else None,
            "moot.cost.usd": cost.usd,
        }
    )
    span.set_content(partial(_content, run, generation))
    span.end_as(generation.outcome)
    run.emit(
        ModelCalled(
            run_id=run.id,
            at_ms=run.now_ms,
            member=step.seat,
            phase=step.phase,
            round=step.round,
            outcome=generation.outcome,
            duration_ms=duration_ms,
            cost=cost,
        )
    )


def _finish_reason(reply: Reply) -> str:
    return "tool_call" if reply.tool_calls else _FINISH_REASONS.get(reply.ending, "stop")


def _content(run: RunContext, generation: Generation) -> Attributes:
    def hide(text: str) -> str:
        return run.secrets.known.hide(storable(text))

    def as_json(message: Message) -> dict[str, Any]:
        if isinstance(message, ToolResult):
            response = {"type": "tool_call_response", "id": message.call.id, "response": hide(message.text)}
            return {"role": "tool", "parts": [response]}
        parts = [{"type": "text", "content": hide(message.text)}] if message.text else []
        if not isinstance(message, Reply):
            return {"role": "user", "parts": parts}
        for call in message.tool_calls:
            parts.append(
                {"type": "tool_call", "id": call.id, "name": call.name, "arguments": hide(call.arguments)}
            )
        return {"role": "assistant", "parts": parts}

    request, reply = generation.request, generation.reply
    output = [{**as_json(reply), "finish_reason": _finish_reason(reply)}] if reply else []
    return {
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": hide(request.system)}]),
        "gen_ai.input.messages": json.dumps([as_json(message) for message in request.messages]),
        "gen_ai.output.messages": json.dumps(output),
    }
