import json
import pwd

import pytest
import trio
from click.testing import CliRunner

from moot.config.loading import load_config
from moot.faces.cli import moot
from moot.state.folder import open_state, state_folder
from moot_sandbox.errors import SandboxUnavailable
from support.listings import ListingServer

SECRET = "sk-dummy-0123456789abcdef"


@pytest.fixture
def server():
    with ListingServer(
        {"/models": {"data": [{"id": "qwen3", "context_length": 32768}, {"id": "gpt-9"}]}}
    ) as server:
        yield server


@pytest.fixture
def project(tmp_path, monkeypatch, server):
    providers = {
        "gw": {"options": {"baseURL": server.url, "apiKey": SECRET}},
        "unset": {"options": {"apiKey": "${UNSET_KEY}"}},
    }
    (tmp_path / "moot.json").write_text(json.dumps({"discover": False, "provider": providers}))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def doctor(*arguments):
    result = CliRunner().invoke(moot, ["doctor", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert SECRET not in result.output
    return json.loads(result.stdout) if "json" in arguments else result.stdout


def test_an_untrusted_project_is_described_but_not_contacted(project, server, home):
    text = doctor()
    assert "--trust-project" in text
    assert server.url in text
    assert "To get two members" in text
    assert server.paths == []
    assert [path.name for path in home.iterdir()] == [".config"]


@pytest.mark.parametrize("flags", [["--trust-project"], ["--config", "moot.json"]])
def test_providers_models_modes_and_the_sandbox_are_shown(project, flags):
    found = doctor(*flags, "--format", "json")
    gateway, unset = found["providers"]
    assert [(model["id"], model["limit"]["context"]) for model in gateway["models"]] == [
        ("gw/gpt-9", None),
        ("gw/qwen3", 32768),
    ]
    assert (unset["connected"], "UNSET_KEY" in unset["reason"]) == (False, True)
    assert {mode["mode"]: mode["available"] for mode in found["modes"]} == {
        "agent": True,
        "council": True,
        "arena": False,
    }
    text = doctor(*flags)
    for expected in ("context 32,768", "price unknown", "modes.arena.enabled", found["sandbox"]["mechanism"]):
        assert expected in text


def test_without_a_sandbox_the_agent_is_unavailable_and_arenas_only_plan(project, monkeypatch):
    async def none_starts(mode):
        raise SandboxUnavailable("bwrap is not installed")

    monkeypatch.setattr("moot.faces.doctor.diagnosis.choose_mechanism", none_starts)
    config = json.loads((project / "moot.json").read_text())
    (project / "moot.json").write_text(json.dumps({**config, "modes": {"arena": {"enabled": True}}}))
    agent, council, arena = doctor("--trust-project", "--format", "json")["modes"]
    assert (agent["available"], council["available"], arena["available"]) == (False, True, True)
    assert "full-access" in agent["remedy"]
    assert "only plan arenas" in arena["reason"]


def test_workers_are_named(project):
    modes = {"arena": {"workers": {"address": "127.0.0.1:1"}}}
    (project / "moot.json").write_text(json.dumps({"discover": False, "modes": modes}))
    assert "implement arenas run through 127.0.0.1:1" in doctor("--trust-project")


@pytest.mark.parametrize("command", ["doctor", "runs"])
def test_a_user_without_a_home_is_told_to_set_one(project, monkeypatch, command):
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "MOOT_STATE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    result = CliRunner().invoke(moot, [command], catch_exceptions=False)
    assert (result.exit_code, "Set HOME" in result.stderr) == (2, True)


def test_trust_given_earlier_counts(project):
    async def trust():
        async with open_state(state_folder({})) as state:
            await state.approvals.trust(project, load_config(project).trust.digest)

    trio.run(trust)
    assert "gw/qwen3" in doctor()


@pytest.mark.parametrize(("status", "warned"), [(401, True), (404, False)])
def test_a_rejected_key_is_a_warning_but_a_server_without_a_list_is_fine(project, server, status, warned):
    server.pages = {"/models": status}
    provider = {"options": {"baseURL": server.url, "apiKey": SECRET}, "models": {"m": {}}}
    (project / "moot.json").write_text(json.dumps({"provider": {"gw": provider}}))
    (gateway,) = doctor("--trust-project", "--format", "json")["providers"]
    assert (gateway["connected"], gateway["warning"] is not None) == (True, warned)
