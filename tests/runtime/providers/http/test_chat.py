"""The many dialects of Chat Completions."""

import json
from decimal import Decimal

import pytest

from moot.providers.http.endpoint import Endpoint
from moot.providers.http.features import Features
from moot.providers.http.formats.chat import ChatCompletions
from moot.providers.http.presets import PRESETS
from moot.scripted.script import Answer, Call, Raw, Status
from moot_actors.calls.model import (
    ModelError,
    ModelRequest,
    Reply,
    ReplySchema,
    ToolResult,
    Usage,
    UserMessage,
)
from support.wire import BASH, SCHEMA, chunk, sse, wired


def whole(**message):
    return json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}, indent=2).encode()


def formats_asked(wire):
    return [body.get("response_format", {}).get("type") for body in wire.bodies]


async def replayed(action, **endpoint):
    async with wired(action, "Done", **endpoint) as wire:
        reply = await wire.ask(tools=(BASH,))
        results = [ToolResult(call, "ok") for call in reply.tool_calls]
        await wire.ask(messages=(UserMessage("Hello"), reply, *results))
    return reply, wire.bodies[1]["messages"][2]


@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream", "text/plain"])
@pytest.mark.parametrize("before", [b"", b"\n\r\n \n", b": keep-alive\n\n", b"\xef\xbb\xbf"])
async def test_one_json_body_is_a_good_reply_whatever_came_before_it(before, content_type):
    async with wired(Raw(before + whole(content="Hi"), content_type), split=2) as wire:
        assert (await wire.ask()).text == "Hi"
        assert wire.output == ["Hi"]


@pytest.mark.parametrize(("used", "unused"), [("message", "delta"), ("delta", "message")])
async def test_a_null_field_is_as_good_as_a_missing_one(used, unused):
    choice = {used: {"content": "Hi"}, unused: None, "finish_reason": "stop"}
    async with wired(sse({"choices": [{used: None}]}, {"choices": [choice]})) as wire:
        assert (await wire.ask()).text == "Hi"


async def test_content_may_be_a_list_of_parts():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm"}]}
    content = [thinking, {"type": "text", "text": "Hi"}]
    reply, sent = await replayed(Raw(whole(content=content)))

    assert (reply.text, sent["content"]) == ("Hi", content)


async def test_a_refusal_field_is_a_refusal():
    async with wired(sse(chunk(refusal="I can't."), chunk("stop"))) as wire:
        reply = await wire.ask()

    assert (reply.text, reply.ending) == ("I can't.", "refused")


async def test_halves_of_a_character_are_joined_across_events():
    async with wired(sse(chunk(content="\ud83e"), chunk(content="\udd89 \ud83e"), "[DONE]"), split=9) as wire:
        assert (await wire.ask()).text == "🦉 \ufffd"


@pytest.mark.parametrize(
    ("events", "kind"),
    [
        ([chunk(content="Half")], "unavailable"),
        ([chunk(content="Half"), chunk("insufficient_system_resource"), "[DONE]"], "unavailable"),
        ([chunk(content="Half"), '{"choices": [{"del', chunk("stop")], "unavailable"),
        ([chunk(role="assistant"), "[DONE]"], "unavailable"),
        ([{"x_groq": {"error": "over capacity"}}], "unavailable"),
        ([{"choices": [{"error": {"code": 429, "message": "Slow down"}}]}], "rate_limit"),
        ([{"choices": 5}], "invalid"),
        ([chunk("stop", content={"a": 1})], "invalid"),
        ([chunk("stop", tool_calls=["x"])], "invalid"),
    ],
)
async def test_a_damaged_stream_fails_by_name(events, kind):
    async with wired(sse(*events)) as wire:
        assert (await wire.failure()).kind == kind


@pytest.mark.parametrize("index", [{}, {"index": 0}])
async def test_calls_are_kept_apart_without_a_useful_index(index):
    signed = {"extra_content": {"google": {"thought_signature": "abc"}}}
    reply, sent = await replayed(
        sse(
            chunk(
                tool_calls=[{"id": "a", "function": {"name": "bash", "arguments": '{"n"'}, **index, **signed}]
            ),
            chunk(tool_calls=[{"function": {"arguments": ": 1}"}, **index}]),
            chunk(
                "stop", tool_calls=[{"id": "b", "function": {"name": "bash", "arguments": {"n": 2}}, **index}]
            ),
        )
    )

    assert [(call.id, call.arguments) for call in reply.tool_calls] == [("a", '{"n": 1}'), ("b", '{"n": 2}')]
    assert sent["tool_calls"][0]["extra_content"] == signed["extra_content"]


