"""Reading single test results: from pytest's JUnit reports, and from what other runners print."""

import re
from collections import Counter
from collections.abc import Iterable
from xml.etree import ElementTree

from moot_sandbox.checks.records import SingleTests

_TAP_POINT = r"^ *(not )?ok \d+(?: -)? ?(.*)"
# Runners report a file that does not load, or a set-up that fails, as if it were one test.
_STANDS_FOR_MANY = re.compile(
    r"\._FailedTest\.|\.(setUp|tearDown)(Class|Module)$"
    r'|^"(before|after) (all|each)" hook|^Test suite failed to run$| \[ \S+ \]$|^\S+\.[cm]?[jt]sx?$'
)
_GO_TEST_VERBOSE = re.compile(r"\bgo test( [^ |>;&]+)* -v( [^|>;&]*)?$")


def read_single_tests(output: str, junit: str = "", command: str = "") -> SingleTests | None:
    """All that the runners of one command reported, or None if none of them is known."""
    reports = [_junit(document) for document in junit.split("<?xml")[1:]]
    if not reports:  # pytest's own output quotes whatever its tests printed
        reports = [read(output) for read in (_unittest, _tap, _ticks, _jest, _cargo)]
        reports.append(_go(output, verbose=bool(_GO_TEST_VERBOSE.search(command))))
    found = [report for report in reports if report is not None]
    if not found:
        return None
    failed = dict.fromkeys(name for report in found for name in report.failed)
    unloaded = {name for report in found for name in report.unloaded}
    return SingleTests(
        passed=[name for name in _numbered(n for r in found for n in r.passed) if name not in failed],
        failed=list(failed),
        unloaded=[name for name in failed if name in unloaded or _STANDS_FOR_MANY.search(name)],
        skipped=[name for report in found for name in report.skipped],
        unnamed_passes=sum(report.unnamed_passes for report in found),
    )


def _numbered(names: Iterable[str]) -> list[str]:
    """Tell apart tests that share a name."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct


def _from_verdicts(verdicts: list[tuple[str, bool]]) -> SingleTests:
    named = list(zip(_numbered(name for name, _ in verdicts), (ok for _, ok in verdicts), strict=True))
    return SingleTests(passed=[n for n, ok in named if ok], failed=[n for n, ok in named if not ok])


def _junit(document: str) -> SingleTests | None:
    if "<!DOCTYPE" in document:  # the code under test can write here too, and entities can fill the memory
        return None
    try:
        cases = list(ElementTree.fromstring(document.partition("?>")[2]).iter("testcase"))
    except ElementTree.ParseError:
        return None
    passed, failed, unloaded, skipped = [], [], [], []
    for case in cases:
        name = _pytest_id(case)
        if case.find("failure") is not None or case.find("error") is not None:
            failed.append(name)
            if not case.get("classname"):
                unloaded.append(name)
        elif case.find("skipped") is not None:
            skipped.append(name)
        elif name:
            passed.append(name)
    return SingleTests(passed=passed, failed=failed, unloaded=unloaded, skipped=skipped)


def _pytest_id(case: ElementTree.Element) -> str:
    file, owner, name = case.get("file", ""), case.get("classname", ""), case.get("name", "")
    if not owner:
        return file or name
    module = file.removesuffix(".py").replace("/", ".")
    if not f"{owner}.".startswith(f"{module}."):  # inherited from a class in another file
        return f"{owner}::{name}"
    return "::".join([file, *owner.removeprefix(module).split(".")[1:], name])


def _unittest(output: str) -> SingleTests | None:
    totals = re.findall(r"^Ran (\d+) tests? in [\d.]+s\n\n(.*)", output, re.M)
    if not totals:
        return None

    def test_id(method: str, owner: str) -> str:
        owner = owner.replace("loader.ModuleSkipped", "loader._FailedTest")
        return owner if owner.endswith(f".{method}") else f"{owner}.{method}"

    failures = re.findall(r"^(?:FAIL|ERROR): (\S+) \(([\w.]+)\)", output, re.M)
    failed = list(dict.fromkeys(test_id(*failure) for failure in failures))
    # With -v, a test's docstring may stand between its name and its result.
    _, *started = re.split(r"^(\w+) \(([\w.]+)\)(?:\n.*?)?? \.\.\. ", output, flags=re.M)
    passed, skipped = [], []
    for method, owner, printed in zip(started[::3], started[1::3], started[2::3], strict=True):
        name = test_id(method, owner)
        # What the test printed comes before its result, and so do the results of its subtests.
        result = re.search(r"^(?:ok|(skipped ['\"].*|expected failure))$", printed, re.M)
        if result and result[1]:
            skipped.append(name)
        elif name not in failed:
            passed.append(name)
        subtests = re.findall(r"^  \w+ \([\w.]+\) (.+?)(?:\n(?!  ).*)?? \.\.\. skipped ", printed, re.M)
        skipped += [f"{name}[{subtest}]" for subtest in subtests]
    left_out = sum(
        int(n) for _, end in totals for n in re.findall(r"(?:skipped|expected failures)=(\d+)", end)
    )
    ran_and_failed = sum(not name.endswith(("Class", "Module")) for name in failed)
    return SingleTests(
        passed=passed,
        failed=failed,
        skipped=skipped,
        unnamed_passes=0 if started else max(0, sum(int(n) for n, _ in totals) - left_out - ran_and_failed),
    )


def _tap(output: str) -> SingleTests | None:
    """A test may hold many assertions, whose names and number vary with the outcome. Only tests are kept."""
    if not re.search(r"^(TAP version \d+|1\.\.\d+)$", output, re.M):
        return None
    if subtests := set(re.findall(r"^ *# Subtest: (.*)$", output, re.M)):
        points = re.findall(rf"{_TAP_POINT}(\n *---\n *duration_ms: .*\n *type: 'suite')?", output, re.M)
        named = ((text.partition(" # time=")[0], not failed) for failed, text, suite in points if not suite)
        return _from_verdicts([(name, ok) for name, ok in named if name in subtests])
    # tape puts a test's name in a comment above its assertions.
    untitled, *titled = re.split(r"^# (.*)$", output, flags=re.M)
    verdicts = _tap_points(untitled)
    for title, body in zip(titled[::2], titled[1::2], strict=True):
        if assertions := _tap_points(body):
            verdicts.append((title, all(ok for _, ok in assertions)))
    return _from_verdicts(verdicts)


def _tap_points(text: str) -> list[tuple[str, bool]]:
    points = re.findall(_TAP_POINT, text, re.M)
    return [(name, not failed) for failed, name in points if not re.search(r"# (skip|todo)", name, re.I)]


def _ticks(output: str) -> SingleTests | None:
    """Mocha, and Node's own `spec` reporter. Both list their failures again after the totals."""
    totals = re.search(r"^ {2}(\d+) passing \(|^ℹ pass (\d+)$", output, re.M)
    if totals is None:
        return None
    suites = set(re.findall(r"^ *▶ (.*)$", output, re.M))
    any_failed = re.search(r"^ {2}\d+ failing$|^ℹ (fail|cancelled) [1-9]", output, re.M)
    verdicts = []
    for tick, text in re.findall(r"^ *(?:([✓✔])|✖| {2}\d+\)) (.*)$", output[: totals.start()], re.M):
        name = re.sub(r" \([\d.]+ ?m?s\)$", "", text)
        if (tick or any_failed) and name not in suites and "# TODO" not in name:
            verdicts.append((name, bool(tick)))
    report = _from_verdicts(verdicts)
    return (
        report if report.passed else report.model_copy(update={"unnamed_passes": int(totals[1] or totals[2])})
    )


