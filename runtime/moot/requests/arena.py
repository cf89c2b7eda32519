"""The requests of an arena and of `moot check`, and the options that a campaign shares with them."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, create_model, model_validator

from moot.requests import (
    MAX_SEATS,
    REMOTE,
    Arguments,
    Checks,
    EnsembleRequest,
    IdOrCommand,
    Members,
    Name,
    Names,
    Option,
    Request,
    Text,
    Words,
)
from moot_actors.arena.policy import VerificationOptions, overrides_in, per_run_options
from moot_actors.arena.results import ArenaMode, Strategy
from moot_actors.calls.model import Effort
from moot_records import Record


class AcceptanceFile(Record):
    """A test that a patch must pass, and that no contestant sees."""

    path: Words
    """Where it is written, relative to the repository's root."""
    content: Text


def _override_fields() -> dict[str, Any]:
    fields = {}
    for name, (field, mark) in per_run_options().items():
        option = Option(
            flags=(mark.flag,) if mark.flag else (), metavar=mark.metavar, remote=mark.remote or False
        )
        kind: Any = field.annotation
        fields[name] = (
            Annotated[(kind | None, *field.metadata, option)],
            Field(default=None, description=field.description),
        )
    return fields


# It has a field for each key of `modes.arena` that is marked `PerRun`. Null keeps the config's value.
if TYPE_CHECKING:

    class Overrides(Arguments, VerificationOptions): ...

else:
    Overrides = create_model("Overrides", __base__=Arguments, **_override_fields())


class CheckOptions(Arguments):
    """These say what is checked, and on which commit."""

    verify: Annotated[tuple[IdOrCommand, ...] | None, Option(metavar="COMMAND", python=Checks)] = None
    """Shell commands to run as the checks, in place of those that Moot detects. In Python, functions
    in this list are further checks."""
    base: Annotated[Words | None, Option(metavar="REV", remote=Name)] = None
    """Start from this commit, whatever state the checkout is in."""


class StartOptions(CheckOptions):
    include_uncommitted: Annotated[bool, REMOTE] = False
    """Start from the working tree as it is, untracked files included."""

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if self.base and self.include_uncommitted:
            raise ValueError("--base and --include-uncommitted are two starting points. Give one.")
        return self


class AcceptanceOptions(Arguments):
    acceptance: Annotated[
        tuple[Words, ...],
        Option(
            metavar="PATH[:PLACE]",
            remote=Names,
            for_agents="For `implement`: ignored files or folders of the project with tests that a patch "
            "must pass and that no contestant sees, each as `PATH` or `PATH:PLACE`.",
        ),
    ] = ()
    """Files or folders of tests that a patch must pass, and that no contestant sees."""
    acceptance_files: Annotated[tuple[AcceptanceFile, ...], Option(cli=False, remote=True)] = ()
    """More hidden tests, given by their text."""


class ContestOptions(Overrides):
    """What an arena and a campaign have in common."""

    strategy: Annotated[Strategy | None, REMOTE] = None
    """How to order contestants that verified equally well, if not as in the config."""
    judges: Annotated[
        tuple[IdOrCommand, ...], Option(flags=("--judge",), metavar="ID", completes="members", python=Members)
    ] = ()
    """Who ranks and examines the patches, if not as in the config."""
    attempts: Annotated[int, REMOTE] = Field(default=1, ge=1, le=MAX_SEATS)
    """How many contestants each model provides."""
    enable_if_disabled: Annotated[
        bool,
        Option(
            remote=True,
            for_agents="Arenas are off until the user turns them on. This asks to turn them on in the "
            "user's config. Pass it only if the user wants an arena.",
        ),
    ] = False
    """Turn arenas on in the config, once the run is approved."""


class CheckRequest(StartOptions, Request):
    """Run an arena's checks on the base commit, with no model.

    It shows what was detected and what ran. For a failure that the sandbox caused, it names the setting that
    fixes it.
    """

    tool: Literal["check"] = "check"
    verify: Annotated[tuple[Words, ...] | None, Option(metavar="COMMAND")] = None
    """Shell commands to run as the checks, in place of those that Moot detects."""
    effort: Annotated[Effort | None, Option(cli=False)] = None
    """It has no effect, since no model is called."""
    dry_run: Annotated[bool, REMOTE] = False
    """Show the commands, and run none of them."""

    @property
    def title(self) -> str:
        return "The checks on the base commit"


class ArenaRequest(StartOptions, AcceptanceOptions, ContestOptions, EnsembleRequest):
    """Have several models plan or implement a task, and rank them.

    In `implement` mode, each works in a sandboxed git worktree of its own, and the project's checks rank the
    patches. Nothing is merged until `moot apply`.
    """

    tool: Literal["arena"] = "arena"
    task: Annotated[
        Words,
        Option(
            argument="TASK",
            defaults={"cli": None},
            remote=True,
            for_agents="What to achieve, and how to tell that it is done. It must make sense without this "
            "conversation.",
        ),
    ]
    """What the contestants are to achieve."""
    mode: Annotated[ArenaMode, REMOTE] = "plan"
    """Propose plans, or write code."""
    from_run: Annotated[
        Words | None, Option(flags=("--from",), metavar="RUN", completes="runs", remote=Name)
    ] = None
    """The id of a council, whose confirmed findings are added to the task."""

    @model_validator(mode="after")
    def _plans_are_not_checked(self) -> Self:
        about_checks = (
            self.verify,
            self.judges,
            self.base,
            self.include_uncommitted,
            self.acceptance,
            self.acceptance_files,
            *overrides_in(self).values(),
        )
        if self.mode == "plan" and any(about_checks):
            raise ValueError(
                "A plan arena runs no checks, so it takes no option about them. Add --mode implement."
            )
        return self

    @property
    def title(self) -> str:
        return self.task
