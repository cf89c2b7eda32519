"""Campaigns with real git, sandboxes and checks."""

import os
import subprocess
import threading

import pytest

import moot
from moot.scripted import Hang, Status
from moot.state.folder import state_folder
from support.campaigns import PASSING, adding, statuses, subjects
from support.models import issue
from support.product import MOOT, moot_json, run_moot
from support.repos import read_blob, run_git, write
from support.serving import PATIENCE, serving

IMPOSSIBLE = "Square the circle\nDO: echo 'I could not do this' > NOTES.txt"


async def test_winners_land_in_order_and_the_checkout_is_left_alone(scene):
    write(scene.repo, {"shared.py": "NAMES = ['mine']\n", "staged": ""})
    run_git(scene.repo, "add", "staged")
    before = (
        run_git(scene.repo, "status", "--porcelain", "--branch"),
        run_git(scene.repo, "rev-parse", "HEAD"),
    )
    scene.crew.choice, asked, events = None, [], []
    tasks = [
        adding("a"),
        IMPOSSIBLE,
        {"task": adding("b"), "after": 2},
        adding("c", "test -e a.py || rm c.py"),
    ]

    async with scene.runtime(lambda request: not asked.append(request)) as runtime:
        scene.server.script = lambda r: (
            setattr(scene.crew, "choice", None if "circle" in r.text else "P1") or scene.crew(r)
        )
        result = await runtime.campaign(tasks, on_event=events.append)
        listed, arena = await runtime.runs(), await runtime.result(result.tasks[0].run_id)

    assert (result.status, statuses(result)) == ("incomplete", ["landed", "failed", "blocked", "landed"])
    assert subjects(scene.repo, result.branch) == ["Add a", "Add c"]
    assert [task.commit for task in result.tasks[1:]] == [
        None,
        None,
        run_git(scene.repo, "rev-parse", result.branch),
    ]
    assert before == (
        run_git(scene.repo, "status", "--porcelain", "--branch"),
        run_git(scene.repo, "rev-parse", "HEAD"),
    )
    assert (len(asked), [run.tool for run in listed], arena.tool) == (1, ["campaign"], "arena")
    assert result.cost.usd == pytest.approx(sum(task.cost.usd for task in result.tasks))
    assert result.cost.calls == len(scene.server.requests)
    assert scene.branches() == {result.branch, result.tasks[1].best_attempt.branch}
    assert not list((state_folder(os.environ) / "worktrees").iterdir())
    assert [event.done for event in events if event.type == "task_changed"][-1] == 4
    assert f"git merge {result.branch}" in moot.render(result)


@pytest.mark.parametrize(("judge", "status"), [(True, "landed"), (False, "held")])
async def test_a_winner_without_evidence_needs_the_examiner(scene, judge, status):
    scene.configure(arena={"enabled": True, "verify": ["true"], "patchJudge": judge})
    assert statuses(await scene.run("Add a name\nDO: echo 'NAMES = [1]' > shared.py")) == [status]


async def test_parallel_tasks_that_conflict_or_break_each_other_are_redone(scene):
    append = 'echo "NAMES += [{0}]" >> shared.py'
    # Alone each passes, and git merges them cleanly.
    jealous = "Add d\nDO: echo 'X = 1' > d.py; test -e e.py && other=no || other=e; "
    jealous += f"printf '{PASSING}' > test_d.py; ".format(
        'import d, os; assert not os.path.exists("OTHER.py")'
    )
    jealous = (
        jealous.replace("\n", "\\n").replace("Add d\\n", "Add d\n")
        + "sed -i s/OTHER/$other/ test_d.py; sleep 3"
    )
    tasks = adding("a", append.format(1)), adding("b", append.format(2)), adding("e"), jealous

    result = await scene.run(*tasks, parallel=4)

    assert (result.status, sorted(subjects(scene.repo, result.branch))) == (
        "ok",
        [f"Add {n}" for n in "abde"],
    )
    assert sorted(read_blob(scene.repo, result.branch, "shared.py").split(b"\n")[1:3]) == [
        b"NAMES += [1]",
        b"NAMES += [2]",
    ]
    assert "conflicts with the branch in shared.py" in "".join(result.tasks[0].notes + result.tasks[1].notes)
    assert (
        b"no.py" in read_blob(scene.repo, result.branch, "test_d.py")
        or subjects(scene.repo, result.branch)[-1] == "Add e"
    )
    assert scene.branches() == {result.branch}


@pytest.mark.parametrize(("repair", "status"), [("echo 'X = 2' > a.py", "landed"), ("true", "failed")])
async def test_a_reviews_confirmed_findings_go_back_for_repair(scene, repair, status):
    scene.crew.findings = [issue("X should be two.", "high", "a.py:1")]
    result = await scene.run(f"{adding('a')}\nREPAIR: {repair}", review=True)
    assert statuses(result) == [status], result.tasks[0].reason
    if status == "landed":
        assert (subjects(scene.repo, result.branch), read_blob(scene.repo, result.branch, "a.py")) == (
            ["Add a"],
            b"X = 2\n",
        )
    else:
        assert "X should be two" in result.tasks[0].reason
    assert len(run_git(scene.repo, "worktree", "list").splitlines()) == 1


