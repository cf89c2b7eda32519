"""What every wire format must do."""

import json
from dataclasses import replace

import pytest
import trio

from moot.providers.http.listing import list_models
from moot.scripted.script import Answer, Call, Cut, Hang, Message, Raw, Reset, Stall, Status, StreamError
from moot_actors.calls.model import Reply, ToolCall, ToolResult, Usage, UserMessage
from support.wire import BASH, KEY, KINDS, SCHEMA, every_kind, wired

AWKWARD = 'Größe 日本語 🦉 a\u2028b\x85c\r\n\ndata: [DONE]\n\n"\\'
CALLS = (Call("bash", {"command": AWKWARD}), Call("bash", {}))

pytestmark = every_kind


@pytest.mark.parametrize("split", [None, 1, 7, 90])
@pytest.mark.parametrize("stream", [True, False])
async def test_a_reply_is_read_whole_wherever_its_bytes_are_split(kind, split, stream):
    usage = Usage(input_tokens=900, output_tokens=41)
    answer = Answer(AWKWARD, reasoning="Let me see.", tool_calls=CALLS, usage=usage, stream=stream)
    async with wired(answer, kind=kind, split=split) as wire:
        reply = await wire.ask(AWKWARD, tools=(BASH,))

    assert (reply.text, reply.ending, reply.usage) == (AWKWARD, "complete", usage)
    assert [Call(call.name, json.loads(call.arguments)) for call in reply.tool_calls] == list(CALLS)
    assert len({call.id for call in reply.tool_calls}) == 2
    assert "".join(wire.output) == AWKWARD
    [request] = wire.server.requests
    assert (request.model, request.system, request.tools) == ("m", "Be brief.", ("bash",))
    assert request.messages == (Message("user", AWKWARD),)


async def test_the_key_goes_in_the_formats_own_header_and_nowhere_else(kind):
    async with wired("Hi", kind=kind, key=f" {KEY}\n", headers={"X-Team": "blue"}) as wire:
        await wire.ask()

    [request] = wire.server.requests
    expected = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}.get(kind, "authorization")
    assert [name for name, value in request.headers.items() if KEY in value] == [expected]
    assert request.headers[expected].removeprefix("Bearer ") == KEY
    assert request.headers["x-team"] == "blue"
    assert KEY not in request.path + json.dumps(request.body)


async def test_cached_tokens_are_part_of_the_input(kind):
    usage = Usage(input_tokens=900, output_tokens=5, cache_read_tokens=600, cache_write_tokens=100)
    async with wired(Answer("Hi", usage=usage), kind=kind) as wire:
        reply = await wire.ask()

    unreported = {"gemini": ["cache_write_tokens"], "ollama": ["cache_read_tokens", "cache_write_tokens"]}
    assert reply.usage == replace(usage, **dict.fromkeys(unreported.get(kind, ()), 0))


@pytest.mark.parametrize("usage", [None, Usage()])
async def test_usage_that_was_not_counted_is_unknown_rather_than_zero(kind, usage):
    async with wired(Answer("Hi", usage=usage), kind=kind) as wire:
        assert (await wire.ask()).usage is None


async def test_reasoning_alone_is_output_but_no_answer(kind):
    async with wired(Answer(reasoning="Hmm, well.", ending="truncated"), kind=kind) as wire:
        reply = await wire.ask()

    assert (reply.text, reply.ending, reply.native) == ("", "truncated", None)
    assert set(wire.output) == {""}


async def test_calls_of_a_truncated_reply_are_dropped(kind):
    async with wired(Answer('{"overall": "fi', tool_calls=CALLS, ending="truncated"), kind=kind) as wire:
        reply = await wire.ask(tools=(BASH,))

    assert (reply.text, reply.ending, reply.tool_calls) == ('{"overall": "fi', "truncated", ())


async def test_a_refusal_is_distinguished_from_an_answer(kind):
    async with wired(Answer("No.", ending="refused"), kind=kind) as wire:
        assert (await wire.ask()).ending == ("complete" if kind == "ollama" else "refused")


async def test_a_turn_is_replayed_with_its_reasoning_and_signature(kind):
    thought = "Hm?"
    async with wired(
        Answer("Looking.", reasoning=thought, tool_calls=CALLS), "Done.", kind=kind, split=9
    ) as wire:
        first = await wire.ask(tools=(BASH,))
        results = [
            ToolResult(first.tool_calls[0], "one"),
            ToolResult(first.tool_calls[1], "two", is_error=True),
        ]
        await wire.ask(messages=(UserMessage("Hello"), first, *results, UserMessage("Go on")), tools=(BASH,))

    second = wire.server.requests[1]
    assert [(message.role, message.text) for message in second.messages] == [
        ("user", "Hello"),
        ("assistant", "Looking."),
        ("tool", "one"),
        ("tool", "two"),
        ("user", "Go on"),
    ]
    assert [replace(call, id="") for call in second.messages[1].tool_calls] == list(CALLS)
    signature = "signed/0000000000001"
    replayed = {
        "openai-compatible": f'"reasoning_content": "{thought}"',
        "openai": f'"text": "{thought}"}}], "encrypted_content": "{signature}"',
        "anthropic": f'"thinking": "{thought}", "signature": "{signature}"',
        "gemini": f'"thoughtSignature": "{signature}"',
        "ollama": f'"thinking": "{thought}"',
    }
    assert replayed[kind] in json.dumps(second.body)


