"""New tests that were skipped or never collected."""

import pytest

from moot_actors.arena.implement.jobs import CommitChecks
from moot_actors.arena.implement.patches.describing import PatchReader
from moot_actors.arena.implement.verification.unrun_tests import unrun_tests
from moot_sandbox.check_records import CheckRun, CheckSpec, Overlay, SingleTests
from moot_sandbox.checks.detection import declared_tests
from support.arenas import FIX, by_name, calc_repo, run_arena

OLD, NEW = b"def test_old(): pass\n", b"def test_new(): pass\n"
ADDS = {"tests/test_a.py": OLD, "tests/test_b.py": NEW}


@pytest.mark.parametrize(
    ("path", "source", "names"),
    [
        (
            "tests/test_a.py",
            "@pytest.fixture\ndef test_client(): pass\nclass TestA:\n  async def test_a(self):\n"
            "    def test_inner(): pass\nTEXT = '''\ndef test_quoted(): pass'''\n",
            ["test_a"],
        ),
        ("tests/fixtures/test_sample.py", "def test_a(): pass", []),
        ("a.test.ts", "it.skip('adds', f); // it('no', f)\ntest(`for ${x}`, f); /a/.test('s')", ["adds"]),
        ("a_test.go", "package a\nfunc TestA(t *testing.T) {}\nfunc TestMain(m *testing.M) {}\n", ["TestA"]),
        ("src/lib.rs", "#[test]\n#[ignore]\nfn slow() {}\n// #[test] fn no() {}\nfn helper() {}", ["slow"]),
    ],
)
def test_declared_tests(path, source, names):
    assert list(declared_tests(path, source.encode())) == names


def report(tests):
    spec = CheckSpec(name="test", kind="test", command="test")
    return CommitChecks(runs=[CheckRun(spec=spec, status="pass", tests=tests and SingleTests(**tests))])


def unrun(files, before, after, hidden=None):
    base = {"tests/test_a.py": OLD}
    counts = {path: (1, 1) for path in {*base, *files} if base.get(path) != files.get(path)}
    patch = PatchReader(counts, base, files, "").describe("c", "t", "b")
    return unrun_tests(patch, report(before), report(after), hidden)


@pytest.mark.parametrize(
    ("files", "before", "after", "names"),
    [
        (ADDS, {"passed": ["a::test_old"]}, {"passed": ["a::test_old", "b::test_new[1]"]}, []),
        (ADDS, {"passed": ["a::test_old"]}, {"passed": ["a::test_old", "b::test_newer"]}, ["test_new"]),
        (ADDS, {"passed": ["c::test_new"]}, {"passed": ["c::test_new"]}, ["test_new"]),
        (ADDS, {"unnamed_passes": 1}, {"unnamed_passes": 2}, []),
        (ADDS, {"unnamed_passes": 1}, {"unnamed_passes": 1}, ["test_new"]),
        (ADDS, None, None, []),
        ({"tests/test_a.py": NEW}, {"unnamed_passes": 1}, {"unnamed_passes": 1}, []),
        ({"tests/test_moved.py": OLD}, {"skipped": ["a::test_old"]}, {"skipped": ["moved::test_old"]}, []),
        ({"tests/test_a.py": OLD, "tests/B.java": b"x"}, {"skipped": ["A"]}, {"skipped": ["A", "B"]}, ["B"]),
    ],
)
def test_unrun_tests(files, before, after, names):
    assert unrun(files, before, after) == names


def test_a_file_that_acceptance_tests_replace_is_not_expected_to_run():
    hidden = Overlay(source="s", paths=["tests/test_b.py"])

    assert unrun(ADDS, {"passed": ["a"]}, {"passed": ["a"], "skipped": ["secret"]}, hidden) == []


async def test_only_the_patch_whose_new_test_ran_is_accepted(tmp_path):
    def writes(path, first_line):
        return f"{FIX}; printf '{first_line}\\ndef test_new():\\n    assert True\\n' > {path}"

    contestants = {
        "skips": writes("tests/test_new.py", 'import pytest; pytest.importorskip("absent")'),
        "misnamed": writes("tests/new_checks.py", ""),
        "runs": writes("tests/test_new.py", ""),
    }

    result = await run_arena(
        calc_repo(tmp_path), contestants, config={"patchJudge": False, "repairRounds": 0}
    )

    assert (result.winner, result.decision) == ("runs/x", "accepted")
    for name in ("skips", "misnamed"):
        assert by_name(result)[name].decision == "needs_review"
        assert by_name(result)[name].decision_reasons == [
            "its new tests were skipped or never collected: test_new"
        ]


async def test_among_patches_that_need_review_one_whose_tests_ran_wins(tmp_path):
    repo = calc_repo(tmp_path, **{"calc.py": "add = lambda a, b: a + b\ndouble = lambda a: 2 * a\n"})
    test = "echo 'def test_new(): pass' > tests/{}.py"
    # The larger patch would otherwise lose.
    contestants = {
        "misnamed": test.format("new"),
        "runs": test.format("test_new") + "; seq 200 > tests/numbers.txt",
    }

    result = await run_arena(
        repo, contestants, task="Add a test.", config={"patchJudge": False, "repairRounds": 0}
    )

    assert [each.decision for each in result.contestants] == ["needs_review", "needs_review"]
    assert result.winner == "runs/x"
