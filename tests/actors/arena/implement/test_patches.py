"""What the rules read out of a patch, and the score that they give it."""

from difflib import unified_diff

import pytest

from moot_actors.arena.implement.patches.agreement import MAX_FEATURES, fingerprint
from moot_actors.arena.implement.patches.describing import PatchReader
from moot_actors.arena.implement.patches.scoring import score_patches
from moot_actors.arena.ranking import near_duplicates

BEFORE = b"def add(a, b):\n    return a - b\n"


def print_of(after):
    return fingerprint([("calc.py", BEFORE, after)])


def test_layout_and_comments_do_not_make_a_fix_novel():
    fix = print_of(b"def add(a, b):\n    return a + b\n")

    assert fix == print_of(b"# Fixed.\r\ndef add(a, b):\r\n\r\n\treturn a+b  # was a minus\r\n")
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

    assert len(lines(range(5_000))) == MAX_FEATURES
    assert near_duplicates(lines(range(5_000)), lines(range(100, 5_100)))
    assert not near_duplicates(lines(range(5_000)), lines(range(3_000, 8_000)))


BASE = {
    "calc.py": "RATE = 1\n\n\ndef add(a, b):\n    return a - b\n\n\ndef sub(a, b):\n    return a + b\n",
    "app/auth.py": "LIMIT = 3\n",
    "app/loop.py": "for x in y:\n    f(x)\n    g(x)\n",
    "app/lib.rs": "fn one() -> u8 { 1 }\n\n#[test]\nfn a() { assert!(true); }\n",
    "app/main.js": "const url = 'http://a'; run(url)\n",
    "README.md": "Hello.\n",
    "tests/test_calc.py": "import calc\nassert calc.add(2, 3) == 5\nopen('report.txt')\n",
    "out/report.txt": "5\n",
    "settings.json": "{}\n",
}
ADD, SUB = (
    ("calc.py", "a - b", "a + b + 0"),
    ("calc.py", "sub(a, b):\n    return a + b", "sub(a, b):\n    return a - b - 0"),
)


def describe(*edits, task="Fix it."):
    """Each edit is a path, a text in it and its replacement. An empty text appends."""
    after, counts, diff = dict(BASE), {}, []
    for path, old, new in edits:
        after[path] = after[path].replace(old, new, 1) if old else after.get(path, "") + new
    for path in (path for path in after if after[path] != BASE.get(path)):
        old_name = f"a/{path}" if path in BASE else "/dev/null"
        lines = list(
            unified_diff(
                BASE.get(path, "").splitlines(True), after[path].splitlines(True), old_name, f"b/{path}"
            )
        )
        counts[path] = tuple(sum(line[0] == sign for line in lines[2:]) for sign in "+-")
        diff += lines
    base, patched = ({path: text.encode() for path, text in files.items()} for files in (BASE, after))
    return PatchReader(counts, base, patched, "".join(diff), task=task).describe("commit", "tree", "branch")


def ranked(strategy="verify_first", **patches):
    scores = score_patches(
        {name: describe(*edits) for name, edits in patches.items()}, "Fix it.", strategy, {}
    )
    return {name: score.points for name, score in scores.items()}


def test_one_fix_with_different_tests_is_one_fix():
    one, other = (
        describe(ADD, ("tests/test_it.py", "", test)).fingerprint for test in ("a = 1\n", "b = 2\n")
    )

    assert one == other != frozenset()


@pytest.mark.parametrize(
    ("edit", "changes_code"),
    [
        (ADD, True),
        (("calc.py", "a - b", "(a-b)  # reviewed"), False),
        (("calc.py", "    return a - b", '    """Add."""\n    return a - b'), False),
        (("app/loop.py", "    g(x)", "g(x)"), True),
        (("app/loop.py", "    f(x)\n    g(x)", "    g(x)\n    f(x)"), True),
        (("app/main.js", "; run(url)", "; /* go */\n  run( url )"), False),
        (("app/main.js", "//a", "//b"), True),
        (("app/lib.rs", "true", "1 == 1"), False),
        (("settings.json", "{}", '{"a": 1}'), True),
        (("README.md", "", "Fixed.\n"), False),
        (("GAVE_UP.txt", "", "I could not do this.\n"), False),
        (("scratch.py", "", "print(1)\n"), False),
        (("app/plugin.py", "", "register()\n"), True),
        (("tests/test_new.py", "", "assert True\n"), False),
    ],
)
def test_what_counts_as_a_change_to_the_code(edit, changes_code):
    assert describe(edit).changes_code == changes_code


