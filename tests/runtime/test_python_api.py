import asyncio
import contextvars
import gc
import json
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import pytest
import trio
from pydantic import BaseModel, Field, RootModel, model_validator

import moot
from moot.bridges.thread import RuntimeThread
from moot.scripted.server import ScriptedProvider
from support.models import FakeModel, hang, review
from support.product import moot_json, write_config

LEAK = review("The file handle leaks")
SURE = '{"spam": true, "confidence": 1}'
EXAMPLES = Path(__file__).parents[2] / "docs/examples"


class Label(BaseModel):
    spam: bool
    confidence: float = Field(le=1)


@pytest.fixture
def opening(tmp_path):
    return {"project": tmp_path, "approve": moot.approve_all}


async def test_fan_out_takes_a_callers_schema_and_models_with_no_config(tmp_path, home):
    members = [
        FakeModel("mine/sure", {"spam": True, "confidence": 0.9}),
        FakeModel("mine/flaky", moot.ModelError("unavailable", "503"), {"spam": False, "confidence": 0.2}),
        FakeModel("mine/wrong", {"spam": True, "confidence": 7}),
    ]
    async with moot.open_runtime(project=tmp_path) as runtime:
        result = await runtime.fan_out("Spam?", schema=Label, members=members, quorum=2)
        short = await runtime.fan_out("Spam?", schema=Label, members=members, quorum=3)
    assert (result.status, short.status) == ("ok", "incomplete")
    assert result.values == [Label(spam=True, confidence=0.9), Label(spam=False, confidence=0.2)]
    assert [member.status for member in result.members] == ["ok", "ok", "invalid"]
    assert json.loads(result.model_dump_json())["members"][0]["value"] == {"spam": True, "confidence": 0.9}
    assert (home / ".local/state/moot/ensemble-calls.jsonl").read_text().count("mine/wrong") == 4


async def test_a_schemas_validators_run_once_on_a_reply(opening):
    class Share(BaseModel):
        part: float

        @model_validator(mode="after")
        def from_percent(self):
            self.part /= 100
            return self

    async with moot.open_runtime(**opening) as runtime:
        result = await runtime.fan_out("How much?", schema=Share, members=[FakeModel("p/a", {"part": 50})])
    assert result.values[0].part == 0.5


class Hook(BaseModel):
    call: Callable[[], None]


@pytest.mark.parametrize(
    ("schema", "cause"),
    [(RootModel[list[Label]], "JSON array"), (Hook, "no JSON schema"), (BaseModel, "subclass")],
)
async def test_a_schema_that_no_reply_could_meet_is_refused_before_any_call(opening, schema, cause):
    model = FakeModel("p/a", "[]")
    async with moot.open_runtime(**opening) as runtime:
        with pytest.raises(moot.UsageError, match=cause):
            await runtime.fan_out("Spam?", schema=schema, members=[model])
    assert not model.requests


@pytest.mark.parametrize(
    ("returned", "error", "usd"),
    [
        ("bare text", "its generate returned str, not a moot.Reply", None),
        (moot.Reply(SURE, usage=moot.Usage(usd=0.25)), None, 0.25),
        (moot.Reply(SURE, usage=moot.Usage(input_tokens=999_997, output_tokens=1)), None, 0.5),
        (moot.Reply(SURE, usage=moot.Usage(input_tokens=None)), None, None),
        (moot.Reply(SURE, usage={"input_tokens": 5}), None, None),
    ],
)
async def test_a_call_is_settled_whatever_a_callers_model_returns(opening, returned, error, usd):
    async def generate(request, on_output):
        return returned

    model = SimpleNamespace(id="p/a", generate=generate)
    member = moot.Member(model=model, family="p", host="memory", price=moot.Price(0.5, 1.5))
    async with moot.open_runtime(**opening) as runtime:
        result = await runtime.fan_out("Spam?", schema=Label, members=[member])
    assert (result.members[0].error, result.cost.calls, result.cost.usd) == (error, 1, usd)


async def test_events_tell_the_whole_run_and_a_broken_listener_does_not_spoil_it(opening):
    events, members = [], [FakeModel("p/a", LEAK), FakeModel("p/b", LEAK)]
    async with moot.open_runtime(**opening) as runtime:
        result = await runtime.council("Safe?", members=members, on_event=events.append)
        assert (await runtime.council("Safe?", members=members, on_event=lambda _: 1 / 0)).status == "ok"
    assert (events[0].type, events[-1].type) == ("run_started", "run_finished")
    states = [e.state for e in events if e.type == "member_changed" and e.member == "p/a"]
    assert states == ["waiting", "running", "ok"]
    assert {event.run_id for event in events} == {result.run_id}


async def test_cancelling_the_caller_cancels_its_run_alone_and_stores_what_it_had(opening, tmp_path):
    seen, results = [], []

    def cancel_once_answered(event):
        seen.append(event)
        if getattr(event, "state", "") == "ok":
            scope.cancel()

    async def other_run():
        results.append(
            await runtime.council("Safe?", members=[FakeModel(f"q/{n}", LEAK, delay=0.2) for n in "ab"])
        )

    async with moot.open_runtime(**opening) as runtime, trio.open_nursery() as nursery:
        nursery.start_soon(other_run)
        with trio.CancelScope() as scope:
            members = [FakeModel("p/a", LEAK), FakeModel("p/b", hang)]
            await runtime.council("Safe?", members=members, on_event=cancel_once_answered)
    assert (scope.cancelled_caught, results[0].status) == (True, "ok")
    _, stored = moot_json("show", seen[0].run_id, cwd=tmp_path)
    assert (stored["status"], [m["status"] for m in stored["members"]]) == ("cancelled", ["ok", "cancelled"])


