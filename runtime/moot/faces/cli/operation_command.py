"""The command of an operation: its help, its output and its exit code."""

import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from moot.errors import UsageError
from moot.faces.cli.session import Session
from moot.faces.options import click_parameters, format_option, given_arguments, runtime_options
from moot.operations import AnyOperation, Exit, Given
from moot.reports.render import Format, render
from moot.reports.text import one_line, printable, printable_json
from moot_actors.kernel.results import RunResult

_DIFF_COLOURS = {"diff ": "yellow", "@@": "cyan", "+": "green", "-": "red"}
_BINARY_PATCH = re.compile(r"^GIT binary patch\n.*?(?=^diff |\Z)", re.MULTILINE | re.DOTALL)


class OperationCommand(click.Command):
    def __init__(self, operation: AnyOperation) -> None:
        params = click_parameters(operation)
        if operation.interactive:
            params += runtime_options()
        super().__init__(
            operation.name,
            params=[*params, format_option(*operation.formats)],
            help=operation.help,
            epilog=f"\b\nExample: {operation.example}" if operation.example else None,
        )
        self.operation = operation

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        arguments = [each for each in self.operation.parameters("cli") if each.option.argument]
        if arguments:
            with formatter.section("Arguments"):
                formatter.write_dl([(each.option.argument or "", each.help) for each in arguments])
        super().format_options(ctx, formatter)

    def invoke(self, ctx: click.Context) -> None:
        operation, typed = self.operation, given_arguments(ctx)
        format = typed.pop("format", "markdown")
        session = Session.taken_from(typed)
        code = 0
        for given in self._each_call(typed):
            request = operation.make_request(given, "cli", Path())
            result = session.perform(operation, request, given)
            self._print(result, {**given, "format": format}, is_stored=session.is_stored)
            ending = operation.exit and operation.exit(result, given)
            ending = ending or Exit(session.exit_code(getattr(result, "status", "ok")))
            if ending.message:
                click.echo(one_line(ending.message), err=True)
            code = code or ending.code
        ctx.exit(code)

    def _each_call(self, typed: Given) -> list[Given]:
        """An argument such as `FINDING...` makes one call for each of its values."""
        for parameter in self.params:
            if parameter.nargs == -1 and parameter.name in typed:
                return [{**typed, parameter.name: value} for value in typed[parameter.name]]
        return [typed]

    def _print(self, result: Any, given: Given, *, is_stored: bool) -> None:
        format = given["format"]
        if format != "json":  # A campaign has a report before it has a result.
            result = getattr(result, "so_far", None) or result
        text = self.operation.text(result, given) if self.operation.text and format != "json" else None
        if isinstance(text, bytes):
            _print_patch(text)
        elif text is not None:
            click.echo(text, nl=False)
        elif isinstance(result, RunResult):
            print_result(result, format, is_stored=is_stored)
        elif format == "json":
            click.echo(printable_json(result.model_dump(mode="json")))
        elif format == "markdown":
            click.echo(self.operation.report(result, given), nl=False)
        else:
            raise UsageError(f"This result has no {format} format. Use markdown or json.")


def print_result(result: RunResult, format: Format, *, is_stored: bool = True) -> None:
    """On a terminal, and with no `--format`, print only the verdict, provided `moot show` has the rest."""
    source = click.get_current_context().get_parameter_source("format")
    if is_stored and sys.stdout.isatty() and source in (None, ParameterSource.DEFAULT):
        from moot.reports.terminal import to_terminal

        click.echo(to_terminal(result, shutil.get_terminal_size().columns, colour=_has_colour()), nl=False)
    else:
        click.echo(render(result, format), nl=False)


def _print_patch(patch: bytes) -> None:
    """A pipe gets the exact bytes, and a terminal gets safe text in colour."""
    if not sys.stdout.isatty():
        click.echo(patch, nl=False)
        return
    text = _BINARY_PATCH.sub("Binary files differ\n", patch.decode(errors="replace"))
    for line in printable(text).splitlines():
        colour = next((colour for start, colour in _DIFF_COLOURS.items() if line.startswith(start)), None)
        click.secho(line, fg=colour, color=_has_colour())


def _has_colour() -> bool:
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
