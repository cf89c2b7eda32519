"""Read a check's output: its individual tests, its diagnostics, and why it failed or could not start."""

import re
from collections.abc import Sequence

from moot_sandbox.check_records import SingleTests, numbered
from moot_sandbox.ecosystems.registry import any_pattern, collect

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
MAX_LINE_CHARACTERS = 1_000
_CLOSING_LINES = 15

_SHELL_CANNOT_START = (
    r"\S*sh: (line )?(\d+: )?.*(not found|cannot open .*|Syntax error: .*|bad interpreter.*)$",
    r"(/usr/bin/)?env: .*No such file or directory",
)
_CANNOT_START = re.compile("^" + any_pattern(lambda e: e.messages.cannot_start, *_SHELL_CANNOT_START), re.M)
_MISSING = re.compile(any_pattern(lambda each: each.messages.missing))
_NOISE = re.compile(f"^{any_pattern(lambda each: each.messages.noise)}\n", re.M)
_PORT_TAKEN = re.compile(r"[Aa]ddress (already )?in use|EADDRINUSE")
_DIAGNOSTIC = re.compile(
    any_pattern(lambda each: each.messages.diagnostic_prefixes)
    + r"?(?:\./)?(?P<file>[^\s:(][^:(]*\.\w+)(?::\d+(?::\d+)?:?|\(\d+,\d+\):) (?P<message>.+)"
)
_DIAGNOSTIC_UNDER_A_FILE = re.compile(r" +\d+:\d+ +(error .+)")
_WHOLE_SUITE = re.compile(any_pattern(lambda each: each.messages.whole_suites))
_TEST_LOCATION = re.compile("^" + any_pattern(lambda each: each.messages.test_locations))


def plain_text(output: bytes, root: str) -> str:
    """Return plain lines of bounded length, with paths relative to `root` as in every worktree."""
    text = _ESCAPES.sub("", output.decode(errors="replace")).replace(f"{root}/", "")
    return "\n".join(line[:MAX_LINE_CHARACTERS] for line in text.splitlines())


def without_noise(output: str) -> str:
    """Drop the lines that only Moot's own settings made a runner print."""
    return _NOISE.sub("", output)


def why_not_started(exit_code: int, output: str) -> str | None:
    """Return the line that says that a command could not start. Use it only if no test ran."""
    # Further up, such a line is more likely a warning after which the command continued.
    if found := _CANNOT_START.search("\n".join(output.rsplit("\n", _CLOSING_LINES)[-_CLOSING_LINES:])):
        return found[0]
    if exit_code in (126, 127):
        return output.strip().rpartition("\n")[2] or f"exit status {exit_code}"
    return None


def what_is_missing(output: str) -> str | None:
    """Return the first words of the output that say that a module or file is not there."""
    found = _MISSING.search(output)
    return found[0] if found else None


def finds_port_taken(output: str) -> bool:
    """Tell whether the output says that a port was in use."""
    return bool(_PORT_TAKEN.search(output))


def read_diagnostics(output: str) -> list[str]:
    """Read `path:3:1: message`, `path(3,1): message` and lists under a file's name, without line numbers."""
    diagnostics, file = [], ""
    for line in output.splitlines():
        if found := _DIAGNOSTIC.fullmatch(line):
            if not found["message"].startswith("note:"):
                diagnostics.append(f"{found['file']}: {found['message']}")
        elif found := _DIAGNOSTIC_UNDER_A_FILE.fullmatch(line):
            diagnostics.append(f"{file}: {' '.join(found[1].split())}")
        elif line[:1].strip():
            file = line
    return [re.sub(r"\bline \d+", "line N", diagnostic) for diagnostic in diagnostics]


def read_single_tests(
    output: str, reports: Sequence[SingleTests] = (), command: str = ""
) -> SingleTests | None:
    """Return all that the runners of one command reported, or None if none of them is known.

    JUnit `reports` are preferred, since a runner's output quotes whatever its tests printed.
    """
    found = list(reports)
    if not found:
        printed = collect(lambda each: each.read_tests(output, command))
        found = [each for each in printed if each is not None]
    if not found:
        return None
    failed = dict.fromkeys(name for report in found for name in report.failed)
    unloaded = {name for report in found for name in report.unloaded}
    return SingleTests(
        passed=[name for name in numbered(n for r in found for n in r.passed) if name not in failed],
        failed=list(failed),
        unloaded=[name for name in failed if name in unloaded or _WHOLE_SUITE.search(name)],
        skipped=[name for report in found for name in report.skipped],
        unnamed_passes=sum(report.unnamed_passes for report in found),
        damaged_reports=sum(report.damaged_reports for report in found),
        selects_by_title=all(report.selects_by_title for report in found),
    )


def bare_test_name(name: str) -> str:
    """Return a test's name without its file or module, so that it reads the same after a move."""
    return _TEST_LOCATION.sub("", name).rpartition("::")[2]
