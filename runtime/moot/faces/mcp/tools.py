"""The tools as a client sees them. The docstrings here are what the calling model is told."""

import inspect
from collections.abc import Mapping
from typing import Any

from mcp.types import Tool, ToolAnnotations
from pydantic import ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_snake

from moot.errors import UsageError
from moot.faces.host.submissions import MAX_WAIT_SECONDS, PROBLEMS_SHOWN, ProviderChoice, read_submission
from moot.requests import MAX_PARALLEL, AcceptanceFile, Diff, Request, Text, Words
from moot_actors.arena.policy import with_overrides
from moot_actors.arena.results import ArenaMode, Strategy
from moot_actors.council.results import CouncilKind
from moot_records import Record


class McpArguments(Record):
    model_config = ConfigDict(extra="forbid")


class WaitingCall(McpArguments):
    wait_seconds: float = Field(default=45, ge=0, le=MAX_WAIT_SECONDS)
    """How long to wait for the result. Keep it below your own time limit for a tool call. Past it, the status
    is `running` and the run goes on."""


class StartingCall(WaitingCall):
    diff: Diff = None
    """Have Moot add the project's changes: "HEAD" for the uncommitted ones, or a branch to compare with."""
    files: list[str] = []
    """Have Moot add these files of the project."""
    providers: list[ProviderChoice] = []
    """Who takes part. Leave it out unless the user named models: Moot then chooses, across model families."""

    def request(self, tool: str) -> Request:
        """Through the host's own rule for what a remote caller may ask."""
        return read_submission({"tool": tool, **self.model_dump()}).request()


class CouncilCall(StartingCall):
    """Have several AI models review the same material independently, and get their findings tiered by how
    many of them agree. It is advice: nothing is edited or run.

    Worth it when a mistake would be costly and no test can show it: a risky diff before a merge, security,
    concurrency, a migration, a design that is hard to undo, a bug that has beaten two fixes, or whenever the
    user asks for a council or a second opinion.

    Not worth it for what a test, a compiler or a search can settle, for routine edits, or for asking again in
    the hope of another answer. Each council is paid for, at least one call a member, and can take minutes.

    Members see ONLY `question`, `context`, `diff` and `files`, and not this conversation. Prefer `diff` and
    `files` to pasting: Moot then also checks each finding against the repository.

    Agreement is not proof, and a lone finding may be the one that matters. Check findings against the code
    before acting, and tell the user of members that failed. If the status is `running`, call `run_result`
    with the `runId`. If the call times out, repeat it unchanged: it joins the same run at no cost."""

    question: Words
    """What to judge, and what would count as a problem. Keep your own opinion out of it."""
    context: Text = ""
    """All the evidence: code or diff with paths and line numbers, requirements, error output. Too much is
    refused, never cut; the usual limit is 24,000 characters. Other vendors read it: leave out secrets."""
    kind: CouncilKind = "review"
    """`review` looks for defects in code. `design` weighs an approach."""
    debate_rounds: int | None = Field(default=None, ge=0, le=3)
    """Rounds in which members see each other's findings, unnamed, and may revise. Each costs a call a member.
    Leave it out for the user's setting."""
    split: bool = False
    """Divide a diff that is too large among several councils."""
    since: str | None = None
    """The `runId` of an earlier review of this diff. Only what is new is reviewed."""


class ArenaCall(with_overrides(StartingCall, remote=True)):  # type: ignore[misc]
    """Have several AI models compete on one task, and get them ranked.

    In `plan` mode each proposes an approach and a judge scores them blind. Contestants see ONLY `task` and
    `context`, and cannot open files.

    In `implement` mode each works in its own git worktree of the last commit, and Moot ranks the patches by
    running the project's checks. The checkout is not changed: the winner stays on a branch
    until the user applies it with `moot apply RUN_ID`.

    Worth it when approaches really differ, or a fix is hard and tests can tell a good one from a bad one. Not
    worth it for small or obvious changes, nor in `implement` mode where the project has no checks. An
    `implement` arena costs a whole agent session a contestant and often takes many minutes. If the status is
    `running`, call `run_result` with the `runId`. If the call times out, repeat it unchanged: it joins the
    same run at no cost."""

    task: Words
    """What to achieve, and how to tell that it is done. It must make sense without this conversation."""
    context: Text = ""
    """Code, constraints and error output. Too much is refused, never cut. Leave out secrets."""
    mode: ArenaMode = "plan"
    strategy: Strategy | None = None
    """How to order those that verified equally well. Leave it out for the user's setting."""
    include_uncommitted: bool = False
    """For `implement`: start from the working tree as it is, as after you have written a failing test."""
    base: str | None = None
    """For `implement`: the commit to start from, whatever state the checkout is in."""
    acceptance: list[str] = []
    """For `implement`: ignored files or folders of the project with tests that a patch must pass and that no
    contestant sees, each as `PATH` or `PATH:PLACE`."""
    acceptance_files: list[AcceptanceFile] = []
    """For `implement`: such tests, given by their text."""
    enable_if_disabled: bool = False
    """Arenas are off until the user turns them on. This asks to turn them on in the user's config. Pass it
    only if the user wants an arena."""


