"""The request of a single agent."""

from typing import Annotated, Literal

from moot.own_code import OwnModel
from moot.requests import REMOTE, Checks, IdOrCommand, Name, Option, Request, Words
from moot_actors.agent.results import Complexity, Specialist


class AgentRequest(Request):
    """Have one agent work here, on a local or a cloud model.

    It changes your files in place, inside a sandbox, and `moot undo` puts them back. In the `read-only`
    sandbox it changes none. If `modes.default` is `council` or `arena` and no model is named, that mode gets
    the text instead.
    """

    tool: Literal["run"] = "run"
    text: Annotated[Words, Option(argument="TEXT", remote=True)]
    """The task."""
    model: Annotated[
        IdOrCommand | None,
        Option(metavar="ID", completes="members", python=str | OwnModel | None, remote=Name),
    ] = None
    """Use this `provider/model`, whatever the placement rules say."""
    complexity: Annotated[Complexity | None, REMOTE] = None
    """How demanding the task is."""
    specialist: Annotated[Specialist | None, REMOTE] = None
    """The role for the agent to take."""
    verify: Annotated[bool | tuple[IdOrCommand, ...], Option(cli=bool, python=bool | Checks, remote=bool)] = (
        False
    )
    """Run the project's checks afterwards, and give the agent its failures. In Python, this may be a list of
    commands and functions to run instead."""

    @property
    def title(self) -> str:
        return self.text
