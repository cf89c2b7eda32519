"""Servers that lack something, and the marks that vendors need for caching."""

import json

import pytest
import trio

import moot
from moot.providers.http.presets import PRESETS
from moot.scripted.script import Answer, Raw, Status
from moot_actors.calls.model import Reply, ToolCall, ToolResult, Usage, UserMessage
from support.formats import AllFormatsProvider
from support.models import issue, review
from support.wire import BASH, SCHEMA, chunk, sse, wired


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


EXPLICIT = {"mode": "explicit"}
gpt_formats = pytest.mark.parametrize(
    ("where", "field", "block"),
    [({"kind": "openai"}, "input", "input_text"), ({"preset": PRESETS["openrouter"]}, "messages", "text")],
)


@gpt_formats
async def test_gpt_5_6_is_told_to_cache_only_what_will_be_read_again(where, field, block):
    async with wired("Fine", **where) as wire:
        await wire.ask("Shared. Own.", model="openai/gpt-5.6-sol", shared=7)
        await wire.ask("Once.", model="gpt-6")
        await wire.ask("Shared. Own.", model="gpt-5.10", shared=7, tools=(BASH,))
        for older in "gpt-5.5", "gpt-35-turbo", "gpt-oss-120b":
            await wire.ask("Shared. Own.", model=older, shared=7)
    debate, once, loop, *others = wire.bodies

    marked = [
        {"type": block, "text": "Shared.", "prompt_cache_breakpoint": EXPLICIT},
        {"type": block, "text": " Own."},
    ]
    assert [body[field][-1]["content"] for body in (debate, once, loop)] == [marked, "Once.", marked]
    assert [body.get("prompt_cache_options") for body in (debate, once, loop)] == [EXPLICIT, EXPLICIT, None]
    assert "prompt_cache" not in json.dumps(others)


@pytest.mark.parametrize("kind", ["openai", "openai-compatible"])
async def test_a_server_that_refuses_cache_breakpoints_is_asked_without_them_from_then_on(kind):
    def script(request):
        refusal = Status(400, "Unknown parameter: 'prompt_cache_options'.")
        return refusal if "prompt_cache" in json.dumps(request.body) else "{}"

    async with wired(script, kind=kind) as wire:
        for _ in range(2):
            await wire.ask("Shared. Own.", model="gpt-5.6", shared=7, schema=SCHEMA)

    assert len(wire.bodies) == 3
    assert "json_schema" in json.dumps(wire.bodies[-1])


async def test_qwen_through_openrouter_gets_its_marks_on_blocks():
    call = ToolCall("c1", "bash", "{}")
    history = (UserMessage("Shared. Own."), Reply("", (call,)), ToolResult(call, "Output"))
    async with wired("Fine", preset=PRESETS["openrouter"]) as wire:
        await wire.ask(model="qwen/qwen3-max", messages=history, shared=7, tools=(BASH,))
        await wire.ask(model="qwen/qwen3-max")

    _, opening, _, result = wire.bodies[0]["messages"]
    assert [message["content"][0] for message in (opening, result)] == [
        {"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}
        for text in ("Shared.", "Output")
    ]
    assert "cache_control" not in wire.bodies[0]
    assert "cache_control" not in json.dumps(wire.bodies[1])


def low_credit(tokens):
    return Status(
        402, f"More credits are needed. You requested up to 8192 tokens, but can only afford {tokens}."
    )


async def test_an_account_that_can_pay_for_a_shorter_reply_gets_one_with_a_note():
    async with wired(low_credit("5,000"), "Fine") as wire:
        reply = await wire.ask()

    assert [body["max_tokens"] for body in wire.bodies] == [8192, 4500]
    assert (reply.text, "low on credit" in reply.caveat) == ("Fine", True)


@pytest.mark.parametrize(("tokens", "requests"), [(300, 1), (1200, 2)])
async def test_an_account_that_cannot_pay_for_a_useful_reply_fails_as_no_credit(tokens, requests):
    async with wired(low_credit(tokens)) as wire:
        failure = await wire.failure()

    assert (failure.kind, len(wire.bodies)) == ("no_credit", requests)
    assert "too little credit" in str(failure)


@pytest.mark.parametrize(
    ("reason", "ending"),
    [("model_context_window_exceeded", "truncated"), ("max_tokens", "truncated"), ("sensitive", "refused")],
)
async def test_a_vendors_own_word_for_an_early_end_is_not_a_complete_reply(reason, ending):
    async with wired(sse(chunk(reason, content="Half"), "[DONE]")) as wire:
        assert (await wire.ask()).ending == ending


async def test_a_reply_that_ends_with_a_network_error_is_retried():
    async with wired(sse(chunk("network_error", content="Half"), "[DONE]")) as wire:
        assert (await wire.failure()).transient