async def test_a_started_run_outlives_its_caller_and_sees_config_edits(opening, tmp_path):
    release = threading.Event()

    async def script(request):
        await trio.to_thread.run_sync(release.wait, abandon_on_cancel=True)
        return LEAK

    with ScriptedProvider(script) as server:
        path = write_config(tmp_path / "c.json", server)
        async with moot.open_runtime(path, **opening) as runtime:
            first = runtime.start(moot.CouncilRequest(question="Safe?"))
            with trio.move_on_after(0.05):
                await first.result()
            write_config(path, server, council={"maxMembers": 2})
            second = runtime.start(moot.CouncilRequest(question="Safe?"))
            assert not first.done
            release.set()
            assert [(await handle.result()).successful_members for handle in (first, second)] == [3, 2]
            release.clear()
            left = runtime.start(moot.CouncilRequest(question="Safe?"))
        release.set()
    assert (await left.result()).status == "cancelled"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"question": " \n"}, "question is empty"),
        ({"question": "a\udcff"}, "not valid Unicode"),
        ({"question": "q", "kind": "poem"}, "kind"),
        ({"question": "q", "debate_rounds": 4}, "less than or equal to 3"),
        ({"question": "q", "members": "a/b"}, "not one string"),
        ({"question": "q", "members": [42]}, "neither a member id nor a Model"),
        ({"question": "q", "members": ["nowhere/x", "nowhere/y"]}, "nowhere"),
        ({"question": "q", "contxt": "typo"}, "contxt"),
    ],
)
async def test_wrong_arguments_raise_one_plain_error(opening, arguments, cause):
    with pytest.raises(moot.UsageError, match=cause):
        async with moot.open_runtime(**opening) as runtime:
            await runtime.council(**arguments)


def test_blocking_callers(opening):
    with moot.open_blocking_runtime(**opening) as runtime:
        result = runtime.council("Safe?", members=[FakeModel("p/a", LEAK), FakeModel("p/b", LEAK)])
        with pytest.raises(moot.UsageError):
            runtime.council("")
    assert result.findings[0].tier == "consensus"
    with pytest.raises(moot.UsageError, match="not a folder"), moot.open_blocking_runtime(project="/no/such"):
        pass


def test_calls_that_race_the_closing_of_a_runtime_thread_are_cancelled(opening):
    thread = RuntimeThread(moot.open_runtime(**opening))
    closing = threading.Thread(target=thread.close)
    closing.start()
    futures = []
    while closing.is_alive():
        futures.append(thread.submit(lambda runtime: hang(None, None)))
        closing.join(0.001)
    futures.append(thread.submit(lambda runtime: hang(None, None)))
    assert all(future.cancelled() for future in futures)


def test_an_asyncio_callers_model_has_its_context(opening):
    tenant = contextvars.ContextVar("tenant", default="")

    class Mine:
        id = "p/a"

        async def generate(self, request, on_output):
            return moot.Reply(Label(spam=tenant.get() == "ours", confidence=1).model_dump_json())

    async def main():
        async with moot.open_asyncio_runtime(**opening) as runtime:
            tenant.set("ours")
            return await runtime.fan_out("Spam?", schema=Label, members=[Mine()])

    assert asyncio.run(main()).values[0].spam


def test_asyncio_callers_can_cancel(opening):
    began, ended = asyncio.Event(), asyncio.Event()

    class Hanging:
        id = "p/a"

        async def generate(self, request, on_output):
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                ended.set()

    async def main():
        async with moot.open_asyncio_runtime(**opening) as runtime:
            hung = asyncio.create_task(runtime.fan_out("Spam?", schema=Label, members=[Hanging()]))
            await began.wait()
            hung.cancel()
            await ended.wait()
            return hung.cancelled(), await runtime.runs()

    assert asyncio.run(main()) == (True, [])


def test_the_fan_out_example_runs(tmp_path):
    done = subprocess.run(
        [sys.executable, EXAMPLES / "fan_out.py"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "2 of 3 members answered" in done.stdout


async def test_none_is_the_default_and_members_may_be_any_iterable(opening):
    async with moot.open_runtime(**opening) as runtime:
        members = (FakeModel(f"p/{name}", LEAK) for name in "ab")
        assert (await runtime.council("Safe?", context=None, members=members)).status == "ok"


async def test_a_listener_that_would_never_run_and_a_request_of_the_wrong_type_are_refused(opening):
    async with moot.open_runtime(**opening) as runtime:
        with pytest.raises(moot.UsageError, match="plain function"):
            await runtime.council("Safe?", on_event=hang)
        with pytest.raises(moot.UsageError, match="CouncilRequest"):
            runtime.start({"tool": "council", "question": "Safe?"})


@pytest.mark.parametrize(("own", "while_open"), [(700, 20_000), (5_000, 5_000), (0, 0)])
async def test_a_runtime_eases_only_an_untuned_collector_and_puts_it_back(opening, own, while_open):
    before = gc.get_threshold()
    gc.set_threshold(own)
    try:
        async with moot.open_runtime(**opening):
            assert gc.get_threshold()[0] == while_open
        assert gc.get_threshold()[0] == own
    finally:
        gc.set_threshold(*before)
