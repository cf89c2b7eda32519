"""The vendors' own SDKs check the scripted provider, so that it cannot share a mistake with an adapter."""

import base64
import json

import pytest

from moot.scripted.script import Answer, Call, Message, Status, StreamError
from moot_actors.calls.model import Usage
from support.formats import AllFormatsProvider
from support.wire import BASH, KEY, SCHEMA, in_turn

TEXT = "Größe 日本語 🦉\n"
ARGUMENTS = {"command": "ls"}
ANSWER = Answer(
    TEXT,
    reasoning="Let me see.",
    tool_calls=[Call("bash", ARGUMENTS, "call_1")],
    usage=Usage(input_tokens=90, output_tokens=10, cache_read_tokens=30),
)
SHAPE = {"title": "review", **SCHEMA.json_schema}
HELLO = [{"role": "user", "content": "Hello"}]
SYSTEM = [{"role": "system", "content": "Be brief."}]
FUNCTION = {"name": "bash", "description": "Run it.", "parameters": BASH.parameters}

pytestmark = pytest.mark.xdist_group("sdks")
streamed_or_not = pytest.mark.parametrize("stream", [True, False])


@pytest.fixture
def server():
    with AllFormatsProvider(in_turn(ANSWER), models=["a", "b"], split=11) as server:
        yield server


# The SDKs take seconds to import, which only these tests should pay.
@pytest.fixture
def openai(server):
    from openai import OpenAI

    # Without this the SDK accepts any shape.
    with OpenAI(
        base_url=server.base_url(), api_key=KEY, max_retries=0, _strict_response_validation=True
    ) as client:
        yield client


@pytest.fixture
def anthropic(server):
    from anthropic import Anthropic

    with Anthropic(
        base_url=server.url, api_key=KEY, max_retries=0, _strict_response_validation=True
    ) as client:
        yield client


@pytest.fixture
def gemini(server):
    from google.genai import Client

    with Client(api_key=KEY, http_options={"base_url": server.url}) as client:
        yield client


@pytest.fixture
def ollama(server):
    from ollama import Client

    with Client(host=server.url) as client:
        yield client


def assert_understood(server):
    """The SDK asked, then sent back the answer with a tool's result."""
    first, second = server.requests
    assert (first.model, first.system, first.tools) == ("a", "Be brief.", ("bash",))
    assert (first.messages, first.schema, first.schema_name) == ((Message("user", "Hello"),), SHAPE, "review")
    _, reply, result = second.messages
    assert (reply.role, reply.text, reply.tool_calls[0].arguments) == ("assistant", TEXT, ARGUMENTS)
    assert result == Message("tool", "a.py")


@streamed_or_not
def test_chat_completions(server, openai, stream):
    asked = {
        "model": "a",
        "messages": SYSTEM + HELLO,
        "tools": [{"type": "function", "function": FUNCTION}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "review", "schema": SHAPE}},
    }
    if stream:
        from openai.lib.streaming.chat import ChatCompletionStreamState

        state = ChatCompletionStreamState()
        for chunk in openai.chat.completions.create(**asked, stream=True):
            state.handle_chunk(chunk)
        completion = state.get_final_completion()
    else:
        completion = openai.chat.completions.create(**asked)

    [choice], usage = completion.choices, completion.usage
    [call] = choice.message.tool_calls
    assert (choice.message.content, choice.finish_reason) == (TEXT, "tool_calls")
    assert (call.id, call.function.name, json.loads(call.function.arguments)) == ("call_1", "bash", ARGUMENTS)
    assert (usage.prompt_tokens, usage.completion_tokens, usage.prompt_tokens_details.cached_tokens) == (
        90,
        10,
        30,
    )
    result = {"role": "tool", "tool_call_id": call.id, "content": "a.py"}
    openai.chat.completions.create(model="a", messages=[*HELLO, choice.message, result])
    assert_understood(server)


@streamed_or_not
def test_responses(server, openai, stream):
    asked = {
        "model": "a",
        "instructions": "Be brief.",
        "input": "Hello",
        "tools": [{"type": "function", **FUNCTION}],
        "text": {"format": {"type": "json_schema", "name": "review", "schema": SHAPE}},
    }
    if stream:
        with openai.responses.stream(**asked) as events:
            assert (
                "".join(event.delta for event in events if event.type == "response.output_text.delta") == TEXT
            )
            response = events.get_final_response()
    else:
        response = openai.responses.create(**asked)

    (reasoning, _, call), usage = response.output, response.usage
    assert (response.output_text, response.status, reasoning.summary[0].text) == (
        TEXT,
        "completed",
        "Let me see.",
    )
    assert (call.call_id, call.name, json.loads(call.arguments)) == ("call_1", "bash", ARGUMENTS)
    assert (usage.input_tokens, usage.output_tokens, usage.input_tokens_details.cached_tokens) == (90, 10, 30)
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "a.py"}
    openai.responses.create(model="a", input=[*HELLO, *response.output, result])
    assert_understood(server)


