"""Printing a result, and the exit code that goes with it."""

import os
import shutil
import sys
from typing import get_args

import click
from click.core import ParameterSource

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


def print_result(result: RunResult, format: Format, *, is_kept: bool = True) -> None:
    """On a terminal, and with no `--format`, print the verdict alone, unless the rest would then be lost."""
    source = click.get_current_context().get_parameter_source("format")
    if is_kept and sys.stdout.isatty() and source in (None, ParameterSource.DEFAULT):
        from moot.reports.terminal import to_terminal

        click.echo(to_terminal(result, shutil.get_terminal_size().columns, colour=has_colour()), nl=False)
    else:
        click.echo(render(result, format), nl=False)


def has_colour() -> bool:
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
