"""One entry in the registry is all that an ecosystem needs, and a council loads none of them."""

import json
import re
import subprocess
import sys

from moot.scripted.server import ScriptedProvider
from moot_sandbox.ecosystems.registry import any_pattern
from support.models import review
from support.product import run_moot, write_config
from support.repos import make_repo, write

# The tables are joined on import, so the entry is added in a process of its own.
WITH_A_NEW_ECOSYSTEM = r"""
import json, re, sys
from moot_sandbox.check_records import CheckSpec, SingleTests
from moot_sandbox.ecosystems import registry
from moot_sandbox.ecosystems.base import Ecosystem
from moot_sandbox.ecosystems.tables import Layout, ManagedFolder, OutputPatterns, Toolchain

class Mill(Ecosystem):
    layout = Layout(
        manifests=["build.mill"], tests=[r"Test\.scala$"], check_config=["build.mill"],
        caches=["*.lastUpdated"]
    )
    messages = OutputPatterns(cannot_start=[r"\[ERROR\] Unknown lifecycle phase.*"])
    toolchain = Toolchain(folders=[ManagedFolder("MILL", ".mill", ["repository"])])

    def detect_checks(self, files):
        if "build.mill" in files:
            yield CheckSpec(name="mill", kind="test", command="mill test")

    def read_tests(self, output, command):
        yield SingleTests(failed=re.findall(r"(\S+) <<< FAILURE", output))

registry.ECOSYSTEMS += (Mill(),)

from moot_sandbox.checks import detection, output, paths
from moot_sandbox.ecosystems.toolchains import toolchains
from moot_sandbox.workspace.dependencies import is_worth_naming

print(json.dumps([
    [check.command for check in detection.detect_checks({"api/build.mill": b""}, "api")],
    [paths.role_of(path, {}, {}, frozenset()) for path in ("SumTest.scala", "build.mill", "Sum.scala")],
    output.read_single_tests("adds <<< FAILURE").failed,
    bool(output.why_not_started(1, "[ERROR] Unknown lifecycle phase 'x'")),
    is_worth_naming("a.lastUpdated"),
    [str(m.source) for m in toolchains({"HOME": sys.argv[1]}).mounts if ".mill" in m.source.parts],
]))
"""


def test_a_new_ecosystem_reaches_checks_worktrees_and_the_sandbox(tmp_path):
    write(tmp_path, {".mill/repository/a.jar": "", ".mill/settings.xml": "a login"})

    printed = subprocess.check_output([sys.executable, "-c", WITH_A_NEW_ECOSYSTEM, tmp_path])

    assert json.loads(printed) == [
        ["cd ./api/ && mill test"],
        ["test", "check_config", "source"],
        ["adds"],
        True,
        False,
        [f"{tmp_path}/.mill/repository"],
    ]


def test_a_table_that_no_ecosystem_fills_matches_nothing():
    assert re.search(any_pattern(lambda ecosystem: ()), "anything") is None


def test_a_council_imports_no_ecosystem(tmp_path, monkeypatch):
    repo = make_repo(tmp_path / "repo", {"app.py": "before\n"})
    write(repo, {"app.py": "after\n"})
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")

    with ScriptedProvider(lambda request: review()) as server:
        config = write_config(tmp_path / "config.json", server)
        done = run_moot("council", "Safe?", "--diff", "--yes", "--config", config, cwd=repo)

    assert done.returncode == 0, done.stderr[-2000:]
    imported = re.findall(r"\bmoot_sandbox\.(\w+)", done.stderr)
    assert "git" in imported
    assert "ecosystems" not in imported
