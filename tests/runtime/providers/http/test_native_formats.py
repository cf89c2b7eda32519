"""What is particular to the Responses, Messages, Gemini and Ollama formats."""

import pytest

from moot.scripted.script import Answer, Call, Status
from moot_actors.calls.model import ToolResult, UserMessage
from support.wire import BASH, SCHEMA, sse, wired


def said(text, **fields):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **fields}


def completed(*items):
    return sse({"type": "response.completed", "response": {"output": items}})


@pytest.mark.parametrize(
    ("kind", "suffix", "path"),
    [
        ("anthropic", "", "/v1/messages"),
        ("anthropic", "/v1/", "/v1/messages"),
        ("gemini", "", "/v1beta/models/m:streamGenerateContent?alt=sse"),
        ("gemini", "/proxy/v1beta", "/proxy/v1beta/models/m:streamGenerateContent?alt=sse"),
        ("ollama", "/v1", "/api/chat"),
        ("openai", "/v1/?api-version=3", "/v1/responses?api-version=3"),
    ],
)
async def test_base_urls_work_as_people_write_them(kind, suffix, path):
    async with wired("Hi", kind=kind, url=lambda base: "/".join(base.split("/")[:3]) + suffix) as wire:
        await wire.ask()

    assert wire.server.requests[0].path == path


async def test_responses_are_not_stored_and_reasoning_comes_back_sealed():
    async with wired("Hi", kind="openai") as wire:
        await wire.ask(tools=(BASH,))

    assert (wire.bodies[0]["store"], wire.bodies[0]["include"]) == (False, ["reasoning.encrypted_content"])


async def test_responses_commentary_is_replayed_but_is_not_the_answer():
    items = [said("Working on it.", phase="commentary"), said("{}", phase="final_answer")]
    async with wired(completed(*items), kind="openai") as wire:
        reply = await wire.ask()

    assert (reply.text, reply.native["turn"]) == ("{}", items)


async def test_responses_refusal_part():
    async with wired(
        completed({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}), kind="openai"
    ) as wire:
        assert (await wire.ask()).ending == "refused"


async def test_responses_overflow_comes_inside_a_success():
    failed = {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}
    async with wired(sse(failed), kind="openai") as wire:
        assert (await wire.failure()).kind == "too_large"


async def test_responses_json_mode_names_json_in_the_input():
    async with wired(Status(400), "{}", kind="openai") as wire:
        await wire.ask(schema=SCHEMA)

    assert wire.bodies[1]["text"] == {"format": {"type": "json_object"}}
    assert "JSON" in wire.bodies[1]["input"][0]["content"]


async def test_the_top_effort_steps_down_before_it_is_dropped():
    async with wired(Status(400, "Unsupported value for reasoning.effort"), "Hi", kind="openai") as wire:
        reply = await wire.ask(effort="max")

    assert reply.caveat == "does not support effort max, and ran at deep"
    assert [body["reasoning"]["effort"] for body in wire.bodies] == ["xhigh", "high"]


async def test_an_older_claude_thinks_on_a_budget():
    refusals = (
        Status(400, "adaptive thinking is not supported"),
        Status(400, "does not support the effort parameter"),
    )
    async with wired(*refusals, "Hi", kind="anthropic") as wire:
        await wire.ask(effort="deep")

    first, _, last = wire.bodies
    assert (first["thinking"], first["output_config"]) == ({"type": "adaptive"}, {"effort": "high"})
    assert (last["thinking"], "output_config" in last) == ({"type": "enabled", "budget_tokens": 4096}, False)


async def test_claude_caches_an_agents_prompt_but_not_a_single_question():
    async with wired("Hi", kind="anthropic") as wire:
        await wire.ask()
        await wire.ask(tools=(BASH,))

    assert ["cache_control" in body for body in wire.bodies] == [False, True]


async def test_claudes_redacted_and_empty_thinking_is_kept_in_order():
    blocks = [
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "thinking", "thinking": "", "signature": "abc"},
    ]
    starts = [
        {"type": "content_block_start", "index": index, "content_block": block}
        for index, block in enumerate([*blocks, {"type": "text", "text": ""}])
    ]
    end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
    async with wired(sse(*starts, {"type": "news"}, end), kind="anthropic") as wire:
        assert (await wire.ask()).native["turn"] == blocks


@pytest.mark.parametrize(
    ("kind", "event"),
    [
        ("anthropic", {"type": "message_delta", "delta": {"stop_reason": "schema_enforcement_failed"}}),
        ("gemini", {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}),
    ],
)
async def test_a_reply_that_the_vendor_disowns_is_invalid(kind, event):
    async with wired(sse(event), kind=kind) as wire:
        assert (await wire.failure()).kind == "invalid"


async def test_a_prompt_that_gemini_blocks_is_refused():
    async with wired(sse({"promptFeedback": {"blockReason": "SAFETY"}}), kind="gemini") as wire:
        assert (await wire.ask()).ending == "refused"


async def test_gemini_gets_all_results_in_one_turn_without_ids_that_it_never_gave():
    async with wired(Answer(tool_calls=[Call("bash"), Call("bash")]), kind="gemini") as wire:
        reply = await wire.ask()
        first, second = reply.tool_calls
        await wire.ask(
            messages=(UserMessage("Hi"), reply, ToolResult(first, "a"), ToolResult(second, "b", True))
        )

    assert wire.bodies[1]["contents"][2]["parts"] == [
        {"functionResponse": {"name": "bash", "response": {"output": "a"}}},
        {"functionResponse": {"name": "bash", "response": {"error": "b"}}},
    ]


@pytest.mark.parametrize(
    ("model", "config"),
    [("gemini-2.5-pro", {"thinkingBudget": 1024}), ("gemini-3-pro", {"thinkingLevel": "LOW"})],
)
async def test_gemini_effort_by_generation(model, config):
    async with wired("Hi", kind="gemini") as wire:
        await wire.ask(model=model, effort="fast")

    assert wire.bodies[0]["generationConfig"]["thinkingConfig"] == config


@pytest.mark.parametrize(
    ("characters", "context", "window"), [(10, None, 4096), (20_000, 131_072, 16_384), (20_000, 8000, 8000)]
)
async def test_ollama_gets_a_window_that_fits_and_may_not_cut(characters, context, window):
    async with wired("Hi", kind="ollama") as wire:
        await wire.ask("x" * characters, max_output_tokens=1000, context=context)

    assert wire.bodies[0]["options"] == {"num_ctx": window, "num_predict": 1000}
    assert wire.bodies[0]["truncate"] is False


@pytest.mark.parametrize(
    ("kind", "piece", "end"),
    [
        (
            "openai",
            {"type": "response.output_text.delta", "delta": "Hi"},
            {"type": "response.completed", "response": {"output": []}},
        ),
        (
            "anthropic",
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi"}},
            {"type": "message_stop"},
        ),
    ],
)
async def test_a_stream_needs_only_its_pieces_and_its_end(kind, piece, end):
    async with wired(sse(piece, piece, end), sse(piece, piece), kind=kind) as wire:
        assert (await wire.ask()).text == "HiHi"
        assert (await wire.failure()).kind == "unavailable"


async def test_claude_is_asked_to_stream_arguments_unless_the_server_refuses():
    refusal = Status(400, "tools.0.custom.eager_input_streaming: Extra inputs are not permitted")
    async with wired(refusal, "Done", kind="anthropic") as wire:
        await wire.ask(tools=(BASH,))

    assert [body["tools"][0].get("eager_input_streaming") for body in wire.bodies] == [True, None]
