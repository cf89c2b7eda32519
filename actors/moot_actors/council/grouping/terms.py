"""Turning a finding's text, in any script, into terms that can be compared."""

import re
import unicodedata

STEM_LETTERS = 6

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, where a space does not end a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# The next two are slow to compile, and a council with a clerk never needs them.
# `\w` leaves out the vowel signs of Indic scripts, and so would cut their words apart.
_WORD = rf"([{_UNSPACED}]+)|((?:[^\W{_UNSPACED}]|[\u0900-\u0963\u0971-\u0dff])+)"
_HAN = "[\u3400-\u9fff]"
_NAME_PARTS = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s|ly)$")

_FILLER_TEXT = """
a about after all also an and any are as at be because been before being both but by can cannot cause causes
causing code could did do does doesn don e each for from g had has have here how if in instead into is isn
issue it its lacks lead leading leads like may might missing more must need needs no not of on one only or
other our potential potentially s should since so some still such t than that the their them then there
these they this those to use used uses using via was we were what when where which while who will with
without would you your
"""
_FILLER = frozenset(_FILLER_TEXT.split())


def _stem(word: str) -> str:
    """Cutting a word short is crude, but it works on most inflected languages without knowing which."""
    return _ENDING.sub("", word.casefold())[:STEM_LETTERS]


def terms(text: str) -> list[str]:
    """Stems of words and of the parts of names; pairs of characters in scripts without spaces."""
    found = []
    for unspaced, word in re.findall(_WORD, unicodedata.normalize("NFKC", text)):
        if unspaced:
            found += [unspaced[start : start + 2] for start in range(max(1, len(unspaced) - 1))]
            found += re.findall(_HAN, unspaced)  # Each is close to a word on its own.
        else:
            found += [_stem(part) for part in _NAME_PARTS.split(word) if part and part.lower() not in _FILLER]
    return found
