"""Run one check in a sandbox."""

import os
import re
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import trio

from moot_records.wording import duration
from moot_sandbox.check_records import CheckRun, CheckSpec, CheckStatus, ProbeRun, SingleTests, TimeLimit
from moot_sandbox.checks.bailing import without_bail
from moot_sandbox.checks.by_title import split_runs
from moot_sandbox.checks.hooks import hook_check
from moot_sandbox.checks.junit import read_report_files, read_report_stream
from moot_sandbox.checks.obstacles import find_clues
from moot_sandbox.checks.output import (
    finds_port_taken,
    plain_text,
    read_diagnostics,
    read_single_tests,
    what_is_missing,
    why_not_started,
    without_noise,
)
from moot_sandbox.confinement.process import Completed
from moot_sandbox.confinement.sandbox import MAX_OUTPUT, Sandbox
from moot_sandbox.ecosystems.registry import ECOSYSTEMS, collect

MAX_TAIL_CHARACTERS = 4_000
_READ_FOR_TAIL = 1 << 20
MAX_FIRST_FAILURE_MS = 60_000
PROGRESS_SECONDS = 30
MAX_PROBE_CHARACTERS = 12_000
# The shell's exit codes for a program that is not executable or not found.
_COULD_NOT_START = (126, 127)


async def run_check(
    spec: CheckSpec,
    sandbox: Sandbox,
    limit: TimeLimit,
    command: str | None = None,
    hide: Callable[[str], str] = str,
    on_progress: Callable[[str], None] | None = None,
) -> CheckRun:
    """Run a check without the network, so that loopback is private. `command` replaces the spec's.

    `hide` removes secrets from the output that is kept, before any of it is cut. Test names and diagnostics
    stay as they are, since they are compared across machines. While a slow check runs, `on_progress` gets a
    line about it now and then.
    """
    attempt = partial(_run, spec, sandbox=sandbox, limit=limit, hide=hide, on_progress=on_progress)
    if spec.hook:
        return await attempt(hook_check(spec.hook))
    command = command or spec.command
    for ecosystem in ECOSYSTEMS:
        command = ecosystem.offline_command(command)
    run = await attempt(command)
    if run.status != "unavailable" or spec.kind == "custom":
        return run
    for other in filter(None, (each.other_command(command, sandbox.env) for each in ECOSYSTEMS)):
        if (again := await attempt(other)).status != "unavailable":
            return again
    return run


async def run_probe(command: str, sandbox: Sandbox, timeout_ms: int, hide: Callable[[str], str]) -> ProbeRun:
    """Run a bash script as a check would be run, and keep its output whether or not it succeeds."""
    for ecosystem in ECOSYSTEMS:
        command = ecosystem.offline_command(command)
    ended = await _for_checks(sandbox, _report_name()).run(
        ["bash", "-c", command], timeout=timeout_ms / 1000, merge_stderr=True
    )
    # Secrets are hidden before the output is cut, so that no cut leaves half of one.
    hidden = await trio.to_thread.run_sync(hide, ended.stdout[-_READ_FOR_TAIL:].decode(errors="replace"))
    output = plain_text(hidden.encode(), str(sandbox.cwd))
    if len(output) > MAX_PROBE_CHARACTERS:
        half = MAX_PROBE_CHARACTERS // 2
        output = f"{output[:half]}\n[the middle of the output is left out]\n{output[-half:]}"
    return ProbeRun(
        output=output,
        ending=f"The command {ended.limit_message}." if ended.limit else f"Exit code {ended.exit_code}.",
        failed=not ended.ok and ended.exit_code not in _COULD_NOT_START,
    )


async def with_first_failure(
    run: CheckRun, sandbox: Sandbox, limit: TimeLimit, command: str, hide: Callable[[str], str]
) -> CheckRun:
    """Return the run with its first failure's clues, if it ran out of time before it said why tests fail."""
    for ecosystem in ECOSYSTEMS if run.status == "timeout" else ():
        if shorter := ecosystem.until_first_failure(command, run.output_tail):
            short_limit = TimeLimit(total_ms=min(limit.total_ms, MAX_FIRST_FAILURE_MS))
            first = await run_check(run.spec, sandbox, short_limit, shorter, hide)
            return run.model_copy(update={"clues": [*run.clues, *first.clues]})
    return run


def _report_name() -> str:
    return f"junit-{secrets.token_hex(4)}" + "".join(each.toolchain.report_suffix for each in ECOSYSTEMS)


def _for_checks(sandbox: Sandbox, report: str) -> Sandbox:
    # NO_COLOR is not set: it overrides the FORCE_COLOR of a suite whose snapshots have colours.
    env = {
        **dict(collect(lambda each: each.default_variables().items())),
        **sandbox.env,
        "CI": "true",  # no watch mode, and no snapshot is written to make a test pass
        **dict(collect(lambda each: each.check_variables(sandbox.scratch_inside / report).items())),
    }
    return replace(sandbox, env=env, network=False)


