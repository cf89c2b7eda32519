"""Which baselines let no patch land."""

import pytest

from moot_actors.arena.implement.verification.red_base import why_task_cannot_land
from moot_actors.arena.policy import VerificationPolicy
from support.fake_executor import LINT, exited, ran, report

FAILING = ran("test_sum", "tests/test_dates.py::test_leap_year")
FEATURE = "Add a tip to the invoice, with a test."


def why(run, task=FEATURE, import_doubt=None, **options):
    return why_task_cannot_land(task, report(run, import_doubt=import_doubt), VerificationPolicy(**options))


@pytest.mark.parametrize(
    ("run", "options", "remedy"),
    [
        (exited("timeout"), {"allow_known_failures": True}, "verifyTimeoutMs"),
        (exited("fail"), {}, "without naming a test"),
        (FAILING, {"patch_judge": False}, "--allow-known-failures"),
        (exited("unavailable", LINT), {"require_fix": True}, "no check can start"),
        (ran("a"), {"import_doubt": "It is installed elsewhere."}, "installed elsewhere"),
    ],
)
def test_the_refusal_says_what_to_change(run, options, remedy):
    assert remedy in why(run, **options)


@pytest.mark.parametrize(
    ("run", "options"),
    [
        (ran("a"), {}),
        (FAILING, {}),
        (FAILING, {"patch_judge": False, "allow_known_failures": True}),
        (FAILING.model_copy(update={"required": FAILING.failed_tests}), {"patch_judge": False}),
        (exited("fail", required=[]), {}),
        (exited("fail"), {"require_fix": True}),
        (exited("fail", LINT), {}),
        (ran().model_copy(update={"status": "fail"}), {}),
    ],
)
def test_a_baseline_on_which_a_patch_can_land(run, options):
    assert why(run, **options) is None


@pytest.mark.parametrize(
    "task", ["Fix the suite", "Make the tests pass", "Handle leap years", "Schaltjahre in calendar.py"]
)
def test_a_task_that_may_be_about_the_failure_runs(task):
    failing = FAILING.model_copy(update={"output_tail": "src/calendar.py:3: ValueError"})

    assert why(failing, task, patch_judge=False) is None


def test_a_hidden_test_is_not_named():
    run = ran("a", "old hidden").model_copy(update={"required": ["hidden"]})

    assert "base commit (old)," in why(run, patch_judge=False)
