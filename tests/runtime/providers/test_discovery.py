"""Discovery is given only the addresses of servers that these tests start, and a PATH of their own."""

import json
import socket
from contextlib import ExitStack
from dataclasses import replace
from decimal import Decimal

import pytest
import trio

from moot.config.schema import Config, ProviderConfig
from moot.providers import server_connection
from moot.providers.catalog import Catalog, NotConnected
from moot.providers.endpoints import endpoint_for
from moot.providers.http.clients import ClientPool
from moot.providers.http.presets import PRESETS
from support.formats import AllFormatsProvider
from support.listings import ListingServer
from support.wire import request_for


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda pages: stack.enter_context(ListingServer(pages))


@pytest.fixture
async def discover(tmp_path):
    async with ClientPool() as pool:

        def discover(urls, *, config=None, local_only=False, **environ):
            presets = {name: replace(PRESETS[name], base_url=url) for name, url in urls.items()}
            environ = {"PATH": str(tmp_path), "HOME": str(tmp_path), **environ}
            return Catalog(Config.model_validate(config or {}), environ, pool, local_only, presets)

        yield discover


def listing(*names):
    return {"/models": {"data": [{"id": name} for name in names]}}


async def ids(catalog):
    return [member.id for member in await catalog.selectable()]


async def test_one_gateway_key_gives_three_families_with_prices_and_limits(serve, discover):
    names = ["acme/x", "openai/gpt-4o", "openai/gpt-7", "google/gemini-5-pro", "anthropic/claude-sonnet-6"]
    facts = {"context_length": 9000, "pricing": {"prompt": "0.000002", "completion": "0.00001"}}
    server = serve({"/models": {"data": [{"id": name, **facts} for name in names]}})
    members = await discover({"openrouter": server.url}, OPENROUTER_API_KEY="dummy").selectable()
    assert [member.id for member in members[:3]] == [f"openrouter/{names[index]}" for index in (4, 2, 3)]
    assert [member.family for member in members[:3]] == ["anthropic", "openai", "google"]
    assert (members[0].limits.context, members[0].price.output) == (9000, Decimal(10))


@pytest.mark.parametrize("vendor", ["openai", "anthropic", "gemini"])
async def test_a_vendors_variables_are_enough_to_call_it(discover, vendor):
    preset = PRESETS[vendor]
    with AllFormatsProvider(lambda request: "Hi", models=["m"]) as server:
        url = server.base_url(preset.kind)
        environ = {preset.key_variables[-1]: "dummy-key\n", preset.url_variable: url}
        (member,) = await discover({vendor: f"{server.url}/unused"}, **environ).selectable()
        assert (await member.model.generate(request_for(), lambda text: None)).text == "Hi"
    assert "dummy-key" in str(server.requests[0].headers)


async def test_without_a_key_or_with_discovery_off_nothing_is_contacted(serve, discover):
    server = serve(listing("m"))
    assert await ids(discover({"groq": server.url})) == []
    off = discover({"groq": server.url, "vllm": server.url}, config={"discover": False}, GROQ_API_KEY="dummy")
    assert await off.providers() == []
    assert server.paths == []


async def test_local_only_does_not_even_list_a_hosted_provider(serve, discover):
    hosted, local = serve(listing("m")), serve(listing("qwen3", "nomic-embed-text", "claude-sonnet-6"))
    catalog = discover({"groq": hosted.url, "vllm": local.url}, local_only=True, GROQ_API_KEY="dummy")
    assert await ids(catalog) == ["vllm/qwen3"]
    assert not (await catalog.named("groq/m")).local
    assert not (await catalog.named("vllm/claude-sonnet-6")).local
    assert hosted.paths == []


@pytest.mark.parametrize("configured", [False, True])
async def test_local_only_sees_through_an_alias_for_an_ollama_cloud_model(serve, discover, configured):
    tags = [{"name": "mine:latest", "remote_host": "https://cloud.test"}, {"name": "small:latest"}]
    server = serve({"/api/tags": {"models": tags}})
    provider = {
        "kind": "ollama",
        "options": {"baseURL": server.url},
        "models": {"Mine": {}, "small:latest": {}},
    }
    config = {"provider": {"ollama": provider}} if configured else None
    catalog = discover({"ollama": server.url}, config=config, local_only=True)
    assert await ids(catalog) == ["ollama/small:latest"]
    assert not (await catalog.named("ollama/Mine")).local


