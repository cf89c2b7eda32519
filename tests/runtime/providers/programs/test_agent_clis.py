"""The known CLIs, played by a small program that prints events in each one's format.

`scripts/interop agent-clis` holds these formats and flags against the real programs.
"""

import json
import sys
import tomllib
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest

from moot.config.schema import ProviderConfig
from moot.providers.connection import NotConnected
from moot.providers.program_connection import ProgramConnection, program_member
from moot.providers.programs.agent_cli import Complaint
from moot.providers.programs.known import KNOWN_CLIS
from moot_actors.calls.model import ModelError
from support.models import make_run
from support.programs import ask, assign, environ_with, write_program
from support.sandboxes import CONFINING, make_sandbox

KEY = "dummy-key-0123456789"
VENDOR_KEYS = {
    "claude-code": "ANTHROPIC_API_KEY",
    "codex": "OPENAI_API_KEY",
    "gemini-cli": "GEMINI_API_KEY",
    "opencode": "OPENCODE_API_KEY",
    "qwen-code": "OPENAI_API_KEY",
}
KEYS = dict.fromkeys(VENDOR_KEYS.values(), KEY) | {"OPENAI_BASE_URL": "http://gateway.invalid/v1"}

every_cli = pytest.mark.parametrize("kind", KNOWN_CLIS)


def blocks(answer):
    call = {"type": "tool_use", "name": "shell", "input": {"command": "ls"}}
    return [
        {"type": "assistant", "message": {"content": [{"type": "text", "text": "Looking."}, call]}},
        {"type": "user", "message": {"content": [{"type": "tool_result", "content": "a.py"}]}},
        {"type": "assistant", "message": {"content": [{"type": "text", "text": answer}]}},
    ]


def success(kind, answer):
    """Words, one tool call and the answer, for 100 tokens in, 30 of them cached, and 20 out."""
    match kind:
        case "claude-code":
            usage = {"input_tokens": 60, "output_tokens": 20}
            usage |= {"cache_read_input_tokens": 30, "cache_creation_input_tokens": 10}
            return [
                *blocks(answer),
                {"type": "result", "result": answer, "usage": usage, "total_cost_usd": 0.25},
            ]
        case "qwen-code":
            usage = {"input_tokens": 100, "output_tokens": 20, "cache_read_input_tokens": 30}
            return [*blocks(answer), {"type": "result", "is_error": False, "result": answer, "usage": usage}]
        case "codex":
            shell = {"type": "command_execution", "command": "ls", "aggregated_output": "a.py"}
            usage = {"input_tokens": 100, "output_tokens": 20, "cached_input_tokens": 30}
            return [
                {"type": "item.completed", "item": {"type": "error", "message": "Only a warning."}},
                {"type": "error", "message": "Reconnecting... 1/5 (unexpected status 503)"},
                {"type": "item.completed", "item": {"type": "agent_message", "text": "Looking."}},
                {"type": "item.started", "item": shell},
                {"type": "item.completed", "item": shell},
                {"type": "item.completed", "item": {"type": "agent_message", "text": answer}},
                {"type": "turn.completed", "usage": usage},
            ]
        case "gemini-cli":
            stats = {"input_tokens": 100, "output_tokens": 15, "total_tokens": 120, "cached": 30}
            return [
                {"type": "message", "role": "user", "content": "The prompt."},
                {"type": "message", "role": "assistant", "content": "Looking."},
                {"type": "tool_use", "tool_name": "shell", "parameters": {"command": "ls"}},
                {"type": "tool_result", "status": "success", "output": "a.py"},
                {"type": "message", "role": "assistant", "content": answer[:3]},
                {"type": "message", "role": "assistant", "content": answer[3:]},
                {"type": "result", "status": "success", "stats": stats},
            ]
        case "opencode":
            tokens = {"input": 30, "output": 6, "reasoning": 4, "cache": {"read": 15, "write": 5}}
            step = {"tokens": tokens, "cost": 0.125}
            shell = {"tool": "shell", "state": {"input": {"command": "ls"}, "output": "a.py"}}
            return [
                {"type": "text", "part": {"text": "Looking."}},
                {"type": "tool_use", "part": shell},
                {"type": "step_finish", "part": {**step, "reason": "tool-calls"}},
                {"type": "text", "part": {"text": answer}},
                {"type": "step_finish", "part": {**step, "reason": "stop"}},
            ]


