"""Reruns of tests whose outcome differs from the baseline's, with scripted outcomes."""

import time
from collections import Counter

import pytest
import trio

from moot_actors.arena.implement import flaky_memory
from moot_actors.arena.implement.flaky_memory import FlakyMemory
from moot_sandbox.check_records import Overlay
from support.fake_executor import BASE, TESTS, exited, make_patch, ran, report
from support.stages import Stage, examination, prompt

TEST, OTHER = "test_a.py::test_it", "test_a.py::test_other"


class Suite:
    """Each script is one test's outcomes in turn, `F` for a failure. Its last word repeats for ever."""

    def __init__(self, base, patch, base_alone=None, patch_alone=None):
        self.scripts = {
            (BASE, False): base,
            (BASE, True): base_alone or base.split()[-1],
            ("a", False): patch,
            ("a", True): patch_alone or patch.split()[-1],
        }
        self.runs = Counter()

    def fails(self, job):
        key = job.commit, bool(job.rerun and job.rerun.alone)
        start, _, loop = self.scripts[key].rpartition(" ")
        self.runs[key] += 1
        return (start + loop * self.runs[key])[self.runs[key] - 1] == "F"

    def __call__(self, job):
        return report(ran(OTHER, TEST) if self.fails(job) else ran(f"{OTHER} {TEST}"))


async def play(suite, memory=None, **options):
    stage = Stage(prompt("a"), suite, **options)
    stage.executor.flaky_memory = memory
    return (await stage.play()).places["a"]


@pytest.fixture
def memory(tmp_path):
    return FlakyMemory(tmp_path / "flaky.json")


@pytest.mark.parametrize(
    ("scripts", "verification", "evidence"),
    [
        pytest.param((". ..F.", "F .F.."), "pass", "no_regression", id="flaky on both trees"),
        pytest.param(("F .", "."), "pass", "no_regression", id="the base failed in the baseline only"),
        pytest.param(("F FFF.", "."), "pass", "no_regression", id="the base fails often"),
        pytest.param(("F .F..", "F .F.."), "pass", "no_regression", id="both failed by chance"),
        pytest.param((".", "F ."), "pass", "no_regression", id="one failure that never comes back"),
        pytest.param(("F", "."), "pass", "fixed", id="a fix"),
        pytest.param(("F", ".", "."), "pass", "fixed", id="a fix of an order dependence"),
        pytest.param(("F", ".", "F", "F"), "pass", "fixed", id="a fix of a test that cannot run alone"),
        pytest.param(("F .", ".", "F", "F"), "pass", "no_regression", id="a flaky one that cannot run alone"),
        pytest.param(("F", ". F."), "fail", None, id="a fix that works some of the time"),
        pytest.param((".", "F"), "fail", None, id="a steady test is broken"),
        pytest.param((".", "F .......F"), "fail", None, id="a steady test is made flaky"),
        pytest.param(("F .F..", "F"), "fail", None, id="a flaky test is broken"),
        pytest.param((".", "F", ".", "."), "fail", None, id="broken in the suite only"),
        pytest.param((".", "F .F", ".", "."), "fail", None, id="made flaky in the suite only"),
        pytest.param(("F .F..", "F", None, ".F.."), "fail", None, id="a flaky one, broken in the suite only"),
    ],
)
async def test_only_a_real_difference_decides(scripts, verification, evidence, autojump_clock):
    entry = await play(Suite(*scripts))

    assert (entry.verification, entry.evidence) == (verification, evidence)


@pytest.mark.parametrize(("on_b", "verification"), [("F.F .", "pass"), ("F", "fail")])
async def test_what_one_patch_saw_on_the_base_counts_for_the_next(on_b, verification, autojump_clock):
    suite = Suite(".", ".", base_alone=".F .")  # The base fails only in its first batch of reruns.
    suite.scripts |= {("b", False): on_b, ("b", True): on_b}

    def checking(job):  # With other failures than b's, so that the two do not share their jobs on the base.
        return report(ran("", f"{OTHER} {TEST}")) if job.commit == "a" and not job.rerun else suite(job)

    stage = Stage(prompt("a", "b"), checking)
    check = stage.executor.check

    async def b_comes_later(job):
        await trio.sleep(60 if job.commit == "b" else 0)
        return await check(job)

    stage.executor.check = b_comes_later

    assert (await stage.play()).places["b"].verification == verification


@pytest.mark.parametrize("patch", ["F", "F ...F"])
async def test_a_remembered_flaky_test_is_no_excuse(patch, memory, autojump_clock):
    memory.add([TEST])

    assert (await play(Suite(".", patch), memory)).checks[0].broke == [TEST]


async def test_a_test_that_has_begun_to_fail_on_the_base_is_a_known_failure(autojump_clock):
    entry = await play(Suite(". F", "F"), allow_known_failures=True)

    assert (entry.verification, entry.checks[0].broke) == ("pass", [])


