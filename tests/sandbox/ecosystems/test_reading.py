"""Reading what runners print. Each sample is cut down from a real run of one small suite."""

import pytest

from moot_sandbox.checks.output import plain_text, read_diagnostics, read_single_tests, why_not_started

UNITTEST_END = """
FAIL: test_adds (t.T.test_adds)
ERROR: setUpClass (t.U)
Ran 3 tests in 0.001s

FAILED (failures=1, errors=1, skipped=1)
"""
UNITTEST = """test_adds (t.T.test_adds)
Has a docstring. ... FAIL
test_doubles (t.T.test_doubles) ... printed by the test
ok
test_later (t.T.test_later)
Has one too. ... skipped 'not yet'
"""
NODE_TAP = """TAP version 13
# Subtest: calc
    # Subtest: adds
    not ok 1 - adds
    # Subtest: doubles
    ok 2 - doubles
    # Subtest: later
    ok 3 - later # SKIP
    1..3
not ok 1 - calc
  ---
  duration_ms: 4.1
  type: 'suite'
"""
TAPE = """TAP version 13
# adds
ok 1 should be strictly equal
not ok 2 should be strictly equal
# SKIP later
# doubles
ok 3 should be strictly equal

1..3
# tests 3
"""
NODE_SPEC = """▶ calc
  ✖ adds (1.144217ms)
  ✔ doubles (8.330641ms)
  ﹣ later (0.210695ms) # SKIP
✖ calc (15.655202ms)
ℹ pass 1
ℹ fail 1
✖ failing tests:
"""
MOCHA = """  calc
    1) adds
    ✔ doubles (40ms)
    - later

  1 passing (5ms)
  1 failing

  1) calc
"""
JEST = "  ● Console\n  ● calc › adds\nTests:       1 failed, 1 skipped, 1 passed, 3 total\n"
VITEST = (
    " FAIL  a.test.js > adds\n Test Files  1 failed (1)\n      Tests  1 failed | 1 passed | 1 skipped (3)\n"
)
JASMINE = """Started
F1) printed by a test
.*

Failures:
1) calc adds
  Message:
    Expected 'a
    1) x' to be 2.
  Stack:

Pending:

1) calc later
  Temporarily disabled with xit

3 specs, 1 failure, 1 pending spec
Finished in 0.021 seconds
"""
UVU = """a.js
 calc  ✘ •   (1 / 2)

   FAIL  calc  "adds"
    Expected values to be strictly equal:  (is)

  Total:     2
  Passed:    1
  Skipped:   1
  Duration:  8.38ms
"""
CARGO = """test later ... ignored
test adds ... FAILED
test result: FAILED. 0 passed; 1 failed; 1 ignored
test src/lib.rs - doubles (line 1) ... ok
"""
GO = """=== RUN   TestAdds
--- FAIL: TestAdds (0.00s)
--- PASS: TestDoubles (0.00s)
--- SKIP: TestLater (0.00s)
FAIL
FAIL\tex/g\t0.002s
?   \tex/g/sub\t[no test files]
"""


@pytest.mark.parametrize(
    ("output", "passed", "failed"),
    [
        (UNITTEST + UNITTEST_END, ["t.T.test_doubles"], ["t.T.test_adds", "t.U.setUpClass"]),
        (UNITTEST_END, [], ["t.T.test_adds", "t.U.setUpClass"]),
        (NODE_TAP, ["doubles"], ["adds"]),
        (TAPE, ["doubles"], ["adds"]),
        ("1..3\nnot ok 1 adds\nok 2 doubles\nok 3 later # skip\n", ["doubles"], ["adds"]),
        (NODE_SPEC, ["doubles"], ["adds"]),
        (MOCHA, ["doubles"], ["adds"]),
        (JEST, [], ["calc › adds"]),
        (VITEST, [], ["a.test.js > adds"]),
        (JASMINE, [], ["calc adds"]),
        (UVU, [], ["calc > adds"]),
        (CARGO, ["src/lib.rs - doubles"], ["adds"]),
        (GO, ["ex/g.TestDoubles"], ["ex/g.TestAdds"]),
    ],
)
def test_one_test_passes_one_fails_and_one_is_skipped(output, passed, failed):
    tests = read_single_tests(output)

    assert (tests.passed, tests.failed, tests.executed) == (passed, failed, 2)


def test_a_go_package_that_does_not_build_or_runs_no_test_is_named():
    unbuilt, silent = "FAIL\tex/g [build failed]\nFAIL\n", "ok  \tex/g\t0.002s\n"

    assert read_single_tests(unbuilt, command="go test -v ./...").unloaded == ["ex/g"]
    assert read_single_tests(silent, command="go test -v ./...").skipped == ["ex/g"]
    assert read_single_tests(GO + silent, command="make test").skipped == ["ex/g"]
    assert read_single_tests("no packages to test\n", command="go test -v ./...").executed == 0
    for quiet in ("go test ./...", "go test -v ./... | tail -1", "go test ./... && ls -v"):
        assert read_single_tests(unbuilt + silent, command=quiet) is None


def test_every_package_of_a_workspace_is_read():
    tests = read_single_tests(
        f"  a\n    ✔ first\n\n  1 passing (1ms)\n{MOCHA}    ✔ last\n  1 passing (1ms)\n"
    )
    assert (sorted(tests.passed), tests.failed) == (["doubles", "first", "last"], ["adds"])


def test_other_output_is_not_taken_for_test_results():
    assert read_single_tests("ok 1 of 2 servers\n  1) first step\n✔ built\n") is None
    assert read_single_tests("  1) a list that a test printed\n    ✔ a\n  1 passing (1ms)\n").failed == []


