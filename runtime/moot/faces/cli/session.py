"""One run from a terminal: questions, progress, signals and the printed result."""

import os
import signal
import sys
import termios
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import click
import trio

from moot.faces.cli.output import exit_code, print_result
from moot.reports.live import live_progress
from moot.reports.render import Format
from moot.reports.text import one_line, printable
from moot.requests import ArenaRequest, CampaignRequest, CouncilRequest, Request, make_request
from moot.runs.approval import ApprovalRequest, Approver, approve_runs
from moot.runs.handle import RunHandle
from moot.runtime import Runtime, open_runtime, services_of
from moot_actors.kernel.events import OnEvent
from moot_actors.kernel.results import RunResult

Starter = Callable[[Runtime, OnEvent], Awaitable[RunHandle]]


@dataclass(kw_only=True)
class Session:
    yes: bool = False
    trust_project: bool = False
    local_only: bool = False
    config: Path | None = None
    stdin_is_evidence: bool = False
    signalled: int | None = None

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> Self:
        """Remove the host options from those that click parsed."""
        own = {name: options.pop(name) for name in ("yes", "trust_project", "local_only", "config")}
        return cls(**own, stdin_is_evidence="-" in options.get("files", ()))

    def open_runtime(self) -> AbstractAsyncContextManager[Runtime]:
        return open_runtime(
            self.config,
            approve=self._approver(),
            trust_project=self.trust_project,
            local_only=self.local_only,
        )

    def conduct(self, start: Starter, format: Format) -> RunResult:
        """Run what `start` starts, and print its result, also after Ctrl-C."""

        async def main() -> RunResult:
            async with self.open_runtime() as runtime:
                with live_progress() as on_event:
                    result = await self.follow(await start(runtime, on_event))
                store = services_of(runtime).state.store
                is_kept = not (sys.stdout.isatty() and result.timeline) or bool(
                    await store.entry(result.run_id)
                )
            print_result(result, format, is_kept=is_kept)
            return result

        return trio.run(main)

    async def follow(self, handle: RunHandle) -> RunResult:
        """Wait for the result. A signal cancels the run, and a second one ends Moot at once."""

        async def cancel_on_signal() -> None:
            async for number in signals:
                if self.signalled:
                    os._exit(128 + number)
                self.signalled = number
                handle.cancel()

        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(cancel_on_signal)
                await handle.wait()
                nursery.cancel_scope.cancel()
        return await handle.result()

    def exit_code(self, result: RunResult) -> int:
        return (
            128 + self.signalled
            if self.signalled and result.status == "cancelled"
            else exit_code(result.status)
        )

    def _approver(self) -> Approver | None:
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


def _terminal(stdin_is_evidence: bool) -> str | None:
    if sys.stdin.isatty():
        return os.ttyname(sys.stdin.fileno())
    return os.ttyname(sys.stderr.fileno()) if stdin_is_evidence and sys.stderr.isatty() else None


async def _ask_on(terminal: str, request: ApprovalRequest) -> bool:
    details = "".join(f"  {printable(line)}\n" for detail in request.details for line in detail.splitlines())
    async with trio.lowlevel.FdStream(os.open(terminal, os.O_RDONLY | os.O_NOCTTY)) as keyboard:
        if not approve_runs(request):  # What --yes cannot answer ahead, nor can a key that was typed ahead.
            termios.tcflush(keyboard, termios.TCIFLUSH)
        click.echo(f"{details}{one_line(request.question)} [y/N] ", err=True, nl=False)
        return (await keyboard.receive_some()).strip().lower() in (b"y", b"yes")


def starter(kind: type[Request], options: dict[str, Any]) -> Starter:
    """Return what starts the request that the options make."""

    async def start(runtime: Runtime, on_event: OnEvent) -> RunHandle:
        request = make_request(kind, **options)
        if isinstance(request, CouncilRequest | ArenaRequest | CampaignRequest) and request.lacks_evidence:
            from moot.runs.gathering import with_evidence

            request = await with_evidence(request, services_of(runtime), sys.stdin.buffer)
        return runtime.start(request, on_event=on_event)

    return start