def failure(kind, status, message):
    return {
        "claude-code": {"type": "result", "is_error": True, "result": message, "api_error_status": status},
        "codex": {"type": "turn.failed", "error": {"message": f"unexpected status {status}: {message}"}},
        "gemini-cli": {"type": "result", "status": "error", "error": {"message": f"[API Error: {message}]"}},
        "opencode": {"type": "error", "error": {"data": {"message": message, "statusCode": status}}},
        "qwen-code": {
            "type": "result",
            "is_error": True,
            "error": {"message": f"[API Error: {status} {message}]"},
        },
    }[kind]


@pytest.fixture
def fake(tmp_path):
    """Install a CLI under its usual name. It prints the events, then runs the Python code `then`.

    "=SEEN" in an event becomes how it was started, in hex so that the keys in that are not hidden.
    """

    def install(kind, events, then="", model="big", **variables):
        if kind == "qwen-code":
            variables.setdefault("OPENAI_BASE_URL", KEYS["OPENAI_BASE_URL"])
        source = f"""
            import json, os, pathlib, sys, time
            home = pathlib.Path.home()
            files = {{str(p.relative_to(home)): p.read_text() for p in home.rglob("*") if p.is_file()}}
            seen = dict(arguments=sys.argv[1:], stdin=sys.stdin.read(), env=dict(os.environ), files=files)
            for event in {events!r}:
                print(json.dumps(event).replace("=SEEN", json.dumps(seen).encode().hex()), flush=True)
            {then}
        """
        write_program(tmp_path / "tools" / KNOWN_CLIS[kind].executable, source, f"{sys.executable} -S")
        environ = environ_with(PATH=f"{tmp_path}/tools:/usr/bin", **variables)
        return program_member(kind, model, kind=kind, environ=environ)

    return install


@pytest.fixture
def started(fake):
    """How a CLI is started as a member: its arguments, standard input, variables and home."""

    async def start(kind, model="big", effort=None, **variables):
        reply = await ask(fake(kind, success(kind, "is =SEEN"), model=model, **variables), effort=effort)
        return json.loads(bytes.fromhex(reply.text.removeprefix("is ")))

    return start


@every_cli
async def test_a_contestants_answer_usage_and_transcript_are_read(kind, fake, tmp_path):
    noise = ["a warning", 7, {"type": "result"}, {"type": "tool_use", "part": {"tool": "x", "state": None}}]
    program, events = fake(kind, [*noise, *success(kind, f"Done with {KEY}.")], **KEYS), []
    assignment = assign(program, await make_sandbox("bubblewrap", tmp_path), run=make_run(events=events))
    assert await program.work(assignment) == "Done with [hidden]."

    usage = assignment.run.meter.generations[0].reply.usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (100, 30, 20)
    assert usage.usd == (Decimal("0.25") if kind in ("claude-code", "opencode") else None)
    roles, texts = zip(*((entry.role, entry.text) for entry in assignment.transcript), strict=True)
    assert roles == ("user", "assistant", "call", "result", "assistant")
    assert texts[3:] == ("a.py", "Done with [hidden].")
    assert [event.tool for event in events if event.type == "tool_used"] == ["shell"]


@every_cli
async def test_a_member_gets_the_prompt_outside_argv_and_only_its_own_vendors_key(kind, started):
    seen = await started(kind, UNRELATED_TOKEN="dummy", **KEYS)
    assert "Review.\n\nIs it safe?" in (seen["stdin"], *seen["files"].values())
    assert "safe?" not in " ".join(seen["arguments"])
    assert "--model=big" in seen["arguments"]
    assert [name for name in seen["env"] if name.endswith(("_KEY", "_TOKEN"))] == [VENDOR_KEYS[kind]]
    assert not Path(seen["env"]["HOME"]).exists()