async def _run(
    spec: CheckSpec,
    command: str,
    *,
    sandbox: Sandbox,
    limit: TimeLimit,
    hide: Callable[[str], str],
    on_progress: Callable[[str], None] | None,
) -> CheckRun:
    report, progress = _report_name(), _Progress(spec.name, sandbox.cwd, hide)
    began, began_ns = time.monotonic(), time.time_ns()
    async with _collecting(sandbox.scratch / report) as junit, trio.open_nursery() as nursery:
        if on_progress:
            nursery.start_soon(progress.report_to, on_progress)
        ended = await _for_checks(sandbox, report).run(
            ["sh", "-c", without_bail(command) if spec.may_bail else command],
            timeout=limit.total_ms / 1000,
            idle_timeout=limit.idle_ms / 1000 if limit.idle_ms else None,
            merge_stderr=True,
            on_stdout=progress.add,
        )
        nursery.cancel_scope.cancel()
    duration_ms = round((time.monotonic() - began) * 1000)

    def read() -> CheckRun:
        flooded = ended.limit == "output"
        output = plain_text(
            ended.stdout[-MAX_TAIL_CHARACTERS:] if flooded else ended.stdout, str(sandbox.cwd)
        )
        reports = read_report_stream(junit.decode(errors="replace"), str(sandbox.cwd))
        tests = read_single_tests(output, reports, spec.command) if spec.essential else None
        if spec.essential and (tests is None or tests.unnamed_passes):
            tests = read_single_tests("", read_report_files(sandbox, began_ns)) or tests
        if tests is None and ended.ok and any(each.left_early(spec.command, output) for each in ECOSYSTEMS):
            tests = SingleTests()
        diagnostics = [] if spec.essential or ended.ok else read_diagnostics(output)
        status, cause = _status_and_cause(ended, output, tests, diagnostics)
        end = "" if status == "pass" else ended.stdout[-_READ_FOR_TAIL:].decode(errors="replace")
        shown = plain_text(hide(end).encode(), str(sandbox.cwd))
        return CheckRun(
            spec=spec,
            status=status,
            cause=hide(cause),
            missing=what_is_missing(shown),
            port_taken=status != "pass" and finds_port_taken(output),
            clues=find_clues(shown),
            duration_ms=duration_ms,
            longest_idle_ms=round(ended.longest_idle_seconds * 1000),
            tests=tests,
            repetitions=[read_single_tests(each) or SingleTests() for each in split_runs(output)],
            diagnostics=diagnostics,
            output_tail=without_noise(shown)[-MAX_TAIL_CHARACTERS:],
        )

    return await trio.to_thread.run_sync(read, abandon_on_cancel=True)


class _Progress:
    """Keeps the end of a running check's output, to say how far it has got."""

    def __init__(self, name: str, root: Path, hide: Callable[[str], str]) -> None:
        self._name = name
        self._root = str(root)
        self._hide = hide
        self._tail = bytearray()
        self._began = self._last_output = trio.current_time()

    def add(self, chunk: bytes) -> None:
        self._tail += chunk
        del self._tail[:-_READ_FOR_TAIL]
        self._last_output = trio.current_time()

    async def report_to(self, on_progress: Callable[[str], None]) -> None:
        while True:
            await trio.sleep(PROGRESS_SECONDS)
            now = trio.current_time()
            text = f"{self._name} has run for {duration(round(now - self._began) * 1000)}"
            if (silent := now - self._last_output) >= 2 * PROGRESS_SECONDS:
                text += f", with no output for {duration(round(silent) * 1000)}"
            last_line = await trio.to_thread.run_sync(self._last_line, bytes(self._tail))
            on_progress(f"{text}: {last_line[:100]}" if last_line else text)

    def _last_line(self, tail: bytes) -> str:
        # An unfinished word may be the start of a secret, which the filter would not recognise.
        output = re.sub(r"(?<!\S)(?![.sxXEF]+\Z)\S+\Z", "", tail.decode(errors="replace"))
        return plain_text(self._hide(output).encode(), self._root).strip().rpartition("\n")[2]


def _status_and_cause(
    ended: Completed, output: str, tests: SingleTests | None, diagnostics: list[str]
) -> tuple[CheckStatus, str]:
    if ended.limit in ("time", "idle"):
        return "timeout", f"{ended.limit_message}; to allow longer, set modes.arena.verifyTimeoutMs"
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

    It is a named pipe, opened before the check starts. So a command that starts a runner twice loses neither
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
