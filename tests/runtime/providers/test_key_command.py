"""Keys that come from a command, and the presets for Azure and Bedrock."""

import json
import os
from contextlib import asynccontextmanager, suppress

import anthropic
import openai
import psutil
import pytest
import trio

import moot
from moot.config.schema import Config, ProviderConfig
from moot.providers.catalog import Catalog, NotConnected
from moot.providers.endpoints import endpoint_for
from moot.providers.http import key_command
from moot.providers.http.clients import ClientPool
from moot.providers.http.presets import PRESETS
from moot.scripted.script import Status
from moot_actors.calls.model import ModelError
from support.formats import AllFormatsProvider
from support.models import review
from support.wire import request_for

NEXT_KEY = "echo >> runs; echo expiring-token-number-$(wc -l < runs)"


@asynccontextmanager
async def catalog_of(config, home, **environ):
    async with ClientPool() as pool:
        yield Catalog(Config.model_validate(config), {"PATH": os.defpath, "HOME": str(home), **environ}, pool)


@asynccontextmanager
async def model_with(command, script, home, kind="openai-compatible"):
    with AllFormatsProvider(script) as server:
        options = {"baseURL": server.base_url(kind), "apiKeyCommand": command}
        async with catalog_of({"provider": {"p": {"kind": kind, "options": options}}}, home) as catalog:
            yield (await catalog.named("p/m")).model, server


async def ask(model):
    return await model.generate(request_for(), lambda text: None)


def credentials(request):
    names = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
    return {name.lower(): value for name, value in request.headers.items() if name.lower() in names}


@pytest.mark.parametrize("kind", ["openai-compatible", "openai", "anthropic", "gemini"])
@pytest.mark.parametrize("expiry", [Status(401, "No."), Status(403, "Bearer Token has expired")])
async def test_the_command_runs_once_for_all_calls_and_once_more_when_its_key_expires(tmp_path, kind, expiry):
    valid = 1

    def script(request):
        is_valid = credentials(request) == {"authorization": f"Bearer expiring-token-number-{valid}"}
        return "Fine" if is_valid else expiry

    async with model_with(NEXT_KEY, script, tmp_path, kind) as (model, _):
        for valid in 1, 2:
            async with trio.open_nursery() as nursery:
                for _ in range(4):
                    nursery.start_soon(ask, model)
            assert (tmp_path / "runs").read_text() == "\n" * valid


@pytest.mark.parametrize(("status", "requests"), [(401, 2), (403, 1)])
async def test_a_key_that_is_always_refused_fails_without_showing_it(tmp_path, status, requests):
    def script(request):
        return Status(status, f"Not {credentials(request)}")

    async with model_with(NEXT_KEY, script, tmp_path) as (model, server):
        with pytest.raises(ModelError) as raised:
            await ask(model)

    assert (raised.value.kind, len(server.requests)) == ("auth", requests)
    assert "token-number" not in str(raised.value)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (
            "echo half-a-key; echo half-a-key: log in first >&2; exit 3",
            "exited with 3 ([redacted]: log in first)",
        ),
        ("true", "printed no key"),
        ("echo Your key: half-a-key", "the key and nothing else"),
        ("yes half-a-key", "too much"),
        (["no-such-program"], "could not be started"),
    ],
)
async def test_a_command_that_fails_is_named_and_nothing_is_sent(tmp_path, command, said):
    async with model_with(command, lambda request: "Fine", tmp_path) as (model, server):
        with pytest.raises(ModelError, match=r"provider\.p\.options\.apiKeyCommand") as raised:
            await ask(model)

    assert said in str(raised.value)
    assert "half-a-key" not in str(raised.value)
    assert server.requests == []


