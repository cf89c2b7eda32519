import pytest

from moot.config.schema import HybridConfig
from moot.modes.agent.placement import PlacementOptions, choose
from support.models import make_member

LOCAL = make_member("box/m", local=True)
CLOUD = make_member("vendor/m")
SMALL = make_member("vendor/small")
PINNED = make_member("box/pinned", local=True)


def options(*, prefer=True, escalate=True, mode="hybrid", local=LOCAL, cloud=CLOUD, **rest):
    hybrid = HybridConfig(prefer_local_when_available=prefer, escalate_on_high_complexity=escalate)
    return PlacementOptions(mode=mode, hybrid=hybrid, local=local, cloud=cloud, **rest)


@pytest.mark.parametrize(
    ("given", "complexity", "member", "reason"),
    [
        (options(private=True, prefer=False), "high", LOCAL, "local-only"),
        (options(private=True, local=None), "low", None, "local-only"),
        (options(private=True, mode="cloud"), "low", LOCAL, "local-only"),
        (options(local=None), "low", CLOUD, "No local model"),
        (options(), "high", CLOUD, "escalateOnHighComplexity"),
        (options(escalate=False), "high", LOCAL, "preferLocalWhenAvailable"),
        (options(), "medium", LOCAL, "preferLocalWhenAvailable"),
        (options(prefer=False), "low", CLOUD, "preferLocalWhenAvailable is off"),
        (options(mode=None), "medium", LOCAL, "preferLocalWhenAvailable"),
        (options(mode=None, local=None), "medium", CLOUD, "No local model"),
        (options(mode="cloud"), "low", CLOUD, "modes.default is cloud"),
        (options(small=SMALL), "low", SMALL, "small_model"),
        (options(small=SMALL), "medium", LOCAL, "preferLocalWhenAvailable"),
        (options(small=SMALL, configured=PINNED), "low", SMALL, "small_model"),
        (options(mode="cloud", configured=PINNED), "high", PINNED, "config's model is"),
        (options(small=SMALL, configured=CLOUD, requested=PINNED), "low", PINNED, "request names"),
    ],
)
def test_the_first_row_that_matches_decides(given, complexity, member, reason):
    choice = choose(given, complexity)
    assert choice.member is member
    assert reason in choice.reasons[0]
    assert choice.shortfall is None


@pytest.mark.parametrize(
    ("given", "member"), [(options(mode="cloud", cloud=None), LOCAL), (options(cloud=None), LOCAL)]
)
def test_a_place_without_a_model_is_a_reported_fallback(given, member):
    choice = choose(given, "high")
    assert choice.member is member
    assert member.id in choice.shortfall


@pytest.mark.parametrize(
    ("given", "fallback"),
    [
        (options(), CLOUD),
        (options(mode="cloud"), None),
        (options(private=True), None),
        (options(requested=PINNED), None),
        (options(configured=PINNED), None),
    ],
)
def test_only_a_placed_local_model_may_hand_over_to_the_cloud(given, fallback):
    assert choose(given, "medium").fallback is fallback
