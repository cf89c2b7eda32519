"""These are the options of the commands, which the terminal UI's slash commands take too."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import click

from moot.faces.completion import member_ids, run_ids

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
        "--format",
        "format",
        type=choices,
        default="markdown",
        show_default=False,
        help="How to print the whole result.",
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


def sandbox_option(function: F) -> F:
    return click.option(
        "--sandbox",
        type=click.Choice(["workspace-write", "read-only", "full-access"]),
        help="What agents and checks may write, if not as in the config.",
    )(function)


def run_options(function: F) -> F:
    """Gives `effort` and `sandbox`, and the host options."""
    return _together(
        click.option(
            "--effort", type=click.Choice(["fast", "balanced", "deep", "max"]), help="How hard models think."
        ),
        sandbox_option,
        host_options,
    )(function)


def member_option(help: str) -> Callable[[F], F]:
    return click.option(
        "-m", "--member", "members", multiple=True, metavar="ID", shell_complete=member_ids, help=help
    )


def _ensemble_options(function: F) -> F:
    """Gives the members, the evidence, `max_context` and `dry_run`, and the run options."""
    return _together(
        member_option("A provider/model. Repeatable. Without it, Moot chooses."),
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


def council_options(function: F) -> F:
    """Add the fields of a `CouncilRequest`, and the sources of its evidence."""
    return _together(
        click.option(
            "--kind", type=click.Choice(["review", "design"]), default="review", help="What to look for."
        ),
        click.option(
            "--debate",
            "debate_rounds",
            type=click.IntRange(0, 3),
            metavar="N",
            help="Rounds of anonymous debate.",
        ),
        click.option("--split", is_flag=True, help="Review in parts of at most --max-context characters."),
        click.option(
            "--fact-check/--no-fact-check", default=None, help="Check each finding against the repository."
        ),
        click.option("--explore", is_flag=True, help="Let the members read and search the repository."),
        click.option(
            "--since",
            metavar="RUN",
            shell_complete=run_ids,
            help="Review what is new since this council, and follow it up.",
        ),
        _ensemble_options,
    )(function)


def _base_options(function: F) -> F:
    return _together(
        _override("verify", tuple[str, ...], None, "A check, in place of those detected.", "COMMAND"),
        click.option(
            "--base", metavar="REV", help="Start from this commit, whatever state the checkout is in."
        ),
    )(function)


def start_options(function: F) -> F:
    """Add the fields of `StartOptions`."""
    return _together(
        _base_options,
        click.option(
            "--include-uncommitted",
            is_flag=True,
            help="Start from your files as they are, untracked ones too.",
        ),
    )(function)


def arena_options(function: F) -> F:
    """Add the fields of an `ArenaRequest`, and the sources of its evidence."""
    return _together(
        click.option(
            "--mode",
            type=click.Choice(["plan", "implement"]),
            default="plan",
            help="Propose plans, or write code.",
        ),
        start_options,
        click.option(
            "--acceptance",
            multiple=True,
            metavar="PATH[:PLACE]",
            help="Tests that a patch must pass and no contestant sees. Repeatable.",
        ),
        _contest_options,
    )(function)


def campaign_options(function: F) -> F:
    """Add the fields of a `CampaignRequest`, except its tasks."""
    from moot.requests import MAX_PARALLEL

    return _together(
        click.option("--branch", metavar="NAME", help="The new branch to land on."),
        click.option(
            "--parallel", type=click.IntRange(1, MAX_PARALLEL), default=1, metavar="N", help="Tasks at once."
        ),
        click.option("--review", is_flag=True, help="Have a council review each winner before it lands."),
        _base_options,
        _contest_options,
    )(function)


def _contest_options(function: F) -> F:
    from moot.requests import MAX_SEATS
    from moot_actors.arena.policy import per_run_options
    from moot_actors.arena.results import Strategy

    return _together(
        click.option(
            "--strategy",
            type=click.Choice(get_args(Strategy)),
            help="How to order equally verified contestants.",
        ),
        click.option(
            "--attempts",
            type=click.IntRange(1, MAX_SEATS),
            default=1,
            metavar="N",
            help="Seats for each model.",
        ),
        click.option(
            "--enable-if-disabled", is_flag=True, help="Switch arenas on in the config, once approved."
        ),
        *(
            _override(name, field.annotation, mark.flag, field.description, mark.metavar)
            for name, (field, mark) in per_run_options().items()
        ),
        _ensemble_options,
    )(function)


def _override(
    name: str, kind: Any, flag: str | None, help: str | None, metavar: str | None
) -> Callable[[F], F]:
    """Return an option that gives None when it is left out, so that the config's value holds."""
    flag = flag or f"--{name.replace('_', '-')}"
    if kind is bool:
        return click.option(flag, name, is_flag=True, default=None, help=help)
    if get_origin(kind) is tuple:
        return click.option(
            flag,
            name,
            multiple=True,
            callback=lambda context, option, values: values or None,
            metavar=metavar,
            help=f"{help} Repeatable.",
        )
    return click.option(flag, name, type=kind, metavar=metavar, help=help)