class CampaignCall(StartingCall):
    """Have a list of tasks done unattended. Each is an `implement` arena, and each verified winner lands as
    one commit on a new branch. The checkout is not changed.

    Use it only when the user asks for several separate changes to be worked through. It costs an arena a task
    and can take hours: tell the user the `runId`, and call `run_result` with it later."""

    tasks: list[Words]
    """In order. The first line of each is its commit's subject. Each must make sense on its own."""
    context: Text = ""
    """What every task's contestants should know. Leave out secrets."""
    parallel: int = Field(default=1, ge=1, le=MAX_PARALLEL)
    """How many tasks are worked on at once."""
    review: bool = False
    """Have a council review each winner before it lands."""


class ResultCall(WaitingCall):
    """Get the result of a run, waiting for it if it is still running. This costs nothing, can
    be repeated, and works after Moot has restarted. Call it again for as long as the status is `running`."""

    run_id: Words
    """As an earlier call returned it."""


class CancelCall(McpArguments):
    """Stop a run, and get what it had so far. What it has spent stays spent. Giving up on a
    call does not stop its run: only this does. A run that has finished is left as it is."""

    run_id: Words
    """As an earlier call returned it."""


Call = CouncilCall | ArenaCall | CampaignCall | ResultCall | CancelCall

_TOOLS: dict[str, tuple[type[Call], ToolAnnotations]] = {
    "council": (CouncilCall, ToolAnnotations(title="Convene a council", destructive_hint=False)),
    "arena": (ArenaCall, ToolAnnotations(title="Hold an arena", destructive_hint=False)),
    "campaign": (CampaignCall, ToolAnnotations(title="Run a campaign", destructive_hint=False)),
    "run_result": (
        ResultCall,
        ToolAnnotations(title="Get a run's result", read_only_hint=True, open_world_hint=False),
    ),
    "run_cancel": (
        CancelCall,
        ToolAnnotations(title="Cancel a run", idempotent_hint=True, open_world_hint=False),
    ),
}
TOOL_NAMES = tuple(_TOOLS)


def describe_tools() -> list[Tool]:
    return [
        Tool(
            name=name,
            description=_unwrapped(kind.__doc__ or ""),
            input_schema=_input_schema(kind),
            annotations=annotations,
        )
        for name, (kind, annotations) in _TOOLS.items()
    ]


def read_call(name: str, arguments: Mapping[str, Any]) -> Call:
    """Raises `UsageError`, saying how to put the arguments right. A null stands for one that is left out."""
    kind, _ = _TOOLS[name]
    try:
        return kind.model_validate({key: value for key, value in arguments.items() if value is not None})
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, problem['loc']))[:80]}: {problem['msg'].removeprefix('Value error, ')}"
            for problem in error.errors()[:PROBLEMS_SHOWN]
        )
        known = ", ".join(_input_schema(kind)["properties"])
        raise UsageError(f"Wrong arguments for {name}. {'; '.join(problems)}. It takes: {known}.") from None


def _input_schema(kind: type[Call]) -> dict[str, Any]:
    schema = kind.model_json_schema()
    plain = _plain(schema, schema.get("$defs", {}))
    del plain["description"]
    # A subclass's own fields are the ones that matter most, and pydantic lists them last.
    order = sorted(plain["properties"], key=lambda name: to_snake(name) not in kind.__annotations__)
    return plain | {"properties": {name: plain["properties"][name] for name in order}}


def _plain(node: dict[str, Any], definitions: Mapping[str, Any]) -> dict[str, Any]:
    """With no reference and no union with null, which several clients cannot pass on to their models."""
    node = {key: value for key, value in node.items() if key not in ("title", "$defs") and value is not None}
    if "anyOf" in node:
        return _plain(node.pop("anyOf")[0] | node, definitions)
    if "$ref" in node:
        return _plain(definitions[node["$ref"].rpartition("/")[2]], definitions)
    if "items" in node:
        node["items"] = _plain(node["items"], definitions)
    if "properties" in node:
        node["properties"] = {name: _plain(field, definitions) for name, field in node["properties"].items()}
    if "description" in node:
        node["description"] = _unwrapped(node["description"])
    return node


def _unwrapped(docstring: str) -> str:
    return "\n\n".join(" ".join(part.split()) for part in inspect.cleandoc(docstring).split("\n\n"))
