"""Under local-only, no request of any kind reaches a cloud provider."""

import pytest

from moot.runs.conversation import Conversation
from moot.scripted.script import Call, Reset, Status
from support.product import moot_json, provider_config, write_config

TEMPTATIONS = {
    "model": "cloud/big",
    "small_model": "cloud/small",
    "autoRoute": True,
    "council": {"chairman": True, "debateRounds": 1, "standby": True},
    "arena": {"enabled": True},
}
NAMED = ("-m", "cloud/big", "-m", "box/a", "-m", "box/b")


@pytest.mark.parametrize(
    ("arguments", "steps", "schemas"),
    [
        (
            ("run", "Redesign it"),
            [Call("council", {"question": "Sound?"})],
            {None, "review", "grouping", "chairman"},
        ),
        (("council", "Sound?", *NAMED), [], {"review", "grouping", "chairman"}),
        (("arena", "Plan it", *NAMED), [], {"proposal", "judgement"}),
        (
            ("arena", "Do it", "--mode", "implement", "--verify", "true"),
            [Call("bash", {"command": "echo 'VALUE = 2' >app.py"})],
            {None},
        ),
    ],
    ids=["agent", "council", "plan", "implement"],
)
@pytest.mark.parametrize("default", ["cloud", "local"])
def test_in_every_mode(scene, arguments, steps, schemas, default):
    scene.configure(**TEMPTATIONS, modes={"default": default})
    scene.steps = list(steps)
    unnamed = [word for word in arguments if word not in NAMED]
    arguments = unnamed if default == "local" else [*arguments, "--local-only"]
    code, result = moot_json(*arguments, "--yes", "--config", scene.config, cwd=scene.project)
    assert (code, result["status"]) == (0, "ok")
    assert {request.schema_name for request in scene.local.requests} == schemas
    assert scene.cloud.connections == 0


@pytest.mark.parametrize("default", [None, "council", "arena"])
async def test_a_request_passes_its_privacy_on_to_whatever_runs_for_it(scene, default):
    scene.configure(**TEMPTATIONS, modes={"default": default})
    result = await scene.run("Go", Call("arena", {"task": "Plan it"}), local_only=True)
    assert (result.status, scene.cloud.connections) == ("ok", 0)
    assert result.cost.calls > 2


async def test_the_configs_privacy_refuses_a_pinned_cloud_model_and_a_fall_back(scene):
    scene.configure(localOnly=True)
    assert (await scene.run(model="cloud/big", local_only=False)).status == "local_unavailable"
    died = await scene.run("Go", Call("read", {"path": "app.py"}), *[Reset()] * 3)
    assert (died.status, scene.cloud.connections) == ("local_unavailable", 0)


async def test_a_conversation_that_was_private_stays_so(scene):
    conversation = Conversation()
    await scene.run("A secret", local_only=True, conversation=conversation)
    result = await scene.run("Go on", complexity="high", conversation=conversation)
    assert (result.placement, scene.cloud.connections) == ("local", 0)


@pytest.mark.parametrize("server", ["failing", "down", "absent"])
def test_a_default_of_local_never_falls_back(scene, dead_url, server):
    settings = {**TEMPTATIONS, "modes": {"default": "local"}}
    scene.configure(local_url=dead_url if server == "down" else None, **settings)
    if server == "absent":
        write_config(
            scene.config, provider={"cloud": provider_config(scene.cloud, ("big", "small"))}, **settings
        )
    scene.steps = [Status(503)] * 9
    code, result = moot_json("run", "Go", "--yes", "--config", scene.config, cwd=scene.project)
    assert (code, result["status"], scene.cloud.connections) == (3, "local_unavailable", 0)
    assert 'modes.default is "local"' in result["message"]


async def test_under_a_default_of_local_only_a_named_model_is_in_the_cloud(scene):
    scene.configure(**TEMPTATIONS, modes={"default": "local"})
    result = await scene.run("Go", Call("council", {"question": "Sound?"}), model="cloud/big")
    assert (result.status, result.nested_runs[0].status) == ("ok", "ok")
    assert {(request.model, request.schema_name) for request in scene.cloud.requests} == {("big", None)}
    async with scene.runtime() as runtime:
        council = await runtime.council("Sound?", members=["box/a", "box/b"], dry_run=True)
    assert council.plan.standby == []
