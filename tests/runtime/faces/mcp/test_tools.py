import json

import jsonschema
import pytest
from mcp import MCPError

from moot.faces.host.host import Host
from moot.faces.mcp import handlers as tool_handlers
from support.arenas import IDLE, calc_repo
from support.arenas import write_config as write_arena_config
from support.mcp_clients import Progress, call, complaint, connected
from support.product import write_config


async def test_the_tools_take_the_documented_arguments(project):
    async with connected(project) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    arguments = {name: set(tool.input_schema["properties"]) for name, tool in tools.items()}
    shared = {"context", "diff", "files", "providers", "members", "waitSeconds"}
    contest = {*shared, "strategy", "attempts", "base", "enableIfDisabled", "requireFix", "repairRounds"}
    assert arguments["council"] >= {
        *shared,
        *("question", "kind", "debateRounds", "split", "since", "explore", "factCheck"),
    }
    assert arguments["arena"] >= {
        *contest,
        "task",
        "mode",
        "acceptance",
        "acceptanceFiles",
        "includeUncommitted",
    }
    assert arguments["campaign"] >= {*contest, "tasks", "parallel", "review"}
    assert (arguments["run_result"], arguments["run_cancel"]) == ({"runId", "waitSeconds"}, {"runId"})
    assert not {"run", "apply", "undo", "dismiss", "clean"} & set(tools)
    for tool in tools.values():
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        assert not any(word in json.dumps(tool.input_schema) for word in ("$ref", "anyOf", "null"))
    council = tools["council"]
    assert council.input_schema["properties"]["waitSeconds"]["default"] == 45
    assert council.input_schema["properties"]["providers"]["items"]["required"] == ["providerID"]
    assert all(
        words in council.description for words in ("Worth it when", "Not worth it", "Members see ONLY")
    )


async def test_a_council_gives_its_report_and_its_result(project, config, provider):
    progress = Progress()
    async with connected(project, config) as client:
        arguments = {"question": "Safe?", "context": "def login(): ...", "debateRounds": None}
        reply = await client.call_tool("council", arguments, progress_callback=progress)
    result = reply.structured_content
    assert (result["status"], result["successfulMembers"]) == ("ok", 3)
    assert result["findings"][0]["tier"] == "consensus"
    assert reply.content[0].text.startswith("# Council")
    assert "The token is never checked." in reply.content[0].text
    assert "def login(): ..." in provider.requests[0].text
    assert result["runId"] in progress[0][1]
    assert progress.says("mock/b review ok")
    assert [number for number, _ in progress] == list(range(1, len(progress) + 1))


async def test_providers_name_the_members(project, config, panel):
    providers = [{"providerID": "mock"}, {"providerID": "mock", "modelID": "c"}]
    async with connected(project, config) as client:
        await call(client, "council", question="Safe?", providers=providers)
    assert panel.reviewers == ["a", "c"]


async def test_a_refusal_is_a_result_that_says_what_a_tool_can_do(project, config, panel, monkeypatch):
    monkeypatch.setattr(tool_handlers, "PREFLIGHT_SECONDS", 60)
    async with connected(project, config) as client:
        large = await call(client, "council", question="Safe?", context="x" * 24_001, waitSeconds=0)
        off = await call(client, "arena", task="Fix it.")
        alone = await call(client, "council", question="Safe?", providers=[{"providerID": "mock"}])
    assert "`providers`" in alone["message"]
    assert large["status"] == "context_rejected"
    assert "several calls" in large["message"]
    assert off["status"] == "disabled"
    assert "enableIfDisabled" in off["message"]
    assert panel.asked == []


async def test_wrong_arguments_are_errors_that_name_the_cause(project, config, panel):
    cases = [
        ("council", {}, "question is required"),
        ("council", {"question": " "}, "question is empty"),
        ("council", {"question": "Safe?", "debateRounds": 4}, "debateRounds"),
        ("council", {"question": "Safe?", "waitSeconds": -1}, "waitSeconds"),
        ("council", {"question": "Safe?", "providers": ["mock/a"]}, "providers.0"),
        ("council", {"question": "Safe?", "providers": [{"providerID": "mocc"}]}, "mocc"),
        ("council", {"question": "Safe?", "providers": [{"providerID": "mock"}] * 65}, "at most 64"),
        ("arena", {"task": "Fix it.", "verify": ["true"]}, "verify is not an argument"),
        ("arena", {"task": "Fix it.", "sandbox": "full-access"}, "It takes: task, mode"),
        ("run_result", {"runId": "../nothing"}, "no run '../nothing'"),
        ("run_cancel", {"runId": "abc"}, "no run 'abc'"),
    ]
    async with connected(project, config) as client:
        for tool, arguments, cause in cases:
            assert cause in await complaint(client, tool, **arguments)
        with pytest.raises(MCPError, match="no tool 'run'"):
            await client.call_tool("run", {"text": "Edit the project."})
    assert panel.asked == []


async def test_a_broken_config_is_named_and_can_be_fixed_without_a_restart(project, config, provider):
    config.write_text('{"modes": {"counsil": {}}}')
    async with connected(project, config) as client:
        assert "counsil" in await complaint(client, "council", question="Safe?")
        write_config(config, provider)
        assert (await call(client, "council", question="Safe?"))["status"] == "ok"


async def test_a_crash_reaches_the_client_by_name(project, monkeypatch):
    async def crash(host, run_id):
        raise ZeroDivisionError("on purpose")

    monkeypatch.setattr(Host, "status", crash)
    async with connected(project) as client:
        assert "ZeroDivisionError" in await complaint(client, "run_result", runId="abc")


async def test_the_prompts_carry_the_users_words_as_they_are(project):
    async with connected(project) as client:
        listed = (await client.list_prompts()).prompts
        council = await client.get_prompt("council", {"question": "Is {subject} safe?"})
        arena = await client.get_prompt("arena")
        with pytest.raises(MCPError, match="takes task"):
            await client.get_prompt("arena", {"question": "Safe?"})
        with pytest.raises(MCPError, match="no prompt"):
            await client.get_prompt("jury")
    assert {prompt.name: prompt.arguments[0].name for prompt in listed} == {
        "council": "question",
        "arena": "task",
    }
    assert "\nIs {subject} safe?\n" in council.messages[0].content.text
    assert "just been working on" in arena.messages[0].content.text


async def test_a_patch_reaches_the_calling_model_without_its_secrets(tmp_path):
    password = "plum-orchard-7741-ladder"
    repo = calc_repo(tmp_path, **{"db.py": f"connect('{password}')\n"})
    (repo / ".env").write_text(f"DB_PASSWORD={password}\n")
    config = write_arena_config(tmp_path, {"a": "echo 'close()' >> db.py", "b": IDLE}, verify=["true"])
    async with connected(repo, config) as client:
        arena = await call(
            client, "arena", task="Close it.", mode="implement", repairRounds=0, waitSeconds=120
        )
        reply = await client.call_tool("diff", {"runId": arena["runId"], "contestant": "a/x"})
    for patch in (reply.content[0].text, reply.structured_content["patch"]):
        assert "+close()" in patch
        assert "connect('[withheld-secret-" in patch
