import pytest

from moot_actors.calls.blinding import Blinder
from support.models import make_member

BLINDER = Blinder([make_member("acme/zephyr-9b"), make_member("a/default"), make_member("gw/org/Falcon")])


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("As acme/zephyr-9b, I say no", "As [name], I say no"),
        ("ZEPHYR-9B by Acme.", "[name] by [name]."),
        ("I am Claude Opus 5.5, made by Anthropic", "I am [name] [name], made by [name]"),
        ("gpt-5-mini and Qwen3 agree", "[name] and [name] agree"),
        ("我是DeepSeek模型", "我是[name]模型"),
        ("falcon here", "[name] here"),
        ("a/default says so", "[name] says so"),
    ],
)
def test_names_are_hidden(text, hidden):
    assert BLINDER.hide(text) == hidden


def test_ordinary_words_stay_even_when_a_member_is_named_after_one():
    text = "a default timeout of 5 s is not coherent with the organiser's"
    assert BLINDER.hide(text) == text


def test_text_is_restored_only_where_there_is_no_doubt():
    blinder = Blinder([])
    sure, unsure = blinder.hide("openai.py:1"), blinder.hide("openai.py:2")
    blinder.hide("gemini.py:2")
    assert (blinder.restore(sure), blinder.restore(unsure)) == ("openai.py:1", "[name].py:2")


def test_a_name_of_two_characters_is_hidden_unless_it_could_be_a_word():
    blinder = Blinder(map(make_member, ["gateway/o3", "gateway/is"]))
    assert blinder.hide("As o3, I think it is wrong") == "As [name], I think it is wrong"
