"""Checks in a real sandbox, and the turns that they take."""

import sys
from pathlib import Path

import pytest
import trio

from moot_sandbox.check_records import CheckRun, CheckSpec, SingleTests, TimeLimit
from moot_sandbox.checks import running, scheduling
from moot_sandbox.checks.detection import given_checks
from moot_sandbox.checks.running import run_check
from moot_sandbox.confinement.policy import Mechanism
from moot_sandbox.ecosystems.python import Python
from support.repos import write
from support.sandboxes import make_sandbox

SUITE = """
import subprocess, sys, pytest

class TestGroup:
    @pytest.mark.parametrize("n", [pytest.param(1, id=__file__), 2.5])
    def test_small(self, n):
        assert n < 2

@pytest.mark.xfail
def test_expected():
    assert False

def test_runs_pytest_itself():
    assert subprocess.run([sys.executable, "-m", "pytest", "second/test_b.py", "-k", "bad"]).returncode == 1
"""


async def check(folder, command, files=None, timeout_ms=120_000):
    env = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    sandbox = await make_sandbox("bubblewrap", folder, env=env)
    write(sandbox.cwd, files or {})
    return await run_check(given_checks([command])[0], sandbox, TimeLimit(total_ms=timeout_ms))


async def test_a_suite_that_asks_for_colours_gets_them_and_is_still_read(tmp_path):
    colours = "import os\ndef test_colours():\n    assert 'NO_COLOR' not in os.environ\n"
    files = {"test_a.py": f"{colours}def test_bad():\n    1 / 0\n"}

    run = await check(tmp_path, "FORCE_COLOR=1 python3 -m pytest", files)

    assert (run.tests.passed, run.tests.failed) == (["test_a.py::test_colours"], ["test_a.py::test_bad"])
    assert "ZeroDivisionError" in run.output_tail
    assert "\x1b" not in run.output_tail


@pytest.mark.needs("make")
async def test_single_results_come_from_every_pytest_behind_a_make_target(tmp_path):
    files = {
        "Makefile": "test:\n\t-python3 -m pytest -q first\n\t-python3 -m pytest -ra second -k good\n",
        "pytest.ini": "[pytest]\naddopts = -x\n",
        "first/test_a.py": SUITE,
        "first/test_0.py": "import local_settings\n",
        "first/test_1.py": "import pytest; pytest.skip(allow_module_level=True)\n",
        "second/test_b.py": "def test_good(): pass\ndef test_bad(): assert False\n",
    }

    run = await check(tmp_path, "make test", files)

    assert run.tests.passed == [
        "first/test_a.py::TestGroup::test_small[first/test_a.py]",
        "first/test_a.py::test_runs_pytest_itself",
        "second/test_b.py::test_good",
    ]
    assert run.tests.failed == ["first/test_0.py", "first/test_a.py::TestGroup::test_small[2.5]"]
    assert (run.tests.unloaded, run.tests.executed) == (["first/test_0.py"], 4)
    assert run.tests.skipped == ["first/test_1.py", "first/test_a.py::test_expected"]
    assert run.status == "fail"  # although make exits with 0
    assert run.missing == "ModuleNotFoundError: No module named 'local_settings'"


@pytest.mark.parametrize(("conftest", "found_no_test"), [("import os; os._exit(0)", True), ("", False)])
async def test_a_pytest_that_ends_without_a_word_executed_no_test(tmp_path, conftest, found_no_test):
    files = {"conftest.py": conftest, "test_a.py": "def test_a(): pass"}

    run = await check(tmp_path, "PYTEST_ADDOPTS= python3 -m pytest", files)

    assert run.found_no_test == found_no_test


@pytest.mark.parametrize(
    ("command", "timeout_ms", "status", "cause"),
    [
        ("true", 60_000, "pass", ""),
        ("echo why; exit 3", 60_000, "fail", "exit status 3"),
        ("no-such-tool", 60_000, "unavailable", "no-such-tool: not found"),
        ("sleep 600", 100, "timeout", "modes.arena.verifyTimeoutMs"),
        ("yes", 60_000, "fail", "output limit"),
    ],
)
async def test_how_a_check_ends(tmp_path, command, timeout_ms, status, cause):
    run = await check(tmp_path, command, timeout_ms=timeout_ms)

    assert run.status == status
    assert cause in run.cause


