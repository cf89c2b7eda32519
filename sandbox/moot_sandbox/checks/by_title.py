"""Rerun single tests of Vitest, Jest, Mocha or `node --test`, behind any package script.

No argument reaches a runner through every wrapper, and a script often builds and lints for longer than a test
runs. So the script runs unchanged, with `repeat_tests.cjs` loaded into each Node process. In the runner's
process, that selects the tests and runs them several times, with all that the script has prepared.
"""

import json
import re
from collections.abc import Sequence

from moot_sandbox.checks.node_hooks import preloading, writing, writing_hook

# The request is part of a command line, whose length is limited.
MAX_TITLE_BYTES = 25_000

_IN_VITEST_FILE = re.compile(r"(?:[^>]*? )??(?P<file>[^\s-]\S*\.[cm]?[jt]sx?)(?: > (?P<title>.+)| \[ .+ \])")
_UNLOADED_IN_JEST = "Test suite failed to run"
_START_OF_RUN = re.compile(r"^\[moot: run (\d+)\]$", re.M)
# A script may replace NODE_OPTIONS, and recent versions of `node --test` preload nothing in their main
# process. This stands in for `node` on PATH.
_NODE = """#!/bin/sh
case "$MOOT_REPEATS_TESTS: $* " in
    ": --test "* | ": -"*" --test "*) exec "$MOOT_NODE" "$MOOT_PRELOAD" "$@" ;;
    :*) export NODE_OPTIONS="$NODE_OPTIONS --require \\"$MOOT_PRELOAD\\"" ;;
esac
exec "$MOOT_NODE" "$@"
"""


def fits_in_a_command(tests: Sequence[str]) -> bool:
    return len(json.dumps(list(tests))) <= MAX_TITLE_BYTES


def repeating_command(command: str, tests: Sequence[str], times: int, budget_ms: int) -> str:
    """Return `command` with each runner running `tests` up to `times`, or until the budget is spent."""
    request = {**_selection(tests), "times": times, "budgetMs": budget_ms}
    lines = [
        "moot_folder=$(mktemp -d) && MOOT_NODE=$(command -v node) || exit 127",
        writing_hook("$moot_folder/repeat_tests.cjs", "repeat_tests.cjs"),
        writing("$moot_folder/request.json", json.dumps(request).encode()),
        writing("$moot_folder/node", _NODE.encode()),
        'chmod +x "$moot_folder/node"',
        'export MOOT_NODE MOOT_PRELOAD="$moot_folder/repeat_tests.cjs" PATH="$moot_folder:$PATH"',
        preloading("$MOOT_PRELOAD"),
        command,
    ]
    return "\n".join(lines)


def split_runs(output: str) -> list[str]:
    """Return the output of each repetition, with that of several runners joined."""
    _, *pieces = _START_OF_RUN.split(output)
    runners: list[list[str]] = []
    for number, text in zip(pieces[::2], pieces[1::2], strict=True):
        if number == "1" or not runners:
            runners.append([])
        runners[-1].append(text.partition("\n[moot: end of run]")[0])
    return ["\n".join(parts) for parts in zip(*runners, strict=False)]


def _selection(tests: Sequence[str]) -> dict[str, object]:
    """Only Vitest's names include the file. A file that did not load has no title to select by."""
    in_files = [_IN_VITEST_FILE.fullmatch(name) for name in tests]
    titles = [found["title"] if found else name for name, found in zip(tests, in_files, strict=True)]
    paths = sorted({found["file"] for found in in_files if found}) if all(in_files) else []
    if not all(titles) or _UNLOADED_IN_JEST in titles:
        return {"files": paths, "pattern": None}
    patterns = dict.fromkeys(map(_title_pattern, titles))
    return {"files": paths, "pattern": f"(?:^| )(?:{'|'.join(patterns)})(?: |$)"}


def _title_pattern(title: str) -> str:
    """Tests that share a title all run, so that each keeps its number. A runner joins titles with a space."""
    parts = re.split(" [>›] ", re.sub(r"( \(\d+\))+$", "", title))
    escaped = " (?:[>›] )?".join(re.sub(r"[\\^$.*+?()[\]{}|/]", r"\\\g<0>", part) for part in parts)
    return escaped.replace(r"\\", r"\\?")  # TAP puts a backslash before `#` and before a backslash.
