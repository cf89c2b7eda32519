"""Reading a check's output: why it could not start, why it failed, and its diagnostics."""

import re

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LONGEST_LINE = 1_000
_CLOSING_LINES = 15

_CANNOT_START = re.compile(
    r"^\S*python[\d.]*: (No module named|can't open file) .*"
    r"|^\S*sh: (line )?(\d+: )?.*(not found|cannot open .*|Syntax error: .*|bad interpreter.*)$"
    r"|^(/usr/bin/)?env: .*No such file or directory"
    r"|^make(\[\d+\])?: .*: (No such file or directory|Command not found)"
    r"|^make: \*\*\* (No rule to make target '[^']*'\.|No targets).*"
    r"|^npm (ERR!|error) Missing script.*"
    r"|^.*: error: unrecognized arguments: .*"
    r"|^ERROR: (file or directory not found|Missing required plugins).*"
    r"|^error: (no such command|no matching package named|failed to download|rustup could not choose"
    r"|'cargo-\w+' is not installed).*"
    r"|^go: .*(dial tcp|GOPROXY=off).*",
    re.M,
)
_MISSING = re.compile(
    r"(ModuleNotFoundError|ImportError|FileNotFoundError): .*|Cannot find (module|package) .*|ENOENT: .*"
)
_PORT_TAKEN = re.compile(r"[Aa]ddress (already )?in use|EADDRINUSE")
_DIAGNOSTIC = re.compile(r"(?:vet: )?(?:\./)?([^\s:(][^:(]*\.\w+)(?::\d+(?::\d+)?:?|\(\d+,\d+\):) (.+)")
_DIAGNOSTIC_UNDER_A_FILE = re.compile(r" +\d+:\d+ +(error .+)")


def plain_text(output: bytes, root: str) -> str:
    """Plain lines of bounded length, with paths relative to `root`, so that two worktrees read alike."""
    text = _ESCAPES.sub("", output.decode(errors="replace")).replace(f"{root}/", "")
    return "\n".join(line[:_LONGEST_LINE] for line in text.splitlines())


def why_not_started(exit_code: int, output: str) -> str | None:
    """For a command that failed without reporting a test or a diagnostic: was its tool missing?"""
    # Further up, such a line is more likely a complaint that the command went on after.
    if found := _CANNOT_START.search("\n".join(output.rsplit("\n", _CLOSING_LINES)[-_CLOSING_LINES:])):
        return found[0]
    if exit_code in (126, 127):
        return output.strip().rpartition("\n")[2] or f"exit status {exit_code}"
    return None


def what_is_missing(output: str) -> str | None:
    """A module or file that the output says is not there."""
    found = _MISSING.search(output)
    return found[0] if found else None


def finds_port_taken(output: str) -> bool:
    return bool(_PORT_TAKEN.search(output))


def read_diagnostics(output: str) -> list[str]:
    """Lines like `path:3:1: message`, `path(3,1): message`, and ESLint's lists under a file's name."""
    diagnostics, file = [], ""
    for line in output.splitlines():
        if found := _DIAGNOSTIC.fullmatch(line):
            if not found[2].startswith("note:"):
                diagnostics.append(f"{found[1]}: {found[2]}")
        elif found := _DIAGNOSTIC_UNDER_A_FILE.fullmatch(line):
            diagnostics.append(f"{file}: {' '.join(found[1].split())}")
        elif line[:1].strip():
            file = line
    return [re.sub(r"\bline \d+", "line N", diagnostic) for diagnostic in diagnostics]