async def test_malformed_arguments_reach_the_caller_but_not_the_next_request():
    reply, sent = await replayed(Answer(tool_calls=[Call("bash", '{"command": ')]))

    assert reply.tool_calls[0].arguments == '{"command": '
    assert sent["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize(("preset", "expected"), [("deepseek", "Hmm, yes."), ("groq", None)])
async def test_reasoning_is_replayed_only_where_it_is_taken(preset, expected):
    _, sent = await replayed(Answer(reasoning="Hmm, yes.", tool_calls=[Call("bash")]), preset=PRESETS[preset])

    assert sent.get("reasoning_content") == expected


async def test_openrouters_reasoning_blocks_are_rebuilt_from_their_pieces():
    block = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 1, "data": "xyz"}
    details = [block | {"text": "Hmm, "}, block | {"text": "yes."}, block | {"signature": "abc"}, sealed]
    _, sent = await replayed(sse(*(chunk(reasoning_details=[detail]) for detail in details), chunk("stop")))

    assert sent["reasoning_details"] == [block | {"text": "Hmm, yes.", "signature": "abc"}, sealed]


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ({"total_tokens": 150}, {"output_tokens": 50}),
        ({"prompt_cache_hit_tokens": 64}, {"cache_read_tokens": 64}),
        ({"prompt_tokens_details": {"cached_tokens": 900}}, {"input_tokens": 1000, "cache_read_tokens": 900}),
        ({"cost": 0.0003}, {"usd": Decimal("0.0003")}),
        ({"cost": -1, "prompt_tokens_details": None, "total_tokens": "many"}, {}),
    ],
)
async def test_each_vendors_usage(extra, expected):
    usage = {"prompt_tokens": 100, "completion_tokens": 10} | extra
    async with wired(sse(chunk("stop", content="Hi"), {"choices": [], "usage": usage})) as wire:
        assert (await wire.ask()).usage == Usage(**{"input_tokens": 100, "output_tokens": 10} | expected)


@pytest.mark.parametrize(
    "refusal",
    [
        Status(400, "This response_format type is unavailable now"),
        Status(422, {"detail": "extra field"}),
        Status(500, "failed to parse grammar"),
        Status(404, "No endpoints found that can handle the requested parameters."),
        Raw(b'{"error": {"type": "invalid_request_error", "message": "No."}}'),
    ],
)
async def test_structured_output_steps_down_to_plain_text_and_stays_there(refusal):
    async with wired(lambda request: refusal if "response_format" in request.body else "{}") as wire:
        await wire.ask(schema=SCHEMA)
        await wire.ask(schema=SCHEMA)

    assert formats_asked(wire) == ["json_schema", "json_object", None, None]
    assert "JSON" in wire.server.requests[1].system


async def test_nothing_is_learnt_from_a_request_that_fails_in_every_form():
    async with wired(Status(400), Status(400), Status(400, "Still no."), "{}") as wire:
        assert "Still no." in str(await wire.failure(schema=SCHEMA))
        await wire.ask(schema=SCHEMA)

    assert formats_asked(wire) == ["json_schema", "json_object", None, "json_schema"]


async def test_a_rejection_after_output_is_not_sent_again():
    async with wired(sse(chunk(content="Paid for"), {"error": {"code": 400, "message": "No."}})) as wire:
        await wire.failure(schema=SCHEMA)

    assert (len(wire.bodies), wire.output) == (1, ["Paid for"])


async def test_a_schema_that_cannot_be_strict_does_not_hold_back_the_next():
    async with wired("{}") as wire:
        await wire.ask(schema=ReplySchema("any", {"type": "object", "additionalProperties": True}))
        await wire.ask(schema=ReplySchema("list", {"type": "array", "items": {"type": "string"}}))
        await wire.ask(schema=SCHEMA)

    assert formats_asked(wire) == ["json_object", None, "json_schema"]


async def test_refused_fields_are_replaced_without_giving_up_the_schema():
    refusals = (
        Status(400, "Use 'max_completion_tokens' instead."),
        Status(422, "stream_options: not permitted"),
    )
    async with wired(*refusals, "{}") as wire:
        await wire.ask(schema=SCHEMA)

    assert set(wire.bodies[-1]) == {"model", "stream", "messages", "max_completion_tokens", "response_format"}
    assert formats_asked(wire)[-1] == "json_schema"