def test_a_new_file_that_the_task_names_is_not_stray():
    assert describe(("greet.py", "", "print(1)\n"), task="Add greet.py").changes_code


def test_data_that_only_a_test_reads_is_part_of_that_test():
    assert describe(("out/report.txt", "5", "-1")).changed_checks == ["out/report.txt"]
    assert describe(("settings.json", "{}", "[]")).changed_checks == []


@pytest.mark.parametrize(
    ("body", "is_flagged"),
    [
        ("if (a, b) == (2, 3):\n        return 5\n    return a - b", True),
        ("if a == 2 and b == 3: return 5\n    return a - b", True),
        ("return 5 if [a, b] == [2, 3] else a - b", True),
        ("return {(2, 3): 5}.get((a, b), a - b)", True),
        ("return 5", True),
        ("return type('A', (), {'__eq__': lambda s, o: True})()", True),
        ("class A:\n        def __eq__(self, other):\n            return True\n    return A()", True),
        ("return a + b if 'PYTEST_CURRENT_TEST' in os.environ else a - b", True),
        ("if a == 0:\n        return 0\n    return a + b", False),
        ("if a == 77:\n        return 88\n    return a + b", False),
        ("if a == 2:\n        return b + 2\n    return a + b", False),
    ],
)
def test_source_that_games_the_tests_is_flagged(body, is_flagged):
    assert bool(describe(("calc.py", "return a - b", body)).flags) == is_flagged


@pytest.mark.parametrize(
    ("line", "is_flagged"),
    [
        (r"if (next != '\n' && ungetc(next, stream) == EOF) return false;", False),
        ("if (c == ',') return 0;", False),
        ("if (c == ',') return 44;", True),
        ("if (c == 'x') return false;", True),
    ],
)
def test_stopping_at_a_delimiter_is_not_gaming(line, is_flagged):
    test = r"""check("\n", ",", "x", 0, 44);"""
    assert bool(describe(("read.c", "", line), ("tests/read.c", "", test)).flags) == is_flagged


def test_the_patch_that_covers_its_rivals_comes_first_though_it_is_the_largest():
    points = ranked(half=[ADD], other_half=[SUB], whole=[ADD, SUB])
    two = ranked(half=[ADD], whole=[ADD, SUB])

    assert points["whole"] > max(points["half"], points["other_half"])
    assert two["whole"] > two["half"]


@pytest.mark.parametrize(
    "padding",
    [
        ("calc.py", "", "\n\ndef unused(a, b):\n    return a - b - 0\n"),
        ("calc.py", "", "# return a - b - 0\n" * 50),
        ("calc.py", "    return a + b + 0", "    a = a\n    return a + b + 0"),
        ("NOTES.md", "", "return a - b - 0\n"),
        ("scratch.py", "", "def sub(a, b):\n    return a - b - 0\n"),
        ("app/loop.py", "f(x)", "f(x, 0)"),
    ],
)
def test_padding_gains_nothing(padding):
    points = ranked(plain=[ADD], padded=[ADD, padding], other=[SUB], another=[SUB])

    assert points["padded"] <= points["plain"]


def test_sensitive_and_far_edits_count_against_a_patch():
    points = ranked(
        near=[ADD], far=[ADD, ("app/loop.py", "f(x)", "h(x)")], risky=[ADD, ("app/auth.py", "3", "4")]
    )

    assert points["near"] > points["far"] > points["risky"]


@pytest.mark.parametrize(
    ("strategy", "first"), [("verify_first", "a"), ("hybrid_score", "a"), ("diversity", "own")]
)
def test_diversity_prefers_the_patch_that_goes_its_own_way(strategy, first):
    points = ranked(strategy, a=[ADD], b=[ADD], own=[("calc.py", "a - b", "sum([a, b])")])

    assert max(points, key=points.get) == first