@pytest.mark.parametrize(("scripts", "alone"), [((".", "."), 0), (("F", "."), 9), ((".", "F"), 8)])
async def test_a_steady_suite_runs_once_on_each_tree(scripts, alone, autojump_clock):
    await play(suite := Suite(*scripts))

    assert (suite.runs[BASE, False], suite.runs["a", False]) == (1, 1)
    assert suite.runs[BASE, True] + suite.runs["a", True] == alone


@pytest.mark.parametrize(("base", "evidence"), [("F", "fixed"), ("FF .", "no_regression")])
async def test_a_check_that_names_no_tests_is_rerun_whole(base, evidence, autojump_clock):
    suite = Suite(base, ".")

    entry = await play(lambda job: report(exited("fail" if suite.fails(job) else "pass")))

    assert entry.evidence == evidence


@pytest.mark.parametrize(("minutes", "runs"), [(5, 1 + 2 + 2), (0, 1 + 4 + 8 + 16 + 32)])
async def test_a_slow_check_that_stays_in_doubt_fails_after_two_rounds(minutes, runs, autojump_clock):
    suite = Suite(".", "F.F .")

    def checking(job):
        return report(exited("fail" if suite.fails(job) else "pass", duration_ms=minutes * 60_000))

    entry = await play(checking)

    assert (entry.verification, suite.runs["a", False]) == ("fail", runs)


async def test_a_slow_check_that_fails_on_the_base_too_gets_more_rounds(autojump_clock):
    suite = Suite(". F.", "FFFFF .")

    def checking(job):
        return report(exited("fail" if suite.fails(job) else "pass", duration_ms=300_000))

    assert (await play(checking)).verification == "pass"


@pytest.mark.parametrize(
    ("on_base", "options", "evidence"),
    [
        ("F", {}, "tested"),
        ("FFFFF .", {}, "no_regression"),
        ("FFFFF .", {"examiner": "right", "require_fix": True}, "no_regression"),
        ("FF .", {"examiner": "right"}, "tested"),
        ("F .", {"examiner": "right"}, "no_regression"),
    ],
)
async def test_a_new_test_must_fail_on_the_base_again_and_more_often_if_that_can_decide(
    on_base, options, evidence, autojump_clock
):
    suite = Suite(on_base, ".", base_alone=on_base[1:])
    if "examiner" in options:
        options = {**options, "examiner": examination(options["examiner"])}

    def checking(job):
        return report(ran(OTHER)) if job.commit == BASE and not job.overlays else suite(job)

    entry = await play(checking, patches={"a": make_patch("a", adds=["test_a.py"])}, **options)

    assert entry.evidence == evidence


@pytest.mark.parametrize(
    ("scripts", "remembered"),
    [(("F .", "."), [TEST]), ((". .F", "F .F"), [TEST]), ((".", "F .F"), []), (("F", "."), [])],
)
async def test_only_flakiness_on_the_base_is_remembered(scripts, remembered, memory, autojump_clock):
    await play(Suite(*scripts), memory)

    assert list(memory.recall().last_seen) == remembered


@pytest.mark.parametrize("scripts", [("F .", "."), (". .F", "F .F")])
async def test_a_hidden_test_is_never_remembered(scripts, memory, autojump_clock):
    suite = Suite(*scripts)

    def checking(job):
        return suite(job) if job.policy.acceptance else report(ran(OTHER))

    entry = await play(checking, memory, acceptance=Overlay(source="hidden", paths=["test_a.py"]))

    assert (entry.verification, memory.recall().last_seen) == ("pass", {})


async def test_a_hidden_test_that_has_begun_to_fail_on_the_base_is_not_excused_or_named(autojump_clock):
    suite = Suite(". F", "F")

    def checking(job):
        return suite(job) if job.policy.acceptance else report(ran(OTHER))

    hidden = Overlay(source="hidden", paths=["test_a.py"])
    stage = await Stage(prompt("a"), checking, acceptance=hidden, examiner=examination()).play()

    assert (stage.result.decision, stage.asked("examination")) == ("rejected", [])


def test_a_test_is_forgotten_after_a_month_and_a_damaged_file_is_replaced(memory, monkeypatch):
    memory.file.write_text("{")
    memory.add([TEST])
    assert list(memory.recall().last_seen) == [TEST]

    later = time.time() + flaky_memory.KEPT_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert memory.recall().last_seen == {}


@pytest.mark.parametrize(("require_fix", "seconds"), [(False, 36), (True, 300)])
async def test_new_tests_that_hang_on_the_base_are_stopped_early_unless_they_can_decide(
    require_fix, seconds, autojump_clock
):
    limits = []

    def checking(job):
        if job.commit == BASE and job.overlays:
            limits.append(job.limit_of(TESTS.name).total_ms)
            return report(exited("timeout"))
        passing = OTHER if job.commit == BASE else f"{OTHER} {TEST}"
        return report(ran(passing).model_copy(update={"duration_ms": 2_000}))

    patches = {"a": make_patch("a", adds=["test_a.py"])}
    options = {"examiner": examination(), "derives_limits": True, "require_fix": require_fix}
    entry = await play(checking, patches=patches, **options)

    assert (entry.evidence, limits) == ("tested", [seconds * 1000])