@pytest.mark.parametrize(
    ("kind", "sign"),
    [
        ("claude-code", '"--tools", ""'),
        ("claude-code", '"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"'),
        ("codex", "features.shell_tool = false"),
        ("gemini-cli", '"--policy"'),
        ("opencode", r"{\"*\": \"deny\"}"),
        ("qwen-code", '"--max-tool-calls", "0"'),
    ],
)
async def test_a_member_is_denied_tools(kind, sign, started):
    assert sign in json.dumps(await started(kind))


async def test_the_default_model_and_the_effort_are_left_to_or_passed_to_the_cli(started):
    arguments = (await started("claude-code", model="default", effort="deep"))["arguments"]
    assert not any(word.startswith("--model") for word in arguments)
    assert arguments[arguments.index("--effort") + 1] == "high"


async def test_an_openai_key_is_not_sent_to_qwens_own_service(started):
    with pytest.raises(ModelError, match=r"was not run.*OPENAI_BASE_URL"):
        await started("qwen-code", OPENAI_API_KEY=KEY, OPENAI_BASE_URL="")
    assert not KNOWN_CLIS["qwen-code"].has_login(environ_with(OPENAI_API_KEY=KEY))
    assert KNOWN_CLIS["qwen-code"].has_login(environ_with(**KEYS))


async def test_codex_prefers_its_subscription_to_a_key_unless_a_gateway_is_named(started, home):
    async def provider(**variables):
        config = tomllib.loads((await started("codex", **variables))["files"][".codex/config.toml"])
        return config.get("model_providers", {}).get("keyed", {}).get("base_url")

    assert await provider(OPENAI_API_KEY=KEY) == "https://api.openai.com/v1"
    (home / ".codex").mkdir()
    (home / ".codex/auth.json").write_text('{"tokens": {"access_token": "dummy-access"}}')
    assert await provider(OPENAI_API_KEY=KEY) is None
    assert await provider(**KEYS) == "http://gateway.invalid/v1"


async def test_a_login_is_copied_without_its_refresh_token_or_other_logins(started, tmp_path):
    login = {
        "claudeAiOauth": {"accessToken": "dummy-a", "refreshToken": "dummy-r"},
        "mcpOAuth": {"x": "dummy"},
    }
    (tmp_path / ".credentials.json").write_text(json.dumps(login), encoding="utf-8-sig")
    (tmp_path / "settings.json").write_text("{}")
    files = (await started("claude-code", CLAUDE_CONFIG_DIR=str(tmp_path)))["files"]
    assert {name: json.loads(text) for name, text in files.items()} == {
        ".claude/.credentials.json": {"claudeAiOauth": {"accessToken": "dummy-a", "refreshToken": ""}}
    }


@pytest.mark.parametrize("kind", [kind for kind, cli in KNOWN_CLIS.items() if cli.login_file])
def test_a_login_is_a_key_or_a_readable_file(kind, home):
    cli = KNOWN_CLIS[kind]
    assert not cli.has_login(environ_with())
    assert cli.has_login(environ_with(**KEYS))
    file = home / cli.login_file.copy_path
    file.parent.mkdir(parents=True)
    for text, usable in ("{broken", False), ("[]", False), ('{"token": "dummy"}', True):
        file.write_text(text)
        assert cli.has_login(environ_with(GOOGLE_CLOUD_PROJECT="corp")) == usable


