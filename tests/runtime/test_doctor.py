import json

import pytest
import trio
from click.testing import CliRunner

from moot.cli import moot
from moot.config.loading import load_config
from moot.state.folder import open_state, state_folder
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
    assert "The shortest ways to two members" in text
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
