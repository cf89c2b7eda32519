"""How alike patches are: their fingerprints, and how much each has of what its rivals agree on."""

import hashlib
import heapq
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from moot_actors.arena.implement.patches.hunks import DiffLine, FileDiff
from moot_records import Record
from moot_sandbox.syntax.meaning import without_comments

LINES_PER_PLACE = 10

_DEFINES = re.compile(
    r"(?:(?:export|pub(?:\(\w+\))?|async|static|default)\s+)*(?:def|class|function|fn|func|struct)\s+(\w+)"
    r"|(?:(?:export|pub|const|let|var|static)\s+)*(\w+)\s*(?::[^=]+)?=(?!=)"
)
_OPENS_A_DOCSTRING = re.compile(r"""\s*[ru]?(\"{3}|'{3})""")
# Keeping the smallest hashes is a sample on which two large patches still agree.
MAX_FEATURES = 1_000

_TOKEN = re.compile(r"\w+|\S")

Tokens = tuple[str, ...]


class Footprint(Record):
    """What a patch changes in the source, as short hashes."""

    lines: frozenset[str] = frozenset()
    words: frozenset[str] = frozenset()
    places: frozenset[str] = frozenset()
    replaced: dict[str, frozenset[str]] = {}
    """The existing lines that it changes or removes, by path."""
    unused: frozenset[str] = frozenset()
    """The names that it defines and does not use."""


@dataclass(frozen=True)
class Agreement:
    """Both shares run from 0 to 1."""

    covered: float = 0
    """Of the lines, words and places that two or more patches change."""
    replaced: float = 0
    """Of the existing lines that any patch replaces, in files that two or more change."""


def footprint(files: Iterable[FileDiff]) -> Footprint:
    """Return the footprint of a patch's source files. Comments do not count."""
    code = {file.path: list(_code_lines(file)) for file in files}
    mentions = Counter(word for lines in code.values() for line in lines for word in _words(line))
    lines, words, places, unused = set[str](), set[str](), set[str](), set[str]()
    replaced: dict[str, set[str]] = {}
    for path, found in code.items():
        added = {_tokens(line) for line in found if line.sign == "+"}
        for line, owner in _with_unused_owners(found, mentions):
            tokens = _tokens(line)
            if line.sign == " ":
                continue
            # Inside a definition that nothing uses, a line agrees only with a definition of that name.
            lines.add(_hash(path, owner, line.sign, tokens))
            words.update(_hash(owner, line.sign, word) for word in _words(line))
            places.add(_hash(path, owner or line.old_number // LINES_PER_PLACE))
            replaced_here = replaced.setdefault(path, set())
            if line.sign == "-" and tokens not in added:
                replaced_here.add(_hash(tokens))
            if owner:
                unused.add(owner)
    return Footprint.model_validate(
        {"lines": lines, "words": words, "places": places, "replaced": replaced, "unused": unused}
    )


def agreements(footprints: Mapping[str, Footprint]) -> dict[str, Agreement]:
    """Compare each of these patches with all the others."""
    everyone = footprints.values()
    common = {
        kind: _in_two(getattr(each, kind) for each in everyone) for kind in ("lines", "words", "places")
    }
    paths = _in_two(each.replaced for each in everyone)
    replaced = {
        name: {(path, line) for path in paths for line in each.replaced.get(path, ())}
        for name, each in footprints.items()
    }
    by_any = len({line for lines in replaced.values() for line in lines})
    return {
        name: Agreement(
            covered=sum(len(getattr(each, kind) & held) / (len(held) or 1) for kind, held in common.items())
            / 3,
            replaced=len(replaced[name]) / (by_any or 1),
        )
        for name, each in footprints.items()
    }


def _in_two(sets: Iterable[Iterable[str]]) -> set[str]:
    return {item for item, count in Counter(item for each in sets for item in each).items() if count > 1}


def _code_lines(file: FileDiff) -> Iterator[DiffLine]:
    """Only hunks are available, so a comment or a docstring is recognised by the line on which it starts."""
    closer = None
    for line in file.lines:
        text = line.text
        if closer and line.sign == "+":
            closer = None if closer in text else closer
        elif (opened := _OPENS_A_DOCSTRING.match(text)) and line.sign == "+":
            closer = None if opened[1] in text[opened.end() :] else opened[1]
        else:
            closer = None
            bare = without_comments(file.path, text)
            if bare.strip() and not re.match(r"\s*(#(?![\[a-z])|//|\*(\s|/|$))", bare):
                yield line._replace(text=bare)


def _with_unused_owners(lines: list[DiffLine], mentions: Counter[str]) -> Iterator[tuple[DiffLine, str]]:
    """Only the top level is looked at, since a method may be called by a framework or an operator."""
    owner = ""
    for line in lines:
        if line.sign != "+" or line.text[0] not in " \t)]}":
            defined = _DEFINES.match(line.text) if line.sign == "+" else None
            name = (defined[1] or defined[2]) if defined else ""
            owner = name if mentions[name] == 1 else ""
        yield line, owner


def _tokens(line: DiffLine) -> str:
    return " ".join(re.findall(r"\w+|\S", line.text.replace("'", '"')))


def _words(line: DiffLine) -> list[str]:
    return re.findall(r"\w+", line.text)


def _hash(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=5).hexdigest()


def fingerprint(changes: Iterable[tuple[str, bytes, bytes]]) -> frozenset[str]:
    """Return hashes that are equal for patches which differ only in layout or comments.

    Each change is a file's path, and its content before and after.
    """
    hashes = {
        hashlib.blake2b(repr((path, feature)).encode(), digest_size=5).hexdigest()
        for path, before, after in changes
        for feature in _features(_token_lines(path, before), _token_lines(path, after))
    }
    return frozenset(heapq.nsmallest(MAX_FEATURES, hashes))


def _features(before: Counter[Tokens], after: Counter[Tokens]) -> Iterator[tuple[str, Tokens]]:
    """Rival fixes remove the same lines, so what they add weighs more: each run of three tokens."""
    for line in before - after:
        yield "-", line
    for line in after - before:
        for start in range(max(1, len(line) - 2)):
            yield "+", line[start : start + 3]


def _token_lines(path: str, content: bytes) -> Counter[Tokens]:
    text = without_comments(path, content.decode(errors="replace")).replace("'", '"')
    return Counter(tokens for line in text.splitlines() if (tokens := tuple(_TOKEN.findall(line))))
