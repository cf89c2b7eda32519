"""Performs one operation from a terminal: its questions, its progress and signals."""

from __future__ import annotations

import os
import signal
import sys
import termios
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

import click
import trio

from moot._util.clock import AwakeClock
from moot._util.nurseries import open_background
from moot.operations import Action, AnyOperation, Call, Given, RunOperation
from moot.reports.live import live_progress
from moot.reports.text import one_line, printable
from moot.state.folder import open_state, state_folder
from moot.state.stored_run import StoredRun
from moot_actors.kernel.results import RefusalStatus, RunResult

# A command that only reads the state folder does not import the runtime, with its providers.
if TYPE_CHECKING:
    from moot.runs.approval import ApprovalRequest, Approver
    from moot.runs.handle import RunHandle
    from moot.runtime import Runtime

FELL_SHORT = 1
REFUSED = 3


@dataclass(kw_only=True)
class Session:
    yes: bool = False
    trust_project: bool = False
    local_only: bool = False
    config: Path | None = None
    stdin_is_evidence: bool = False
    signalled: int | None = None
    is_stored: bool = True
    """Whether `moot show` can print the run that was performed."""

    @classmethod
    def taken_from(cls, given: dict[str, Any]) -> Self:
        """Remove the runtime's options from those that the user gave."""
        names = [name for name in ("yes", "trust_project", "local_only", "config") if name in given]
        own = {name: given.pop(name) for name in names}
        return cls(**own, stdin_is_evidence="-" in given.get("files", ()))

    def open_runtime(self) -> AbstractAsyncContextManager[Runtime]:
        from moot.runtime import open_runtime

        return open_runtime(
            self.config,
            approve=self._approver(),
            trust_project=self.trust_project,
            local_only=self.local_only,
        )

    def perform(self, operation: AnyOperation, request: Any, given: Given) -> Any:
        """Return the result, which after Ctrl-C is what there was so far."""
        if isinstance(operation, Action) and operation.state_only:
            return trio.run(self._with_state, operation, request)
        return trio.run(self._with_runtime, operation, request, given, clock=AwakeClock())

    async def follow(self, handle: RunHandle) -> RunResult:
        """Wait for a run's result. A signal cancels the run."""
        async with self._on_signal(handle.cancel):
            await handle.wait()
        return await handle.result()

    def exit_code(self, status: str) -> int:
        if status == "ok":
            return 0
        if status == "cancelled":
            return 128 + (self.signalled or signal.SIGINT)
        return REFUSED if status in get_args(RefusalStatus) else FELL_SHORT

    async def _with_state(self, action: Action[Any, Any], request: Any) -> Any:
        async with open_state(state_folder(os.environ)) as state:
            call = Call(caller="cli", project=Path.cwd(), environ=os.environ, state=state)
            return await self._act(action, request, call)

    async def _with_runtime(self, operation: AnyOperation, request: Any, given: Given) -> Any:
        from moot.runtime import continue_run, services_of, start_run

        async with self.open_runtime() as runtime:
            with live_progress() as on_event:
                call = Call.within(services_of(runtime), "cli", on_event)
                if isinstance(operation, RunOperation):
                    # Read here and not by the run, since only a command has a standard input.
                    if getattr(request, "lacks_evidence", False):
                        from moot.runs.gathering import with_evidence

                        request = await with_evidence(request, call.services, sys.stdin.buffer)
                    tool = request.tool
                    handle = start_run(runtime, request, await operation.attach(given, call), on_event)
                else:
                    outcome = await self._act(operation, request, call)
                    if not isinstance(outcome, StoredRun):
                        return outcome
                    tool = outcome.run.tool
                    handle = continue_run(runtime, outcome, on_event)
                if tool == "campaign":
                    _outlive_the_terminal()
                result = await self.follow(handle)
            if sys.stdout.isatty() and result.timeline:
                self.is_stored = await call.state.store.entry(result.run_id) is not None
        return result

    async def _act(self, action: Action[Any, Any], request: Any, call: Call) -> Any:
        scope = trio.CancelScope()
        async with nullcontext() if action.read_only else self._on_signal(scope.cancel):
            with scope:
                return await action.handler(request, call)
        if call.if_cancelled is None:
            raise click.exceptions.Exit(self.exit_code("cancelled"))
        return call.if_cancelled

    @asynccontextmanager
    async def _on_signal(self, cancel: Callable[[], None]) -> AsyncIterator[None]:
        """Within the block, the first signal calls `cancel`, and a second one ends Moot at once."""

        async def watch() -> None:
            async for number in signals:
                if self.signalled:
                    os._exit(128 + number)
                self.signalled = number
                cancel()

        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with open_background() as nursery:
                nursery.start_soon(watch)
                yield
                nursery.cancel_scope.cancel()

    def _approver(self) -> Approver | None:
        from moot.runs.approval import approve_runs

        terminal = _terminal(self.stdin_is_evidence)
        if terminal is None:
            return approve_runs if self.yes else None
        one_at_a_time = trio.Lock()

        async def ask(request: ApprovalRequest) -> bool:
            if self.yes and approve_runs(request):
                return True
            async with one_at_a_time:
                return await _ask_on(terminal, request)

        return ask


def _outlive_the_terminal() -> None:
    """Keep running after SIGHUP. What would have gone to the closed terminal is discarded."""
    terminals = [stream.fileno() for stream in (sys.stdout, sys.stderr) if stream.isatty()]

    def discard_output(number: int, frame: object) -> None:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            for descriptor in terminals:
                if not os.isatty(descriptor):
                    os.dup2(nowhere.fileno(), descriptor)

    # Unlike SIG_IGN, a handler is not inherited by the checks.
    signal.signal(signal.SIGHUP, discard_output)


def _terminal(stdin_is_evidence: bool) -> str | None:
    if sys.stdin.isatty():
        return os.ttyname(sys.stdin.fileno())
    return os.ttyname(sys.stderr.fileno()) if stdin_is_evidence and sys.stderr.isatty() else None


async def _ask_on(terminal: str, request: ApprovalRequest) -> bool:
    details = "".join(f"  {printable(line)}\n" for detail in request.details for line in detail.splitlines())
    async with trio.lowlevel.FdStream(os.open(terminal, os.O_RDONLY | os.O_NOCTTY)) as keyboard:
        # Trust and an agent's actions cannot be approved in advance, so drop keys that were typed ahead.
        if request.kind != "run":
            termios.tcflush(keyboard, termios.TCIFLUSH)
        click.echo(f"{details}{one_line(request.question)} [y/N] ", err=True, nl=False)
        return (await keyboard.receive_some()).strip().lower() in (b"y", b"yes")
