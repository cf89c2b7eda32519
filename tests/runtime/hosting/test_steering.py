"""Sending a running agent a message."""

import asyncio

import pytest
import trio

import moot
from support.agents import call
from support.hosting import CONFIG, Player, open_host

REQUEST = moot.AgentRequest(text="Go.")


async def test_an_agent_reads_a_message_at_its_next_step_and_one_that_comes_during_its_checks(tmp_path):
    checked = []

    async def wait() -> str:
        handle.send("Use tabs.")
        return "waited"

    async def check(patch):
        checked.append(patch)
        if len(checked) == 1:
            handle.send("And add a test.")

    model = Player("my/a", call("wait"), "First.", "Second.")
    async with open_host(tmp_path) as runtime:
        handle = runtime.start(REQUEST, model=model, tools=[wait], verify=[check])
        result = await handle.result()
        with pytest.raises(moot.UsageError, match="has ended"):
            handle.send("Too late.")
    assert [each.text for each in model.requests[1].messages[-2:]] == ["waited", "Use tabs."]
    assert model.requests[2].messages[-1].text == "And add a test."
    assert (result.status, result.text, len(checked)) == ("ok", "Second.", 2)
    said = [entry.text for entry in result.transcript if entry.role == "user"]
    assert said == ["Go.", "Use tabs.", "And add a test."]


async def test_a_message_that_was_never_read_is_noted(tmp_path):
    def fail(request):
        handle.send("Stop.")
        raise moot.ModelError("failed", "broken")

    async with open_host(tmp_path) as runtime:
        handle = runtime.start(REQUEST, model=Player("my/a", fail))
        result = await handle.result()
    assert "The agent stopped before it read 1 message." in result.notes


async def test_only_an_agent_takes_messages(tmp_path):
    async with open_host(tmp_path) as runtime:
        handle = runtime.start(moot.CouncilRequest(question="Safe?"))
        with pytest.raises(moot.UsageError, match="Only a single agent"):
            handle.send("Hurry.")
        await trio.lowlevel.checkpoint()


def test_a_message_can_be_sent_from_asyncio(tmp_path):
    async def main():
        called, sent = asyncio.Event(), asyncio.Event()

        async def wait() -> None:
            called.set()
            await sent.wait()

        async with moot.open_asyncio_runtime(CONFIG, project=tmp_path, approve=moot.approve_all) as runtime:
            model = Player("my/a", call("wait"), lambda request: request.messages[-1].text)
            handle = runtime.start(REQUEST, model=model, tools=[wait])
            await called.wait()
            handle.send("Use tabs.")
            sent.set()
            return (await handle.result()).text

    assert asyncio.run(main()) == "Use tabs."
