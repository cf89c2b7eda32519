"""Time limits that follow from the baseline, with minutes scaled down to fractions of a second."""

import pytest

import moot
from moot_sandbox.check_records import TimeLimit
from moot_sandbox.checks import running, scheduling
from support.arenas import FIX, by_name, calc_repo, run_arena, verdicts

PLAIN = {"patchJudge": False, "repairRounds": 0}


@pytest.fixture
def short_minutes(monkeypatch):
    monkeypatch.setattr(scheduling, "MINUTE_MS", 500)
    monkeypatch.setattr(scheduling, "MIN_PATCH_LIMIT", TimeLimit(total_ms=500, idle_ms=60_000))
    monkeypatch.setattr(running, "PROGRESS_SECONDS", 0.4)


async def test_a_slow_suite_needs_no_setting_and_a_patch_that_hangs_is_stopped(tmp_path, short_minutes):
    suite = "echo half way; sleep 3; if [ -e hang ]; then while :; do echo again; sleep 0.1; done; fi"
    # Without the suite's time added to it, the first would miss its deadline.
    contestants = {"fix": f"sleep 5; {FIX}", "hangs": f"{FIX}; touch hang"}
    config, events = {**PLAIN, "implementTimeoutMs": 4_800}, []

    result = await run_arena(
        calc_repo(tmp_path), contestants, verify=[suite], config=config, on_event=events.append
    )

    assert verdicts(result) == {"fix": "pass", "hangs": "fail"}
    (stopped,) = by_name(result)["hangs"].checks
    assert (stopped.status, "verifyTimeoutMs" in stopped.detail) == ("timeout", True)
    assert any(str(getattr(event, "detail", "")).endswith(": half way") for event in events)


async def test_reruns_of_a_slow_baseline_are_announced(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "PROGRESS_SECONDS", 0.05)
    events = []

    await run_arena(calc_repo(tmp_path), {"a": "true", "b": "true"}, config=PLAIN, on_event=events.append)

    details = [getattr(event, "detail", None) for event in events]
    assert "pytest had 1 failure, so those tests are run again" in details


async def test_a_timeout_on_the_base_is_not_blamed_on_failing_tests(tmp_path):
    config = {**PLAIN, "verifyTimeoutMs": 300}

    result = await run_arena(calc_repo(tmp_path), {"a": FIX, "b": FIX}, verify=["sleep 600"], config=config)

    report = moot.render(result)
    assert (result.winner, "timed out on the base commit" in report) == (None, True)
    assert "allow-known-failures" not in report
    assert "as on the base" not in report