def test_diagnostics_read_the_same_after_code_has_moved():
    def diagnostics(line, root):
        output = (
            f'a.py:{line}: error: Name "x" already defined on line {line}  [no-redef]\n'
            f"a.py:{line}: note: See the manual\n"
            f"\x1b[1mb.py\x1b[0m:{line}:8: F401 [*] `os` imported but unused\r\n"
            f"c.ts({line},5): error TS2322: Wrong type.\n"
            f"{root}/d.js\n  {line}:9  error  'y' is not defined  no-undef\nFound 4 errors.\n"
        )
        return read_diagnostics(plain_text(output.encode(), root))

    assert diagnostics(1, "/one") == diagnostics(70, "/another")
    assert [diagnostic[:4] for diagnostic in diagnostics(1, "/one")] == ["a.py", "b.py", "c.ts", "d.js"]


@pytest.mark.parametrize(
    ("exit_code", "output", "cannot_start"),
    [
        (1, "/usr/bin/python3: No module named pytest", True),
        (2, "make: pytest: No such file or directory\nmake: *** [Makefile:2: test] Error 127", True),
        (2, "make: *** No rule to make target 'test'.  Stop.", True),
        (127, "> jest\nsh: 1: jest: not found", True),
        (4, "pytest: error: unrecognized arguments: --cov", True),
        (1, "ModuleNotFoundError: No module named 'the_feature_to_write'", False),
        (2, "make: *** No rule to make target 'new.c', needed by 'test'.  Stop.", False),
        (1, "AssertionError: user not found", False),
    ],
)
def test_cannot_start_is_distinguished_from_failed(exit_code, output, cannot_start):
    assert bool(why_not_started(exit_code, output)) == cannot_start


def test_unittests_skips_are_found_behind_printed_lines_and_in_subtests():
    tests = read_single_tests(
        "test_a (t.T.test_a) ... a warning\nskipped 'no'\n"
        "test_b (t.T.test_b) ... \n  test_b (t.T.test_b) (n=1) ... skipped 'no'\n"
        "test_c (t.T.test_c) ... skipped 3 rows\nok\n"
        "u (unittest.loader.ModuleSkipped.u) ... skipped 'no'\n"
        "Ran 4 tests in 0.001s\n\nOK (skipped=3)\n"
    )

    assert tests.skipped == ["t.T.test_a", "t.T.test_b[(n=1)]", "unittest.loader._FailedTest.u"]
    assert tests.passed == ["t.T.test_b", "t.T.test_c"]


def test_ctest_and_bun_tell_failures_from_skips_and_files_that_do_not_load():
    ctest = read_single_tests(
        "1/5 Test #1: a b ..........   Passed    0.00 sec\n"
        "2/5 Test #2: crash ........***Exception: SegFault  0.01 sec\n"
        "6/6 Test #6: wordy ........***Failed  Required regular expression not found. Regex=[ok\n]  0.1 sec\n"
        "3/5 Test #3: absent .......***Not Run   0.00 sec\n"
        "4/5 Test #4: off ..........***Not Run (Disabled)   0.00 sec\n"
        "5/5 Test #5: later ........***Skipped   0.00 sec\n"
    )
    bun = read_single_tests(
        "a.test.ts:\n(fail) c > adds [2.35ms]\n(pass) c > doubles\n(skip) later\n\nb.test.ts:\n\n"
        "# Unhandled error between tests\n1 tests failed:\n(fail) c > adds [2.35ms]\n\n 1 pass\n"
        "Ran 4 tests across 2 files. [28.00ms]\n"
    )

    assert (ctest.passed, ctest.skipped) == (["a b"], ["off", "later"])
    assert ctest.failed == ["crash", "wordy", "absent"]
    assert (bun.passed, bun.skipped) == (["a.test.ts::c > doubles"], ["a.test.ts::later"])
    assert (bun.failed, bun.unloaded) == (["a.test.ts::c > adds", "b.test.ts"], ["b.test.ts"])


def test_jasmine_tells_pending_specs_and_failed_hooks_from_failures_in_every_package():
    hook = "Suite error: db\n  Message:\n    Error: no\n\n2 specs, 1 failure\nFinished in 0.1 seconds\n"

    tests = read_single_tests(JASMINE + hook)

    assert (tests.failed, tests.unloaded) == (["calc adds", "Suite error: db"], ["Suite error: db"])
    assert (tests.skipped, tests.unnamed_passes) == (["calc later"], 3)
    assert read_single_tests("Started\n\nNo specs found\nFinished in 0.002 seconds\n").executed == 0


def test_uvus_failures_need_no_suite_and_may_share_a_title():
    tests = read_single_tests('   FAIL  "says "no""\n    y\n' * 2 + UVU)

    assert tests.failed == ['says "no"', 'says "no" (2)', "calc > adds"]


def test_ava_names_a_failure_with_its_file_and_without_its_message():
    output = """
  - [skip] a › later
  ✔ a › adds (201ms)
    ℹ ✔ printed by a test
  ✘ [fail]: a › rounds up to even numbers expected 2
  ✘ [fail]: a › rounds Error thrown in test
  ✔ [expected fail] a › known
  ✘ test/b.js exited with a non-zero exit code: 1
  Unhandled rejection in test/c.js
  ─

  a › rounds up to even numbers

  expected 2

  a › rounds

  ─

  2 tests failed
"""

    tests = read_single_tests(output)

    assert (tests.unnamed_passes, tests.skipped) == (1, ["a › later", "a › known"])
    assert tests.unloaded == ["test/b.js", "test/c.js"]
    assert tests.failed == ["a › rounds up to even numbers", "a › rounds", *tests.unloaded]
    assert read_single_tests("  ✔ adds\n  ─\n\n  1 test passed\n").executed == 1
    assert read_single_tests("  ✔ built\n") is None
