"""Read individual tests from what JavaScript's test runners print."""

import re

from moot_sandbox.check_records import SingleTests, numbered

_TAP_POINT = r"^ *(not )?ok \d+(?: -)? ?(.*)"


def read_runners(output: str) -> list[SingleTests | None]:
    """One script may start several runners. Each reader returns None unless it finds its runner's totals."""
    return [read(output) for read in (_tap, _ticks, _jest, _bun, _jasmine, _uvu, _ava)]


def _tap(output: str) -> SingleTests | None:
    """A test may hold many assertions, whose names and number vary with the outcome. Only tests are kept."""
    if not re.search(r"^(TAP version \d+|1\.\.\d+)$", output, re.M):
        return None
    if subtests := set(re.findall(r"^ *# Subtest: (.*)$", output, re.M)):
        points = re.findall(rf"{_TAP_POINT}(\n *---\n *duration_ms: .*\n *type: 'suite')?", output, re.M)
        named = ((text.partition(" # time=")[0], not failed) for failed, text, suite in points if not suite)
        tests = SingleTests.of([(name, ok) for name, ok in named if name in subtests])
        is_node = bool(re.search(r"^# duration_ms ", output, re.M))
        return tests.model_copy(update={"selects_by_title": is_node})
    # tape puts a test's name in a comment above its assertions.
    untitled, *titled = re.split(r"^# (.*)$", output, flags=re.M)
    verdicts = _tap_points(untitled)
    for title, body in zip(titled[::2], titled[1::2], strict=True):
        if assertions := _tap_points(body):
            verdicts.append((title, all(ok for _, ok in assertions)))
    return SingleTests.of(verdicts)


def _tap_points(text: str) -> list[tuple[str, bool]]:
    points = re.findall(_TAP_POINT, text, re.M)
    return [(name, not failed) for failed, name in points if not re.search(r"# (skip|todo)", name, re.I)]


def _ticks(output: str) -> SingleTests | None:
    """Mocha, and Node's own `spec` reporter. In a workspace, each package has its own totals."""
    parts = re.split(r"^(?: {2}(?=\d+ passing \()|ℹ pass )(\d+)", output, flags=re.M)
    if len(parts) == 1:
        return None
    suites = {*re.findall(r"^ *▶ (.*)$", output, re.M), "failing tests:"}
    verdicts, unnamed = [], 0
    for body, passes, after in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
        any_failed = re.search(r"^ {2}\d+ failing$|^ℹ (fail|cancelled) [1-9]", after, re.M)
        # Mocha lists the previous package's failures again after its totals.
        if failing := re.search(r"^ {2}(\d+) failing$", body, re.M):
            body = body[failing.end() :].partition(f"\n  {failing[1]}) ")[2]
        ticked = re.findall(r"^ *(?:([✓✔])|✖| {2}\d+\)) (.*)$", body, re.M)
        named = ((re.sub(r" \([\d.]+ ?m?s\)$", "", text), bool(tick)) for tick, text in ticked)
        own = [(n, ok) for n, ok in named if (ok or any_failed) and n not in suites and "# TODO" not in n]
        verdicts += own
        unnamed += 0 if any(ok for _, ok in own) else int(passes)
    return SingleTests.of(verdicts).model_copy(update={"unnamed_passes": unnamed, "selects_by_title": True})


def _jest(output: str) -> SingleTests | None:
    """Jest and Vitest, which name only their failures."""
    totals = re.findall(r"^(?:Tests: .*\d+ total| +Tests {2}.*(?:\(\d+\)|no tests))$", output, re.M)
    if not totals:
        return None
    failed = re.findall(r"^(?: {2}● (?!Console$)| FAIL {2})(.+)$", output, re.M)
    return SingleTests(
        failed=failed,
        unnamed_passes=sum(int(count) for count in re.findall(r"(\d+) passed", " ".join(totals))),
        selects_by_title=True,
    )


