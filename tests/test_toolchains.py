"""A test whose toolchain is incomplete skips with the reason, and fails in CI."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.toolchains import skip_without


def put_on_path(folder, monkeypatch, **programs):
    for name, script in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))


@pytest.mark.parametrize(
    ("toolchain", "programs", "reason"),
    [
        ("maven", {"mvn": "true", "java": "true"}, "a JDK"),
        ("maven", {"mvn": "true", "java": "true", "javac": "true", "ls": "exit 2"}, "maven-resources-plugin"),
        ("cargo", {"cargo": "echo 'rustup has no default toolchain'; exit 1"}, "needs cargo"),
        ("gcc", {"gcc": 'test "$1" = --version'}, "headers"),
        ("redis", {"redis-server": "true"}, "redis-cli"),
    ],
)
def test_the_missing_part_is_named(tmp_path, monkeypatch, toolchain, programs, reason):
    put_on_path(tmp_path, monkeypatch, **programs)
    with pytest.raises(pytest.skip.Exception, match=reason):
        skip_without(toolchain)


@pytest.mark.parametrize(("in_ci", "outcome"), [("", "1 skipped"), ("1", "1 error")])
def test_a_marked_test_skips_except_in_ci(tmp_path, in_ci, outcome):
    (tmp_path / "test_it.py").write_text(
        "import pytest, support.toolchains\n"
        "support.toolchains.TOOLCHAINS['half'] = {'a compiler': 'true', 'its plugins': 'false'}\n"
        "@pytest.mark.needs('half')\n"
        "def test_it(): pass\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-rs", "-p", "conftest", f"--basetemp={tmp_path}/temp"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parent), "MOOT_TEST_NO_SKIPS": in_ci},
        capture_output=True,
        text=True,
    )
    assert "needs its plugins" in done.stdout
    assert outcome in done.stdout
