import json
import subprocess
import sys
from decimal import Decimal

import pytest

from moot.config.schema import Config
from moot.errors import UsageError
from moot.providers.catalog import Catalog, NotConnected
from moot.providers.http.clients import ClientPool
from moot_actors.agent.assignment import own_agent
from moot_actors.calls.members import Limits, Price
from support.formats import AllFormatsProvider
from support.wire import request_for

GATEWAY = {
    "options": {"baseURL": "https://me:secret@gw.test:8443/v1"},
    "models": {
        "big": {"reasoning": True, "limit": {"context": 200_000}, "cost": {"input": "0.3", "output": 15}},
        "meta-llama/llama-4": {},
    },
}
OLLAMA = {"kind": "ollama", "options": {"baseURL": "http://box.test"}}


class NoNetwork:
    """Stands where the connections would be."""

    async def exchange(self, endpoint, *_):
        pytest.fail(f"{endpoint.host} was contacted")


def catalog_of(providers, environ=None, pool=None, local_only=False, **keys):
    config = Config.model_validate({"discover": False, "provider": providers, **keys})
    return Catalog(config, environ or {}, pool or NoNetwork(), local_only)


async def test_a_member_has_what_the_config_says():
    member = await catalog_of({"gw": GATEWAY}).named("gw/big")
    assert (member.id, member.host, member.reasoning) == ("gw/big", "gw.test:8443", True)
    assert (member.limits, member.price) == (Limits(context=200_000), Price(Decimal("0.3"), Decimal(15)))
    assert (member.local, member.max_concurrent) == (False, 64)


async def test_an_id_is_split_at_the_first_slash_and_a_bare_provider_is_its_first_model():
    catalog = catalog_of({"gw": GATEWAY})
    assert (await catalog.named("gw/meta-llama/llama-4")).family == "meta"
    assert (await catalog.named("gw")).id == "gw/big"


async def test_a_model_that_is_not_listed_is_allowed_and_a_resellers_price_is_unknown():
    member = await catalog_of({"gw": GATEWAY}).named("gw/gpt-4o")
    assert (member.limits, member.price) == (Limits(), None)


async def test_a_vendors_own_server_has_published_prices_unless_the_config_has_its_own():
    providers = {"work": {"kind": "openai", "models": {"gpt-4o": {"cost": {"input": 1, "output": 2}}}}}
    catalog = catalog_of(providers, {"OPENAI_API_KEY": "dummy"})
    own, known, unknown = [await catalog.named(f"work/{name}") for name in ("gpt-4o", "o3", "unheard-of")]
    assert (own.price, own.limits.context) == (Price(1, 2), 128_000)
    assert known.reasoning
    assert 0 < known.price.input < known.price.output
    assert (unknown.price, unknown.limits) == (None, Limits())


@pytest.mark.parametrize(
    ("member_id", "message"),
    [
        ("", "is not a member's id"),
        ("/big", "is not a member's id"),
        ("gateway/", "is not a member's id"),
        ("gateway/a\nb", r"'gateway/a\nb' is not"),
        ("gatewy/big", "Did you mean gateway/big?"),
        ("big", "Did you mean gateway/big?"),
        ("meta-llama/llama-4", "Did you mean gateway/meta-llama/llama-4?"),
        ("zzz/big", "The providers are gateway."),
        ("openai/gpt", 'set "discover" to true'),
    ],
)
async def test_a_bad_id_is_a_usage_error_with_advice(member_id, message):
    with pytest.raises(UsageError) as caught:
        await catalog_of({"gateway": GATEWAY}).named(member_id)
    assert message in str(caught.value)


