import httpx
import pytest
import trio

from moot.scripted.server import ScriptedProvider
from support.wire import wired

ASKED = {"model": "m", "messages": [{"role": "user", "content": "Hello"}], "stream": True}


def post(server, body=ASKED):
    return httpx.post(f"{server.base_url()}/chat/completions", json=body)


def test_a_fault_in_the_script_is_raised_when_the_block_ends():
    with pytest.raises(ZeroDivisionError), ScriptedProvider(lambda request: 1 / 0) as server:
        response = post(server)
    assert response.status_code == 400


def test_a_malformed_request_is_refused_and_the_server_carries_on():
    with ScriptedProvider(lambda request: request.text) as server:
        assert post(server, {"messages": 5}).status_code == 400
        assert post(server).status_code == 200
    assert len(server.requests) == 1


def test_a_split_reaches_the_client_as_separate_pieces():
    with (
        ScriptedProvider(lambda request: "Hi", split=3) as server,
        httpx.stream("POST", f"{server.base_url()}/chat/completions", json=ASKED) as response,
    ):
        assert {len(piece) for piece in response.iter_raw()} == {1, 2, 3}


async def test_an_async_script_holds_one_request_while_others_are_answered():
    second_came = trio.Event()

    async def script(request):
        if request.model == "first":
            await second_came.wait()
        second_came.set()
        return request.model

    async with wired(script) as wire, trio.open_nursery() as nursery:
        nursery.start_soon(lambda: wire.ask(model="first"))
        nursery.start_soon(lambda: wire.ask(model="second"))

    assert sorted(filter(None, wire.output)) == ["first", "second"]
