"""The progress view of a terminal: one row per member, redrawn in place."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TextIO, get_args

from rich.console import Console
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from moot.reports.text import one_line
from moot_actors.kernel.events import Event, MemberChanged, Noted, RunStarted, ToolUsed
from moot_actors.kernel.results import MemberStatus
from moot_records.wording import duration, phase_name

MAX_DETAIL_CHARACTERS = 200

# In a split council, a row for each part takes the place of the member's own.
_IN_PART = re.compile(r"(.+) \(part \d+\)")
_STYLES = {
    "waiting": "dim",
    "running": "cyan",
    "verifying": "cyan",
    "retrying": "yellow",
    "ok": "green",
    "checked": "",
}


@dataclass
class _Row:
    phase: str = ""
    state: str = "waiting"
    detail: str = ""
    timeout_ms: int | None = None
    started_ms: float | None = None
    ended_ms: float | None = None

    def change(self, event: MemberChanged, now_ms: float) -> None:
        phase = phase_name(event.phase, event.round)
        if phase != self.phase:
            self.phase, self.started_ms, self.timeout_ms = phase, None, None
        if self.started_ms is None and event.state in ("running", "verifying"):
            self.started_ms = now_ms
        self.ended_ms = now_ms if event.state in get_args(MemberStatus) else None
        # A check that has ended may have failed, so "ok" would mislead.
        is_checked = (event.phase, event.state) in (("verify", "ok"), ("cross-tests", "ok"))
        self.state, self.detail = "checked" if is_checked else event.state, event.detail or ""
        self.timeout_ms = event.timeout_ms or self.timeout_ms

    def elapsed(self, now_ms: float) -> str:
        if self.started_ms is None:
            return ""
        return duration(round((now_ms if self.ended_ms is None else self.ended_ms) - self.started_ms, -2))


class Board:
    """Fed by the run's thread and drawn by rich's."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._rows: dict[str, _Row] = {}
        self._lock = threading.Lock()

    def update(self, event: Event) -> None:
        with self._lock:
            match event:
                case RunStarted():
                    self._rows = {member: _Row() for member in event.members} | self._rows
                case MemberChanged():
                    if in_part := _IN_PART.fullmatch(event.member):
                        self._rows.pop(in_part[1], None)
                    self._rows.setdefault(event.member, _Row()).change(event, self._clock() * 1000)
                case ToolUsed():
                    self._rows.setdefault(event.member, _Row()).detail = f"{event.tool}: {event.summary}"

    def __rich__(self) -> Table:
        table = Table(
            Column("Member", overflow="fold"),  # This column wraps on a narrow terminal.
            *(Column(name, no_wrap=True) for name in ("Phase", "State")),
            *(Column(name, no_wrap=True, justify="right", min_width=8) for name in ("Elapsed", "Deadline")),
            Column("", no_wrap=True, ratio=1),
            box=None,
            expand=True,
            pad_edge=False,
        )
        with self._lock:
            for member, row in self._rows.items():
                table.add_row(
                    Text(one_line(member)),
                    Text(one_line(row.phase)),
                    Text(row.state, _STYLES.get(row.state, "red")),
                    row.elapsed(self._clock() * 1000),
                    duration(row.timeout_ms) if row.timeout_ms else "",
                    Text(one_line(row.detail, MAX_DETAIL_CHARACTERS), "dim"),
                )
        return table


@contextmanager
def open_board(stream: TextIO) -> Iterator[Callable[[Event], None]]:
    board, console = Board(), Console(file=stream)

    def on_event(event: Event) -> None:
        board.update(event)
        if isinstance(event, Noted):
            console.print(Text(f"note: {one_line(event.text)}", "yellow"))

    # Left to itself, rich would send standard output, and so the result, to this stream.
    with Live(board, console=console, refresh_per_second=5, transient=True, redirect_stdout=False):
        yield on_event
