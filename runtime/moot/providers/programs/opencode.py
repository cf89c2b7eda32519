"""OpenCode. Its model ids are themselves `provider/model`."""

import json
from decimal import Decimal

from moot.providers.programs.agent_cli import (
    AgentCli,
    CliInvocation,
    CliOutcome,
    CliRequest,
    Complaint,
    Event,
    LoginFile,
)
from moot.providers.programs.opencode_route import route
from moot_actors.calls.model import Usage


def start(request: CliRequest) -> CliInvocation:
    # Without a title it asks the model for one, and without --dir it may work elsewhere.
    arguments = ["run", "--format", "json", "--pure", "--title", "moot", "--dir", str(request.cwd)]
    env = {
        "OPENCODE_PERMISSION": json.dumps({"*": "allow" if request.edits else "deny"}),
        "OPENCODE_CONFIG_CONTENT": json.dumps(request.settings),
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
    }
    return CliInvocation([*arguments, *request.model_flag()], env)


def read(event: Event, outcome: CliOutcome) -> None:
    match event:
        case {"type": "text", "part": {"text": str(text)}}:
            outcome.said(text)
        case {"type": "tool_use", "part": {"tool": str(tool), "state": state}}:
            outcome.called(tool, state["input"])
            outcome.received(state.get("output") or state.get("error", ""), tool)
        case {"type": "step_finish", "part": step}:
            outcome.finished = step.get("reason") != "tool-calls"
            outcome.usage = _with_step(outcome.usage or Usage(), step)
        case {"type": "error", "error": error}:
            data = error.get("data", {})
            outcome.complaint = Complaint(str(data.get("message") or error["name"]), data.get("statusCode"))


def _with_step(usage: Usage, step: Event) -> Usage:
    tokens = step["tokens"]
    read, written = int(tokens["cache"]["read"]), int(tokens["cache"]["write"])
    return Usage(
        input_tokens=usage.input_tokens + int(tokens["input"]) + read + written,
        output_tokens=usage.output_tokens + int(tokens["output"] + tokens["reasoning"]),
        cache_read_tokens=usage.cache_read_tokens + read,
        cache_write_tokens=usage.cache_write_tokens + written,
        # It reports 0 for a model whose price it does not know.
        usd=(usage.usd or 0) + Decimal(str(step.get("cost", 0))) or None,
    )


CLI = AgentCli(
    executable="opencode",
    family=None,
    package="opencode-ai",
    login_hint="Run `opencode auth login`, or name your key's variable in this provider's `env`.",
    keys=("OPENCODE_API_KEY", "OPENCODE_CONFIG_CONTENT"),
    settings=("OPENCODE_DISABLE_MODELS_FETCH",),
    login_file=LoginFile(
        folder=".local/share/opencode",
        name="auth.json",
        moved_by="XDG_DATA_HOME",
        within="opencode",
        refresh_token="refresh",
    ),
    route=route,
    start=start,
    read=read,
)
