from types import SimpleNamespace

import pytest

from moot.config.schema import Config
from moot.modes.availability import Blocked, describe_modes, hint, mode_availability, route_text

LOCAL, HOSTED = SimpleNamespace(id="a/x", local=True), SimpleNamespace(id="b/y", local=False)


def modes(config, members):
    return {mode.mode: mode for mode in mode_availability(Config.model_validate(config), members)}


def test_with_two_members_only_the_arena_is_still_off():
    found = modes({}, [LOCAL, HOSTED])
    assert [mode.available for mode in found.values()] == [True, True, False]
    assert (found["council"].members, found["council"].remedy) == (2, None)
    assert found["arena"].remedy == "set modes.arena.enabled to true"


@pytest.mark.parametrize(
    ("config", "members", "reason"),
    [
        ({"modes": {"council": {"enabled": False}}}, [LOCAL, HOSTED], "it is turned off"),
        ({"modes": {"council": {"maxMembers": 1}}}, [LOCAL, HOSTED], "its cap is 1"),
        ({}, [LOCAL, LOCAL], "it needs two models, and one is connected"),
        ({"localOnly": True}, [LOCAL, HOSTED], "it needs two local models, and one is connected"),
    ],
)
def test_an_unavailable_mode_says_why(config, members, reason):
    council = modes(config, members)["council"]
    assert (council.available, council.reason) == (False, reason)


def test_every_obstacle_is_named_at_once():
    found = modes({"modes": {"arena": {"maxContestants": 1}}}, [])
    assert not found["agent"].available
    assert found["arena"].remedy == (
        "set modes.arena.enabled to true; raise modes.arena.maxContestants to 2 or more; connect two models"
    )


def described(config, members=(LOCAL, HOSTED)):
    return describe_modes(Config.model_validate(config), members)


@pytest.mark.parametrize(
    ("mode", "text", "routed"),
    [
        ("agent", "Why?", "Why?"),
        ("council", "Why?", "/council Why?"),
        ("council", "/etc/hosts is odd", "/council /etc/hosts is odd"),
        ("council", " /arena\nMend it", " /arena\nMend it"),
        ("arena", "/new", "/new"),
        (
            "arena",
            "Why?",
            Blocked("Arena is unavailable: it is turned off · set modes.arena.enabled to true"),
        ),
    ],
)
def test_what_text_becomes(mode, text, routed):
    assert route_text(text, described({})[mode]) == routed


def test_a_send_ends_the_first_hint_but_not_that_of_a_blocked_mode():
    found = described({})
    assert hint(found["council"], has_sent=True) is None
    assert hint(found["arena"], has_sent=True).startswith("Arena is unavailable")


def test_the_cost_follows_the_config():
    council = {"debateRounds": 2, "chairman": True, "matching": "local"}
    assert described({"modes": {"council": council}})["council"].cost == "2 models, about 7 calls"


def test_agent_mode_discloses_that_the_default_is_an_ensemble():
    assert "to the council" in hint(described({"modes": {"default": "council"}})["agent"], has_sent=False)


def test_a_pinned_model_is_tried_although_none_is_listed():
    assert described({}, ())["agent"].blocked
    assert not described({"model": "a/x"}, ())["agent"].blocked
