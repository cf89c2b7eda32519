from types import SimpleNamespace

import pytest

from moot.config.schema import Config
from moot.work_modes import mode_availability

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
