"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

F = TypeVar("F", bound=Callable[..., object])


def _together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


def format_option(*more: str) -> Callable[[F], F]:
    choices = click.Choice(["markdown", "json", *more])
    return click.option(
        "--format", "format", type=choices, default="markdown", help="How to print the result."
    )


def config_options(function: F) -> F:
    """Gives `config` and `trust_project`."""
    return _together(
        click.option("--trust-project", is_flag=True, help="Trust the project's own config file."),
        click.option(
            "--config",
            type=click.Path(path_type=Path),
            metavar="PATH",
            help="Use this file in place of your own and the project's.",
        ),
    )(function)


def host_options(function: F) -> F:
    """Gives the fields of `session.Session`."""
    return _together(
        click.option("--yes", "-y", is_flag=True, help="Approve without asking. This does not give trust."),
        click.option("--local-only", is_flag=True, help="Send text to local models alone."),
        config_options,
    )(function)


def run_options(function: F) -> F:
    """Gives `effort` and `sandbox`, and the host options."""
    return _together(
        click.option(
            "--effort", type=click.Choice(["fast", "balanced", "deep", "max"]), help="How hard models think."
        ),
        click.option(
            "--sandbox",
            type=click.Choice(["workspace-write", "read-only", "full-access"]),
            help="What agents and checks may write, if not as in the config.",
        ),
        host_options,
    )(function)


def ensemble_options(function: F) -> F:
    """Gives the members, the evidence, `max_context` and `dry_run`, and the run options."""
    return _together(
        click.option(
            "-m",
            "--member",
            "members",
            multiple=True,
            metavar="ID",
            help="A provider/model. Repeatable. Without it, Moot chooses.",
        ),
        click.option(
            "--context",
            default="",
            show_default=False,
            metavar="TEXT",
            help="Text for members to see, as it stands.",
        ),
        click.option(
            "--file",
            "files",
            multiple=True,
            metavar="PATH",
            help="A file, or - for standard input. Repeatable.",
        ),
        click.option(
            "--diff",
            is_flag=False,
            flag_value="",
            default=None,
            metavar="[REV]",
            help="The uncommitted changes, or all since the merge base with REV.",
        ),
        click.option(
            "--exclude",
            multiple=True,
            metavar="GLOB",
            help="Files to leave out, written as in a .gitignore. Repeatable.",
        ),
        click.option(
            "--max-context",
            type=click.IntRange(min=1),
            metavar="N",
            help="The most characters of context, if not the config's.",
        ),
        click.option("--dry-run", is_flag=True, help="Show the plan and its estimate, and call no model."),
        run_options,
    )(function)
