"""Tests that stand inside source files, and how to move them from one version of a file to another."""

from difflib import SequenceMatcher

from moot_sandbox.ecosystems.registry import collect

_Line = tuple[bool, bytes]
"""Whether it belongs to a test, and its text."""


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
    """Our code and their tests. Each test stays behind as many lines of code as it was."""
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
