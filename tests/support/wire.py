"""Runs an HTTP model against the scripted provider."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import get_args

import pytest

from moot.providers.http.clients import ClientPool
from moot.providers.http.endpoint import Endpoint, Kind
from moot.providers.http.models import http_model
from moot.scripted.script import Raw
from moot_actors.calls.model import ModelError, ModelRequest, ReplySchema, ToolSpec, UserMessage
from support.formats import AllFormatsProvider

KINDS = get_args(Kind)
KEY = "sk-dummy-0123456789abcdef"
SCHEMA = ReplySchema("review", {"type": "object", "properties": {"overall": {"type": "string"}}})
BASH = ToolSpec("bash", "Run it.", {"type": "object", "properties": {"command": {"type": "string"}}})

every_kind = pytest.mark.parametrize("kind", KINDS)


def request_for(text="Hello", **fields):
    return ModelRequest(
        **{"system": "Be brief.", "messages": (UserMessage(text),), "max_output_tokens": 8192} | fields
    )


def in_turn(*actions):
    """A script that gives each action once, and then the last one again."""
    left = list(actions)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]


def sse(*events):
    lines = (event if isinstance(event, str) else json.dumps(event) for event in events)
    return Raw("".join(f"data: {line}\n\n" for line in lines).encode(), "text/event-stream")


def chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


@dataclass
class Wired:
    server: AllFormatsProvider
    endpoint: Endpoint
    pool: ClientPool
    output: list = field(default_factory=list)

    @property
    def bodies(self):
        return [request.body for request in self.server.requests]

    async def ask(self, text="Hello", *, model="m", context=None, **fields):
        model = http_model(self.endpoint, "p", model, self.pool, context)
        return await model.generate(request_for(text, **fields), self.output.append)

    async def failure(self, *args, **fields):
        with pytest.raises(ModelError) as raised:
            await self.ask(*args, **fields)
        return raised.value


@asynccontextmanager
async def wired(*actions, kind="openai-compatible", split=None, models=(), url=lambda base: base, **endpoint):
    script = actions[0] if callable(actions[0]) else in_turn(*actions)
    with AllFormatsProvider(script, split=split, models=models) as server:
        async with ClientPool() as pool:
            fields = {"kind": kind, "base_url": url(server.base_url(kind)), "key": KEY} | endpoint
            yield Wired(server, Endpoint(**fields), pool)