def _jest(output: str) -> SingleTests | None:
    """Jest and Vitest, which name only their failures."""
    totals = re.findall(r"^(?:Tests: .*\d+ total| +Tests {2}.*(?:\(\d+\)|no tests))$", output, re.M)
    if not totals:
        return None
    failed = re.findall(r"^(?: {2}● (?!Console$)| FAIL {2})(.+)$", output, re.M)
    return SingleTests(
        failed=failed,
        unnamed_passes=sum(int(count) for count in re.findall(r"(\d+) passed", " ".join(totals))),
    )


def _cargo(output: str) -> SingleTests | None:
    if not re.search(r"^test result: ", output, re.M):
        return None
    lines = re.findall(r"^test (.+) \.\.\. (ok|FAILED)$", output, re.M)
    report = _from_verdicts([(re.sub(r" \(line \d+\)", "", name), word == "ok") for name, word in lines])
    if lines:
        return report
    return SingleTests(  # --quiet
        failed=re.findall(r"^---- (.+) stdout ----$", output, re.M),
        unnamed_passes=sum(int(n) for n in re.findall(r"^test result: \w+\. (\d+) passed", output, re.M)),
    )


def _go(output: str, *, verbose: bool) -> SingleTests | None:
    verbose = verbose and bool(re.search(r"^ok {2}\t|^FAIL\t\S+ \[build failed\]", output, re.M))
    if not verbose and not re.search(r"^=== RUN ", output, re.M):
        # Without -v, all that can be told is that no package has a test.
        untested = re.search(r"\t\[no test files\]$", output, re.M)
        return SingleTests() if untested and not re.search(r"^(ok|FAIL)\s", output, re.M) else None
    verdicts: list[tuple[str, bool]] = []
    in_package: list[tuple[str, bool]] = []
    unbuilt, silent = [], []
    for line in output.splitlines():
        if test := re.match(r" *--- (PASS|FAIL): (\S+)", line):
            in_package.append((test[2], test[1] == "PASS"))
        elif package := re.match(r"(?:ok {2}|FAIL)\t(\S+)", line):
            verdicts += [(f"{package[1]}.{name}", ok) for name, ok in in_package]
            if line.endswith("[build failed]"):
                unbuilt.append(package[1])
            elif line.startswith("ok") and not in_package and not line.endswith("[no tests to run]"):
                silent.append(package[1])
            in_package = []
    report = _from_verdicts(verdicts)
    return SingleTests(passed=report.passed, failed=report.failed + unbuilt, unloaded=unbuilt, skipped=silent)
