"""Running one check in a sandbox."""

import os
import re
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

import trio

from moot_sandbox.checks.output import (
    finds_port_taken,
    plain_text,
    read_diagnostics,
    what_is_missing,
    why_not_started,
)
from moot_sandbox.checks.records import CheckRun, CheckSpec, CheckStatus, SingleTests
from moot_sandbox.checks.single_tests import read_single_tests
from moot_sandbox.confinement.process import Completed
from moot_sandbox.confinement.sandbox import MAX_OUTPUT, Sandbox

TAIL_CHARACTERS = 4_000

# Set through the environment, these reach pytest behind any script or Make target. One failure must not hide
# the other results, or a patch could not be compared with the base.
_PYTEST_OPTIONS = "--continue-on-collection-errors --maxfail=0 -o junit_family=xunit1"
# pytest expands variables in a report's path and leaves unset ones alone. This one is set only within a test,
# so a pytest that the tests themselves start reports elsewhere.
_OUTERMOST_ONLY = "$PYTEST_CURRENT_TEST"
_RUNS_PYTEST = re.compile(r"(^|/bin/|&& |-m |run )pytest( |$)")


async def run_check(
    spec: CheckSpec, sandbox: Sandbox, timeout_ms: int, command: str | None = None
) -> CheckRun:
    """Always without the network, so loopback is private. `command` replaces the spec's."""
    command = command or spec.command
    run = await _run(spec, command, sandbox, timeout_ms)
    if run.status != "unavailable" or spec.kind == "custom" or "VIRTUAL_ENV" in sandbox.env:
        return run
    # A project with no environment of its own may rely on a tool that has one, as from pipx.
    as_program = re.sub(r"python3 -m (pytest|mypy)", r'PYTHONPATH="$PWD:$PYTHONPATH" \1', command)
    again = run if as_program == command else await _run(spec, as_program, sandbox, timeout_ms)
    return run if again.status == "unavailable" else again


async def _run(spec: CheckSpec, command: str, sandbox: Sandbox, timeout_ms: int) -> CheckRun:
    report = f"junit-{secrets.token_hex(4)}{_OUTERMOST_ONLY}"
    env = {
        **sandbox.env,
        "CI": "true",  # no watch mode, and no snapshot is written to make a test pass
        "NO_COLOR": "1",
        "UV_NO_SYNC": "1",  # or `uv run` builds the fresh files, which takes the network
        "npm_config_workspace_concurrency": "1",  # or pnpm mixes its packages' lines, and prefixes each
        "PYTEST_ADDOPTS": f"{_PYTEST_OPTIONS} '--junitxml={sandbox.scratch_inside / report}'",
    }
    began = time.monotonic()
    async with _collecting(sandbox.scratch / report) as junit:
        ended = await replace(sandbox, env=env, network=False).run(
            ["sh", "-c", command], timeout=timeout_ms / 1000, merge_stderr=True
        )
    duration_ms = round((time.monotonic() - began) * 1000)

    def read() -> CheckRun:
        flooded = ended.limit == "output"
        output = plain_text(ended.stdout[-TAIL_CHARACTERS:] if flooded else ended.stdout, str(sandbox.cwd))
        # A test's name may hold a path, which must read alike in every worktree.
        reports = junit.decode(errors="replace").replace(f"{sandbox.cwd}/", "")
        tests = read_single_tests(output, reports, spec.command) if spec.essential else None
        if tests is None and ended.ok and _pytest_left_early(spec.command, output):
            tests = SingleTests()
        diagnostics = [] if spec.essential or ended.ok else read_diagnostics(output)
        status, cause = _judge(ended, output, tests, diagnostics)
        return CheckRun(
            spec=spec,
            status=status,
            cause=cause,
            missing=None if status == "pass" else what_is_missing(output),
            port_taken=status != "pass" and finds_port_taken(output),
            duration_ms=duration_ms,
            tests=tests,
            diagnostics=diagnostics,
            output_tail=""
            if status == "pass"
            else re.sub(r"(?m)^-+ generated xml file: .*\n", "", output)[-TAIL_CHARACTERS:],
        )

    return await trio.to_thread.run_sync(read, abandon_on_cancel=True)


def _pytest_left_early(command: str, output: str) -> bool:
    """For a run with no report. The command may have sent that elsewhere, but then a summary is printed."""
    return bool(_RUNS_PYTEST.search(command)) and "junit" not in command and " passed" not in output


def _judge(
    ended: Completed, output: str, tests: SingleTests | None, diagnostics: list[str]
) -> tuple[CheckStatus, str]:
    if ended.limit == "time":
        return "timeout", f"{ended.limit_message}; raise modes.arena.verifyTimeoutMs to allow longer"
    if ended.limit is not None:
        return "fail", str(ended.limit_message)
    if tests and tests.failed:  # whatever the exit status, which the code under test can set
        return "fail", f"{len(tests.failed)} failed"
    if ended.ok:
        return "pass", ""
    if diagnostics:
        return "fail", f"{len(diagnostics)} reported"
    if not (tests and tests.executed) and (why := why_not_started(ended.exit_code, output)):
        return "unavailable", why
    return "fail", f"exit status {ended.exit_code}"


@asynccontextmanager
async def _collecting(path: Path) -> AsyncIterator[bytearray]:
    """Gather all that is written to `path`.

    It is a named pipe, opened before the check starts. So a command that runs pytest twice loses neither
    report, and the check cannot swap the file for a link.
    """
    written = bytearray()

    async def gather() -> None:
        while True:
            await trio.lowlevel.wait_readable(pipe)
            drain()

    def drain() -> None:
        with suppress(BlockingIOError):
            written.extend(os.read(pipe, 1 << 20)[: MAX_OUTPUT - len(written)])

    path.parent.mkdir(parents=True, exist_ok=True)
    os.mkfifo(path, 0o600)
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(gather)
            yield written
            nursery.cancel_scope.cancel()
        drain()
    finally:
        os.close(pipe)
