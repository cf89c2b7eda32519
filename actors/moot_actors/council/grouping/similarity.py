"""How alike two findings are: TF-IDF over their words, and a little more for nearby lines.

Richer rules scored better on the cases that they were tuned on, and worse on others.
"""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from moot_actors.council.locations import Place, parse_location
from moot_actors.council.results import Source

SAME_LINE_BONUS = 0.15
"""This is less than it takes to be grouped, since one line can have several faults."""
HALVING_LINES = 5

# These two bound the work, however much the members write.
MAX_CHARACTERS = 600
MAX_FINDINGS_PER_TERM = 48

_MORE = ("add", "enable", "increase", "raise")
_LESS = ("remove", "drop", "delete", "disable", "decrease", "reduce", "lower")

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

Pair = tuple[int, int]


@dataclass(frozen=True)
class Profile:
    """What is compared of a finding."""

    place: Place
    terms: frozenset[str]
    advice: int
    """1 if it opens by asking for more of something, -1 for less, and else 0."""


def profile(source: Source) -> Profile:
    place = parse_location(source.location)
    text = f"{source.summary[:MAX_CHARACTERS]} {place.rest} {(source.suggested_fix or '')[:MAX_CHARACTERS]}"
    verb = source.summary.lstrip().partition(" ")[0].lower()
    return Profile(place, frozenset(_terms(text)), (verb in _MORE) - (verb in _LESS))


def _stem(word: str) -> str:
    """Cutting a word short is crude, but it works on most inflected languages without knowing which."""
    return _ENDING.sub("", word.casefold())[:STEM_LETTERS]


def _terms(text: str) -> list[str]:
    """Stems of words and of the parts of names; pairs of characters in scripts without spaces."""
    found = []
    for unspaced, word in re.findall(_WORD, unicodedata.normalize("NFKC", text)):
        if unspaced:
            found += [unspaced[start : start + 2] for start in range(max(1, len(unspaced) - 1))]
            found += re.findall(_HAN, unspaced)  # Each is close to a word on its own.
        else:
            found += [_stem(part) for part in _NAME_PARTS.split(word) if part and part.lower() not in _FILLER]
    return found


def similarities(profiles: Sequence[Profile]) -> dict[Pair, float]:
    """A score for each pair that shares a term, lower index first. A place alone earns nothing."""
    cosines = _cosines([profile.terms for profile in profiles])
    return {(a, b): _adjusted(cosine, profiles[a], profiles[b]) for (a, b), cosine in cosines.items()}


def _adjusted(score: float, a: Profile, b: Profile) -> float:
    gap = a.place.lines_from(b.place)
    return score if gap is None else score + SAME_LINE_BONUS * float(0.5 ** (gap / HALVING_LINES))


def _cosines(documents: Sequence[frozenset[str]]) -> dict[Pair, float]:
    """TF-IDF within this council, so that the words of the subject, which everyone uses, count for little."""
    holders = Counter(term for document in documents for term in document)
    rarity = {term: (1 + math.log((1 + len(documents)) / (1 + held))) for term, held in holders.items()}
    postings = defaultdict(list)
    for index, document in enumerate(documents):
        vector = {term: rarity[term] for term in sorted(document)}
        length = math.hypot(*vector.values())
        for term, weight in vector.items():
            if 1 < holders[term] <= MAX_FINDINGS_PER_TERM:
                postings[term].append((index, weight / length))
    cosines: dict[Pair, float] = defaultdict(float)
    for posting in postings.values():
        for (a, in_a), (b, in_b) in combinations(posting, 2):
            cosines[a, b] += in_a * in_b
    return cosines