def _bun(output: str) -> SingleTests | None:
    if not re.search(r"^Ran \d+ tests? across \d+ files?\.", output, re.M):
        return None
    # Bun lists the failed and skipped tests again before its totals.
    output = re.sub(r"^\d+ tests? (failed|skipped|todo):\n(\(.*\n)*", "", output, flags=re.M)
    file, verdicts, skipped, unloaded = "", [], [], []
    for line in output.splitlines():
        if heading := re.fullmatch(r"(?:::group::)?(\S.*\.[cm]?[jt]sx?):", line):
            file = heading[1]
        elif line == "# Unhandled error between tests":
            unloaded.append(file)
        elif result := re.fullmatch(r"\((pass|fail|skip|todo)\) (.*?)( \[[\d.]+m?s\])?", line):
            if result[1] in ("pass", "fail"):
                verdicts.append((f"{file}::{result[2]}", result[1] == "pass"))
            else:
                skipped.append(f"{file}::{result[2]}")
    named = SingleTests.of(verdicts)
    passes = sum(map(int, re.findall(r"^ *(\d+) pass$", output, re.M)))
    return SingleTests(
        passed=named.passed,
        failed=named.failed + unloaded,
        unloaded=unloaded,
        skipped=skipped,
        unnamed_passes=0 if named.passed else passes,
    )


def _jasmine(output: str) -> SingleTests | None:
    """It prints a dot for a pass, and lists the failed and the pending specs by their full names."""
    totals = r"^(?:(\d+) specs?, \d+ failures?(?:, (\d+) pending specs?)?|No specs found)\n"
    parts = re.split(rf"{totals}(?:Ran in parallel .*\n)?Finished in ", output, flags=re.M)
    if len(parts) == 1:
        return None
    failed, skipped, suite_errors, executed = [], [], [], 0
    for body, specs, pending in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        failed += re.findall(r"^\d+\) (.*)\n  Message:$", body, re.M)
        suite_errors += re.findall(r"^Suite error: .*", body, re.M)
        skipped += re.findall(r"^\d+\) (.*)", body.partition("\nPending:\n")[2], re.M)
        executed += int(specs or 0) - int(pending or 0)
    return SingleTests(
        failed=numbered(failed) + suite_errors,
        skipped=skipped,
        unnamed_passes=max(0, executed - len(failed)),
    )


def _uvu(output: str) -> SingleTests | None:
    """It prints a dot for a pass, and names a failure with its suite, if that has a name."""
    passes = re.findall(r"^  Total: +\d+\n  Passed: +(\d+)\n  Skipped: +\d+$", output, re.M)
    if not passes:
        return None
    failures = re.findall(r'^   FAIL (?: (.*?) )? "(.*)"$', output, re.M)
    failed = numbered(f"{suite} > {title}" if suite else title for suite, title in failures)
    return SingleTests(failed=failed, unnamed_passes=sum(map(int, passes)))


def _ava(output: str) -> SingleTests | None:
    """Its passes are only counted, because a second test file puts a prefix before every title."""
    totals = r"^  ─\n\n  \d+ (tests? (passed|failed|skipped|todo)|hooks? failed|uncaught|known|unhandled)"
    if not re.search(totals, output, re.M):
        return None
    # A failure's line has its message after the title. The title alone heads the details further down.
    headings = set(re.findall(r"^  (\S.*)$", output, re.M))
    failed = []
    for text in re.findall(r"^  ✘ \[fail\]: (.*)$", output, re.M):
        starts = (text[: space.start()] for space in re.finditer(" |$", text))
        failed.append(max(headings.intersection(starts), key=len, default=text))
    crashed = re.findall(r"^  ✘ (\S+) exited with a non-zero exit code", output, re.M)
    crashed += re.findall(r"^  (?:Uncaught exception|Unhandled rejection) in (\S+)$", output, re.M)
    return SingleTests(
        failed=failed + crashed,
        unloaded=crashed,
        skipped=re.findall(r"^  (?:- \[skip\]|- \[todo\]|✔ \[expected fail\]) (.*)$", output, re.M),
        unnamed_passes=len(re.findall(r"^  ✔ (?!\[expected fail\])", output, re.M)),
    )