@pytest.mark.parametrize("mechanism", CONFINING)
async def test_a_contestant_cannot_change_the_real_login_or_leave_it_behind(mechanism, fake, home, tmp_path):
    real = home / ".gemini/oauth_creds.json"
    real.parent.mkdir()
    real.write_text('{"access_token": "dummy-access-token"}')
    then = f"os.system('copy=~/.gemini/oauth_creds.json; cp $copy seen; echo x > $copy; echo x > {real}')"
    program = fake(
        "gemini-cli", success("gemini-cli", "It is dummy-access-token"), then, GOOGLE_CLOUD_PROJECT="corp"
    )
    assignment = assign(program, await make_sandbox(mechanism, tmp_path))
    assert await program.work(assignment) == "It is [hidden]"
    assert "dummy-access" not in assignment.run.secrets.hide_output((tmp_path / "work/seen").read_text())
    assert (
        real.read_text() == (tmp_path / "work/seen").read_text() == '{"access_token": "dummy-access-token"}'
    )
    assert not list((tmp_path / "scratch").rglob("*.json"))


@every_cli
async def test_a_bad_key_is_named_with_the_remedy_and_not_shown(kind, fake):
    then = "sys.exit('Error: {status: 401}')" if kind == "gemini-cli" else "sys.exit(1)"
    with pytest.raises(ModelError) as raised:
        await ask(fake(kind, [failure(kind, 401, f"wrong key {KEY}")], then, **KEYS))
    assert raised.value.kind == "auth"
    assert "wrong key [hidden]" in str(raised.value)
    assert str(raised.value).endswith(KNOWN_CLIS[kind].login_hint)


async def test_a_key_within_a_config_or_a_proxy_address_is_not_shown(fake):
    program = fake(
        "opencode",
        [failure("opencode", 400, f"{KEY} and dummy-password")],
        OPENCODE_CONFIG_CONTENT=json.dumps({"provider": {"p": {"options": {"apiKey": KEY}}}}),
        HTTPS_PROXY="http://me:dummy-password@proxy.invalid",
    )
    with pytest.raises(ModelError, match=r"failed: \[hidden\] and \[hidden\]"):
        await ask(program)


@pytest.mark.parametrize(
    ("kind", "event"),
    [
        ("claude-code", {"type": "system", "subtype": "api_retry", "error_status": 401}),
        ("codex", {"type": "error", "message": "Reconnecting... 1/5 (unexpected status 401 Unauthorized)"}),
    ],
)
async def test_a_cli_that_keeps_trying_a_bad_key_is_stopped(kind, event, fake):
    with pytest.raises(ModelError) as raised:
        await ask(fake(kind, [event], "time.sleep(1000)"))
    assert raised.value.kind == "auth"


async def test_an_error_that_an_old_qwen_calls_a_success_is_a_failure(fake):
    with pytest.raises(ModelError) as raised:
        await ask(fake("qwen-code", success("qwen-code", "[API Error: 404 no such model]")))
    assert raised.value.kind == "unknown_model"


@every_cli
async def test_a_run_that_stops_short_is_not_an_answer(kind, fake):
    cut = success(kind, "Done.")[:-1]
    with pytest.raises(ModelError, match=r"without an answer.*npm install"):
        await ask(fake(kind, cut))


@pytest.mark.parametrize(
    ("complaint", "kind"),
    [
        (Complaint("slow down", 429), "rate_limit"),
        (Complaint("insufficient_quota", 429), "no_credit"),
        (Complaint("Your credit balance is too low", 400), "no_credit"),
        (Complaint("Prompt is too long", 400), "too_large"),
        (Complaint("API key not valid. Please pass a valid API key.", 400), "auth"),
        (Complaint("unexpected status 529, url: http://127.0.0.1:4040/"), "unavailable"),
        (Complaint("read 404 files and gave up"), "failed"),
    ],
)
def test_the_kind_of_a_complaint(complaint, kind):
    assert complaint.kind == kind


def store(home, name, content):
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    (home / name).write_text(content if isinstance(content, str) else json.dumps(content))


