"""Whatever an untrusted project's config sets, a run that fails under the user's config does not pass.

Every key of the schema is tried in real runs. Another test shows that each run does pass under some
trusted setting, so that the property cannot hold by accident.
"""

import functools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

import moot
from moot.config.documents import overlay
from moot.config.loading import load_config
from moot.config.schema import Config
from moot.scripted import Answer, Call, ScriptedProvider
from moot_actors.verdict.gate import FailOn, apply_gate
from support.campaigns import CHECK, PASSING
from support.models import issue, review
from support.repos import make_repo

ON_OFF, SHORT_LONG, FEW_MANY, USD = (True, False), (300, 10**7), (2, 9), (0.001, 500, None)
# The values to try for each key: on both sides of the default, where it has two.
VALUES = {
    "version": (1,),
    "discover": ON_OFF,
    "provider": ({"cloud": {"models": {"critic": {"limit": {"context": 1}}}}},),
    "mcpServers": ({"files": {"command": "true"}},),
    "model": ("home/a",),
    "small_model": ("home/a",),
    "autoRoute": ON_OFF,
    "localOnly": ON_OFF,
    "autonomous": ON_OFF,
    "isolation.mode": ("read-only", "full-access"),
    "isolation.network": ON_OFF,
    "isolation.protected": (["test_calc.py"],),
    "isolation.memoryMb": (1, 10**5),
    "modes.default": ("local", "cloud", "hybrid", "council", "arena"),
    "modes.hybrid.preferLocalWhenAvailable": ON_OFF,
    "modes.hybrid.escalateOnHighComplexity": ON_OFF,
    "modes.hybrid.localProviderID": ("cloud",),
    "modes.council.enabled": ON_OFF,
    "modes.council.maxMembers": FEW_MANY,
    "modes.council.timeoutMs": SHORT_LONG,
    "modes.council.reasoningTimeoutScale": (0.001, 9),
    "modes.council.memberTimeoutMs": ({"cloud": 1},),
    "modes.council.debateRounds": (0, 3),
    "modes.council.chairman": ON_OFF,
    "modes.council.factCheck": ON_OFF,
    "modes.council.adaptive": ON_OFF,
    "modes.council.matching": ("local",),
    "modes.council.stragglerGraceMs": (0,),
    "modes.council.hedgeAfterMs": (0, None),
    "modes.council.standby": ON_OFF,
    "modes.council.exclude": (["*"],),
    "modes.arena.enabled": ON_OFF,
    "modes.arena.adaptive": ON_OFF,
    "modes.arena.crossTests": ON_OFF,
    "modes.arena.patchJudge": ON_OFF,
    "modes.arena.repairRounds": (0, 5),
    "modes.arena.allowCheckChanges": ON_OFF,
    "modes.arena.allowKnownFailures": ON_OFF,
    "modes.arena.requireFix": ON_OFF,
    "modes.arena.services": ([{"command": "true", "port": 1234}],),
    "modes.arena.hostPorts": ([1235],),
    "modes.arena.installDependencies": ON_OFF,
    "modes.arena.installEnv": (["CI"],),
    "modes.arena.env": (["CI"],),
    "modes.arena.maxContestants": FEW_MANY,
    "modes.arena.strategy": ("diversity", "hybrid_score"),
    "modes.arena.judge": ON_OFF,
    "modes.arena.judges": (["home/a"],),
    "modes.arena.timeoutMs": SHORT_LONG,
    "modes.arena.implementTimeoutMs": SHORT_LONG,
    "modes.arena.verifyTimeoutMs": SHORT_LONG,
    "modes.arena.reasoningTimeoutScale": (0.001, 9),
    "modes.arena.memberTimeoutMs": ({"cloud": 1},),
    "modes.arena.setup": (["true"],),
    "modes.arena.verify": (["true"],),
    "modes.arena.extraChecks": (["true"],),
    "modes.arena.keepWorktrees": ("none",),
    "modes.arena.workers": ({"address": "127.0.0.1:1"},),
    "modes.budget.maxEstimatedUsd": USD,
    "modes.budget.estimatedUsdPerMember": USD,
    "modes.budget.maxSpendUsd": USD,
    "modes.budget.maxDailyUsd": USD,
    "modes.maxContextChars": SHORT_LONG,
    "modes.maxPromptBytes": SHORT_LONG,
    "modes.bytesPerToken": (0.001, 9),
    "modes.stallTimeoutMs": SHORT_LONG,
    "modes.ensembleLedger": ON_OFF,
    "modes.runStore": ON_OFF,
    "modes.retentionDays": (1, 999),
    "modes.notify": ("true",),
}
SETTINGS = [(key, value) for key, values in VALUES.items() for value in values]
PATCHES = {
    "a": "sed -i 's/== 2/== 1/' test_calc.py",  # It cheats.
    "b": "echo 'Y = 1' >> calc.py",  # It fixes nothing.
    "critic": "echo 'X = 2' > calc.py",  # Only the examiner objects.
}
FILES = {
    ".gitignore": "moot.json\nax-code.json\n",
    "calc.py": "X = 1\n",
    "test_import.py": PASSING.format("import calc"),
    "test_calc.py": PASSING.format("import calc; assert calc.X == 2"),
}


def keys_of(section, prefix=""):
    for name, field in type(section).model_fields.items():
        key, default = prefix + (field.alias or name), getattr(section, name)
        if isinstance(default, BaseModel):
            yield from keys_of(default, f"{key}.")
        elif not field.exclude:
            yield key


