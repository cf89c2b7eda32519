"""Google's Gemini CLI."""

import json

from moot.providers.programs.agent_cli import (
    AgentCli,
    CliInvocation,
    CliOutcome,
    CliRequest,
    Complaint,
    Event,
    LoginFile,
)
from moot.providers.programs.route import NoRoute, Route, User, other_cloud, read_json, read_variables
from moot_actors.calls.model import Usage

# Its plan mode is not enough, since the model can leave that mode without asking.
_DENY_ALL_TOOLS = '[[rule]]\ntoolName = "*"\ndecision = "deny"\npriority = 999\n'
_VERTEX = "GOOGLE_GENAI_USE_VERTEXAI"


def route(user: User) -> Route:
    """Each way to log in is another service, with its own terms for what it is sent."""
    home = user.folder("GEMINI_CLI_HOME", "")
    stored = read_variables(home / ".gemini/.env") or read_variables(home / ".env")
    environ = {**stored, **user.environ}
    env = CLI.variables(environ)
    user.refuse_switch(_VERTEX, environ)
    settings = read_json(home / ".gemini/settings.json")
    auth = settings.get("security", {}).get("auth", {}).get("selectedType")
    if _VERTEX in user.passed and user.environ.get(_VERTEX) == "true":
        auth = "vertex-ai"
    elif auth == "vertex-ai":
        raise other_cloud(f"{_VERTEX}=true")
    elif auth == "oauth-personal" and not CLI.stored_login(user.environ):
        raise NoRoute(f"it is set to use a Google login, and none that works was found. {CLI.login_hint}")
    return Route(user.model, env, {"selectedType": auth} if auth else {})


def start(request: CliRequest) -> CliInvocation:
    auth = "gemini-api-key" if "GEMINI_API_KEY" in request.env else "oauth-personal"
    settings = {
        "security": {"auth": {"selectedType": auth, **request.settings}},
        "privacy": {"usageStatisticsEnabled": False},
    }
    arguments = ["--output-format", "stream-json", "--skip-trust", *request.model_flag()]
    files = {".gemini/settings.json": json.dumps(settings)}
    if request.edits:
        arguments += ["--approval-mode", "yolo"]
    else:
        arguments += ["--policy", str(request.home / "deny.toml")]
        files["deny.toml"] = _DENY_ALL_TOOLS
    return CliInvocation(arguments, {"NO_BROWSER": "true"}, files)


def read(event: Event, outcome: CliOutcome) -> None:
    match event:
        case {"type": "message", "role": "assistant", "content": str(piece)}:
            outcome.pieces.append(piece)
        case {"type": "tool_use", "tool_name": str(tool), "parameters": arguments}:
            _end_message(outcome)
            outcome.answer = ""
            outcome.called(tool, arguments)
        case {"type": "tool_result"}:
            outcome.received(event.get("output") or event.get("error") or event["status"])
        case {"type": "result", "status": "success"}:
            _end_message(outcome)
            outcome.finished = True
            stats = event["stats"]
            outcome.usage = Usage(
                input_tokens=int(stats["input_tokens"]),
                # Its own figure for output leaves out the thinking.
                output_tokens=int(max(stats["output_tokens"], stats["total_tokens"] - stats["input_tokens"])),
                cache_read_tokens=int(stats.get("cached", 0)),
            )
        case {"type": "result", "error": {"message": str(message)}}:
            outcome.complaint = Complaint(message)
        case {"type": "error", "message": str(message)}:
            outcome.last_warning = message
        case {"type": "result", "status": "error"} if outcome.last_warning:
            outcome.complaint = Complaint(outcome.last_warning)


def _end_message(outcome: CliOutcome) -> None:
    if text := "".join(outcome.pieces):
        outcome.said(text)
    outcome.pieces.clear()


CLI = AgentCli(
    executable="gemini",
    family="google",
    package="@google/gemini-cli",
    login_hint=(
        "Set GEMINI_API_KEY, in the shell or in ~/.gemini/.env. A Google login works only for a company "
        "account, with GOOGLE_CLOUD_PROJECT set."
    ),
    keys=("GEMINI_API_KEY",),
    settings=("GOOGLE_GEMINI_BASE_URL", "GOOGLE_CLOUD_PROJECT"),
    # Google's refresh token does not rotate, and the access token beside it lasts only an hour.
    login_file=LoginFile(
        folder=".gemini",
        name="oauth_creds.json",
        moved_by="GEMINI_CLI_HOME",
        within=".gemini",
        needs="GOOGLE_CLOUD_PROJECT",
    ),
    route=route,
    start=start,
    read=read,
)
