"""Selecting single tests, with the real runners."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from moot_sandbox.check_records import CheckSpec, Rerun, TimeLimit
from moot_sandbox.checks.bailing import with_bailing_marked
from moot_sandbox.checks.output import read_single_tests
from moot_sandbox.checks.repeating import MAX_BATCH_MS, can_run_alone, is_complete, repeat, uncached
from moot_sandbox.checks.running import run_check
from moot_sandbox.confinement.policy import Grant, Mount
from support.fake_executor import exited, ran
from support.repos import write
from support.sandboxes import make_sandbox
from support.toolchains import JS_RUNNERS

LIMIT = TimeLimit(total_ms=300_000)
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

    runs = await repeat(spec, Rerun(tests=[test], alone=True, times=2), LIMIT, run_command)

    assert [run.tests.passed for run in runs] == [[test], [test]]


# The odd title fails in the first run and passes in the second, and so on. Each test logs that it ran.
JS_SUITE = r"""
const log = (name) => { fs.appendFileSync("ran", name); return fs.readFileSync("ran", "utf8") };
describe("a > b", () => {
  it("is (odd|even) $1 \\d #2; go test", () => {
    if (log("m").split("m").length % 2 == 0) throw Error("odd");
  });
  it("is another", () => { log("o") });
});
"""
COMMON_JS = {"test/a.test.js": f'const fs = require("fs");{JS_SUITE}'}
NODE_TEST = {
    "test/a.test.js": f'const fs = require("fs"), {{ describe, it }} = require("node:test");{JS_SUITE}'
}
VITEST = {"test/a.test.mjs": f'import fs from "fs"; import {{ describe, it }} from "vitest";{JS_SUITE}'}
# Like `ts-scripts`, it takes no arguments for the runner, and starts it by its path.
WRAPPER = {
    "wrapper.js": 'process.exit(require("child_process").spawnSync(process.execPath, '
    '["node_modules/vitest/vitest.mjs", "run", "--passWithNoTests"], { stdio: "inherit" }).status)'
}
JS_TESTS = CheckSpec(name="npm test", kind="test", command="npm run test")


async def js_project(folder, files, script):
    env = {"PATH": os.environ["PATH"]}
    sandbox = (await make_sandbox("bubblewrap", folder, env=env)).granted(Grant((Mount(JS_RUNNERS, "read"),)))
    scripts = {"pretest": "printf b >> ran", "test": script}
    write(sandbox.cwd, files | {"package.json": json.dumps({"scripts": scripts})})
    (sandbox.cwd / "node_modules").mkdir()
    for name in (".bin", "vitest"):
        (sandbox.cwd / "node_modules" / name).symlink_to(JS_RUNNERS / name)
    return sandbox


async def rerun_alone(sandbox, tests, times, limit=LIMIT):
    def run_command(command):
        return run_check(JS_TESTS, sandbox, LIMIT, uncached(command))

    return await repeat(JS_TESTS, Rerun(tests=tests, alone=True, times=times), limit, run_command)


def with_runners(files, script):
    return pytest.param(files, script, marks=pytest.mark.needs("js_runners"), id=script)


@pytest.mark.needs("bubblewrap")
@pytest.mark.parametrize(
    ("files", "script"),
    [
        with_runners(VITEST | WRAPPER, "node wrapper.js && true"),
        with_runners(COMMON_JS, "NODE_OPTIONS=--no-warnings jest"),
        with_runners(COMMON_JS | {"other/a.js": "it('x', () => {})"}, "mocha other && mocha test"),
        with_runners(NODE_TEST, "node --test"),
    ],
)
async def test_a_javascript_test_is_repeated_alone_within_one_run_of_its_script(files, script, tmp_path):
    sandbox = await js_project(tmp_path, files, script)
    first = await run_check(JS_TESTS, sandbox, LIMIT)
    (test,) = first.failed_tests
    assert can_run_alone(first, [test])

    runs = await rerun_alone(sandbox, [test], 2)

    assert [(run.tests.passing([test]), run.failed_tests) for run in runs] == [([test], []), ([], [test])]
    assert (sandbox.cwd / "ran").read_text() == "bmo" + "bmm"


@pytest.mark.needs("bubblewrap", "js_runners")
async def test_a_script_is_started_again_if_its_limit_is_short_but_not_for_a_missing_test(tmp_path):
    sandbox = await js_project(tmp_path, COMMON_JS, "mocha")

    await rerun_alone(sandbox, ["is another"], 2, TimeLimit(total_ms=1))
    (missing,) = await rerun_alone(sandbox, ["is not there"], 4)

    assert (sandbox.cwd / "ran").read_text() == "bobo" + "b"
    assert missing.tests.passing(["is not there"]) == []


def test_a_runner_that_cannot_select_by_title_is_rerun_whole():
    tape = read_single_tests("TAP version 13\n# adds\nnot ok 1 equal\n1..1\n")

    assert not can_run_alone(exited("fail", JS_TESTS, tests=tape), ["adds"])


def test_a_batch_of_a_slow_suite_ends_after_two_runs():
    rerun = Rerun(tests=[], alone=False, times=8)
    slow = ran("a").model_copy(update={"duration_ms": MAX_BATCH_MS + 1})

    assert [is_complete(rerun, [slow] * runs) for runs in (1, 2)] == [False, True]
    assert not is_complete(rerun, [ran("a")] * 7)


BAILING_SUITE = 'it("first", () => { throw Error("no") }); it("second", () => { throw Error("no") });'
TWO_FAILURES = {"test/a.test.js": BAILING_SUITE}


@pytest.mark.needs("bubblewrap")
@pytest.mark.parametrize(
    ("files", "script"),
    [
        with_runners(TWO_FAILURES, "mocha --check-leaks -b test"),
        with_runners(TWO_FAILURES | {".mocharc.yml": "bail: true"}, "mocha"),
        with_runners(
            {f"test/{name}.test.js": f'it("{name}", () => {{ throw Error("no") }})' for name in ("a", "b")},
            "jest --bail 1 --runInBand",
        ),
        with_runners(
            TWO_FAILURES | {"vitest.config.mjs": "export default { test: { globals: true, bail: 1 } }"},
            "vitest run",
        ),
    ],
)
async def test_a_javascript_runner_goes_on_after_a_failure_also_in_a_rerun(files, script, tmp_path):
    sandbox = await js_project(tmp_path, files, script)
    settings = {path: (sandbox.cwd / path).read_bytes() for path in (*files, "package.json")}
    (spec,) = with_bailing_marked([JS_TESTS], settings)

    first = await run_check(spec, sandbox, LIMIT)
    rerun = Rerun(tests=first.failed_tests, alone=True, times=1)
    (again,) = await repeat(spec, rerun, LIMIT, lambda command: run_check(spec, sandbox, LIMIT, command))

    assert len(first.failed_tests) == 2
    assert sorted(again.failed_tests) == sorted(first.failed_tests)


def test_nothing_is_loaded_into_node_unless_a_runner_is_set_to_stop():
    files = {"package.json": b'{"scripts": {"test": "tsc -b && pnpm -r --no-bail test"}}', "a.js": b"bail()"}
    given = CheckSpec(name="given", kind="custom", command="npx mocha --bail")

    assert [spec.may_bail for spec in with_bailing_marked([JS_TESTS, given], files)] == [False, True]
    assert not with_bailing_marked([JS_TESTS], {"Makefile": b"# bail out early"})[0].may_bail


FROM_A_SET = """
import os, pytest
WORDS = set("abcdefghijklmnop")

