import difflib
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.evidence.items import Item, SizeLimits, number
from moot.evidence.patches import SavedPatch
from moot.evidence.splitting import SplitError, largest_files, split_context
from moot_sandbox.secrets.filter import SecretFilter
from support.repos import make_repo, run_git, write

PLENTY = 10**6


def number_file(path, text):
    return number(Item(path, "file", body=text, form="lines"))


def number_diff(text):
    patch = SavedPatch(
        "stdin", SecretFilter(), SizeLimits(part=PLENTY, file=PLENTY, total=PLENTY), lambda path: False
    )
    return "".join(map(number, patch.items(text)))


def diff_of(path, before, after, git_header=True):
    lines = difflib.unified_diff(before, after, f"a/{path}", f"b/{path}")
    return f"diff --git a/{path} b/{path}\n" * git_header + "".join(lines)


def added(path, count):
    return diff_of(path, [], [f"line {n}\n" for n in range(count)])


# Content that looks like the structure around it.
DECOYS = [
    "-- a/x",
    "++ b/x",
    "@@ -1 +1 @@",
    "diff --git a/x b/x",
    "=== file: x ===",
    "1|+",
    "😀é",
    "\x0c\u2028",
    "",
]
edits = st.lists(st.tuples(st.sampled_from("+-     "), st.sampled_from(DECOYS)), max_size=60)


@given(st.lists(edits, min_size=1, max_size=5), st.integers(220, 900), st.integers(240, 900), st.data())
def test_every_line_is_in_exactly_one_piece_under_its_own_file(files, characters, size, data):
    context = "Mind the locks.\n"
    for index, edit in enumerate(files):
        lines = [("+", "new"), *edit]
        before, after = (
            [f"{text}<{index}.{n}>\n" for n, (kind, text) in enumerate(lines) if kind != other]
            for other in "+-"
        )
        context += diff_of(f"f{index}.py", before, after, git_header=data.draw(st.booleans()))
    if data.draw(st.booleans()):
        context = number_diff(context) + number_file("f9.py", "".join(f"x<9.{n}>\n" for n in range(50)))

    def content(text):
        return Counter(line for line in text.split("\n") if line.endswith(">") and not line.startswith("@@"))

    pieces = split_context(context, characters, size)
    assert sum((content(piece.text) for piece in pieces), Counter()) == content(context)
    for piece in pieces:
        assert piece.text.startswith("Mind the locks.\n")
        assert len(piece.text.encode("utf-16-le")) <= 2 * characters
        assert len(piece.text.encode()) <= size
        owners = {f"f{line.rpartition('<')[2][0]}.py" for line in content(piece.text)}
        assert owners == {label.partition(":")[0] for label in piece.hunks}
        assert all(owner in piece.text for owner in owners)


def test_a_context_that_fits_is_one_piece_unchanged():
    context = added("a.py", 3) + "diff --git a/x y b/x y\nold mode 100644\nnew mode 100755\nThanks!"
    [piece] = split_context(context, PLENTY, PLENTY)
    assert (piece.text, piece.hunks) == (context, ["a.py:1-3", "x y"])


def test_files_stay_whole_and_are_packed_into_few_pieces():
    sizes = {"a": 20, "b": 20, "c": 60, "d": 60}
    pieces = split_context("".join(added(*size) for size in sizes.items()), 900, PLENTY)
    assert [piece.hunks for piece in pieces] == [["a:1-20", "c:1-60"], ["b:1-20", "d:1-60"]]


def test_the_parts_of_a_divided_hunk_still_apply(tmp_path):
    before = [f"old {n}\n" for n in range(100)]
    after = [f"new {n}\n" if n % 3 or 30 < n < 80 else line for n, line in enumerate(before)]
    pieces = split_context(diff_of("a.py", before, after), 300, PLENTY)
    assert len(pieces) > 5
    repo = make_repo(tmp_path / "repo", {"a.py": "".join(before)})
    write(tmp_path, {"patch": pieces[0].text + "".join(p.text[p.text.index("@@") :] for p in pieces[1:])})
    run_git(repo, "apply", "--unidiff-zero", str(tmp_path / "patch"))
    assert (repo / "a.py").read_text() == "".join(after)


def test_a_pasted_diff_with_wrong_counts_loses_nothing():
    context = "--- a/a\r\n+++ b/a\r\n@@ -1,2 +1,2 @@\r\n a\r\n\r\n+b\r\n+c\r\n" + added("z", 8)
    first, second = split_context(context, 150, PLENTY)
    assert first.text + second.text == context
    assert first.hunks == ["a:1-4"]


@pytest.mark.parametrize(
    ("context", "cause"),
    [
        ("prose\n" * 100, "no diff and no file"),
        ("prose\n" * 100 + added("a", 1), "outside the diff"),
        (number_file("min.js", "a\n" + "b" * 500), "line 2 of min.js"),
        (added("a" * 100, 1), "the header of a"),
    ],
)
def test_what_cannot_be_divided_says_why(context, cause):
    with pytest.raises(SplitError, match=cause):
        split_context(context, 200, PLENTY)


@pytest.mark.parametrize("form", [str, number_diff])
def test_the_largest_files_come_first(form):
    context = form(added("small", 1) + added("large", 30) + added("middle", 9))
    assert largest_files(context, 2) == [
        (p, len(form(added(p, n)))) for p, n in [("large", 30), ("middle", 9)]
    ]
