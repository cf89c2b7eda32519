"""A rival's new tests, with runners that name only their failures or that stop at the first one."""

import pytest

from moot_actors.arena.implement.verification.cross_tests import cross_result, fail_to_pass_tests
from support.fake_executor import BASE, exited, make_patch, ran, report
from support.stages import Stage, prompt

FILE = "a.test.js"
FAILS = {"failed": "new"}
DOES_NOT_LOAD = {"failed": FILE, "unloaded": [FILE]}


@pytest.mark.parametrize(
    ("on_base", "on_rival", "passed"),
    [
        (FAILS, {}, True),
        (FAILS, FAILS, False),
        (FAILS, DOES_NOT_LOAD, False),
        pytest.param(FAILS, {"failed": "old"}, True, id="an old test that the rival changed"),
        (DOES_NOT_LOAD, {}, True),
        pytest.param(DOES_NOT_LOAD, FAILS, False, id="a test that had no name on the base"),
    ],
)
def test_only_the_authors_new_tests_count_against_a_rival(on_base, on_rival, passed):
    def run(**failures):
        return report(ran(unnamed_passes=3, **failures))

    tests = fail_to_pass_tests("a", make_patch("a", edits=[FILE]), run(), run(), run(**on_base))

    assert cross_result(tests, run(), run(**on_rival)).passed is passed


def test_the_whole_check_decides_if_the_authors_tests_crash_the_runner_on_the_base():
    green, crashed = report(ran(unnamed_passes=3)), report(exited("fail"))

    tests = fail_to_pass_tests("a", make_patch("a", edits=[FILE]), green, green, crashed)

    assert [cross_result(tests, green, rival).passed for rival in (green, crashed)] == [True, False]


def test_a_new_test_behind_a_known_failure_has_not_failed_on_the_base():
    stopped = report(ran("", "old"))

    assert not fail_to_pass_tests(
        "a", make_patch("a", edits=[FILE]), stopped, report(ran("old new")), stopped
    )


@pytest.mark.parametrize("seats", ["ab", "abc"], ids=["one author a run", "a batch"])
@pytest.mark.parametrize("passes_alone", [True, False])
async def test_a_rivals_test_that_the_runner_never_reached_is_run_alone(seats, passes_alone, autojump_clock):
    def checking(job):
        """On `a`, the runner stops at an old test in the file of each rival."""
        files = {
            path: overlay.source
            for overlay in job.overlays
            if overlay.source != BASE
            for path in (*overlay.paths, *overlay.copies.values())
        }
        if not job.overlays and job.commit != BASE:
            files = {f"test_{job.commit}.py": job.commit}
        new = " ".join(f"{path}::test_new" for path in files)
        if job.commit == BASE:
            return report(ran("old", new))
        rivals = [path for path, author in files.items() if author != job.commit]
        if job.commit != "a" or not rivals:
            return report(ran(f"old {new}"))
        if job.rerun and job.rerun.alone and job.rerun.tests[0].endswith("test_new"):
            return report(ran(new) if passes_alone else ran("", new))
        own = " ".join(f"{path}::test_new" for path in files if path not in rivals)
        return report(ran(own, f"{rivals[0]}::test_old"))

    patches = {seat: make_patch(seat, adds=[f"test_{seat}.py"]) for seat in seats}
    stage = Stage(prompt(*seats), checking, patches=patches)

    entry = (await stage.play()).places["a"]

    assert [result.passed for result in entry.cross_tests] == [passes_alone] * (len(seats) - 1)


def test_a_timeout_on_the_base_with_no_results_shows_no_fix():
    green = report(ran(unnamed_passes=3))

    assert not fail_to_pass_tests("a", make_patch("a", edits=[FILE]), green, green, report(exited("timeout")))
