from decimal import Decimal

import pytest

from moot.providers.model_names import MAX_MODELS, family_of, shortlist
from moot_actors.calls.members import Price


@pytest.mark.parametrize(
    ("member_id", "family"),
    [
        ("gemini/anything", "google"),
        ("Anthropic/gpt-5", "anthropic"),
        ("gw/us.anthropic.claude-sonnet-5", "anthropic"),
        ("gw/openai/o3-mini", "openai"),
        ("ollama/deepseek-r1-distill-llama-70b", "deepseek"),
        ("ollama/Qwen2.5-Coder:7b", "qwen"),
        ("ollama/dolphin3:8b", "dolphin"),
        ("mine/default", "mine"),
    ],
)
def test_the_family_is_the_vendors_or_else_the_models(member_id, family):
    assert family_of(*member_id.split("/", 1)) == family


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        (("gpt-10", 10), ("gpt-9.5", 10)),
        (("claude-sonnet-7-1", 10), ("claude-sonnet-7-20290101", 10)),
        (("gpt-8", 10), ("gpt-9-mini", 1)),
        (("gpt-8", 10), ("gpt-9-grand", 200)),
        (("gpt-8", 10), ("gpt-9", None)),
        (("gpt-8", 10), ("gpt-9-deep-research", 10)),
        (("claude-sonnet-7", 12), ("claude-opus-7", 25)),
        (("qwen3-32b", None), ("qwen2.5-72b", None)),
    ],
)
def test_the_newest_everyday_model_of_a_family_comes_first(better, worse):
    prices = {name: usd and Price(Decimal(1), Decimal(usd)) for name, usd in (worse, better)}
    assert shortlist(prices) == [better[0], worse[0]]


def test_snapshots_of_one_model_and_models_that_cannot_chat_are_left_out():
    names = ["gpt-9-2029-01-01", "gpt-9", "gpt-9:batch", "gpt-image-9", "text-embedding-9", "tts-1"]
    assert shortlist(dict.fromkeys(names)) == ["gpt-9"]


def test_a_vendor_is_chosen_for_its_own_models():
    assert shortlist(dict.fromkeys(["deepseek-v9", "mistral-large-9"]), "mistral") == ["mistral-large-9"]


def test_unknown_models_keep_the_servers_order_and_the_list_is_short():
    names = [letter * 3 for letter in "zyxwvutsrqp"]
    assert shortlist(dict.fromkeys(names)) == names[:MAX_MODELS]