async def test_opencode_can_reach_only_the_provider_of_the_model_that_the_user_chose(started, home):
    config = """\ufeff{
        // The company's gateway.
        "model": "corp/big", "small_model": "opencode/free", "share": "auto", "mcp": {"x": {}},
        "provider": {
            "corp": {"options": {"baseURL": "{env:GATEWAY}/v1", "apiKey": "{file:key}"}},
            "other": {"options": {"apiKey": "dummy-other"}},
        },
    }"""
    store(home, ".config/opencode/opencode.jsonc", config)
    store(home, ".config/opencode/key", f"{KEY}\n")
    seen = await started("opencode", model="default", GATEWAY="http://gateway.invalid")
    assert "--model=corp/big" in seen["arguments"]
    assert json.loads(seen["env"]["OPENCODE_CONFIG_CONTENT"]) == {
        "model": "corp/big",
        "small_model": "corp/big",
        "enabled_providers": ["corp"],
        "share": "disabled",
        "provider": {"corp": {"options": {"baseURL": "http://gateway.invalid/v1", "apiKey": KEY}}},
    }


async def test_opencode_gets_only_the_login_of_the_chosen_provider(started, home):
    login = {"corp": {"key": "dummy-corp"}, "other": {"key": "dummy-other"}}
    store(home, ".local/share/opencode/auth.json", login)
    files = (await started("opencode", model="corp/big"))["files"]
    assert json.loads(files[".local/share/opencode/auth.json"]) == {"corp": login["corp"]}


async def test_opencodes_default_is_otherwise_the_model_that_it_was_last_used_with(started, home):
    recent = [{"providerID": "opencode", "modelID": "free"}, {"providerID": "openrouter", "modelID": "a/b"}]
    store(home, ".local/state/opencode/model.json", {"recent": recent})
    store(home, ".config/opencode/opencode.json", {"disabled_providers": ["opencode"]})
    assert "--model=openrouter/a/b" in (await started("opencode", model="default"))["arguments"]


async def test_claude_code_keeps_the_gateway_in_its_settings(started, home):
    env = {"ANTHROPIC_BASE_URL": "http://gateway.invalid", "ANTHROPIC_DEFAULT_HAIKU_MODEL": "corp-small"}
    store(home, ".claude/settings.json", {"model": "corp-big", "env": env | {"OTHER": "x"}})
    seen = await started("claude-code", model="default", **KEYS)
    assert env.items() <= seen["env"].items()
    assert "OTHER" not in seen["env"]
    assert "--model=corp-big" in seen["arguments"]


async def test_codex_keeps_the_provider_in_its_config(started, home):
    config = """
        profile = "work"
        [profiles.work]
        model = "corp-big"
        model_provider = "corp.eu"
        [model_providers."corp.eu"]
        base_url = "http://corp.invalid/v1"
        env_key = "CORP_KEY"
        query_params = { api-version = "1" }
    """
    store(home, ".codex/config.toml", config)
    seen = await started("codex", model="default", CORP_KEY=KEY, **KEYS)
    copied = tomllib.loads(seen["files"][".codex/config.toml"])
    assert copied["model_provider"] == "corp.eu"
    assert copied["model_providers"] == tomllib.loads(config)["model_providers"]
    assert (seen["env"]["CORP_KEY"], "--model=corp-big" in seen["arguments"]) == (KEY, True)


async def test_gemini_cli_keeps_its_gateway_and_its_way_to_log_in(started, home):
    store(home, ".gemini/.env", 'export GOOGLE_GEMINI_BASE_URL="http://gateway.invalid"\r\n')
    store(home, ".gemini/settings.json", {"security": {"auth": {"selectedType": "oauth-personal"}}})
    store(home, ".gemini/oauth_creds.json", {"access_token": "dummy"})
    seen = await started("gemini-cli", **KEYS, GOOGLE_CLOUD_PROJECT="corp")
    assert seen["env"]["GOOGLE_GEMINI_BASE_URL"] == "http://gateway.invalid"
    assert '"selectedType": "oauth-personal"' in seen["files"][".gemini/settings.json"]


