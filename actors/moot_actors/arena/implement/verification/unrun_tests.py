"""Find a patch's new tests that its checks skipped or never collected."""

import re
from collections import Counter
from collections.abc import Sequence

from moot_actors.arena.implement.jobs import CommitChecks
from moot_actors.arena.implement.patches.patch import Patch
from moot_sandbox.check_records import Overlay, SingleTests


def unrun_tests(patch: Patch, baseline: CommitChecks, own: CommitChecks, hidden: Overlay | None) -> list[str]:
    """Return their names. The acceptance tests, `hidden`, replace the patch's files at their paths."""
    files = [file for file in patch.files if not (hidden and file.path in hidden.paths)]
    added = Counter(name for file in files for name in file.added_tests)
    removed = Counter(name for file in files for name in file.removed_tests)
    new_tests = list(added - removed)  # A test that only moved is not new.

    executed, skipped = list[str](), list[str]()
    unnamed_growth, has_silent_runner = 0, False
    for run in own.runs:
        base = baseline.run_of(run.spec.name)
        before = base.tests if base and base.tests else SingleTests()
        if run.tests is None:
            has_silent_runner = has_silent_runner or run.spec.essential
            continue
        executed += {*run.tests.passed, *run.tests.failed} - {*before.passed, *before.failed}
        skipped += _newly_skipped(before, run.tests)
        if run.tests.unnamed_passes:
            unnamed_growth += run.tests.executed - before.executed

    if not added:
        # No declaration was recognised, so go by the runner's report. That could name a hidden test.
        return skipped if patch.written_tests and not hidden else []
    missing = [name for name in new_tests if not _is_among(name, executed)]
    if has_silent_runner:  # It may have run any test that no other runner reports as skipped.
        return [name for name in missing if _is_among(name, skipped)]
    counts_only = any(run.tests and run.tests.unnamed_passes for run in own.runs)
    if counts_only and unnamed_growth + (removed - added).total() >= len(missing):
        return []
    return missing


def _newly_skipped(before: SingleTests, after: SingleTests) -> list[str]:
    known = {*before.skipped, *before.passed, *before.failed}
    return [name for name in after.skipped if name not in known and name.partition("::")[0] not in known]


def _is_among(declared: str, reported: Sequence[str]) -> bool:
    """A runner puts the file and the suite before a test's name, and its parameters after it."""
    whole_name = re.compile(rf"(?<!\w){re.escape(declared)}(?!\w)")
    return any(map(whole_name.search, reported))
