"""A rival's new tests, with a runner that names only its failures, as Jest and Vitest do."""

import pytest

from moot_actors.arena.implement.verification.cross_tests import cross_result, fail_to_pass_tests
from support.fake_executor import exited, make_patch, ran, report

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
