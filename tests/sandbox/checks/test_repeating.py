"""Selecting single tests, with the real runners."""

import os
import subprocess
import sys

import pytest

from moot_sandbox.check_records import CheckSpec, Rerun
from moot_sandbox.checks.output import read_single_tests
from moot_sandbox.checks.repeating import MAX_BATCH_MS, is_complete, repeat, uncached
from support.fake_executor import exited, ran

GO = {
    "go.mod": "module example.test/m\n",
    "m_test.go": 'package m\nimport "testing"\nfunc TestA(*testing.T) {}\nfunc TestAB(*testing.T) {}\n',
}
RUST = {
    "Cargo.toml": '[package]\nname = "m"\nversion = "0.1.0"\n[lib]\ndoctest = false\n',
    "src/lib.rs": "#[test]\nfn a() {}\n#[test]\nfn ab() {}\n",
}
UNITTEST = {
    "test_m.py": "import unittest\nclass T(unittest.TestCase):\n def test_a(_): pass\n def test_b(_): pass\n"
}


@pytest.mark.parametrize(
    ("files", "command", "test"),
    [
        (UNITTEST, f"{sys.executable} -m unittest discover -v", "test_m.T.test_a"),
        pytest.param(GO, "go test -v ./...", "example.test/m.TestA", marks=pytest.mark.needs("go")),
        pytest.param(RUST, "cargo test --offline", "a", marks=pytest.mark.needs("cargo")),
    ],
)
async def test_one_test_runs_alone_each_time(files, command, test, tmp_path):
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    spec = CheckSpec(name="tests", kind="test", command=command)

    def run(narrowed):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        output = subprocess.run(["sh", "-c", uncached(narrowed)], cwd=tmp_path, env=os.environ, **streams)
        assert b"(cached)" not in output.stdout
        return exited("pass", tests=read_single_tests(output.stdout.decode(), command=command))

    async def run_command(narrowed):
        return run(narrowed)

    runs = await repeat(spec, Rerun(tests=[test], alone=True, times=2), run_command)

    assert [run.tests.passed for run in runs] == [[test], [test]]


def test_a_batch_of_a_slow_suite_ends_after_two_runs():
    rerun = Rerun(tests=[], alone=False, times=8)
    slow = ran("a").model_copy(update={"duration_ms": MAX_BATCH_MS + 1})

    assert [is_complete(rerun, [slow] * runs) for runs in (1, 2)] == [False, True]
    assert not is_complete(rerun, [ran("a")] * 7)