@pytest.mark.parametrize(
    ("kind", "name", "content", "cause"),
    [
        ("opencode", ".local/share/opencode/auth.json", {"corp": {"key": KEY}}, "no model has been chosen"),
        ("opencode", ".config/opencode/opencode.json", "{broken", "cannot be read"),
        (
            "opencode",
            ".config/opencode/opencode.json",
            {"model": "a/b", "provider": 1},
            "cannot read the format",
        ),
        (
            "opencode",
            ".config/opencode/config.json",
            {"model": "a/b", "enabled_providers": []},
            "disables the provider a",
        ),
        (
            "opencode",
            ".config/opencode/opencode.json",
            {"model": "openai/b", "provider": {"openai": {"options": {"baseURL": "{env:UNSET}"}}}},
            "UNSET",
        ),
        ("claude-code", ".claude/settings.json", {"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}, "another cloud"),
        ("codex", ".codex/config.toml", "model_provider = ", "cannot be read"),
        (
            "gemini-cli",
            ".gemini/settings.json",
            {"security": {"auth": {"selectedType": "vertex-ai"}}},
            "cloud",
        ),
    ],
)
async def test_a_cli_that_could_reach_a_service_nobody_chose_is_not_seated_or_run(
    kind, name, content, cause, fake, home
):
    store(home, name, content)
    program = fake(kind, success(kind, "Sent."), model="default", **KEYS)
    connection = ProgramConnection(
        id=kind,
        settings=ProviderConfig(kind=kind),
        environ=program.environ,
        isolation=program.isolation,
        local_only=False,
    )
    with pytest.raises(NotConnected, match=cause):
        await connection.offer()
    with pytest.raises(ModelError, match=cause):
        await ask(program)


async def test_another_cloud_is_used_once_its_variables_are_passed_on(fake):
    program = fake("claude-code", success("claude-code", "Sent."), CLAUDE_CODE_USE_BEDROCK="1")
    assert (await ask(replace(program, variables=("CLAUDE_CODE_USE_BEDROCK",)))).text == "Sent."


async def test_a_spent_subscription_is_final_and_says_when_it_resets(fake):
    event = failure("claude-code", 429, "You've hit your session limit · resets 3:45pm")
    with pytest.raises(ModelError, match="resets 3:45pm") as raised:
        await ask(fake("claude-code", [event]))
    assert raised.value.kind == "no_credit"


async def test_qwens_login_is_read_from_its_settings(started, home):
    entry = {"id": "coder", "baseUrl": "http://plan.invalid/v1", "envKey": "PLAN_KEY"}
    store(home, ".qwen/oauth_creds.json", {"access_token": "left over"})
    assert not KNOWN_CLIS["qwen-code"].has_login(environ_with())
    settings = {"modelProviders": {"openai": [entry]}, "env": {"PLAN_KEY": KEY}, "model": {"name": "coder"}}
    store(home, ".qwen/settings.json", settings)
    assert KNOWN_CLIS["qwen-code"].has_login(environ_with())
    seen = await started("qwen-code", model="default", OPENAI_API_KEY="another-vendors-key")
    assert (seen["env"]["OPENAI_BASE_URL"], seen["env"]["OPENAI_API_KEY"]) == (entry["baseUrl"], KEY)
    assert "--model=coder" in seen["arguments"]


def test_a_personal_google_login_seats_no_member_and_a_stored_key_does(home):
    cli = KNOWN_CLIS["gemini-cli"]
    store(home, ".gemini/oauth_creds.json", {"access_token": "left over"})
    assert not cli.has_login(environ_with())
    store(home, ".gemini/.env", f"GEMINI_API_KEY={KEY}\n")
    assert cli.has_login(environ_with())


async def test_claude_codes_stored_key_is_a_login(started, home):
    store(home, ".claude.json", {"primaryApiKey": KEY, "projects": {"/private": {}}})
    assert KNOWN_CLIS["claude-code"].has_login(environ_with())
    seen = await started("claude-code")
    assert (seen["env"]["ANTHROPIC_API_KEY"], seen["files"]) == (KEY, {})


async def test_gemini_clis_cause_is_taken_from_the_event_before_its_result(fake):
    events = [
        {"type": "error", "severity": "error", "message": "Blocked."},
        {"type": "result", "status": "error"},
    ]
    with pytest.raises(ModelError, match="failed: Blocked"):
        await ask(fake("gemini-cli", events))