@pytest.mark.parametrize(("mechanism", "seconds"), [("bubblewrap", 2), ("landlock", 6), ("none", 6)])
async def test_checks_take_turns_and_go_singly_where_loopback_is_shared(
    autojump_clock, monkeypatch, mechanism, seconds
):
    monkeypatch.setattr(scheduling, "max_parallel_checks", lambda: 3)

    async def take_a_turn():
        async with scheduling.check_turn(Mechanism(name=mechanism, has_namespaces=mechanism == "bubblewrap")):
            await trio.sleep(1)

    async with trio.open_nursery() as nursery:
        for _ in range(6):
            nursery.start_soon(take_a_turn)

    assert trio.current_time() == seconds


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("sleep 600", "timeout"),
        ("for n in 1 2 3 4 5 6 7 8; do echo $n; sleep 0.25; done", "pass"),
        ("timeout 2 sh -c 'while :; do :; done'; true", "pass"),
    ],
)
async def test_a_check_is_stopped_early_only_if_it_neither_prints_nor_computes(tmp_path, command, status):
    sandbox = await make_sandbox("bubblewrap", tmp_path)

    run = await run_check(given_checks([command])[0], sandbox, TimeLimit(total_ms=60_000, idle_ms=1_000))

    assert (run.status, "made no progress" in run.cause) == (status, status == "timeout")
    assert (run.longest_idle_ms == 1_000) == (status == "timeout")


@pytest.mark.parametrize(
    ("status", "tests", "minutes", "idle_minutes", "limits"),
    [
        ("pass", None, 0, 0, (5, 2)),
        ("pass", None, 7, 6, (22, 18)),
        ("fail", SingleTests(failed=["a"]), 1, 0, (5, 2)),
        ("fail", SingleTests(passed=["a"], failed=["b.py"], unloaded=["b.py"]), 1, 0, (30, 2)),
        ("fail", None, 1, 0, (30, 2)),
        ("timeout", None, 10, 10, (60, 10)),
    ],
)
def test_a_patchs_limits_follow_from_the_base(status, tests, minutes, idle_minutes, limits):
    times = {"duration_ms": minutes * 60_000, "longest_idle_ms": idle_minutes * 60_000}
    base = CheckRun(spec=given_checks(["t"])[0], status=status, tests=tests, **times)

    limit = scheduling.limit_for_patch(base)

    assert (limit.total_ms / 60_000, limit.idle_ms / 60_000) == limits


async def test_progress_shows_neither_a_secret_nor_the_start_of_one(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "PROGRESS_SECONDS", 0.2)
    spec = CheckSpec(name="t", kind="test", command="printf 'key hunter2 and hunt'; sleep 1")
    sandbox, lines = await make_sandbox("none", tmp_path), []

    def hide(text):
        return text.replace("hunter2", "[hidden]")

    await run_check(spec, sandbox, TimeLimit(total_ms=60_000), hide=hide, on_progress=lines.append)

    assert lines[-1].endswith(": key [hidden] and")


GENERATED = """
import unittest

def case(number):
    class Even(unittest.TestCase):
        def test_even(self):
            "Divide ... and look at what is left."
            if number < 0:
                self.skipTest("negative")
            self.assertEqual(number % 2, 0, "it is not ok")

    return unittest.defaultTestLoader.loadTestsFromTestCase(Even)

class Named(unittest.TestCase):
    pass

setattr(Named, "test_1.5 a-b", lambda self: None)
setattr(Named, "test_2.5 a-b", lambda self: self.fail())

def load_tests(loader, tests, pattern):
    return unittest.TestSuite([tests, *map(case, (2, -1, 4, 5))])
"""


async def test_generated_unittest_tests_are_named_and_keep_their_names_when_run_alone(tmp_path):
    even, command = "test_a.case.<locals>.Even.test_even", "python3 -m unittest discover -v"

    run = await check(tmp_path, command, {"test_a.py": GENERATED})
    narrowed = Python().select_named_tests(run.spec, [f"{even} (4)"])
    alone = await check(tmp_path, narrowed)

    assert run.tests.passed == ["test_a.Named.test_1.5 a-b", even, f"{even} (3)"]
    assert run.tests.failed == ["test_a.Named.test_2.5 a-b", f"{even} (4)"]
    assert run.tests.skipped == [f"{even} (2)"]
    assert (alone.tests.passed, alone.tests.failed) == ([even, f"{even} (3)"], [f"{even} (4)"])


TALKATIVE = """
import sys, unittest

class Cases(unittest.TestCase):
    def test_a(self):
        print("\\nERROR: test server is down (retrying)", file=sys.stderr)

    @unittest.skip("todo ... later")
    def test_b(self):
        "Has a docstring."

    def test_c(self):
        print("\\n" + "=" * 70, file=sys.stderr)
        self.skipTest("no")

class Later(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        print("testing with backend (sqlite)", file=sys.stderr)

    def test_d(self):
        pass
"""


async def test_what_a_unittest_test_prints_is_not_taken_for_a_result(tmp_path):
    run = await check(tmp_path, "python3 -m unittest discover -v", {"test_a.py": TALKATIVE})

    assert (run.status, run.tests.passed) == ("pass", ["test_a.Cases.test_a", "test_a.Later.test_d"])
    assert run.tests.skipped == ["test_a.Cases.test_b", "test_a.Cases.test_c"]