@pytest.mark.parametrize(
    ("preset", "response_format", "extra_fields"),
    [
        ("openrouter", "json_schema", {"stream_options", "provider", "reasoning"}),
        ("deepseek", "json_object", {"stream_options", "reasoning_effort"}),
        ("mistral", "json_schema", {"reasoning_effort"}),
        ("llama.cpp", "json_schema", {"stream_options", "reasoning_effort"}),
    ],
)
async def test_a_preset_sends_only_what_its_server_takes(preset, response_format, extra_fields):
    async with wired("{}", preset=PRESETS[preset]) as wire:
        await wire.ask(schema=SCHEMA, effort="deep")

    assert formats_asked(wire) == [response_format]
    assert (
        set(wire.bodies[0]) == {"model", "stream", "messages", "max_tokens", "response_format"} | extra_fields
    )


def test_a_vendors_host_brings_its_quirks_but_a_local_port_does_not():
    assert not Endpoint(base_url="https://api.deepseek.com/v1").quirks.json_schema
    assert Endpoint(base_url="http://localhost:1234/v1").quirks.json_object


@pytest.mark.parametrize(
    ("is_byok", "cost", "upstream", "usd"),
    [
        (True, 0, 0.375, Decimal("0.375")),
        (True, 0.01875, 0.375, Decimal("0.39375")),
        (True, 0.01875, None, None),
        (False, 0.375, 0.375, Decimal("0.375")),
    ],
)
async def test_a_call_on_the_accounts_own_vendor_key_costs_what_the_vendor_bills(
    is_byok, cost, upstream, usd
):
    usage = {"prompt_tokens": 100_000, "completion_tokens": 5_000, "cost": cost, "is_byok": is_byok}
    usage["cost_details"] = {"upstream_inference_cost": upstream}
    async with wired(sse(chunk("stop", content="Hi"), {"choices": [], "usage": usage})) as wire:
        assert (await wire.ask()).usage.usd == usd


@pytest.mark.parametrize(
    ("events", "dropped"),
    [([], False), ([chunk(role="assistant")], True), ([chunk(role="assistant"), {"error": "Busy"}], False)],
)
async def test_a_response_lost_mid_generation_is_distinguished_from_its_error(events, dropped):
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
    async with wired(Raw(body, "text/event-stream")) as wire:
        with pytest.raises(ModelError) as raised:
            await wire.ask()
    assert (raised.value.kind, raised.value.dropped) == ("unavailable", dropped)


async def test_one_event_of_countless_values_is_refused():
    async with wired(Raw(b"[" + b"{}," * 200_000 + b"{}]")) as wire:
        with pytest.raises(ModelError, match="values in one event"):
            await wire.ask()


def body_for(vendor, model="m", **fields):
    request = ModelRequest(system="", max_output_tokens=9, **{"messages": (UserMessage("Hi"),), **fields})
    endpoint = Endpoint(base_url=PRESETS[vendor].base_url)
    return ChatCompletions(endpoint, model, request, Features(frozenset()), None).body()


def test_an_agents_history_is_cached_for_claude_through_openrouter():
    assert body_for("openrouter", "anthropic/claude", tools=(BASH,))["cache_control"] == {"type": "ephemeral"}
    assert "cache_control" not in body_for("openrouter", "anthropic/claude")
    assert "cache_control" not in body_for("openrouter", "openai/gpt", tools=(BASH,))


def test_deepseek_gets_reasoning_on_every_turn_and_its_top_effort():
    own = Reply("A", native={"role": "assistant", "content": "A", "reasoning_content": "Hmm"})
    body = body_for("deepseek", messages=(own, UserMessage("On"), Reply("Cut")), tools=(BASH,), effort="max")

    assert [message.get("reasoning_content") for message in body["messages"]] == ["Hmm", None, ""]
    assert body["reasoning_effort"] == "max"


async def test_openrouter_with_no_host_for_the_options_loses_the_effort_before_the_schema():
    refusal = Status(404, "No endpoints found that can handle the requested parameters.")
    async with wired(refusal, "{}", preset=PRESETS["openrouter"]) as wire:
        reply = await wire.ask(schema=SCHEMA, effort="deep")

    assert formats_asked(wire) == ["json_schema"] * 2
    assert "does not support the requested effort" in reply.caveat
