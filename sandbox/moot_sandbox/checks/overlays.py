"""Build the commit that a check runs on from the files, inline tests and lint suppressions of several."""

import re
from collections import Counter
from collections.abc import Iterable
from difflib import SequenceMatcher

import trio

from moot_sandbox.check_records import Overlay
from moot_sandbox.ecosystems.registry import any_pattern, collect
from moot_sandbox.git.program import readable
from moot_sandbox.git.staging import changes_between, with_contents, with_paths
from moot_sandbox.git.trees import Trees
from moot_sandbox.git.user_checkout import UserCheckout

_SILENCER = re.compile(any_pattern(lambda each: each.layout.silencers).encode())

_Line = tuple[bool, bytes]
"""Whether it belongs to a test, and its text."""


async def apply_overlays(checkout: UserCheckout, commit: str, overlays: Iterable[Overlay]) -> str:
    """Return a commit with the overlays applied in turn. The same arguments give the same id."""
    root = checkout.root
    for overlay in overlays:
        wanted = set(overlay.paths)
        changes = await changes_between(root, commit, overlay.source)
        paths = [change.path for change in changes if readable(change.path) in wanted]
        if overlay.take == "files":
            commit = await with_paths(root, commit, overlay.source, paths, overlay.copies)
        else:
            contents = await trio.to_thread.run_sync(_merged_files, checkout, commit, overlay, paths)
            commit = await with_contents(root, commit, contents)
    return commit


def _merged_files(
    checkout: UserCheckout, commit: str, overlay: Overlay, paths: list[str]
) -> dict[str, bytes]:
    with Trees(checkout) as trees:
        ours, theirs = trees.files(commit), trees.files(overlay.source)
        return {
            path: with_inline_tests(path, ours[path], theirs.get(path, b""))
            if overlay.take == "inline_tests"
            else without_new_silencers(theirs.get(path, b""), ours[path])
            for path in paths
            if path in ours
        }


def inline_tests(path: str, source: bytes) -> list[bytes]:
    """Return the lines of a source file that are tests."""
    return [text for is_test, text in _lines(path, source) if is_test]


def without_inline_tests(path: str, source: bytes) -> bytes:
    """Return the file's other lines."""
    return b"\n".join(text for is_test, text in _lines(path, source) if not is_test)


def with_inline_tests(path: str, code: bytes, tests: bytes) -> bytes:
    """Return the version `code` of a file with the tests of the version `tests`.

    It comes back unchanged if the tests have no place there in which they would still be tests.
    """
    ours, theirs = _lines(path, code), _lines(path, tests)
    merged: list[bytes] = []
    for _, start, stop, their_start, their_stop in SequenceMatcher(None, ours, theirs).get_opcodes():
        merged += _interleaved(ours[start:stop], theirs[their_start:their_stop])
    grafted = b"\n".join(merged)
    return grafted if inline_tests(path, grafted) == inline_tests(path, tests) else code


def _interleaved(ours: list[_Line], theirs: list[_Line]) -> list[bytes]:
    """Merge our code and their tests. Each test keeps the number of lines of code before it."""
    code = [text for is_test, text in ours if not is_test]
    last_code = max((at for at, (is_test, _) in enumerate(theirs) if not is_test), default=-1)
    merged, taken = [], 0
    for at, (is_test, text) in enumerate(theirs):
        if is_test:
            merged.append(text)
        else:
            upto = len(code) if at == last_code else taken + 1
            merged += code[taken:upto]
            taken = upto
    return code + merged if last_code < 0 else merged


def _lines(path: str, source: bytes) -> list[_Line]:
    rows = set(collect(lambda each: each.inline_test_rows(path, source)))
    return [(row in rows, text) for row, text in enumerate(source.split(b"\n"))]


def without_new_silencers(before: bytes, after: bytes) -> bytes:
    """Return `after` without its new lint suppressions. One that moved with its line is not new."""
    old_lines, lines = Counter(before.split(b"\n")), after.split(b"\n")
    gone = old_lines - Counter(lines)
    moved = Counter(found.strip() for line in gone.elements() for found in _SILENCER.findall(line))

    def if_moved(found: re.Match[bytes]) -> bytes:
        moved[found[0].strip()] -= 1
        return found[0] if moved[found[0].strip()] >= 0 else b""

    for row, line in enumerate(lines):
        old_lines[line] -= 1
        if old_lines[line] < 0 and (bare := _SILENCER.sub(if_moved, line)) != line:
            lines[row] = bare.rstrip() + (b"\r" if line.endswith(b"\r") else b"")
    return b"\n".join(lines)
