"""A host program's functions as tools."""

import asyncio
import contextvars
import sys
import threading
from datetime import date
from functools import partial
from typing import Literal

import pytest
import trio
from pydantic import BaseModel

import moot
from support.agents import call, together
from support.hosting import CONFIG, Player, bash, open_host, small_repo

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


class Window(BaseModel):
    since: date


class Verdict(BaseModel):
    urgent: bool


def find_ticket(ticket_id: int, schema: Literal["short", "long"] = "short", window: Window | None = None):
    """Look a ticket up.

    Args:
        ticket_id: Its number.
    """
    return {"id": ticket_id, "form": schema, "year": window and window.since.year}


async def test_a_functions_signature_and_docstring_are_its_schema(tmp_path):
    model = Player(
        "my/a",
        call("find_ticket", ticket_id=7, schema=None, window={"since": "2020-01-02"}),
        together(call("find_ticket", ticket_id="seven"), call("find_ticket", ticket_id=7, colour="red")),
    )
    async with open_host(tmp_path) as runtime:
        result = await runtime.run("Look.", model=model, tools=[find_ticket])
    spec = next(tool for tool in model.requests[0].tools if tool.name == "find_ticket")
    assert (result.status, result.model, spec.description) == ("ok", "my/a", "Look a ticket up.")
    assert spec.parameters["required"] == ["ticket_id"]
    assert spec.parameters["properties"]["ticket_id"] == {"type": "integer", "description": "Its number."}
    found, wrong_type, unknown = model.results
    assert found == '{"id":7,"form":"short","year":2020}'
    assert "ticket_id: Input should be a valid integer" in wrong_type
    assert "colour" in unknown


async def test_the_model_sees_an_exception_and_no_secret(tmp_path):
    async def broken() -> str:
        raise KeyError(f"no such key as {TOKEN}")

    def leaves() -> str:
        sys.exit(2)

    def leaks(prefix: str, suffix: str) -> str:
        return f"{prefix} {TOKEN} {suffix}"

    calls = together(call("broken"), call("leaves"), call("leaks", suffix="!"), call("leaks", prefix="x"))
    model = Player("my/a", calls)
    async with open_host(tmp_path) as runtime:
        result = await runtime.run("Go.", model=model, tools=[broken, leaves, partial(leaks, prefix="key")])
    raised, exited, leaked, rebound = model.results
    assert (result.status, raised[:9], "sys.exit(2)" in exited) == ("ok", "KeyError:", True)
    assert leaked.startswith("key [")
    assert "Wrong arguments" in rebound
    assert TOKEN not in raised + leaked + result.model_dump_json()


def untyped(number): ...
def open_ended(*numbers: int): ...
def opaque(lock: threading.Thread): ...
def unresolved(thing: "Missing"): ...  # noqa: F821
def read(path: str): ...
def lazy():
    yield


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ([untyped], "number of the tool untyped needs a type annotation"),
        ([open_ended], "variadic positional parameter numbers"),
        ([opaque], "opaque cannot be described as JSON"),
        ([unresolved], "Missing"),
        ([lazy], "is a generator"),
        ([read], "Moot has a tool named read"),
        ([lambda: 1], "cannot be a tool's name"),
        ([find_ticket, find_ticket], "Two tools are named find_ticket"),
        (["find_ticket"], "must be a function"),
        (find_ticket, "must be a list"),
        ([moot.Tool(find_ticket, requires_approval=trio.sleep)], "must not be async"),
    ],
)
async def test_a_wrong_tool_is_refused_before_any_call(tmp_path, tools, cause):
    model = Player("my/a")
    async with open_host(tmp_path) as runtime:
        with pytest.raises(moot.UsageError, match=cause):
            await runtime.run("Go.", model=model, tools=tools)
    assert not model.requests


async def test_a_mode_without_tools_refuses_them(tmp_path):
    async with open_host(tmp_path) as runtime:
        with pytest.raises(moot.UsageError, match="council takes no tools"):
            await runtime.council("Safe?", tools=[find_ticket])
        with pytest.raises(moot.UsageError, match="plan arena has no tools"):
            await runtime.arena("Plan it.", tools=[find_ticket])


