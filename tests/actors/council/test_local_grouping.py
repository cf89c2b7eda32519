import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot_actors.council.grouping.local import group_locally
from moot_actors.council.locations import Place, parse_location
from support.results import source


def groups_of(*findings):
    """Each finding is a summary, or a summary and a location, from a member of its own."""
    pairs = [(finding, None) if isinstance(finding, str) else finding for finding in findings]
    return group_locally([source(f"m/{number}", *pair) for number, pair in enumerate(pairs)])


@pytest.mark.parametrize(
    ("first", "reworded", "other"),
    [
        (
            "The upload handler never closes the file.",
            "File handle leaked on upload.",
            "Dates are parsed as UTC.",
        ),
        ("load_profile returns stale data.", "loadProfile serves old data.", "The banner is too wide."),
        ("Пароль хранится в открытом виде.", "Пароли хранятся открыто.", "Запрос выполняется медленно."),
        ("上传的文件没有检查大小。", "未限制上传文件大小。", "日期格式错误。"),
        ("接続が閉じられていません。", "エラー時に接続を閉じていない。", "変数名が分かりにくい。"),
        ("비밀번호가 평문으로 저장됩니다.", "비밀번호를 평문 저장함.", "쿼리 속도 느림."),
        ("पासवर्ड लॉग में लिखा जाता है", "लॉग में पासवर्ड दिखता है", "क्वेरी बहुत धीमी"),
        ("รหัสผ่านไม่ได้เข้ารหัส", "ควรเข้ารหัสรหัสผ่าน", "คิวรีทำงานนาน"),
        ("كلمة المرور مخزنة كنص عادي", "تخزين كلمة المرور بدون تشفير", "الاستعلام بطيء"),
    ],
)
def test_a_rewording_is_grouped_and_another_issue_is_not(first, reworded, other):
    assert groups_of(first, other, reworded) == [[0, 2], [1]]


@pytest.mark.parametrize("third", ["Injection.", "Poor naming."])
def test_another_issue_at_the_same_line_is_not_merged_in(third):
    findings = "No timeout on the config fetch.", "The fetch can hang without a timeout.", third
    assert groups_of(*((summary, "boot.py:12") for summary in findings)) == [[0, 1], [2]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("The result is not checked.", "a/io.py:3"), ("The result is not checked.", "b/io.py:3")),
        ("Add a retry around the upload.", "Remove the retry around the upload."),
        ("Missing licence header.", "Missing favicon."),
        (("The wrong total is returned.", "a.py:3"), ("Poor naming.", "a.py:3")),
        ("", "?!"),
    ],
)
def test_lookalikes_stay_apart(first, second):
    assert groups_of(first, second) == [[0], [1]]


def test_a_finding_without_a_place_does_not_bridge_two_files():
    groups = groups_of(("Slow parser.", "a.py"), "Slow parser, leaky socket.", ("Leaky socket.", "b.py"))
    assert not any({0, 2} <= set(group) for group in groups)


def test_a_shortened_path_is_the_same_file():
    assert groups_of(("Socket leak.", "src/net/io.py:3"), ("Leaks a socket.", "./io.py#L4")) == [[0, 1]]


def test_one_members_two_findings_are_two_issues():
    findings = [source("m/a", "The name is not validated."), source("m/a", "The age is not validated.")]
    assert group_locally(findings) == [[0], [1]]


@pytest.mark.parametrize(
    ("text", "path", "lines"),
    [
        ("src/app.py:10-12", "src/app.py", (10, 12)),
        ("`src/app.py:10:4`", "src/app.py", (10, 10)),
        ("app.go#L3-L9", "app.go", (3, 9)),
        ("in app.rs, lines 3–4", "app.rs", (3, 4)),
        ("src\\App.cs line 7", "src/App.cs", (7, 7)),
        ("app/(shop)/[id]/page.tsx:2", "app/(shop)/[id]/page.tsx", (2, 2)),
        ("Dockerfile:5", "Dockerfile", (5, 5)),
        ("main.zig:9-2", "main.zig", (9, 9)),
        ("line 4", None, (4, 4)),
        ("client.get", None, None),
        ("read/write path", None, None),
    ],
)
def test_locations_are_read_as_members_write_them(text, path, lines):
    place = parse_location(text)
    assert (place.path, place.lines) == (path, lines)


def test_no_location_is_an_empty_place():
    assert parse_location(None) == Place()


WORDS = ["add", "remove", "cache", "race", "lock", "user_id", "slow", "query", "库存", "\ud800"]
councils = st.lists(
    st.builds(
        source,
        member=st.sampled_from(["m/a", "m/b", "m/c", "m/d"]),
        summary=st.lists(st.sampled_from(WORDS), max_size=4).map(" ".join) | st.text(max_size=20),
        location=st.sampled_from([None, "a.py:1", "a.py:4", "b.py"]) | st.text(max_size=10),
        fix=st.sampled_from([None, *WORDS]),
    ),
    max_size=14,
)


@given(councils, st.randoms())
def test_every_finding_is_placed_once_whatever_the_order(sources, shuffler):
    order = shuffler.sample(range(len(sources)), len(sources))
    groups = group_locally(sources)
    shuffled = group_locally([sources[index] for index in order])
    assert sorted(index for group in groups for index in group) == list(range(len(sources)))
    assert sorted(sorted(order[index] for index in group) for group in shuffled) == groups


@given(councils.filter(bool), st.sampled_from(["m/a", "m/new"]))
def test_the_same_words_at_the_same_place_are_always_grouped(sources, member):
    copy = sources[0].model_copy(update={"member": member, "category": "other", "suggested_fix": "Else."})
    assert len(sources) in group_locally([*sources, copy])[0]


def test_the_largest_council_is_grouped_rightly():
    rng = random.Random(1)
    issues = [["".join(rng.choices("bcdfgjkmpqvwxz", k=6)) for _ in range(30)] for _ in range(50)]
    sources = [
        source(f"m/{member}", " ".join(rng.sample(words, 20)) + " in the handler" * 500)
        for words in issues
        for member in range(16)
    ]
    assert group_locally(sources) == [list(range(start, start + 16)) for start in range(0, 800, 16)]
