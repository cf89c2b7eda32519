"""A patch's fingerprint: the same for two patches that differ only in layout or comments."""

import hashlib
import heapq
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from moot_sandbox.syntax.meaning import without_comments

# Keeping the smallest hashes is a sample on which two large patches still agree.
MOST_FEATURES = 1_000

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
    text = without_comments(path, content.decode(errors="replace")).replace("'", '"')
    return Counter(tokens for line in text.splitlines() if (tokens := tuple(_TOKEN.findall(line))))
