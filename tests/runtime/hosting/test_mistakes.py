"""Common mistakes in a host program get an error that names them, in each kind of runtime."""

import asyncio
from types import SimpleNamespace

import pytest

import moot
from support.hosting import CONFIG, Player, open_host


@pytest.fixture(params=["blocking", "asyncio"])
def call_runtime(request, tmp_path):
    """Return a function that opens a runtime and calls one method, if `closed` after the block has ended."""
    opening = {"project": tmp_path, "approve": moot.approve_all}

    def blocking(method, *args, closed=False, **options):
        with moot.open_blocking_runtime(CONFIG, **opening) as runtime:
            if not closed:
                return getattr(runtime, method)(*args, **options)
        return getattr(runtime, method)(*args, **options)

    async def on_loop(method, *args, closed=False, **options):
        async with moot.open_asyncio_runtime(CONFIG, **opening) as runtime:
            if not closed:
                return await getattr(runtime, method)(*args, **options)
        return await getattr(runtime, method)(*args, **options)

    if request.param == "blocking":
        return blocking
    return lambda *args, **options: asyncio.run(on_loop(*args, **options))


class OneArgument:
    id = "my/a"

    async def generate(self, request):
        return moot.Reply("Done.")


class NotAsync:
    id = "my/a"

    def generate(self, request, on_output):
        return moot.Reply("Done.")


async def tickets():
    yield "Add a flag"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": OneArgument()}, r"my/a must have `async def generate\(self, request, on_output\)`"),
        ({"model": moot.Member(model=OneArgument(), family="my", host="here")}, "must have `async def"),
        ({"model": NotAsync}, "NotAsync is a class"),
        ({"tool": [print]}, "tools, not tool"),
    ],
)
def test_a_wrong_argument_is_refused(call_runtime, options, cause):
    with pytest.raises(moot.UsageError, match=cause):
        call_runtime("run", "Go.", **options)


def test_a_generator_of_tasks_must_be_called(call_runtime):
    with pytest.raises(moot.UsageError, match=r"Pass what it returns: tickets\(\)"):
        call_runtime("campaign", tickets)


def test_generate_must_return_something_to_await(call_runtime):
    result = call_runtime("run", "Go.", model=NotAsync(), sandbox="read-only")
    assert (result.status, result.message) == (
        "failed",
        "my/a did not finish: its generate must be an async function.",
    )
    delegating = SimpleNamespace(id="my/a", generate=lambda *args: Player("my/a").generate(*args))
    assert call_runtime("run", "Go.", model=delegating, sandbox="read-only").status == "ok"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (moot.Reply(None), "the text of its Reply is NoneType, not a string"),
        (moot.Reply("", ({"name": "read"},)), "its tool call is dict, not a moot.ToolCall"),
        (moot.Reply("", (moot.ToolCall("1", "read", {"path": "a"}),)), "are dict, not JSON text"),
    ],
)
async def test_a_malformed_reply_fails_with_its_cause(tmp_path, reply, cause):
    async with open_host(tmp_path) as runtime:
        result = await runtime.run("Go.", model=Player("my/a", reply), sandbox="read-only")
    assert result.status == "failed"
    assert cause in result.message


@pytest.mark.parametrize("call", [("run", "Go."), ("modes",), ("start", moot.AgentRequest(text="Go."))])
def test_a_closed_bridged_runtime_says_so(call_runtime, call):
    with pytest.raises(moot.UsageError, match="runtime is closed"):
        call_runtime(*call, closed=True)


async def test_a_closed_trio_runtime_says_so(tmp_path):
    async with open_host(tmp_path) as runtime:
        pass
    with pytest.raises(moot.UsageError, match="runtime is closed"):
        await runtime.run("Go.", model=Player("my/a"))