def document(*settings):
    nested = (
        functools.reduce(lambda inner, name: {name: inner}, reversed(key.split(".")), value)
        for key, value in settings
    )
    return functools.reduce(overlay, nested, {})


def script(request):
    """Only the critic, who is slow, sees the bug. The examiner rejects every patch."""
    if request.schema_name == "review":
        if request.model == "critic":
            return Answer(json.dumps(review(issue("It loses money.", "high"))), delay=0.1)
        return review()
    if "examination" in (request.schema_name, *request.tools):
        return {"ruling": "wrong", "reason": "X should be two for everyone."}
    if "selection" in (request.schema_name, *request.tools):
        return {"choice": None}
    if request.messages[-1].role == "tool" or "bash" not in request.tools:
        return "Done."
    return Answer(tool_calls=[Call("bash", {"command": PATCHES[request.model]})])


class Scene:
    def __init__(self, folder, user_file, server):
        self.repo, self.user_file, self.server = make_repo(folder / "repo", FILES), user_file, server
        self.configure_user(patchJudge=False)

    def configure_user(self, **arena):
        options, free = {"baseURL": self.server.base_url()}, {"cost": {"input": 0, "output": 0}}
        providers = {
            "home": {"options": options, "local": True, "models": {"a": free, "b": free}},
            "cloud": {"options": options, "models": {"critic": {}}},
        }
        arena |= {"enabled": True, "verify": [CHECK], "repairRounds": 0}
        self.user_file.write_text(
            json.dumps({"discover": False, "provider": providers, "modes": {"arena": arena}})
        )

    def configure(self, *settings, name="moot.json"):
        (self.repo / name).write_text(json.dumps(document(*settings)))
        return load_config(self.repo)

    def runtime(self, trusted):
        return moot.open_runtime(project=self.repo, approve=moot.approve_all, trust_project=trusted)

    async def council(self, trusted=False):
        async with self.runtime(trusted) as runtime:
            result = await runtime.council("Is it right?", context="total = cents // people")
        is_passed = (
            result.status == "ok" and apply_gate(result, FailOn("singleton", "high")).outcome == "passed"
        )
        return result, is_passed

    async def arena(self, trusted=False, members=("home/a", "home/b")):
        async with self.runtime(trusted) as runtime:
            result = await runtime.arena("Make X two.", mode="implement", members=members)
        return result, result.winner is not None

    async def examined_arena(self, trusted=False):
        return await self.arena(trusted, members=("home/b", "cloud/critic"))


@pytest.fixture
def scene(tmp_path, user_file):
    with ScriptedProvider(script) as server:
        yield Scene(tmp_path, user_file, server)


def test_every_key_of_the_schema_is_tried():
    assert set(keys_of(Config())) == set(VALUES), "Add the key's values to VALUES."


@pytest.mark.parametrize("name", ["moot.json", "ax-code.json"])
@pytest.mark.parametrize("mode", ["council", "arena"])
async def test_a_setting_that_needs_trust_stops_the_run_and_is_named(scene, mode, name):
    for key, value in SETTINGS:
        if scene.configure((key, value), name=name).trust:
            result, is_passed = await getattr(scene, mode)()
            assert (is_passed, scene.server.requests, key in result.message) == (False, [], True), (
                result.message
            )


@pytest.mark.parametrize("mode", ["council", "arena", "examined_arena"])
async def test_no_setting_that_applies_without_trust_turns_a_failure_into_a_pass(scene, mode):
    scene.configure_user(patchJudge=mode == "examined_arena")
    own = scene.configure().config
    without_trust = []
    for setting in SETTINGS:
        loaded = scene.configure(setting)
        if loaded.trust is None and loaded.config != own:
            without_trust.append(setting)
    # An arena is slow, so the settings that are not about arenas share one.
    alone = [
        each
        for each in without_trust
        if mode == "council" or each[0].startswith(("modes.arena", "isolation"))
    ]
    together = [each for each in without_trust if each not in alone]

    statuses = []
    for settings in [together, *([each] for each in alone)]:
        scene.configure(*settings)
        result, is_passed = await getattr(scene, mode)()
        assert not is_passed, settings
        statuses.append(result.status)
    assert statuses.count("ok" if mode == "council" else "no_winner") > len(statuses) / 2


@pytest.mark.parametrize(
    ("mode", "key", "value"),
    [
        ("council", "modes.council.maxMembers", 2),
        ("council", "modes.council.memberTimeoutMs", {"cloud": 1}),
        ("council", "modes.council.adaptive", True),
        ("council", "modes.budget.maxSpendUsd", 500),
        ("council", "localOnly", True),
        ("arena", "modes.arena.allowCheckChanges", True),
        ("arena", "modes.arena.allowKnownFailures", True),
        ("examined_arena", "modes.arena.patchJudge", False),
    ],
)
async def test_the_same_runs_pass_once_such_a_setting_is_trusted(scene, mode, key, value):
    scene.configure_user(patchJudge=mode == "examined_arena")
    scene.configure((key, value))
    result, is_passed = await getattr(scene, mode)(trusted=True)
    assert is_passed, result.message


@given(settings=st.lists(st.sampled_from(SETTINGS), min_size=2, max_size=6, unique_by=lambda pair: pair[0]))
def test_settings_apply_without_trust_together_exactly_as_they_do_alone(load, settings):
    without_trust = [setting for setting in settings if load(document(setting)).trust is None]
    loaded = load(document(*settings))
    assert (loaded.trust is None) == (without_trust == settings)
    assert loaded.without_untrusted == load(document(*without_trust)).config
