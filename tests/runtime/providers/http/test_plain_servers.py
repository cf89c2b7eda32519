"""Servers that lack something, and the marks that vendors need for caching."""

import json

import pytest
import trio

import moot
from moot.providers.http.presets import PRESETS
from moot.scripted.script import Answer, Raw, Status
from moot_actors.calls.model import Usage
from support.formats import AllFormatsProvider
from support.models import issue, review
from support.wire import chunk, wired


async def test_a_finished_answer_does_not_time_out_waiting_for_its_usage():
    said = f"data: {json.dumps(chunk('stop', content='Done'))}\n\n".encode()

    async def serve(stream):
        await stream.receive_some()
        await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n" + said)
        await trio.sleep_forever()

    async with trio.open_nursery() as nursery:
        listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
        nursery.start_soon(trio.serve_listeners, serve, listeners)
        url = f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}"
        async with wired(Raw(b""), url=lambda _: url) as wire:
            with trio.fail_after(3):
                assert (await wire.ask()).text == "Done"
        nursery.cancel_scope.cancel()


@pytest.mark.parametrize("kind", ["openai-compatible", "openai", "anthropic"])
@pytest.mark.parametrize(
    "refusal",
    [
        Status(
            400, {"error": {"message": "Your organization must be verified to stream.", "param": "stream"}}
        ),
        Status(501, "Streaming is not supported"),
    ],
)
async def test_a_server_that_refuses_streaming_is_asked_without(kind, refusal):
    async with wired(lambda request: refusal if request.body["stream"] else "Whole", kind=kind) as wire:
        assert [(await wire.ask()).text, (await wire.ask()).text] == ["Whole"] * 2
    assert [body["stream"] for body in wire.bodies] == [True, False, False]
    assert "stream_options" not in wire.bodies[-1]


@pytest.mark.parametrize(
    ("kind", "refusal"),
    [
        ("openai-compatible", Status(400, "System role not supported")),
        ("openai-compatible", Status(500, "Conversation roles must alternate user/assistant/user")),
        ("gemini", Status(400, "Developer instruction is not enabled for models/gemma-3")),
    ],
)
async def test_a_server_that_refuses_the_system_role_gets_it_in_the_first_message(kind, refusal):
    async with wired(lambda request: refusal if request.system else "Fine", kind=kind) as wire:
        assert (await wire.ask("Hello")).text == "Fine"
    assert [message.text for message in wire.server.requests[-1].messages] == ["Be brief.\n\nHello"]


@pytest.mark.parametrize("where", [{"kind": "anthropic"}, {"preset": PRESETS["openrouter"]}])
async def test_the_shared_part_is_marked_for_claude(where):
    async with wired("Fine", **where) as wire:
        await wire.ask("Shared. Own.", model="anthropic/claude-x", shared=7)
        await wire.ask("Shared. Own.", model="anthropic/claude-x")
    assert wire.bodies[0]["messages"][-1]["content"] == [
        {"type": "text", "text": "Shared.", "cache_control": {"type": "ephemeral"}},
        {"type": "text", "text": " Own."},
    ]
    assert "cache_control" not in json.dumps(wire.bodies[1])


async def test_debate_rounds_begin_as_the_first_round_did_and_the_cost_shows_the_saving(tmp_path):
    def script(request):
        said = review(issue(f"{request.model * 9}.", "high"))
        cached = 900_000 * ("debate round" in request.text)
        usage = Usage(input_tokens=1_000_000, output_tokens=1, cache_read_tokens=cached)
        return Answer(json.dumps(said), usage=usage)

    with AllFormatsProvider(script) as server:
        models = {name: {"cost": {"input": 1, "output": 0, "cacheRead": 0.1}} for name in "ab"}
        provider = {
            "kind": "anthropic",
            "options": {"baseURL": server.base_url("anthropic")},
            "models": models,
        }
        config = {"discover": False, "provider": {"p": provider}, "modes": {"council": {"matching": "local"}}}
        async with moot.open_runtime(config, project=tmp_path, approve=moot.approve_all) as runtime:
            result = await runtime.council("Safe?", context="code", debate_rounds=1)

    starts = {
        json.dumps([r.body["system"], r.body.get("output_config"), r.body["messages"][0]["content"][0]])
        for r in server.requests
    }
    assert (len(server.requests), len(starts)) == (4, 1)
    assert "cache_control" in starts.pop()
    assert (result.cost.cached_tokens, result.cost.saved_usd) == (1_800_000, 1.62)
    assert "which saved $1.62" in moot.render(result)