async def test_a_call_that_needs_approval_runs_only_if_it_is_given(tmp_path):
    paid, asked = [], []

    def refund(cents: int) -> None:
        paid.append(cents)

    def approve(request):
        if request.kind == "action":
            asked.append((request.question, request.details))
        return request.details != ["cents: 9000"]

    tool = moot.Tool(refund, requires_approval=lambda arguments: arguments["cents"] > 100)
    model = Player("my/a", together(*(call("refund", cents=cents) for cents in (5, 500, 9000))))
    async with open_host(tmp_path, approve=approve) as runtime:
        result = await runtime.run("Refund.", model=model, tools=[tool])
    assert paid == [5, 500]
    assert asked == [("May my/a call refund?", [f"cents: {cents}"]) for cents in (500, 9000)]
    assert "did not allow" in model.results[-1]
    assert "my/a was not given permission to call refund." in result.notes


async def test_a_tool_that_blocks_holds_up_no_other_member_of_a_fan_out(tmp_path):
    other_has_called = threading.Event()

    def meet(waits: bool) -> bool:
        return other_has_called.wait(60) if waits else bool(other_has_called.set())

    def answer(request):
        return call("final_answer", urgent=request.messages[-1].text == "true")

    members = [Player(f"my/{waits}", call("meet", waits=waits), answer) for waits in (True, False)]
    async with open_host(tmp_path) as runtime:
        result = await runtime.fan_out("Urgent?", schema=Verdict, members=members, tools=[meet])
    assert result.values == [Verdict(urgent=True), Verdict(urgent=False)]


async def test_a_resumed_campaign_needs_its_tool_and_repeats_no_finished_call(tmp_path):
    repo, numbers, asked, stuck = small_repo(tmp_path), [], [], trio.Event()

    async def next_number() -> int:
        numbers.append(len(numbers) + 1)
        if len(numbers) == 3:
            stuck.set()
            await trio.sleep_forever()
        return numbers[-1]

    def approve(request):
        asked.append(request.kind)
        return True

    model = Player("my/a", *(call("next_number") for _ in range(3)), bash("echo 'X = 2' > app.py"))
    own = {"members": [model], "tools": [moot.Tool(next_number, requires_approval=True)]}
    async with open_host(repo, approve=approve) as runtime:
        handle = runtime.start(moot.CampaignRequest(tasks=["Set X"], verify=["true"], adaptive=True), **own)
        await stuck.wait()
        handle.cancel()
        await handle.wait()
        refused = await (await runtime.resume(handle.run_id, members=[model])).result()
        result = await (await runtime.resume(handle.run_id, **own)).result()
    assert (refused.status, "next_number in `tools=`" in refused.message) == ("failed", True)
    assert [task.status for task in result.tasks] == ["landed"]
    assert model.results[:3] == ["1", "2", "4"]
    assert asked.count("action") == 4


def test_under_asyncio_async_code_runs_on_the_callers_loop_in_its_context(tmp_path):
    tenant, seen = contextvars.ContextVar("tenant"), []

    async def whoami() -> str:
        await asyncio.sleep(0)
        seen.append((threading.get_ident(), tenant.get()))
        return "ok"

    async def check(patch):
        await whoami()

    async def main():
        async with moot.open_asyncio_runtime(CONFIG, project=tmp_path, approve=moot.approve_all) as runtime:
            tenant.set("acme")
            model = Player("my/a", together(call("whoami"), call("find_ticket", ticket_id=1)))
            request = moot.AgentRequest(text="Go.")
            result = await runtime.start(
                request, model=model, tools=[whoami, find_ticket], verify=[check]
            ).result()
            return result.status, model.results[1]

    assert asyncio.run(main()) == ("ok", '{"id":1,"form":"short","year":null}')
    assert seen == [(threading.get_ident(), "acme")] * 2


def test_in_blocking_code_a_tool_may_call_the_runtime(tmp_path):
    with moot.open_blocking_runtime(CONFIG, project=tmp_path, approve=moot.approve_all) as runtime:

        def count_runs() -> int:
            return len(runtime.runs())

        model = Player("my/a", call("count_runs"))
        runtime.run("Go.", model=model, tools=[count_runs])
    assert model.results == ["1"]
