"""Builds click's parameters from a request, for the commands and the terminal UI's slash commands.

It also has the options that belong to no request, and what a shell offers after Tab.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click
from click.core import ParameterSource
from click.shell_completion import CompletionItem
from pydantic.fields import FieldInfo

from moot.errors import MootError
from moot.operations import AnyOperation, Parameter


def click_parameters(operation: AnyOperation) -> list[click.Parameter]:
    return [
        _argument(each) if each.option.argument else _option(each) for each in operation.parameters("cli")
    ]


def given_arguments(context: click.Context) -> dict[str, Any]:
    """Return what the user typed. What they left out gets its default from the request."""
    return {
        name: value
        for name, value in context.params.items()
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT
    }


def format_option(*more: str) -> click.Option:
    choices = click.Choice(["markdown", "json", *more])
    return click.Option(
        ["--format"],
        type=choices,
        default="markdown",
        show_default=False,
        help="How to print the whole result.",
    )


def config_options() -> list[click.Parameter]:
    return [
        click.Option(["--trust-project"], is_flag=True, help="Trust the project's own config file."),
        click.Option(
            ["--config"],
            type=click.Path(path_type=Path),
            metavar="PATH",
            help="Use this file in place of your own and the project's.",
        ),
    ]


def local_only_option() -> click.Option:
    return click.Option(["--local-only"], is_flag=True, help="Send text to local models only.")


def runtime_options() -> list[click.Parameter]:
    """Return the options that set the fields of `cli.session.Session`."""
    yes = click.Option(
        ["--yes", "-y"], is_flag=True, help="Approve without asking. This does not give trust."
    )
    return [yes, local_only_option(), *config_options()]


class _FieldOption(click.Option):
    """Looks its help up only when that is shown, since that reads the request's source."""

    field: Parameter

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        self.help = f"{self.field.help} Repeatable." if self.multiple else self.field.help
        return super().get_help_record(ctx)


def _argument(parameter: Parameter) -> click.Argument:
    name = parameter.option.argument or ""
    kind, constraints = _unwrap(parameter.annotation)
    return click.Argument(
        [parameter.name],
        type=_click_type(kind, constraints),
        required=parameter.is_required,
        metavar=name if parameter.is_required else f"[{name}]",
        nargs=-1 if name.endswith("...") else 1,
        shell_complete=_COMPLETIONS.get(parameter.option.completes),
    )


def _option(parameter: Parameter) -> click.Option:
    option, (kind, constraints) = parameter.option, _unwrap(parameter.annotation)
    flags = list(option.flags or [f"--{parameter.name.replace('_', '-')}"])
    settings: dict[str, Any] = {"required": parameter.is_required}
    if kind is bool:
        settings["is_flag"] = True
        if parameter.default is not False:  # It may be on already, so there must be a way to turn it off.
            settings["default"] = parameter.default
            flags[0] += f"/--no-{flags[0].removeprefix('--')}"
    else:
        if get_origin(kind) is tuple:
            settings["multiple"] = True
            kind, constraints = _unwrap(get_args(kind)[0])
        elif not parameter.is_required and parameter.default not in (None, ""):
            settings["default"] = parameter.default
        if option.bare_value is not None:
            settings |= {"is_flag": False, "flag_value": option.bare_value}
        settings |= {
            "type": _click_type(kind, constraints),
            "metavar": option.metavar or ("N" if kind in (int, float) else None),
            "shell_complete": _COMPLETIONS.get(option.completes),
        }
    made = _FieldOption([*flags, parameter.name], **settings)
    made.field = parameter
    return made


def _unwrap(annotation: Any) -> tuple[Any, list[Any]]:
    """Return a type without `Annotated` and `| None`, and the constraints that it had."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        kind, constraints = _unwrap(arguments[0])
        return kind, [*constraints, *_constraints(arguments[1:])]
    if (
        origin in (Union, UnionType)
        and len(others := [each for each in arguments if each is not NoneType]) == 1
    ):
        return _unwrap(others[0])
    return annotation, []


def _constraints(marks: tuple[Any, ...]) -> Iterator[Any]:
    for mark in marks:
        yield from mark.metadata if isinstance(mark, FieldInfo) else [mark]


def _click_type(kind: Any, constraints: list[Any]) -> Any:
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind))
    if kind is Path:
        return click.Path(path_type=Path)
    if kind is int:
        low = high = None
        for each in constraints:
            low = each.gt + 1 if hasattr(each, "gt") else getattr(each, "ge", low)
            high = getattr(each, "le", high)
        return int if low is None and high is None else click.IntRange(low, high)
    if kind in (str, float):
        return kind
    raise TypeError(
        f"A flag cannot take a {kind}. Give its field `Option(cli=False)`, or `cli=` another type."
    )


def run_ids(context: click.Context, parameter: click.Parameter, begun: str) -> list[CompletionItem]:
    """Offer the ids of the stored runs. Like `member_ids`, it contacts no provider, and never fails."""
    import trio

    from moot.reports.text import one_line
    from moot.state.folder import open_state, state_folder

    async def stored() -> list[CompletionItem]:
        async with open_state(state_folder(os.environ)) as state:
            entries = await state.store.entries(limit=200)
        return [
            CompletionItem(each.run_id, help=one_line(f"{each.tool}: {each.title}", 60)) for each in entries
        ]

    offers = [CompletionItem("last")]
    with suppress(MootError, OSError):
        offers += trio.run(stored)
    return [offer for offer in offers if offer.value.startswith(begun)]


def member_ids(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    """Offer the members that the config names, and those that have been called before."""
    from moot.config.loading import load_config
    from moot.state.folder import state_folder
    from moot.state.ledger import read_ledger

    ids: list[str] = []
    with suppress(MootError, OSError):
        config = load_config(Path.cwd(), context.params.get("config")).without_untrusted
        for name, provider in config.provider.items():
            ids += [f"{name}/{model}" for model in provider.models] or [name]
        ids += [line.member for line in read_ledger(state_folder(os.environ)).lines]
    # A shell would act on any other character.
    return [id for id in dict.fromkeys(ids) if id.startswith(begun) and re.fullmatch(r"[\w./:@+-]+", id)]


_COMPLETIONS: dict[str | None, Any] = {"runs": run_ids, "members": member_ids}
