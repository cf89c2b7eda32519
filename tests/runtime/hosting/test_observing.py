"""What a host sees inside a run: events, and spans through the real OpenTelemetry SDK."""

import asyncio
import json
import subprocess
import sys
from dataclasses import replace

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import SpanKind, StatusCode

import moot
from support.agents import call
from support.hosting import CONFIG, Player, bash, open_host, small_repo

USAGE = moot.Usage(input_tokens=100, output_tokens=10, usd=0.25)
CONVENTIONS = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI_")}


class Traces:
    def __init__(self):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("host").start_as_current_span

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def named(self, name):
        return next(span for span in self.spans if span.name == name)

    def paths(self):
        by_id = {span.context.span_id: span for span in self.spans}

        def path(span):
            return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

        return set(map(path, self.spans))


def lookup(topic: str) -> str:
    return f"confidential facts on {topic}"


def looks_good(patch):
    return None


def paid(*replies):
    return Player("my/a", *(replace(reply, usage=USAGE) for reply in replies))


async def test_a_campaigns_events_and_spans_include_those_of_its_arenas(tmp_path):
    traces, events = Traces(), []
    model = paid(call("lookup", topic="X"), bash("echo 'X = 2' > app.py"), moot.Reply("Done."))
    async with open_host(small_repo(tmp_path), tracer_provider=traces.provider) as runtime:
        with traces.span("request"):
            result = await runtime.campaign(
                ["A confidential task"],
                members=[model],
                adaptive=True,
                tools=[lookup],
                verify=["true", looks_good],
                on_event=events.append,
            )
    own, nested = ([each for each in events if each.parent_id == id] for id in (None, result.run_id))
    assert {each.run_id for each in own} == {result.run_id}
    assert {each.run_id for each in nested} == {result.tasks[0].run_id}
    assert (nested[0].type, nested[-1].type, events[-1]) == ("run_started", "run_finished", own[-1])
    calls = [each for each in nested if isinstance(each, moot.ModelCalled)]
    assert [each.phase for each in calls] == ["implement"] * 3 + ["examine"]
    assert (calls[0].cost.input_tokens, calls[0].cost.usd, calls[0].outcome) == (100, 0.25, "ok")
    assert sum((each.cost for each in calls), moot.Cost()) == result.cost == events[-1].cost
    finished = next(each for each in nested if isinstance(each, moot.ToolFinished))
    assert (finished.tool, finished.result, finished.is_error) == ("lookup", lookup("X"), False)

    arena = "request > invoke_workflow campaign > invoke_workflow arena"
    inside = {path.removeprefix(arena) for path in traces.paths() if path.startswith(arena)}
    assert inside == {
        "",
        " > invoke_agent my/a",
        " > invoke_agent my/a > chat a",
        " > invoke_agent my/a > execute_tool lookup",
        " > invoke_agent my/a > execute_tool bash",
        " > check true",
        " > check looks_good",
    }
    chat = traces.named("chat a")
    assert (chat.kind, chat.attributes["gen_ai.provider.name"]) == (SpanKind.CLIENT, "my")
    assert chat.attributes["gen_ai.usage.output_tokens"] == 10
    used = {name for span in traces.spans for name in span.attributes if name.startswith("gen_ai.")}
    assert used <= CONVENTIONS
    assert "confidential" not in "".join(span.to_json() for span in traces.spans)


async def test_a_failure_is_an_error_span_without_its_message(tmp_path):
    def fail(request):
        raise moot.ModelError("bad_request", "cannot read: confidential")

    traces = Traces()
    async with open_host(tmp_path, tracer_provider=traces.provider) as runtime:
        await runtime.run("Go.", model=Player("my/a", fail))
    assert [span.attributes["error.type"] for span in traces.spans] == ["bad_request"] * 2 + ["failed"]
    assert {span.status.status_code for span in traces.spans} == {StatusCode.ERROR}
    assert "confidential" not in "".join(span.to_json() for span in traces.spans)


@pytest.mark.parametrize("bridge", ["asyncio", "blocking"])
def test_spans_nest_under_the_callers_across_threads_and_hold_content_if_asked(tmp_path, bridge):
    traces = Traces()

    def query() -> str:
        with traces.span("database"):
            return "3 rows"

    opening = {"project": tmp_path, "approve": moot.approve_all, "tracer_provider": traces.provider}
    options = {"model": Player("my/a", call("query")), "tools": [query]}

    async def under_asyncio():
        async with moot.open_asyncio_runtime(CONFIG, **opening, trace_content=True) as runtime:
            with traces.span("request"):
                await runtime.run("Count rows.", **options)

    if bridge == "asyncio":
        asyncio.run(under_asyncio())
    else:
        with (
            moot.open_blocking_runtime(CONFIG, **opening, trace_content=True) as runtime,
            traces.span("request"),
        ):
            runtime.start(moot.AgentRequest(text="Count rows."), **options).wait()
    assert (
        "request > invoke_workflow run > invoke_agent my/a > execute_tool query > database" in traces.paths()
    )
    assert traces.named("execute_tool query").attributes["gen_ai.tool.call.result"] == "3 rows"
    sent = json.loads(traces.named("chat a").attributes["gen_ai.input.messages"])
    assert sent == [{"role": "user", "parts": [{"type": "text", "content": "Count rows."}]}]


def test_a_program_that_does_not_trace_imports_no_opentelemetry(tmp_path):
    program = """
import sys, moot
class Own:
    id = "my/a"
    async def generate(self, request, on_output):
        return moot.Reply("Done.")
with moot.open_blocking_runtime({"discover": False}, approve=moot.approve_all) as runtime:
    print(runtime.run("Go.", model=Own()).status, [name for name in sys.modules if "opentelemetry" in name])
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "ok []\n"


async def test_a_handle_keeps_only_the_last_events_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("moot.runs.handle.MAX_EVENTS_KEPT", 3)
    heard = []
    async with open_host(tmp_path) as runtime:
        handle = runtime.start(moot.AgentRequest(text="Go."), model=Player("my/a"), on_event=heard.append)
        await handle.wait()
        gap, *kept = [event async for event in handle]
    assert kept == heard[-3:]
    assert f"missed {len(heard) - 3} events" in gap.text
