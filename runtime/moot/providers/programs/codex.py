"""OpenAI's Codex CLI."""

import json
from collections.abc import Iterator

from moot.providers.programs.agent_cli import (
    AgentCli,
    CliInvocation,
    CliOutcome,
    CliRequest,
    Complaint,
    Event,
    LoginFile,
)
from moot.providers.programs.route import Route, Settings, User, read_toml, read_variables
from moot_actors.calls.model import Usage

_EFFORT = {"fast": "low", "balanced": "medium", "deep": "high", "max": "xhigh"}
_ONLINE_FEATURES = ("apps", "plugins", "remote_plugin", "browser_use", "computer_use", "image_generation")
_TOOL_FEATURES = ("shell_tool", "multi_agent", "view_image", "goals", "sleep_tool")


def route(user: User) -> Route:
    folder = user.folder("CODEX_HOME", ".codex")
    config = read_toml(folder / "config.toml")
    config |= config.get("profiles", {}).get(config.get("profile"), {})
    environ = {**user.environ, **read_variables(folder / ".env")}
    settings: Settings = {
        name: config[name] for name in ("openai_base_url", "chatgpt_base_url") if name in config
    }
    variables = ["OPENAI_BASE_URL"]
    if (name := config.get("model_provider", "openai")) != "openai":
        settings["model_provider"] = name
        # Its providers for local servers need no definition.
        provider = config.get("model_providers", {}).get(name, {})
        settings["model_providers"] = {name: provider}
        variables += ["CODEX_OSS_BASE_URL", "CODEX_OSS_PORT", provider.get("env_key", "")]
        variables += provider.get("env_http_headers", {}).values()
    env = {variable: environ[variable] for variable in variables if environ.get(variable)}
    return Route(user.model or (config.get("model") if settings else None), env, settings)


def start(request: CliRequest) -> CliInvocation:
    arguments = ["exec", "--json", "--ephemeral", "--skip-git-repo-check", *request.model_flag()]
    # Moot's sandbox is around it, and its own cannot start within every mechanism.
    arguments += ["--sandbox", "danger-full-access" if request.edits else "read-only"]
    switched_off = _ONLINE_FEATURES if request.edits else _ONLINE_FEATURES + _TOOL_FEATURES
    config: dict[str, object] = {
        "approval_policy": "never",
        "web_search": "disabled",
        "analytics.enabled": False,
        # A login shell would reset PATH, and so lose the project's environment.
        "allow_login_shell": False,
        **{f"features.{feature}": False for feature in switched_off},
    }
    if not request.edits:
        config["agents.enabled"] = False
    if request.effort:
        config["model_reasoning_effort"] = _EFFORT[request.effort]
    key = next((name for name in CLI.keys if name in request.env), None)
    # A subscription login comes first, as it does for Codex itself, unless a gateway is named.
    gateway = request.settings.get("openai_base_url") or request.env.get("OPENAI_BASE_URL")
    if gateway:
        config["openai_base_url"] = gateway
    if key and "model_provider" not in request.settings and (gateway or not request.has_login_file):
        config |= {
            "model_provider": "keyed",
            "model_providers.keyed.name": "OpenAI API",
            "model_providers.keyed.base_url": gateway or "https://api.openai.com/v1",
            "model_providers.keyed.env_key": key,
            "model_providers.keyed.wire_api": "responses",
        }
    config |= _dotted(request.settings)
    toml = "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in config.items())
    return CliInvocation([*arguments, "-"], files={".codex/config.toml": toml})


def _dotted(table: Settings, prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        key = prefix + (name if name.isidentifier() and name.isascii() else json.dumps(name))
        yield from _dotted(value, f"{key}.") if isinstance(value, dict) else [(key, value)]


def read(event: Event, outcome: CliOutcome) -> None:
    match event:
        case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
            outcome.said(text)
        case {"type": "item.started", "item": {"type": "command_execution", "command": command}}:
            outcome.called("shell", command)
        case {"type": "item.completed", "item": {"type": "command_execution", "aggregated_output": output}}:
            outcome.received(output, "shell")
        case {"type": "item.completed", "item": {"type": "file_change", "changes": changes}}:
            outcome.called("apply_patch", changes)
        case {"type": "error", "message": str(message)}:
            outcome.retrying(Complaint(message))
        case {"type": "turn.failed", "error": {"message": str(message)}}:
            outcome.complaint = Complaint(message)
        case {"type": "turn.completed"}:
            outcome.finished = True
            outcome.usage = Usage(
                input_tokens=int(event["usage"]["input_tokens"]),
                output_tokens=int(event["usage"]["output_tokens"]),
                cache_read_tokens=int(event["usage"].get("cached_input_tokens", 0)),
            )


CLI = AgentCli(
    executable="codex",
    family="openai",
    package="@openai/codex",
    login_hint="Run `codex` once to log in or renew the login, or set OPENAI_API_KEY.",
    keys=("CODEX_API_KEY", "OPENAI_API_KEY"),
    settings=("OPENAI_BASE_URL",),
    login_file=LoginFile(
        folder=".codex", name="auth.json", moved_by="CODEX_HOME", refresh_token="refresh_token"
    ),
    takes_effort=True,
    route=route,
    start=start,
    read=read,
)
