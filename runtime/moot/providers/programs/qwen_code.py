"""Qwen Code, whose events are modelled on Claude Code's."""

import json

from moot.providers.programs.agent_cli import (
    AgentCli,
    CliInvocation,
    CliOutcome,
    CliRequest,
    Complaint,
    Event,
)
from moot.providers.programs.claude_code import read_blocks
from moot.providers.programs.route import NoRoute, Route, User, read_json, read_variables
from moot_actors.calls.model import Usage

_TOOLS = (
    *("agent", "get_goal", "glob", "grep_search", "list_agents", "read_file", "read_mcp_resource"),
    *("send_message", "skill", "task_stop", "tool_call", "tool_search", "update_goal", "web_fetch"),
    *("cron_create", "cron_delete", "cron_list", "enter_worktree", "exit_worktree", "loop_wakeup"),
    *("record_artifact", "report_findings", "zoom_image"),
)


def route(user: User) -> Route:
    """With no address it falls back on its maker's service, whatever the user's own settings say."""
    home = user.folder("QWEN_HOME", ".qwen")
    settings = read_json(home / "settings.json")
    environ = {**settings.get("env", {}), **read_variables(home / ".env"), **user.environ}
    auth = settings.get("security", {}).get("auth", {})
    model = user.model or settings.get("model", {}).get("name")
    for entry in settings.get("modelProviders", {}).get("openai", []):
        key = environ.get(entry.get("envKey", "OPENAI_API_KEY"))
        if entry["id"] == model and entry.get("baseUrl") and key:
            return Route(model, {"OPENAI_BASE_URL": entry["baseUrl"], "OPENAI_API_KEY": key})
    if environ.get("OPENAI_BASE_URL") or "OPENAI_API_KEY" in user.passed:
        return Route(user.model, CLI.variables(environ))
    if auth.get("selectedType") == "openai" and auth.get("baseUrl") and auth.get("apiKey"):
        return Route(model, {"OPENAI_BASE_URL": auth["baseUrl"], "OPENAI_API_KEY": auth["apiKey"]})
    raise NoRoute(f"it has no base URL to send prompts to. {CLI.login_hint}")


def start(request: CliRequest) -> CliInvocation:
    arguments = ["--output-format", "stream-json", "--auth-type=openai", "--safe-mode", *request.model_flag()]
    env = {"NO_BROWSER": "true", "QWEN_USAGE_STATISTICS_ENABLED": "false"}
    if request.edits:
        # Under Landlock there are no pseudo-terminals.
        settings = json.dumps({"tools": {"shell": {"enableInteractiveShell": False}}})
        return CliInvocation([*arguments, "--approval-mode", "yolo"], env, {".qwen/settings.json": settings})
    # The list keeps them from being offered. The limit stops any that a later version adds.
    arguments += ["--approval-mode", "default", "--max-tool-calls", "0", "--exclude-tools", ",".join(_TOOLS)]
    # It rewrites the white space around every @ on standard input, which would corrupt code under review.
    env["QWEN_SYSTEM_MD"] = str(request.home / "request.md")
    return CliInvocation(arguments, env, {"request.md": request.prompt}, stdin="Answer the request above.")


def read(event: Event, outcome: CliOutcome) -> None:
    match event:
        case {"type": "assistant" | "user", "message": {"content": [*blocks]}}:
            read_blocks(blocks, outcome, from_model=event["type"] == "assistant")
        case {"type": "result", "is_error": True, "error": {"message": str(message)}}:
            outcome.complaint = Complaint(message)
        case {"type": "result", "result": str(message)} if message.startswith("[API Error:"):
            # Versions for Node 20 report this as a success.
            outcome.complaint = Complaint(message)
        case {"type": "result", "is_error": False, "result": str(answer)}:
            outcome.answer, outcome.finished = answer, True
            outcome.usage = Usage(
                input_tokens=int(event["usage"]["input_tokens"]),
                output_tokens=int(event["usage"]["output_tokens"]),
                cache_read_tokens=int(event["usage"].get("cache_read_input_tokens", 0)),
            )


CLI = AgentCli(
    executable="qwen",
    family="qwen",
    package="@qwen-code/qwen-code",
    login_hint="Give `qwen` a provider with /auth, or set OPENAI_API_KEY and OPENAI_BASE_URL.",
    keys=("OPENAI_API_KEY",),
    keys_need="OPENAI_BASE_URL",
    settings=("OPENAI_BASE_URL", "OPENAI_MODEL"),
    route=route,
    start=start,
    read=read,
)
