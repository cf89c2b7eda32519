import io
import sys

import pytest
from rich.console import Console

from moot.reports.live import live_progress
from moot.reports.live_board import Board
from moot_actors.kernel.events import MemberChanged, Noted, RunFinished, RunStarted, ToolUsed

HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"
STARTED = RunStarted(run_id="r", at_ms=0, tool="council", members=["a/x", "b/y"])
FINISHED = RunFinished(run_id="r", at_ms=2500, status="ok")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def changed(state, phase="review", **fields):
    return MemberChanged(run_id="r", at_ms=1200, member="a/x", phase=phase, state=state, **fields)


def drawn(board):
    console = Console(file=io.StringIO(), width=80)
    console.print(board)
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()[1:]]


def test_off_a_terminal_each_event_is_one_plain_line_on_standard_error(capsys):
    with live_progress() as on_event:
        for event in (
            STARTED,
            changed("running", timeout_ms=180_000),
            changed("error", detail="a\n\x1b[2J"),
            FINISHED,
        ):
            on_event(event)
    out, err = capsys.readouterr()
    assert out == ""
    assert err.splitlines() == [
        "[   0.0 s] council r started with a/x, b/y",
        "[   1.2 s] a/x review running, deadline 3 min",
        "[   1.2 s] a/x review error: a \\x1b[2J",
        "[   2.5 s] finished: ok",
    ]


def test_a_terminal_is_taken_only_between_the_start_and_the_end_of_a_run():
    terminal, stdout = Terminal(), sys.stdout
    with live_progress(terminal) as on_event:
        assert terminal.getvalue() == ""
        on_event(STARTED)
        assert sys.stdout is stdout
        on_event(changed("error", detail="[/bold] \x1b]0;title"))
        on_event(Noted(run_id="r", at_ms=1, text="[/red]"))
        on_event(FINISHED)
        shown = terminal.getvalue()
    assert shown.index(HIDE_CURSOR) < shown.index(SHOW_CURSOR)
    assert "[/bold] \\x1b]0;title" in shown
    assert "note: [/red]" in shown


def test_an_interrupted_run_gives_the_cursor_back():
    terminal = Terminal()

    def interrupted_run():
        with live_progress(terminal) as on_event:
            on_event(STARTED)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted_run()
    assert SHOW_CURSOR in terminal.getvalue()


def test_a_single_agent_gets_lines_even_on_a_terminal():
    terminal = Terminal()
    with live_progress(terminal) as on_event:
        on_event(STARTED.model_copy(update={"tool": "run"}))
        on_event(ToolUsed(run_id="r", at_ms=0, member="a/x", tool="bash", summary="ls"))
    assert terminal.getvalue().endswith("a/x bash: ls\n")
    assert HIDE_CURSOR not in terminal.getvalue()


def test_a_closed_pipe_does_not_fail_the_run():
    class Closed(io.StringIO):
        writes = 0

        def write(self, text):
            self.writes += 1
            raise BrokenPipeError

    with live_progress(pipe := Closed()) as on_event:
        on_event(STARTED)
    assert pipe.writes == 1


def test_a_members_clock_runs_from_its_turn_through_retries_and_restarts_each_phase():
    now = 0
    board = Board(clock=lambda: now)
    board.update(STARTED)
    now = 10
    board.update(changed("running", timeout_ms=60_000))
    now = 12
    board.update(changed("retrying", detail="HTTP 429"))
    assert drawn(board) == ["a/x review retrying 2 s 1 min HTTP 429", "b/y waiting"]
    now = 15
    board.update(changed("ok"))
    now = 20
    assert drawn(board)[0] == "a/x review ok 5 s 1 min"
    board.update(changed("running", "debate", round=1, timeout_ms=30_000))
    now = 21
    assert drawn(board)[0] == "a/x debate 1 running 1 s 30 s"


def test_a_split_council_has_a_row_for_each_part_and_none_left_waiting():
    board = Board()
    board.update(STARTED)
    for part in "a/x (part 1)", "a/x (part 2)":
        board.update(changed("ok").model_copy(update={"member": part}))
    assert drawn(board) == ["b/y waiting", "a/x (part 1) review ok", "a/x (part 2) review ok"]


def test_a_run_that_never_started_has_no_progress(capsys):
    with live_progress() as on_event:
        on_event(FINISHED)
    assert capsys.readouterr() == ("", "")


def test_a_long_name_folds_and_leaves_room_for_its_state():
    board, name = Board(clock=lambda: 0), f"a/{'x' * 70}-end"
    board.update(changed("running", timeout_ms=60_000).model_copy(update={"member": name}))
    first, rest = drawn(board)
    assert first.endswith(" review running 0 ms 1 min")
    assert first.split()[0] + rest == name