@streamed_or_not
def test_messages(server, anthropic, stream):
    asked = {
        "model": "a",
        "max_tokens": 100,
        "system": "Be brief.",
        "messages": HELLO,
        "tools": [{"name": "bash", "input_schema": BASH.parameters}],
        "output_config": {"format": {"type": "json_schema", "schema": SHAPE}},
    }
    if stream:
        with anthropic.messages.stream(**asked) as events:
            message = events.get_final_message()
    else:
        message = anthropic.messages.create(**asked)

    (thinking, text, call), usage = message.content, message.usage
    assert (thinking.thinking, thinking.signature) == ("Let me see.", "signed/0000000000001")
    assert (text.text, call.id, call.input, message.stop_reason) == (TEXT, "call_1", ARGUMENTS, "tool_use")
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (60, 30, 10)
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": "a.py"}]}
    replayed = {"role": "assistant", "content": message.content}
    anthropic.messages.create(model="a", max_tokens=100, messages=[*HELLO, replayed, result])
    assert_understood(server)


@streamed_or_not
def test_generate_content(server, gemini, stream):
    config = {
        "system_instruction": "Be brief.",
        "tools": [{"function_declarations": [{"name": "bash", "parameters_json_schema": BASH.parameters}]}],
        "response_mime_type": "application/json",
        "response_json_schema": SHAPE,
    }
    if stream:
        responses = list(gemini.models.generate_content_stream(model="a", contents="Hello", config=config))
    else:
        responses = [gemini.models.generate_content(model="a", contents="Hello", config=config)]

    parts = [part for response in responses for part in response.candidates[0].content.parts]
    [call] = [part for part in parts if part.function_call]
    usage = responses[-1].usage_metadata
    assert "".join(part.text or "" for part in parts if not part.thought) == TEXT
    assert (call.function_call.name, call.function_call.args) == ("bash", ARGUMENTS)
    assert call.thought_signature == base64.b64decode("signed/0000000000001")
    assert responses[-1].candidates[0].finish_reason == "STOP"
    assert (usage.prompt_token_count, usage.cached_content_token_count) == (90, 30)
    assert (usage.candidates_token_count, usage.thoughts_token_count) == (5, 5)
    result = {"function_response": {"name": "bash", "response": {"output": "a.py"}}}
    turns = [("user", [{"text": "Hello"}]), ("model", parts), ("user", [result])]
    gemini.models.generate_content(
        model="a", contents=[{"role": role, "parts": said} for role, said in turns]
    )
    assert_understood(server)


@streamed_or_not
def test_ollama_chat(server, ollama, stream):
    tools = [{"type": "function", "function": FUNCTION}]
    answered = ollama.chat("a", SYSTEM + HELLO, tools=tools, format=SHAPE, stream=stream)

    lines = list(answered) if stream else [answered]
    [call] = [call for line in lines for call in line.message.tool_calls or ()]
    assert "".join(line.message.content for line in lines) == TEXT
    assert "".join(line.message.thinking or "" for line in lines) == "Let me see."
    assert (lines[-1].done_reason, lines[-1].prompt_eval_count, lines[-1].eval_count) == ("stop", 90, 10)
    replayed = {"role": "assistant", "content": TEXT, "tool_calls": [call]}
    ollama.chat("a", [*HELLO, replayed, {"role": "tool", "tool_name": "bash", "content": "a.py"}])
    assert_understood(server)


def test_model_lists(openai, anthropic, gemini, ollama):
    assert [model.id for model in openai.models.list()] == ["a", "b"]
    assert [(model.id, model.max_tokens) for model in anthropic.models.list()] == [
        ("a", 32_000),
        ("b", 32_000),
    ]
    assert [model.name for model in gemini.models.list() if model.input_token_limit] == [
        "models/a",
        "models/b",
    ]
    assert [model.model for model in ollama.list().models] == ["a", "b"]
    assert ollama.show("a").modelinfo["llama.context_length"] == 200_000


def test_truncation(server, openai, anthropic, gemini, ollama):
    server.script = in_turn(Answer("Half", ending="truncated"))

    assert openai.chat.completions.create(model="a", messages=HELLO).choices[0].finish_reason == "length"
    assert openai.responses.create(model="a", input="Hi").incomplete_details.reason == "max_output_tokens"
    assert anthropic.messages.create(model="a", max_tokens=1, messages=HELLO).stop_reason == "max_tokens"
    assert (
        gemini.models.generate_content(model="a", contents="Hi").candidates[0].finish_reason == "MAX_TOKENS"
    )
    assert ollama.chat("a", HELLO).done_reason == "length"


@pytest.mark.parametrize(
    "fault", [Status(429, "Slow down"), StreamError("Slow down", 429, after="Half of it")]
)
def test_errors(server, openai, anthropic, gemini, ollama, fault):
    from anthropic import APIError as AnthropicError
    from google.genai.errors import APIError as GeminiError
    from ollama import ResponseError as OllamaError
    from openai import APIError as OpenAIError

    server.script = in_turn(fault)
    for error, ask in [
        (OpenAIError, lambda: openai.chat.completions.create(model="a", messages=HELLO, stream=True)),
        (OpenAIError, lambda: openai.responses.create(model="a", input="Hi", stream=True)),
        (
            AnthropicError,
            lambda: anthropic.messages.create(model="a", max_tokens=9, messages=HELLO, stream=True),
        ),
        (GeminiError, lambda: gemini.models.generate_content_stream(model="a", contents="Hi")),
        (OllamaError, lambda: ollama.chat("a", HELLO, stream=True)),
    ]:
        with pytest.raises(error, match="Slow down"):
            list(ask())