async def test_the_config_comes_first_and_is_never_overridden_or_doubled(serve, discover):
    overridden, doubled, found = serve(listing("m")), serve(listing("m")), serve(listing("m"))
    provider = {"options": {"baseURL": doubled.url.replace("127.0.0.1", "localhost")}, "models": {"own": {}}}
    catalog = discover(
        {"lmstudio": found.url, "groq": overridden.url, "vllm": doubled.url},
        config={"provider": {"groq": provider}},
        GROQ_API_KEY="dummy",
    )
    assert await ids(catalog) == ["groq/own", "lmstudio/m"]
    assert overridden.paths == doubled.paths == []


async def test_ports_that_refuse_hang_or_serve_something_else_are_passed_over(serve, discover, monkeypatch):
    monkeypatch.setattr(server_connection, "LOCAL_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as refusing, socket.create_server(("127.0.0.1", 0)) as hanging:
        refusing.bind(("127.0.0.1", 0))
        urls = {
            "ollama": f"http://127.0.0.1:{refusing.getsockname()[1]}",
            "vllm": f"http://127.0.0.1:{hanging.getsockname()[1]}",
            "llama.cpp": serve({"/models": ["a web application"]}).url,
            "groq": serve(listing("m", "bad\x1bname")).url,
        }
        catalog = discover(urls, GROQ_API_KEY="dummy")
        assert await ids(catalog) == ["groq/m"]
        with pytest.raises(NotConnected, match="no model server answers"):
            await catalog.named("vllm/m")


async def test_a_key_that_cannot_list_can_still_be_named(serve, discover):
    catalog = discover({"groq": serve({"/models": 401}).url}, GROQ_API_KEY="dummy")
    (status,) = [status for status in await catalog.providers() if status.id == "groq"]
    assert (status.members, "cannot be listed" in status.reason) == ([], True)
    assert (await catalog.named("groq/m")).id == "groq/m"


async def test_runs_share_one_probe_until_it_is_stale(serve, discover, monkeypatch):
    server = serve(listing("old"))
    catalog = discover({"vllm": server.url})
    async with trio.open_nursery() as nursery:
        for _ in range(20):
            nursery.start_soon(catalog.selectable)
    assert server.paths == ["/models"]

    monkeypatch.setattr(server_connection, "SHORT_CACHE_SECONDS", 0)
    catalog = discover({"vllm": server.url})
    assert await ids(catalog) == ["vllm/old"]
    server.pages = listing("new")
    assert await ids(catalog) == ["vllm/new"]


async def test_an_installed_program_counts_once_it_is_logged_in(discover, tmp_path):
    (tmp_path / "codex").touch(0o755)
    with pytest.raises(NotConnected, match="installed, but not logged in"):
        await discover({}).named("codex")
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/auth.json").write_text(json.dumps({"OPENAI_API_KEY": "dummy"}))
    assert await ids(discover({})) == ["codex/default"]
    assert await ids(discover({}, config={"provider": {"mine": {"kind": "codex"}}})) == ["mine/default"]


@pytest.mark.parametrize(
    ("variable", "url"),
    [
        ("0.0.0.0", "http://localhost:11434"),
        (":9", "http://localhost:9"),
        ("box.test", "http://box.test:11434"),
        ("[::1]", "http://[::1]:11434"),
        ("::", "http://localhost:11434"),
        ("box.test:11434/", "http://box.test:11434"),
        ("box.test/llm", "http://box.test:11434/llm"),
        ("ollama.com", "https://ollama.com"),
        ("https://box.test", "https://box.test"),
    ],
)
def test_ollama_host_is_read_in_the_forms_that_ollama_takes(variable, url):
    assert endpoint_for("ollama", ProviderConfig(), PRESETS, {"OLLAMA_HOST": variable}).base_url == url


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("groq", {"kind": "openai", "options": {"apiKey": "for-groq"}}),
        ("lmstudio", {"kind": "openai"}),
        ("mine", {"kind": "anthropic", "local": True}),
    ],
)
def test_a_kind_alone_never_sends_another_providers_text_to_that_vendor(name, settings):
    keys = {"OPENAI_API_KEY": "dummy", "ANTHROPIC_API_KEY": "dummy"}

    missing = endpoint_for(name, ProviderConfig.model_validate(settings), PRESETS, keys)

    assert missing.remedy == f"Set provider.{name}.options.baseURL."
