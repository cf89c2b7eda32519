from moot.scripted import Answer, Call, ScriptedProvider, Status
from support.product import moot_json, run_moot, write_config


def script(request):
    if request.model == "locked":
        return Status(401, "Incorrect API key provided")
    if not request.tools:
        return {"ok": True}
    return Answer(tool_calls=[Call("ping", {"word": "moot"})]) if request.model == "able" else "Pong!"


def test_the_probe_needs_approval_and_shows_what_works_with_the_remedy(tmp_path):
    with ScriptedProvider(script) as server:
        models = {
            name: {"cost": {"input": 1, "output": 1}} for name in ("able", "chatty", "locked", "unseated")
        }
        probe = "doctor", "--probe", "--config", write_config(tmp_path / "c.json", server, models)
        assert (run_moot(*probe, cwd=tmp_path).returncode, server.requests) == (3, [])
        done = run_moot(*probe, "--yes", cwd=tmp_path)
        assert sorted(request.model for request in server.requests) == ["able"] * 2 + ["chatty"] * 2 + [
            "locked"
        ]
        code, diagnosis = moot_json(*probe, "-m", "mock/able", cwd=tmp_path)

    assert done.returncode == 1
    for words in (
        "1 of 3 members work",
        "it called no tool",
        "check the provider's apiKey",
        "tool call: not tried",
    ):
        assert words in done.stdout
    (able,) = diagnosis["probe"]["members"]
    assert (code, able["tools"]["status"], able["cost"]["calls"]) == (0, "ok", 2)
    assert able["cost"]["usd"] > 0
