import functools
import json

import pytest

from moot.config.schema import LOCAL_SERVERS, Config
from moot.providers.http.presets import PRESETS

PROVIDER = {"options": {"baseURL": "https://gw.test/v1", "apiKey": "${KEY}"}, "models": {"m": {}}}
USER = {
    "discover": False,
    "autonomous": False,
    "isolation": {"protected": ["secrets"]},
    "modes": {"default": "hybrid", "budget": {"maxEstimatedUsd": 1, "maxSpendUsd": 1}},
}


def setting(key, value):
    return functools.reduce(lambda inner, name: {name: inner}, reversed(key.split(".")), value)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("provider.gw", PROVIDER),
        ("provider.unset", {"options": {"apiKey": "${UNSET}"}}),
        ("provider.mine", {"kind": "command", "command": ["sh"]}),
        ("model", "gw/m"),
        ("small_model", "gw/m"),
        ("discover", True),
        ("autonomous", True),
        ("isolation.mode", "full-access"),
        ("isolation.network", True),
        ("isolation.protected", []),
        ("isolation.memoryMb", 8192),
        ("modes.default", "cloud"),
        ("modes.hybrid.localProviderID", "gw"),
        ("modes.hybrid.preferLocalWhenAvailable", False),
        ("modes.council.maxMembers", 4),
        ("modes.council.maxMembers", 2),
        ("modes.council.memberTimeoutMs", {"gw": 1000}),
        ("modes.budget.maxSpendUsd", 0.5),
        ("modes.budget.maxDailyUsd", 100),
        ("modes.council.debateRounds", 1),
        ("modes.council.hedgeAfterMs", 0),
        ("modes.council.timeoutMs", "${NUMBER}"),
        ("modes.arena.setup", ["make"]),
        ("modes.arena.verify", ["true"]),
        ("modes.arena.workers", {"address": "elsewhere.test:7233"}),
        ("modes.budget.maxSpendUsd", 1.01),
        ("modes.budget.maxSpendUsd", None),
        ("modes.budget.estimatedUsdPerMember", 0),
        ("modes.maxContextChars", 100_000),
        ("modes.ensembleLedger", False),
        ("modes.retentionDays", 1),
    ],
)
def test_what_could_spend_send_or_run_needs_trust_and_is_left_out_until_then(load, key, value):
    own = load(user=USER).config
    loaded = load(setting(key, value), user=USER, KEY="dummy", NUMBER="5")
    (line,) = loaded.trust.lines
    assert line.startswith(f"{key} = ")
    assert loaded.config != own
    assert loaded.without_untrusted == own


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("localOnly", True),
        ("isolation.mode", "read-only"),
        ("isolation.protected", ["secrets", "more"]),
        ("modes.default", "local"),
        ("modes.council.enabled", False),
        ("modes.arena.requireFix", True),
        ("modes.arena.enabled", True),
        ("modes.arena.strategy", "diversity"),
    ],
)
def test_what_only_tightens_or_tunes_applies_without_trust(load, key, value):
    own = load(user=USER).config
    loaded = load(setting(key, value), user=USER)
    assert loaded.trust is None
    assert loaded.without_untrusted == loaded.config != own


def test_spelling_out_every_default_needs_no_trust(load):
    assert load(Config().model_dump(mode="json")).trust is None


def test_the_harmless_parts_apply_beside_the_untrusted(load):
    arena = load(
        {"modes": {"arena": {"maxContestants": 9, "requireFix": True}}}
    ).without_untrusted.modes.arena
    assert (arena.max_contestants, arena.require_fix) == (3, True)


@pytest.mark.parametrize(
    ("user", "key", "value"),
    [
        ({"modes": {"arena": {"enabled": False}}}, "modes.arena.enabled", True),
        ({"modes": {"default": "council"}}, "modes.default", "hybrid"),
        ({}, "localOnly", True),
        ({"discover": False, "provider": {"gw": PROVIDER, "lmstudio": {}}}, "localOnly", True),
        (
            {"discover": False, "provider": {"gw": PROVIDER, "o": {"kind": "ollama"}}},
            "modes.default",
            "local",
        ),
    ],
)
def test_a_key_that_is_harmless_for_others_needs_trust_against_this_users_config(load, user, key, value):
    assert load(setting(key, value), user=user, KEY="dummy").trust.keys == (tuple(key.split(".")),)


def test_the_config_knows_which_presets_are_local():
    assert set(LOCAL_SERVERS) == {name for name, preset in PRESETS.items() if preset.local}


def test_trust_that_release_0_1_stored_still_holds(load):
    content = {"modes": {"arena": {"setup": ["make"]}, "budget": {"maxSpendUsd": 2}}}
    assert (
        load(content, user=USER).trust.digest
        == "e4b00e6cf6b9383f093a2c8f7e8b71057cbb9a4dd99b8ba465b18bbda0b34e10"
    )


@pytest.mark.parametrize("value", [False, None, "${OFF}"])
def test_a_project_cannot_turn_local_only_off_even_when_trusted(load, value):
    loaded = load({"localOnly": value}, user={"localOnly": True}, OFF="false")
    assert loaded.config.local_only
    assert "a project cannot turn it off" in loaded.warnings[0]


def test_the_digest_follows_the_parts_that_need_trust_and_nothing_else(load):
    def digest(content, key="one"):
        return load(content, KEY=key).trust.digest

    base = {"provider": {"gw": PROVIDER}}
    same = [
        digest(base, key="rotated"),
        digest(base, key=""),
        digest(
            "// A comment\n" + json.dumps({"provider": {"gw": dict(reversed(PROVIDER.items()))}}, indent=4)
        ),
        digest({**base, "modes": {"arena": {"enabled": True}}}),
    ]
    different = [
        digest(json.dumps(base).replace("gw.test", "other.test")),
        digest(json.dumps(base).replace("KEY", "OTHER_KEY")),
        digest({**base, "isolation": {"network": True}}),
    ]
    assert set(same) == {digest(base)}
    assert len({digest(base), *different}) == 4


def test_the_lines_name_hosts_and_variables_but_no_secret_or_escape(load):
    options = {
        "baseURL": "https://me:SECRET@gw.test/v1?key=SECRET&more=${TOKEN}",
        "apiKey": "SECRET",
        "headers": {"X-Key": "SECRET"},
    }
    content = {"provider": {"gw": {"options": options}}, "modes": {"arena": {"setup": ["a\x1b[2K\rb\u202e"]}}}
    text = " ".join(
        load(content, user={"provider": {"gw": PROVIDER}}, TOKEN="SECRET", KEY="SECRET").trust.lines
    )
    assert "https://gw.test/v1" in text
    assert "reads TOKEN" in text
    assert "may use its key" in text
    assert "SECRET" not in text
    assert text.isprintable()
