"""Claude Code."""

import re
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
from moot.providers.programs.route import Route, User, read_json
from moot_actors.calls.model import Usage

_EFFORT = {"fast": "low", "balanced": "medium", "deep": "high", "max": "max"}
_OTHER_CLOUDS = "CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|ANTHROPIC_AWS)"
# A gateway has its own names for models.
_MODEL_VARIABLE = r"ANTHROPIC_(\w+_)?MODEL"


def route(user: User) -> Route:
    """The `env` of its settings overrides the shell's, as it does for Claude Code itself."""
    settings = read_json(user.folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json")
    environ = {**user.environ, **{name: str(value) for name, value in settings.get("env", {}).items()}}
    for name in environ:
        if re.fullmatch(_OTHER_CLOUDS, name):
            user.refuse_switch(name, environ)
    env = CLI.variables(environ)
    if not (env.keys() & CLI.keys or CLI.stored_login(user.environ)):
        state = read_json(user.folder("CLAUDE_CONFIG_DIR", "") / ".claude.json")
        env |= {"ANTHROPIC_API_KEY": str(key)} if (key := state.get("primaryApiKey")) else {}
    if "ANTHROPIC_BASE_URL" not in env:
        return Route(user.model, env)
    env |= {name: value for name, value in environ.items() if re.fullmatch(_MODEL_VARIABLE, name)}
    return Route(user.model or env.get("ANTHROPIC_MODEL") or settings.get("model"), env)


def start(request: CliRequest) -> CliInvocation:
    arguments = ["-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"]
    # Otherwise it runs the hooks and MCP servers that the repository names.
    arguments += ["--strict-mcp-config", "--setting-sources", "user", *request.model_flag()]
    if request.effort:
        arguments += ["--effort", _EFFORT[request.effort]]
    env = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    if request.edits:
        arguments += ["--permission-mode", "acceptEdits", "--allowedTools", "Bash"]
    else:
        arguments += ["--tools", "", "--disable-slash-commands"]
        # Even with no tools it would send any file that the text under review names as @path.
        env["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"
    return CliInvocation(arguments, env)


def read(event: Event, outcome: CliOutcome) -> None:
    match event:
        case {"type": "assistant" | "user", "message": {"content": [*blocks]}}:
            read_blocks(blocks, outcome, from_model=event["type"] == "assistant")
        case {"subtype": "api_retry", "error_status": int(status)}:
            outcome.retrying(Complaint(f"its API answered {status} ({event.get('error')})", status))
        case {"type": "result", "is_error": True}:
            message = event.get("result") or " ".join(event.get("errors", [])) or event["subtype"]
            outcome.complaint = Complaint(str(message), event.get("api_error_status"))
        case {"type": "result", "result": str(answer)}:
            outcome.answer, outcome.finished = answer, True
            outcome.usage = _usage(event)


def read_blocks(blocks: list[Event], outcome: CliOutcome, *, from_model: bool) -> None:
    for block in blocks:
        match block:
            case {"type": "text", "text": str(text)} if from_model:
                outcome.said(text)
            case {"type": "tool_use", "name": str(tool), "input": arguments}:
                outcome.called(tool, arguments)
            case {"type": "tool_result", "content": output}:
                outcome.received(output)


def _usage(result: Event) -> Usage:
    usage = result["usage"]
    read, written = usage.get("cache_read_input_tokens", 0), usage.get("cache_creation_input_tokens", 0)
    return Usage(
        input_tokens=int(usage["input_tokens"] + read + written),
        output_tokens=int(usage["output_tokens"]),
        cache_read_tokens=read,
        cache_write_tokens=written,
        usd=Decimal(str(result["total_cost_usd"])) if result.get("total_cost_usd") else None,
    )


CLI = AgentCli(
    executable="claude",
    family="anthropic",
    package="@anthropic-ai/claude-code",
    login_hint="Run `claude` once to log in or renew the login, or set ANTHROPIC_API_KEY.",
    keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    settings=("ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS"),
    login_file=LoginFile(
        folder=".claude",
        name=".credentials.json",
        moved_by="CLAUDE_CONFIG_DIR",
        refresh_token="refreshToken",
        dropped=("mcpOAuth",),
    ),
    takes_effort=True,
    route=route,
    start=start,
    read=read,
)