@pytest.mark.parametrize("native", [None, {"model": "p/other", "turn": [{"signature": "not ours"}]}])
async def test_a_turn_by_the_caller_or_another_model_is_sent_plain(kind, native):
    call = ToolCall("c1", "bash", '{"command": "ls"}')
    async with wired("Done.", kind=kind) as wire:
        await wire.ask(
            messages=(UserMessage("Hello"), Reply("Sure.", (call,), native=native), ToolResult(call, "a.py"))
        )

    _, reply, result = wire.server.requests[0].messages
    assert (reply.text, reply.tool_calls[0].arguments, result.text) == ("Sure.", {"command": "ls"}, "a.py")


async def test_a_schema_is_sent_strict_and_by_name(kind):
    async with wired({"overall": "fine"}, kind=kind) as wire:
        reply = await wire.ask(schema=SCHEMA)

    [request] = wire.server.requests
    assert request.schema_name == "review"
    assert (request.schema["required"], request.schema["additionalProperties"]) == (["overall"], False)
    assert json.loads(reply.text) == {"overall": "fine"}


async def test_a_refused_schema_is_given_up_for_that_model_alone(kind):
    def script(request):
        return Status(400, "Not supported.") if request.schema and request.model == "old" else "{}"

    async with wired(script, kind=kind) as wire:
        for model in ("old", "old", "new"):
            assert (await wire.ask(schema=SCHEMA, model=model)).text == "{}"

    sent = [(request.model, request.schema_name) for request in wire.server.requests]
    assert sent == [("old", "review"), ("old", None), ("old", None), ("new", "review")]


async def test_effort_is_sent_only_when_asked_for_and_dropped_where_refused(kind):
    def has_effort(body):
        return any(word in json.dumps(body) for word in ("effort", "think"))

    def script(request):
        refused = request.model == "plain" and has_effort(request.body)
        return Status(400, "This model supports neither thinking nor effort.") if refused else "Hi"

    async with wired(script, kind=kind) as wire:
        await wire.ask()
        honoured = await wire.ask(effort="deep")
        await wire.ask(effort="max", model="plain")
        remembered = await wire.ask(effort="max", model="plain", schema=SCHEMA)

    assert honoured.caveat is None
    assert remembered.caveat.startswith("does not support the requested effort")
    assert [has_effort(body) for body in (*wire.bodies[:3], wire.bodies[-1])] == [False, True, True, False]
    assert wire.server.requests[-1].schema_name == "review"


@pytest.mark.parametrize(
    ("fault", "error_kind", "words"),
    [
        (Status(401, "Who are you?"), "auth", "apiKey"),
        (Status(404, "model 'm' not found"), "unknown_model", "moot doctor"),
        (Status(402, "Pay up."), "no_credit", "add credit"),
        (Status(400, "This exceeds the context length."), "too_large", "send less"),
        (Status(429), "rate_limit", "maxConcurrent"),
        (Status(503), "unavailable", "HTTP 503"),
        (Status(404, b"<html>Nothing here</html>"), "bad_request", "baseURL"),
        (Reset(), "unavailable", "connection"),
        (StreamError("Overloaded"), "unavailable", "Overloaded"),
        (Raw(b""), "unavailable", "before the reply was complete"),
        (Raw(b"<html>Sign in</html>", "text/html"), "invalid", "Sign in"),
        (Raw(b'{"hello": "world"}'), "invalid", "kind and baseURL"),
    ],
)
async def test_a_failure_before_output_is_named_and_not_tried_again(kind, fault, error_kind, words):
    async with wired(fault, kind=kind) as wire:
        error = await wire.failure(schema=SCHEMA)

    assert error.kind == error_kind
    assert words in str(error)
    assert wire.endpoint.host in str(error)
    assert (len(wire.server.requests), wire.output) == (1, [])


@pytest.mark.parametrize("fault", [Cut("Half of this"), StreamError(after="Half of this")])
async def test_a_stream_that_breaks_off_is_never_a_reply(kind, fault):
    async with wired(fault, "Whole", kind=kind) as wire:
        assert (await wire.failure()).kind == "unavailable"
        assert "".join(wire.output).startswith("Half")
        assert (await wire.ask()).text == "Whole"


@pytest.mark.parametrize("fault", [Hang(), Stall(interval=0.005)])
async def test_waiting_is_not_output_and_can_be_cancelled(kind, fault):
    async with wired(fault, "Whole", kind=kind) as wire:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(wire.ask)
            while not wire.server.requests:  # noqa: ASYNC110 - set by the server's thread
                await trio.sleep(0.01)
            await trio.sleep(0.05)
            nursery.cancel_scope.cancel()
        assert wire.output == []
        assert (await wire.ask()).text == "Whole"


async def test_a_local_server_that_cut_the_prompt_fails(kind):
    answer = Answer("Fine.", usage=Usage(input_tokens=2050, output_tokens=2))
    async with wired(answer, kind=kind, local=True) as wire:
        error = await wire.failure("word " * 8000)

    assert (error.kind, error.transient) == ("too_large", False)
    assert "read only 2,050 tokens" in str(error)
    assert "OLLAMA_CONTEXT_LENGTH" in str(error)


async def test_models_are_listed_with_the_limits_that_are_given(kind):
    async with wired("unused", kind=kind, models=["a", "b/c"]) as wire:
        models = await list_models(wire.endpoint, wire.pool)

    assert [model.id for model in models] == ["a", "b/c"]
    window = models[0].limits.input or models[0].limits.context
    assert window == (None if kind in KINDS[:2] else 200_000)