async def test_a_provider_that_is_not_connected_fails_only_those_who_name_it():
    catalog = catalog_of(
        {
            "nowhere": {},
            "keyless": {"kind": "anthropic"},
            "absent": {"kind": "command", "command": ["no-such-program"]},
            "gw": GATEWAY,
        },
        unconnected={"unset": "reads ${KEY}, which is not set"},
    )
    assert [member.id for member in await catalog.selectable()] == ["gw/big", "gw/meta-llama/llama-4"]
    remedies = {
        "nowhere": "options.baseURL",
        "keyless": "ANTHROPIC_API_KEY",
        "absent": "Install",
        "unset": "KEY",
    }
    for name, remedy in remedies.items():
        with pytest.raises(NotConnected, match=remedy):
            await catalog.named(f"{name}/m")
    assert "Provider keyless is not connected" in await catalog.ways_to_two_members()


async def test_a_local_provider_is_free_and_takes_one_call_at_a_time_unless_configured():
    catalog = catalog_of({"box": OLLAMA, "big": {**GATEWAY, "local": True, "maxConcurrent": 4}})
    member = await catalog.named("box/qwen3")
    assert (member.local, member.max_concurrent, member.price) == (True, 1, Price(0, 0))
    assert (await catalog.named("big")).max_concurrent == 4


async def test_loopback_and_ollamas_cloud_are_not_local():
    catalog = catalog_of(
        {
            "box": OLLAMA,
            "cloud": {"kind": "ollama", "options": {"baseURL": "https://ollama.com"}},
            "tunnel": {"options": {"baseURL": "http://127.0.0.1:1"}},
        }
    )
    for member_id in ("box/gpt-oss:120b-cloud", "box/glm:cloud", "cloud/qwen3", "tunnel/qwen3"):
        member = await catalog.named(member_id)
        assert (member.local, member.price) == (False, None)


async def test_a_program_is_its_own_agent_and_counts_as_reasoning():
    catalog = catalog_of(
        {
            "mine": {"kind": "command", "command": [sys.executable]},
            "cli": {"kind": "codex", "command": [sys.executable], "models": {"x": {"reasoning": False}}},
        }
    )
    mine, cli = await catalog.selectable()
    assert (mine.id, mine.family, mine.reasoning, own_agent(mine)) == (
        "mine/default",
        "mine",
        True,
        mine.model,
    )
    assert (cli.family, cli.reasoning, cli.command) == ("openai", False, (sys.executable,))


@pytest.mark.parametrize("how", [{"local_only": True}, {"localOnly": True}])
async def test_local_only_contacts_and_offers_nothing_else(how):
    local = {**GATEWAY, "local": True, "models": {"small": {}, "big:cloud": {}}}
    unlisted = {"options": GATEWAY["options"]}
    program = {"kind": "command", "command": [sys.executable]}
    catalog = catalog_of({"gw": GATEWAY, "unlisted": unlisted, "program": program, "box": local}, **how)
    assert [member.id for member in await catalog.selectable()] == ["box/small"]
    assert not (await catalog.named("gw")).local
    assert "API_KEY" not in await catalog.ways_to_two_members()


async def test_a_vendors_key_never_goes_to_an_address_from_the_config():
    with AllFormatsProvider(lambda request: "Hi", models=["m"]) as server:
        async with ClientPool() as pool:
            providers = {"openai": {"kind": "openai", "options": {"baseURL": server.base_url("openai")}}}
            member = await catalog_of(providers, {"OPENAI_API_KEY": "vendor-key"}, pool).named("openai")
            reply = await member.model.generate(request_for(), lambda text: None)
    assert (member.id, reply.text) == ("openai/m", "Hi")
    assert "vendor-key" not in str(server.requests[0].headers)


def test_naming_a_configured_member_imports_nothing_heavy(home):
    user_config = home / ".config/moot/moot.json"
    user_config.write_text(json.dumps({"provider": {"gw": GATEWAY}}))
    program = """
import os, pathlib, sys, trio
from moot.config.loading import load_config
from moot.providers.catalog import Catalog
print(trio.run(Catalog(load_config(pathlib.Path.cwd()).config, os.environ, None).named, "gw").id)
print({"genai_prices", "psutil", "dulwich", "moot.providers.programs"} & set(sys.modules))
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=user_config.parent, capture_output=True, text=True
    )
    assert done.stdout == "gw/big\nset()\n", done.stderr