@pytest.mark.parametrize("value", [[word] for word in WORDS])
def test_by_place(value):
    assert value != ["a"]

@pytest.mark.parametrize("joined", ["-".join(WORDS)])
def test_by_text(joined):
    pass

def test_utf8_seed():
    with open("seeds", "a") as log:
        print(os.environ["PYTHONHASHSEED"], file=log)
"""
PYTEST = CheckSpec(name="pytest", kind="test", command="python3 -m pytest", takes_files=True)


async def python_project(folder, **env):
    env |= {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    sandbox = await make_sandbox("bubblewrap", folder, env=env)
    write(sandbox.cwd, {"test_a.py": FROM_A_SET})
    return sandbox


async def rerun_twice(sandbox, tests):
    rerun = Rerun(tests=tests, alone=True, times=2)
    return await repeat(PYTEST, rerun, LIMIT, lambda command: run_check(PYTEST, sandbox, LIMIT, command))


@pytest.mark.needs("bubblewrap")
async def test_tests_made_from_a_set_keep_their_ids_in_every_run_and_xdist_worker(tmp_path):
    sandbox = await python_project(tmp_path)

    first = await run_check(PYTEST, sandbox, LIMIT)
    shared = await run_check(PYTEST, sandbox, LIMIT, f"{PYTEST.command} -p xdist.plugin -n 2")
    reruns = await rerun_twice(sandbox, first.failed_tests)

    assert sorted(shared.tests.passed) == sorted(first.tests.passed)
    assert len(first.failed_tests) == 1
    assert [run.failed_tests for run in (shared, *reruns)] == [first.failed_tests] * 3


@pytest.mark.needs("bubblewrap")
@pytest.mark.parametrize(("env", "seeds"), [({}, 3), ({"PYTHONHASHSEED": "7"}, 1)])
async def test_each_rerun_has_another_hash_order_unless_the_user_chose_one(env, seeds, tmp_path):
    sandbox = await python_project(tmp_path, **env)

    await run_check(PYTEST, sandbox, LIMIT)
    await rerun_twice(sandbox, ["test_a.py::test_utf8_seed"])

    assert len(set((sandbox.cwd / "seeds").read_text().split())) == seeds
