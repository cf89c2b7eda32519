"""The `moot` command."""

import gc
import importlib
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import click

from moot._util.collector import collect_less_often_from_now_on
from moot.errors import MootError, StateError, UsageError
from moot.registry import load_entry, offered_by

# These set Moot up or keep a process running, so they are not operations. Each is a function in its module.
_OTHER_COMMANDS = {
    "demo": "moot.faces.cli.demo",
    "doctor": "moot.faces.doctor.command",
    "mcp": "moot.faces.cli.services",
    "serve": "moot.faces.cli.services",
    "tui": "moot.faces.cli.services",
    "worker": "moot.faces.cli.worker",
}
_NOT_ON_WINDOWS = (
    "Moot does not run on Windows itself. Use WSL 2: run `wsl --install`, and install Moot inside that Linux."
)


class _Commands(click.Group):
    """Has a command for each operation, and a few others. Each is imported only when it is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*offered_by("cli"), *_OTHER_COMMANDS])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in offered_by("cli"):
            from moot.faces.cli.operation_command import OperationCommand

            return OperationCommand(load_entry(cmd_name))
        if cmd_name not in _OTHER_COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(_OTHER_COMMANDS[cmd_name]), cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Note an attempt before parsing, so that `last` is not an older run if an argument is wrong."""
        is_real = not ctx.resilient_parsing and {"--dry-run", "--help", "-h"}.isdisjoint(args)
        if is_real and args[0] in offered_by("cli") and load_entry(args[0]).starts_run:
            from moot.state.folder import state_folder
            from moot.state.store import note_attempt_now

            with suppress(FileNotFoundError):  # The current folder is gone, as `moot` will say.
                note_attempt_now(state_folder(os.environ), Path.cwd(), args[0])
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except MootError as error:
            _fail(ctx, error, 1 if isinstance(error, StateError) else 2)
        except BrokenPipeError:
            raise  # The reader has seen enough, and click leaves quietly.
        except OSError as error:
            with suppress(OSError):
                sys.stdout.close()  # If it is what failed, the exit would flush it and fail again.
            _fail(ctx, error, 1)
        except click.MissingParameter as error:
            if error.ctx and error.ctx.params.get("diff"):
                hint = "The word after --diff is read as a revision, so put --diff last."
                raise click.MissingParameter(hint, error.ctx, error.param) from None
            raise
        except (KeyboardInterrupt, click.Abort):
            ctx.exit(130)


def _fail(ctx: click.Context, error: Exception, code: int) -> NoReturn:
    from moot.reports.text import printable

    click.echo(f"Error: {printable(str(error))}", err=True)
    ctx.exit(code)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100, "show_default": True},
)
@click.version_option(package_name="moot")
def moot() -> None:
    """Put several AI models to work on one job, and learn how far to trust the outcome.

    Start with `moot demo`, which needs no key, and `moot doctor`, which shows what is connected.
    """
    try:
        Path.cwd()
    except FileNotFoundError:
        raise UsageError("The current folder has been removed. Change to one that exists.") from None


def main() -> None:
    if sys.platform == "win32":
        sys.exit(_NOT_ON_WINDOWS)
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # The caller closed it.
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    # Reports are UTF-8 whatever the locale, as the programs that read them expect.
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    # httpx loads its own command line, with rich and pygments, unless that import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    collect_less_often_from_now_on()
    try:
        moot(prog_name="moot")
    finally:
        gc.freeze()  # Spares the exit a last walk over every object.