@pytest.mark.parametrize(("exclude", "status"), [([], "held"), (["*.min.js"], "landed")])
async def test_a_patch_that_its_review_could_not_read_does_not_land(scene, exclude, status):
    result = await scene.run(adding("a", "seq 9000 | tr -d '\\n' > a.min.js"), review=True, exclude=exclude)
    assert (statuses(result), "a.min.js" in result.tasks[0].reason) == ([status], status == "held")


async def test_it_stops_at_the_spend_cap_and_goes_on_once_that_is_raised(scene):
    scene.configure(budget={"maxSpendUsd": 0.07})
    first = await scene.run(*map(adding, "abc"), adaptive=False)
    assert (first.status, statuses(first)) == ("incomplete", ["landed", "failed", "pending"])
    assert (first.cost.usd <= 0.07, "spend cap" in first.stopped) == (True, True)
    scene.configure()
    second = await scene.resume()
    assert (second.run_id, subjects(scene.repo, second.branch)) == (first.run_id, ["Add a", "Add b", "Add c"])
    assert second.cost.usd == pytest.approx(sum(task.cost.usd for task in second.tasks))


async def test_a_wrong_key_stops_it_and_fails_no_task(scene):
    scene.server.script = lambda request: Status(401, "Incorrect API key")
    result = await scene.run(*map(adding, "abcd"))
    assert statuses(result) == ["pending"] * 4
    assert "apiKey" in result.stopped
    scene.server.script = scene.crew
    assert (await scene.resume()).status == "ok"


async def test_it_stops_when_tasks_in_a_row_fail_for_one_cause(scene):
    scene.server.script = lambda request: Status(400, "Unsupported request")
    result = await scene.run(*map(adding, "abcd"))
    assert (statuses(result), "3 tasks in a row" in result.stopped) == (["failed"] * 3 + ["pending"], True)
    scene.server.script = scene.crew
    assert (await scene.resume()).status == "ok"


async def test_a_branch_that_the_user_has_checked_out_is_not_moved(scene):
    def script(request):
        if "Add b" in request.text and request.model == "a" and len(request.messages) == 1:
            run_git(scene.repo, "switch", "work")
        return scene.crew(request)

    scene.server.script = script
    result = await scene.run(adding("a"), adding("b"), branch="work")
    assert (statuses(result), run_git(scene.repo, "status", "--porcelain")) == (["landed", "pending"], "")
    run_git(scene.repo, "switch", "main")
    scene.server.script = scene.crew
    assert ((await scene.resume()).status, scene.crew.started["Add b"]) == ("ok", 1)
    run_git(scene.repo, "switch", "work")
    with pytest.raises(moot.UsageError, match="work is checked out"):
        await scene.run(adding("c"), branch="work")


async def test_a_tasks_own_acceptance_tests_decide(scene):
    hidden = [{"path": "test_hidden.py", "content": PASSING.format("import a; assert a.X == 2")}]
    result = await scene.run({"task": adding("a"), "acceptanceFiles": hidden})
    assert statuses(result) == ["failed"]
    with pytest.raises(moot.UsageError, match="Task 2: There are no acceptance tests"):
        await scene.run(adding("a"), {"task": adding("b"), "acceptance": "missing"})


def test_after_a_kill_each_task_lands_once_and_nothing_is_paid_twice(scene, tmp_path):
    listed = "".join(f"- [ ] {adding(name).replace(chr(10), chr(10) + '  ')}\n" for name in "abc")
    (tmp_path / "tasks.md").write_text(listed)
    reached = threading.Event()

    def script(request):
        if "Add b" in request.text and "examination" in request.tools:
            reached.set()
            return Hang()
        return scene.crew(request)

    scene.server.script = script
    command = [MOOT, "campaign", tmp_path / "tasks.md", "--yes", "--config", scene.file]
    with subprocess.Popen(
        command, cwd=scene.repo, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        assert reached.wait(PATIENCE)
        process.kill()
    scene.server.script = scene.crew

    code, result = moot_json("resume", "last", cwd=scene.repo)

    assert (code, subjects(scene.repo, result["branch"])) == (0, ["Add a", "Add b", "Add c"])
    assert scene.crew.started == {f"Add {name}": 1 for name in "abc"}
    assert "has finished" in run_moot("resume", "last", cwd=scene.repo).stderr


def test_over_http(scene):
    with serving(scene.repo, scene.file, "--yes") as server:
        result = server.result(server.submit("campaign", tasks=[{"task": adding("a"), "id": "one"}]))
        assert (result["status"], server.status(result["tasks"][0]["runId"])) == ("ok", "ok")
        loosening = {"tool": "campaign", "tasks": [{"task": "a", "verify": ["true"]}]}
        assert server.client.post("/v1/runs", json=loosening).is_client_error


async def test_the_report_says_why_a_commit_is_not_signed(scene):
    for key, value in {"commit.gpgSign": "true", "gpg.program": "false"}.items():
        run_git(scene.repo, "config", key, value)
    result = await scene.run(adding("a"))

    assert statuses(result) == ["landed"]
    assert "1 commit could not be signed" in moot.render(result)
