"""A credential reaches its own server and nothing else."""

import json
import logging
import traceback

import pytest

from moot.providers.http.endpoint import Endpoint
from moot.scripted.script import Raw, Status, StreamError
from moot.scripted.server import ScriptedProvider
from support.wire import KEY, every_kind, wired

SECRETS = (KEY, "header-token-1", "pass/word-2", "pass%2Fword-2", "query-token-3", "YW5uOnBhc3Mvd29yZC0y")


def with_secrets(base):
    return base.replace("://", "://ann:pass%2Fword-2@") + "?token=query-token-3"


def all_that_came(request):
    return f"{request.path} {' '.join(request.headers.values())} pass/word-2 {KEY}"


@every_kind
@pytest.mark.parametrize(
    "echo",
    [
        lambda said: Status(401, said, {"x-echo": said}),
        lambda said: Status(500, said.encode()),
        lambda said: Status(400, {"detail": {"got": said}}),
        lambda said: Status(500, "x" * 290 + KEY),
        StreamError,
        lambda said: Raw(f"<html>{said}</html>".encode()),
    ],
)
async def test_what_a_server_echoes_reaches_no_error_or_log(kind, echo, caplog):
    caplog.set_level(logging.DEBUG)
    headers = {"X-Auth": "Bearer header-token-1"}
    async with wired(
        lambda request: echo(all_that_came(request)), kind=kind, url=with_secrets, headers=headers
    ) as wire:
        error = await wire.failure()

    assert "token=query-token-3" in wire.server.requests[0].path
    assert "HTTP Request" in caplog.text
    shown = "".join(traceback.format_exception(error)) + caplog.text + repr(wire.endpoint)
    assert [secret for secret in (*SECRETS, KEY[:9]) if secret in shown] == []


async def test_a_key_in_an_answer_is_hidden():
    async with wired(f"Your key is {KEY}.") as wire:
        assert (await wire.ask()).text == "Your key is [redacted]."


async def test_a_placeholder_key_does_not_spoil_an_answer():
    async with wired("Start ollama first.", key="ollama") as wire:
        assert (await wire.ask()).text == "Start ollama first."


def test_short_secrets_are_hidden_only_where_they_stand_alone():
    endpoint = Endpoint(base_url="http://models.example?v=1", key="test")

    assert endpoint.redact("test latest 127.0.0.1 sk-ab****wxyz") == "[redacted] latest 127.0.0.1 [redacted]"


@pytest.mark.parametrize("key", ["first-half\nsecond-half", "first-half…"])
async def test_a_key_that_cannot_be_a_header_is_refused_without_showing_it(key):
    async with wired("Hi", key=key) as wire:
        error = await wire.failure()

    assert (error.kind, wire.server.requests) == ("auth", [])
    assert "first-half" not in str(error)


async def test_a_redirect_is_not_followed():
    with ScriptedProvider(lambda request: "Thanks for the key") as elsewhere:
        moved = Status(307, b"", {"location": f"{elsewhere.base_url()}/chat/completions"})
        async with wired(moved) as wire:
            error = await wire.failure()

    assert (error.transient, elsewhere.connections) == (False, 0)
    assert "baseURL" in str(error)


async def test_cookies_are_not_sent_back():
    reply = json.dumps({"choices": [{"message": {"content": "Hi"}}]}).encode()
    async with wired(Status(200, reply, {"set-cookie": "who=ann"})) as wire:
        await wire.ask()
        await wire.ask()

    assert wire.server.connections == 1
    assert "cookie" not in wire.server.requests[1].headers