async def test_a_command_that_hangs_is_killed_with_its_children_and_not_run_again_at_once(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(key_command, "MAX_SECONDS", 0.5)
    async with model_with("sleep 100 & echo $! >> pid; wait", lambda request: "Fine", tmp_path) as (model, _):
        for _ in range(2):
            with pytest.raises(ModelError, match="did not finish"):
                await ask(model)

    pid = int((tmp_path / "pid").read_text())
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(pid)
        psutil.wait_procs([child], timeout=2)
        assert child.status() == psutil.STATUS_ZOMBIE


async def test_a_projects_command_is_shown_and_not_run_until_it_is_trusted(tmp_path):
    command = f"touch {tmp_path}/ran; echo key"
    with AllFormatsProvider(lambda request: json.dumps(review())) as server:
        options = {"baseURL": server.base_url("openai-compatible"), "apiKeyCommand": command}
        config = {"discover": False, "provider": {"p": {"options": options, "models": {"a": {}, "b": {}}}}}
        (tmp_path / "moot.json").write_text(json.dumps(config))
        for trusted in False, True:
            async with moot.open_runtime(
                project=tmp_path, approve=moot.approve_all, trust_project=trusted
            ) as runtime:
                result = await runtime.council("Safe?")
            assert (result.status == "ok") == (tmp_path / "ran").exists() == trusted
            assert (command in result.message) != trusted


def test_a_key_from_a_vault_goes_to_anthropics_own_api_as_an_api_key():
    settings = ProviderConfig.model_validate({"options": {"apiKeyCommand": "echo key"}})

    assert not endpoint_for("anthropic", settings, PRESETS, {}).uses_bearer


@pytest.mark.parametrize("wrong", [5, [], " ", ["echo", 5]])
def test_a_wrong_command_setting_says_what_it_takes(wrong):
    with pytest.raises(ValueError, match="should be a shell command, or a list"):
        ProviderConfig.model_validate({"options": {"apiKeyCommand": wrong}})


def test_a_key_and_a_command_exclude_each_other():
    with pytest.raises(ValueError, match="not both"):
        ProviderConfig.model_validate({"options": {"apiKey": "key", "apiKeyCommand": "echo key"}})


@pytest.mark.parametrize(
    ("name", "variables", "client"),
    [
        (
            "bedrock",
            {"AWS_REGION": "eu-west-1"},
            lambda: anthropic.AnthropicBedrockMantle(api_key="k", aws_region="eu-west-1"),
        ),
        (
            "bedrock-openai",
            {"AWS_DEFAULT_REGION": "eu-west-1"},
            lambda: openai.BedrockOpenAI(api_key="k", aws_region="eu-west-1"),
        ),
        (
            "azure-anthropic",
            {"ANTHROPIC_FOUNDRY_RESOURCE": "mine"},
            lambda: anthropic.AnthropicFoundry(api_key="k", resource="mine"),
        ),
    ],
)
def test_a_clouds_address_is_the_one_that_its_sdk_uses(name, variables, client):
    environ = variables | {PRESETS[name].key_variables[0]: "k"}

    assert endpoint_for(name, ProviderConfig(), PRESETS, environ).base_url == str(client().base_url).rstrip(
        "/"
    )


@pytest.mark.parametrize(
    ("name", "path", "headers"),
    [
        ("bedrock", "/anthropic/v1/messages", {"authorization": "Bearer dummy"}),
        ("bedrock-openai", "/openai/v1/responses", {"authorization": "Bearer dummy"}),
        ("azure", "/openai/v1/responses", {"authorization": "Bearer dummy", "api-key": "dummy"}),
        ("azure-anthropic", "/anthropic/v1/messages", {"x-api-key": "dummy"}),
    ],
)
async def test_a_cloud_serves_a_named_member_with_no_config(tmp_path, name, path, headers):
    preset = PRESETS[name]
    with AllFormatsProvider(lambda request: "Fine") as server:
        environ = {preset.url_variable: server.base_url("anthropic"), preset.key_variables[0]: "dummy"}
        async with catalog_of({}, tmp_path, **environ) as catalog:
            assert (await ask((await catalog.named(f"{name}/m")).model)).text == "Fine"
            assert await catalog.providers(among=[name]) == []

    assert [(request.path, credentials(request)) for request in server.requests] == [(path, headers)]


@pytest.mark.parametrize(
    ("settings", "environ", "said"),
    [
        ({}, {}, "Set AWS_REGION"),
        ({}, {"AWS_REGION": "x.example/"}, "Set AWS_REGION"),
        ({}, {"AWS_REGION": "eu-west-1"}, "Set AWS_BEARER_TOKEN_BEDROCK"),
        ({}, {"AWS_REGION": "eu-west-1", "AWS_BEARER_TOKEN_BEDROCK": "k"}, "provider.bedrock.models"),
        ({"kind": "openai", "options": {"apiKey": "for-aws"}}, {"AWS_REGION": "eu-west-1"}, "baseURL"),
    ],
)
async def test_a_cloud_that_lacks_a_setting_names_it(tmp_path, settings, environ, said):
    async with catalog_of(
        {"discover": False, "provider": {"bedrock": settings}}, tmp_path, **environ
    ) as catalog:
        with pytest.raises(NotConnected, match=said):
            await catalog.named("bedrock")
