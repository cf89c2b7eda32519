"""Connections, proxies, certificates and bounds."""

import socket
import ssl
from contextlib import suppress
from dataclasses import replace
from functools import partial

import psutil
import pytest
import trio
import trustme

from moot.providers.http import framing
from moot.scripted.script import Answer, Hang, Raw, Status
from support.wire import chunk, sse, wired


async def test_calls_in_a_row_share_a_connection_and_calls_at_once_do_not_wait():
    everyone_came = trio.Event()
    arrivals = []

    async def script(request):
        if request.model == "together":
            arrivals.append(request)
            if len(arrivals) == 120:
                everyone_came.set()
            await everyone_came.wait()
        return "Hi"

    async with wired(script) as wire:
        for _ in range(3):
            await wire.ask()
        assert wire.server.connections == 1
        async with trio.open_nursery() as nursery:
            for _ in range(120):
                nursery.start_soon(partial(wire.ask, model="together"))
        assert wire.server.connections == 120


async def test_a_connection_to_llama_cpp_is_not_used_twice():
    async with wired(Status(200, sse(chunk("stop", content="Hi")).body, {"server": "llama.cpp"})) as wire:
        await wire.ask()
        await wire.ask()

    assert wire.server.connections == 2


# httpcore drops the generator of a request's body if it is cancelled while sending. It holds no resource.
@pytest.mark.filterwarnings("ignore:Async generator 'httpx._content.ByteStream")
async def test_cancelling_at_any_moment_leaves_no_socket_open():
    before = psutil.Process().num_fds()
    async with wired(lambda request: Hang() if request.model == "hung" else "Hi") as wire:
        for step in range(40):
            with trio.move_on_after(step / 10_000):
                await wire.ask(model="hung")
        assert (await wire.ask()).text == "Hi"
    assert psutil.Process().num_fds() <= before


async def test_a_server_that_is_down_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        async with wired("unused", url=lambda _: f"http://{address}/v1", local=True) as wire:
            error = await wire.failure()

    assert error.kind == "unavailable"
    assert f"cannot connect to {address}" in str(error)
    assert "start the server" in str(error)


@pytest.mark.parametrize("url", ["ftp://127.0.0.1/v1", "http://127.0.0.1:port/v1", "models/v1"])
async def test_a_base_url_that_cannot_be_used_is_final(url):
    async with wired("unused", url=lambda _: url) as wire:
        error = await wire.failure()

    assert not error.transient
    assert "baseURL" in str(error)


async def test_a_proxy_is_used_unless_excluded_or_the_provider_is_local(monkeypatch):
    async with wired("From the proxy") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.server.url)
        async with wired("Direct") as wire:
            assert (await wire.ask()).text == "From the proxy"
        async with wired("Direct", local=True) as wire:
            assert (await wire.ask()).text == "Direct"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        async with wired("Direct") as wire:
            assert (await wire.ask()).text == "Direct"


@pytest.mark.parametrize(
    ("excluded", "answer"),
    [("[::1],fd00::/8", "From the proxy"), ("::1, 127.0.0.0/8", "Direct"), ("a.test,*", "Direct")],
)
async def test_no_proxy_may_hold_ranges_and_ipv6(monkeypatch, excluded, answer):
    async with wired("From the proxy") as proxy, wired("Direct") as wire:
        monkeypatch.setenv("HTTP_PROXY", proxy.server.url)
        monkeypatch.setenv("NO_PROXY", excluded)
        assert (await wire.ask()).text == answer


async def test_a_broken_proxy_setting_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "gopher://ann:hunter2@127.0.0.1")
    async with wired("unused") as wire:
        message = str(await wire.failure())

    assert "ALL_PROXY" in message
    assert "hunter2" not in message


@pytest.fixture
def authority():
    return trustme.CA()


@pytest.fixture
async def tls_url(authority, nursery):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    body = sse(chunk("stop", content="Secure")).body

    async def answer(stream):
        with suppress(trio.BrokenResourceError):
            await stream.receive_some()
            await stream.send_all(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))
            async for _ in stream:
                pass

    serve = partial(trio.serve_ssl_over_tcp, answer, 0, context, host="127.0.0.1", https_compatible=True)
    [listener] = await nursery.start(serve)
    return f"https://127.0.0.1:{listener.transport_listener.socket.getsockname()[1]}/v1"


async def test_a_private_authority_is_trusted_only_through_ssl_cert_file(
    tls_url, authority, monkeypatch, tmp_path
):
    async with wired("unused", url=lambda _: tls_url) as wire:
        error = await wire.failure()
    assert not error.transient
    assert "not trusted" in str(error)

    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    async with wired("unused", url=lambda _: tls_url) as wire:
        assert "cannot load certificates" in str(await wire.failure())
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        assert (await wire.ask()).text == "Secure"


async def test_plain_http_loads_no_certificates(monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "/no/such/file")
    async with wired("Hi") as wire:
        assert (await wire.ask()).text == "Hi"


@pytest.mark.parametrize("flood", [b"x" * 50_000, b": keep-alive" * 5_000 + b"\n", b'{"a":\n' * 5_000])
async def test_an_endless_response_is_cut_off(flood, monkeypatch):
    monkeypatch.setattr(framing, "MAX_BODY_BYTES", 1_000_000)
    async with wired(Raw(flood, endless=True), "Hi") as wire:
        assert "limit of 1 MB" in str(await wire.failure())
        assert (await wire.ask()).text == "Hi"


@pytest.mark.parametrize(
    "action",
    [Answer("x" * 2_000_001), replace(sse(chunk(content="x" * 50_000)), endless=True)],
    ids=["long", "endless"],
)
async def test_an_oversized_reply_is_invalid(action):
    async with wired(action) as wire:
        error = await wire.failure()

    assert error.kind == "invalid"
    assert "2,000,000 characters" in str(error)


async def test_a_huge_error_body_gives_a_short_message():
    async with wired(Status(502, b"bad gateway " * 500_000)) as wire:
        error = await wire.failure()

    assert error.kind == "unavailable"
    assert len(str(error)) < 500


async def test_a_finished_reply_does_not_wait_for_a_server_that_goes_on():
    async with wired(replace(sse(chunk("stop", content="Hi"), "[DONE]"), endless=True)) as wire:
        assert (await wire.ask()).text == "Hi"
