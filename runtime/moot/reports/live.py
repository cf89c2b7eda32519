"""Progress on standard error while a run goes."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TextIO

from moot.reports.text import one_line
from moot_actors.kernel.events import (
    Event,
    MemberChanged,
    Noted,
    OnEvent,
    RunFinished,
    RunStarted,
    TaskChanged,
    ToolUsed,
)
from moot_records.wording import dollars, duration, phase_name

MAX_LINE_CHARACTERS = 300


@contextmanager
def live_progress(stream: TextIO | None = None) -> Iterator[OnEvent]:
    """Yields an `on_event` that keeps one row per member on a terminal, or else one line per event.

    Nothing is drawn before the run starts or after it ends, so questions for the user are left alone. A
    single agent gets lines even on a terminal, because it may ask in mid-run, and so does a campaign.
    """
    stream = stream or sys.stderr
    board: OnEvent | None = None
    board_run: str | None = None
    started = False

    def on_event(event: Event) -> None:
        nonlocal board, board_run, started
        if event.parent_id:  # A campaign shows a line for each step of a task, and no more.
            return
        started |= isinstance(event, RunStarted)
        if isinstance(event, RunFinished) and not started:
            return  # The refusal or error message is enough.
        # Progress that can no longer be written is no reason to lose the run.
        with suppress(OSError):
            has_rows = isinstance(event, RunStarted) and event.tool not in ("run", "campaign")
            if has_rows and board is None and stream.isatty():
                from moot.reports.live_board import open_board  # rich is slow to import.

                board, board_run = drawing.enter_context(open_board(stream)), event.run_id
            if board is None:
                _write_line(event, event.at_ms if started else 0, stream)  # Preflight has its own clock.
            elif isinstance(event, RunFinished) and event.run_id == board_run:
                board = None
                drawing.close()
            else:
                board(event)

    with ExitStack() as drawing:
        yield on_event


def _write_line(event: Event, at_ms: int, stream: TextIO) -> None:
    if line := describe_event(event):
        print(f"[{at_ms / 1000:6.1f} s] {one_line(line, MAX_LINE_CHARACTERS)}", file=stream, flush=True)


def describe_event(event: Event) -> str | None:
    match event:
        case RunStarted():
            return f"{event.tool} {event.run_id} started with {', '.join(event.members)}"
        case MemberChanged(state="verifying", phase="verify"):
            return f"{event.member} is being checked" + (f": {event.detail}" if event.detail else "")
        case MemberChanged(state="ok", phase="verify"):  # An "ok" would read as a pass.
            return f"{event.member} was checked: {event.detail}"
        case MemberChanged() if event.state != "waiting" or event.detail:
            starting = event.timeout_ms if event.state == "running" else None
            deadline = f", deadline {duration(starting)}" if starting else ""
            detail = f": {event.detail}" if event.detail else ""
            return f"{event.member} {phase_name(event.phase, event.round)} {event.state}{deadline}{detail}"
        case ToolUsed():
            return f"{event.member} {event.tool}: {event.summary}"
        case TaskChanged():
            spent = dollars(event.cost.known_usd) if event.cost.usd is not None else "cost unknown"
            lead = {"running": "", "waiting": "waiting "}.get(event.state, f"{event.state}: ")
            how = lead + event.detail
            task = f"task {event.number} ({one_line(event.title, 50)})"
            return f"{event.done}/{event.total} done, {spent} · {task} {how}"
        case Noted():
            return f"note: {event.text}"
        case RunFinished():
            return f"finished: {event.status}"
    return None
