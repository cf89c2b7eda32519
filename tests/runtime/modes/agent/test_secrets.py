import json

import pytest

from moot.reports.render import render
from moot.scripted.script import Call
from support.product import moot_json
from support.repos import commit, run_git, write
from support.secrets import PLACEHOLDER, TOKEN, noise, shown

PASSWORD = "tr0ub4dor-and-3"


def sent(scene):
    return json.dumps([request.body for request in (*scene.local.requests, *scene.cloud.requests)])


@pytest.mark.parametrize("sandbox", ["workspace-write", "full-access"])
@pytest.mark.parametrize("ignored", [True, False])
async def test_neither_an_env_file_nor_a_remotes_token_reaches_the_model(scene, sandbox, ignored):
    commit(scene.project, {".env": f"DB_PASSWORD={PASSWORD}\n", ".gitignore": ".env\n" * ignored})
    run_git(scene.project, "remote", "add", "origin", f"https://ann:{noise(20)}@example.com/a.git")
    commands = "cut -d= -f2 .e*", "grep -r PASS .", "cat .env", "git remote -v; cat .git/config"

    result = await scene.run("Look.", *(Call("bash", {"command": c}) for c in commands), sandbox=sandbox)

    assert result.status == "ok"
    assert "example.com/a.git" in sent(scene)
    assert not shown(sent(scene) + render(result, "json"), PASSWORD, noise(20))


async def test_moots_own_keys_are_hidden_and_each_format_says_where(scene, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", PASSWORD)
    write(scene.project, {"app.py": f"A = 'dummy-key'\nB = '{PASSWORD}'\nC = '{TOKEN}'\n"})

    result = await scene.run("Look.", Call("read", {"path": "app.py"}))

    assert not shown(sent(scene), "dummy-key", PASSWORD, TOKEN)
    assert json.loads(render(result, "json"))["withheld"] == [
        {"kind": kind, "where": "app.py", "line": line}
        for line, kind in enumerate(["known_secret", "known_secret", "token"], 1)
    ]
    for format in ("markdown", "html"):
        assert "app.py:3: a token" in render(result, format)


def test_a_placeholder_is_the_same_in_the_next_process(scene):
    write(scene.project, {"app.py": TOKEN})
    seen = []
    for _ in range(2):
        scene.steps = [Call("read", {"path": "app.py"})]
        moot_json("run", "Look.", "--yes", "--config", scene.config, cwd=scene.project)
        seen += PLACEHOLDER.findall(scene.local.requests[-1].text)
    assert seen == [seen[0]] * 2


async def test_the_callers_context_is_sent_verbatim(scene):
    async with scene.runtime() as runtime:
        result = await runtime.council("Is this right?", context=TOKEN, members=["box/a", "box/b"])
    assert TOKEN in scene.local.requests[0].text
    assert result.withheld == []
