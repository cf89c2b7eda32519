"""A patch's fingerprint: the same for two patches that differ only in layout or comments."""

import hashlib
import heapq
import re
from collections import Counter
from collections.abc import Iterable, Iterator

# Keeping the smallest hashes is a sample on which two large patches still agree.
MOST_FEATURES = 1_000

# By suffix, or by name where there is none. In any other file, every line counts.
_COMMENTS = {
    r"(?:^|\s)#.*": "py pyi pyx rb pl r ex exs sh bash zsh toml yaml yml cfg ini mk makefile dockerfile",
    r"(?:^|\s)//.*|/\*[\s\S]*?(?:\*/|\Z)": (
        "c h cc cpp cxx hpp cs go rs java kt scala swift dart php js jsx mjs cjs ts tsx mts cts css scss"
    ),
    r"(?:^|\s)--.*": "sql lua hs",
}
_STRING = r'"(?:\\.|[^"\\\n])*"?'
_STRING_OR_COMMENT = {
    kind: re.compile(f"({_STRING})|{comment}")
    for comment, kinds in _COMMENTS.items()
    for kind in kinds.split()
}
_TOKEN = re.compile(r"\w+|\S")

Tokens = tuple[str, ...]


def fingerprint(changes: Iterable[tuple[str, bytes, bytes]]) -> frozenset[str]:
    """Return a patch's fingerprint, given each changed file's path and its content before and after."""
    hashes = {
        hashlib.blake2b(repr((path, feature)).encode(), digest_size=5).hexdigest()
        for path, before, after in changes
        for feature in _features(_lines(path, before), _lines(path, after))
    }
    return frozenset(heapq.nsmallest(MOST_FEATURES, hashes))


def _features(before: Counter[Tokens], after: Counter[Tokens]) -> Iterator[tuple[str, Tokens]]:
    """Rival fixes remove the same lines, so what they add weighs more: each run of three tokens."""
    for line in before - after:
        yield "-", line
    for line in after - before:
        for start in range(max(1, len(line) - 2)):
            yield "+", line[start : start + 3]


def _lines(path: str, content: bytes) -> Counter[Tokens]:
    text = content.decode(errors="replace").replace("'", '"')
    if pattern := _STRING_OR_COMMENT.get(re.split(r"[./]", path.lower())[-1]):
        text = pattern.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    return Counter(tokens for line in text.splitlines() if (tokens := tuple(_TOKEN.findall(line))))
