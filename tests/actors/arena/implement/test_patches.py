"""Fingerprints and the risk score."""

import pytest

from moot_actors.arena.implement.patches.fingerprints import MOST_FEATURES, fingerprint
from moot_actors.arena.implement.patches.patch import ChangedFile, describe_files, patch_fingerprint
from moot_actors.arena.implement.patches.risk import MAX_RISK, assess_risk
from moot_actors.arena.ranking import near_duplicates

BEFORE = b"def add(a, b):\n    return a - b\n"


def print_of(after):
    return fingerprint([("calc.py", BEFORE, after)])


def test_layout_and_comments_do_not_make_a_fix_novel():
    fix = print_of(b"def add(a, b):\n    return a + b\n")

    assert fix == print_of(b"# Mended.\r\ndef add(a, b):\r\n\r\n\treturn a+b  # was a minus\r\n")
    assert not near_duplicates(fix, print_of(b"def add(a, b):\n    return sum((a, b))\n"))


@pytest.mark.parametrize(
    ("path", "line", "is_comment"),
    [
        ("a.py", "x = a // N", False),
        ("a.py", "x = (a\n    * N)", False),
        ("a.py", "colour = 'dark #N'", False),
        ("a.c", "#define SIZE N", False),
        ("a.js", "glob('src/*.js', N)", False),
        ("README.md", "# Step N", False),
        ("a.c", "x = 1; // N", True),
        ("a.js", "/* It's\n * N\n */ x = 1", True),
        ("lib/Makefile", "all: # N", True),
    ],
)
def test_what_is_a_comment_depends_on_the_type_of_file(path, line, is_comment):
    two, three = (fingerprint([(path, b"", line.replace("N", n).encode())]) for n in "23")

    assert (two == three) == is_comment


def test_large_patches_have_bounded_fingerprints_that_still_compare():
    def lines(numbers):
        return print_of(b"".join(b"x%d = %d\n" % (n, n) for n in numbers))

    assert len(lines(range(5_000))) == MOST_FEATURES
    assert near_duplicates(lines(range(5_000)), lines(range(100, 5_100)))
    assert not near_duplicates(lines(range(5_000)), lines(range(3_000, 8_000)))


def test_one_fix_with_different_tests_is_one_fix():
    def with_test(test):
        base, patched = {"calc.py": BEFORE}, {"calc.py": BEFORE.replace(b"-", b"+"), "tests/test_it.py": test}
        files = describe_files({"calc.py": (1, 1), "tests/test_it.py": (1, 0)}, base, patched, [])
        return patch_fingerprint(files, base, patched)

    assert with_test(b"assert add(1, 1) == 2") == with_test(b"something else entirely") != frozenset()


def risk_of(**lines_by_path):
    files = [ChangedFile(path=path, role="source", added_lines=n) for path, n in lines_by_path.items()]
    return assess_risk(files)


def test_risk_grows_with_size_spread_and_sensitive_paths():
    small = risk_of(**{"a.py": 10}).value

    assert small < risk_of(**{"a.py": 100}).value
    assert small < risk_of(**{"a.py": 5, "b.py": 5}).value < risk_of(**{"a.py": 5, "x/b.py": 5}).value
    assert small == risk_of(**{"author.py": 10}).value
    for path in ("app/auth.py", ".github/workflows/ci.yml", "uv.lock", "db/migrations/1.sql"):
        assert small < risk_of(**{path: 10}).value
        assert path in risk_of(**{path: 10}).reason
    assert risk_of(**{f"auth/{n}/a.py": 10**6 for n in range(99)}).value == MAX_RISK


def test_added_tests_cost_nothing():
    fix = ChangedFile(path="a.py", role="source", added_lines=3)
    test = ChangedFile(path="tests/test_a.py", role="test", new=True, added_lines=300)

    assert assess_risk([fix, test]).value == assess_risk([fix]).value
