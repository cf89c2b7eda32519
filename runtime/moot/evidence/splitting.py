"""Divide a context that is too large for one council, by file, then by hunk, then by line."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import TypeVar

from moot.errors import MootError
from moot.evidence.sections import DEFINES, Hunk, Section, outline

Item = TypeVar("Item")

# A name that more files than this define or use says nothing about any two of them.
MAX_FILES_PER_NAME = 12
MAX_SIGNATURES = 6

# How much longer than the original the `@@` line of a part of a hunk can be.
_HEADER_GROWTH = " " * 24


class SplitError(MootError):
    """The context cannot be divided into pieces of the size asked for."""


@dataclass(frozen=True)
class Piece:
    text: str
    hunks: list[str]
    """What it shows, each as `path:first-last`, or `path` for a change without lines."""


@dataclass(frozen=True)
class _Allowance:
    characters: int
    bytes: int

    def after(self, text: str) -> "_Allowance":
        return _Allowance(
            self.characters - _characters(text), self.bytes - len(text.encode(errors="replace"))
        )

    def __add__(self, other: "_Allowance") -> "_Allowance":
        return _Allowance(self.characters + other.characters, self.bytes + other.bytes)

    @property
    def overdrawn(self) -> bool:
        return self.characters < 0 or self.bytes < 0


def largest_files(context: str, count: int = 5) -> list[tuple[str, int]]:
    """The paths that take most of a context, with their sizes in UTF-16 code units."""
    sizes: dict[str, int] = {}
    for section in outline(context).sections:
        sizes[section.path] = sizes.get(section.path, 0) + _characters(section.text)
    return sorted(sizes.items(), key=lambda entry: -entry[1])[:count]


def split_context(context: str, max_characters: int, max_bytes: int) -> list[Piece]:
    """Few pieces within both limits, with every line of every hunk in exactly one. Raises `SplitError`.

    A context that fits is one piece, unchanged. Text that belongs to no file opens every piece.
    """
    whole = _Allowance(max_characters, max_bytes)
    parts = outline(context)
    if not whole.after(context).overdrawn:
        return [Piece(context, _labels(parts.sections))]
    if not parts.sections:
        raise SplitError("the context holds no diff and no file to divide; pass it with --file or --diff")
    prose = f"{parts.prose}\n\n" if parts.prose else ""
    allowance = whole.after(prose)
    if allowance.overdrawn:
        raise SplitError(
            f"the {_characters(prose):,} characters outside the diff go into every part, "
            "and alone are more than a part can hold; shorten them"
        )
    portions = [portion for section in parts.sections for portion in _divide_section(section, allowance)]
    return [
        Piece(prose + "".join(section.text for section in group), _labels(group))
        for group in _pack(portions, allowance)
    ]


def _divide_section(section: Section, allowance: _Allowance) -> list[Section]:
    if not allowance.after(section.text).overdrawn:
        return [section]
    allowance = allowance.after(section.header)
    if allowance.overdrawn:
        raise SplitError(f"the header of {section.path} is more than a part can hold; leave that file out")
    hunks = [part for hunk in section.hunks for part in _divide_hunk(section.path, hunk, allowance)]
    return [replace(section, hunks=run) for run in _runs(hunks, lambda hunk: hunk.text, allowance)]


def _divide_hunk(path: str, hunk: Hunk, allowance: _Allowance) -> list[Hunk]:
    if not allowance.after(hunk.text).overdrawn:
        return [hunk]
    allowance = allowance.after(hunk.header and hunk.header + _HEADER_GROWTH)
    for line in hunk.lines:
        if allowance.after(line.text).overdrawn:
            raise SplitError(
                f"line {line.old if line.marker == '-' else line.new} of {path} has "
                f"{_characters(line.text):,} characters, more than fits in one part; "
                "leave that file out with --exclude"
            )
    return [hunk.part(run) for run in _runs(hunk.lines, lambda line: line.text, allowance)]


def _runs(
    items: Iterable[Item], text_of: Callable[[Item], str], allowance: _Allowance
) -> Iterator[tuple[Item, ...]]:
    """Adjacent items, as many at a time as fit. Each must fit alone."""
    run: list[Item] = []
    left = allowance
    for item in items:
        if (left := left.after(text_of(item))).overdrawn:
            yield tuple(run)
            run, left = [], allowance.after(text_of(item))
        run.append(item)
    yield tuple(run)


def _pack(sections: list[Section], allowance: _Allowance) -> list[list[Section]]:
    """First fit of related files together, largest first; then back into the order of the context."""
    costs = [_Allowance(0, 0).after(section.text) for section in sections]
    bundles = {index: ([index], cost) for index, cost in enumerate(costs)}
    home = list(range(len(sections)))
    for one, other in _related_pairs(sections):
        (ours, our_cost), (theirs, their_cost) = bundles[home[one]], bundles[home[other]]
        if ours is not theirs and not (allowance + our_cost + their_cost).overdrawn:
            del bundles[home[other]]
            bundles[home[one]] = ours + theirs, our_cost + their_cost
            for index in theirs:
                home[index] = home[one]
    groups: list[list[int]] = []
    left: list[_Allowance] = []
    for indexes, cost in sorted(bundles.values(), key=lambda bundle: bundle[1].bytes):
        place = next((n for n, free in enumerate(left) if not (free + cost).overdrawn), len(left))
        if place == len(left):
            groups.append([])
            left.append(allowance)
        groups[place] += indexes
        left[place] += cost
    return [[sections[index] for index in group] for group in sorted(map(sorted, groups))]


def _related_pairs(sections: Sequence[Section]) -> list[tuple[int, int]]:
    """Return pairs in which one uses a name that the other defines or is named for, the surest first."""
    users: dict[str, list[int]] = defaultdict(list)
    for index, section in enumerate(sections):
        for word in {*re.findall(r"\w{3,}", section.text), *re.findall(r"[a-zA-Z0-9]{3,}", section.path)}:
            users[word].append(index)
    pairs = []
    for index, section in enumerate(sections):
        names = [(0, name) for name in set(DEFINES.findall(section.text))]
        names.append((1, PurePosixPath(section.path).stem))
        for doubt, name in names:
            if len(users[name]) <= MAX_FILES_PER_NAME:
                pairs += [(doubt, len(users[name]), index, other) for other in users[name] if other != index]
    return [(one, other) for _, _, one, other in sorted(set(pairs))]


def overview(sections: Sequence[Section], words: set[str]) -> Iterator[str]:
    """Yield a few lines on each file. Those that define one of the `words` come first."""
    for section in sorted(sections, key=lambda each: words.isdisjoint(DEFINES.findall(each.text))):
        changed = [line for hunk in section.hunks for line in hunk.lines if line.marker != " "]
        added = sum(line.marker == "+" for line in changed)
        names = ", ".join(list(dict.fromkeys(DEFINES.findall(section.text)))[: 2 * MAX_SIGNATURES])
        signatures = [f"  {line.text.strip()[:160]}\n" for line in changed if DEFINES.search(line.text)]
        about = f"{section.path!r}: +{added} -{len(changed) - added}"
        if names:
            about += f", around {names}"
        yield "".join([f"{about}\n", *signatures[:MAX_SIGNATURES]])


def _labels(sections: Iterable[Section]) -> list[str]:
    return [
        label
        for section in sections
        for label in [f"{section.path}:{hunk.span}" for hunk in section.hunks] or [section.path]
    ]


def _characters(text: str) -> int:
    return len(text.encode("utf-16-le", errors="surrogatepass")) // 2
