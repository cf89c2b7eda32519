"""Printing a result, and the exit code that goes with it."""

from typing import get_args

import click

from moot.reports.render import Format, render
from moot_actors.kernel.results import RefusalStatus, RunResult, Status

FELL_SHORT = 1
REFUSED = 3
FINDING_REACHED = 4
INTERRUPTED = 130


def exit_code(status: Status) -> int:
    if status == "ok":
        return 0
    if status == "cancelled":
        return INTERRUPTED
    return REFUSED if status in get_args(RefusalStatus) else FELL_SHORT


def print_result(result: RunResult, format: Format) -> None:
    click.echo(render(result, format), nl=False)
