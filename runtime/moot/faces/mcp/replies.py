"""What a tool call returns. Some clients show their model only the text, and some only the structure."""

import json

from mcp.types import CallToolResult, TextContent

from moot.faces.host.host import Pending
from moot.reports.render import render
from moot.reports.text import printable
from moot.state.results import to_json
from moot_actors.kernel.results import RunResult, Status
from moot_records import Record

_DECLINED = (
    "The user said no, or their client did for them. Do not call again unless they tell you to. "
    "A client that declines all questions needs the approval to be given once in a terminal."
)
# A refusal's own message speaks of the command line.
_ADVICE: dict[Status, str] = {
    "approval_required": (
        "Only the user can give this, and no argument of the tool does. They can answer Moot's question in a "
        "client that supports elicitation, run the same kind of council or arena once in a terminal in this "
        "project, or add that flag to the command that starts Moot's server."
    ),
    "disabled": "Ask the user. For an arena, pass enableIfDisabled in place of the flag.",
    "insufficient_members": "In this tool, `providers` or `members` names them. Without those, Moot chooses.",
    "context_rejected": (
        "This tool takes no such flags: send the part that matters, or make several calls with a part each."
    ),
}


def result_reply(result: RunResult, *, declined: bool = False, note: str | None = None) -> CallToolResult:
    """A refusal or a failed run is a result like any other, and not an error."""
    message = _DECLINED if declined else f"{result.message} {_ADVICE.get(result.status, '')}".strip()
    result = result.model_copy(update={"message": message, "notes": [*result.notes, *filter(None, [note])]})
    # A client may show its model only the structure, and move a large one out of the model's sight.
    bulk = {"transcript": True, "diff": True}
    structure = result.model_dump(mode="json", exclude={**bulk, "contestants": {"__all__": bulk}})
    report = render(result, "markdown")
    return _reply(report, {"report": report, **structure})


def pending_reply(pending: Pending, *, asking: bool = False, note: str | None = None) -> CallToolResult:
    if pending.status != "interrupted":
        state = "The run is waiting for the user's approval." if asking else pending.message
        message = (
            f'{state} Call run_result with runId "{pending.run_id}" to wait for it, or run_cancel to stop it.'
        )
        pending = pending.model_copy(update={"status": "running", "message": message})
    notes = [note] if note else []
    text = "\n\n".join(
        [f"# {pending.tool.title()} `{pending.run_id}`: {pending.status}", pending.message, *notes]
    )
    return _reply(printable(text), pending.model_dump(mode="json") | {"notes": notes})


def action_reply(report: str | bytes, result: Record) -> CallToolResult:
    text = report.decode(errors="replace") if isinstance(report, bytes) else report
    return _reply(printable(text), json.loads(to_json(result)))


def error_reply(message: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=printable(message))], is_error=True)


def _reply(text: str, structure: dict[str, object]) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=text)], structured_content=structure)
