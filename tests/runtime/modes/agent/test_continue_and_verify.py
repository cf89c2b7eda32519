"""The project's rules, `--continue` and `--verify`."""

import pytest

from moot.scripted.script import Call
from support.product import moot_json, run_moot
from support.repos import write


def bash(command):
    return Call("bash", {"command": command})


async def test_the_agent_is_told_the_projects_rules_but_no_linked_secret(scene, tmp_path):
    write(scene.project, {"CLAUDE.md": "\ufeffAlways use tabs.\r\n"})
    (tmp_path / "diary.md").write_text("Dear diary")
    for target in ("CLAUDE.md", tmp_path / "diary.md"):
        (scene.project / "AGENTS.md").unlink(missing_ok=True)
        (scene.project / "AGENTS.md").symlink_to(target)
        await scene.run(model="cloud/big")
    first, second = (request.system for request in scene.cloud.requests)
    assert ("\nAlways use tabs." in first, "diary" in second) == (True, False)


def test_continue_resumes_the_last_conversation_and_keeps_it_private(scene):
    run = "run", "--yes", "--config", scene.config
    assert "no conversation" in run_moot(*run, "More", "--continue", cwd=scene.project).stderr
    scene.steps = [bash("echo marker"), "First answer."]
    moot_json(*run, "First task", "--local-only", cwd=scene.project)
    moot_json(*run, "Second task", "--continue", "--complexity", "high", cwd=scene.project)
    told = [message.text.strip() for message in scene.local.requests[-1].messages]
    assert (told[0], told[-2:], "marker" in told[2]) == ("First task", ["First answer.", "Second task"], True)
    assert not scene.cloud.requests
    moot_json(*run, "Third task", cwd=scene.project)
    assert len(scene.local.requests[-1].messages) == 1


@pytest.mark.parametrize(("second_try", "status"), [("echo 'VALUE = 2' > app.py", "ok"), ("true", "failed")])
async def test_verify_gives_the_agent_its_failures(scene, second_try, status):
    check = "grep -q 'VALUE = 2' app.py || { echo expected two; false; }"
    scene.configure(arena={"verify": [check]})
    result = await scene.run("Go", "Done.", bash(second_try), "Fixed.", model="cloud/big", verify=True)
    assert (result.status, [each.command for each in result.checks]) == (status, [check])
    assert "expected two" in scene.cloud.requests[1].messages[-1].text
    assert result.plan.commands == [check]


async def test_verify_detects_the_checks_or_refuses(scene):
    assert (await scene.run(verify=True)).status == "checks_unavailable"
    write(scene.project, {"Makefile": "test:\n\ttrue\n"})
    assert [check.status for check in (await scene.run(verify=True)).checks] == ["pass"]
