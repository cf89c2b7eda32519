"""Continuing a campaign: the same command again, edits to the list, and accept, drop and rebase."""

import json
import os
import shutil
import subprocess
import threading

import pytest

import moot
from moot.modes.campaign.changelog import merge_changelogs
from moot.modes.campaign.identity import keys_of, keys_of_commit, match_tasks, trailer_key
from moot.reports.terminal import to_terminal
from moot.requests.campaign import CampaignTask
from moot.scripted import Hang
from moot.state.folder import state_folder
from moot_actors.arena.implement import local_checker
from moot_actors.arena.implement.verification.verifier import Verifier
from moot_actors.campaign import rules
from moot_sandbox.git.landing import combine
from moot_sandbox.git.user_checkout import inspect_checkout
from support.campaigns import CHECK, PASSING, adding, statuses, subjects
from support.product import MOOT, moot_json
from support.repos import commit, make_repo, read_blob, run_git
from support.serving import PATIENCE, serving

HIDDEN = [{"path": "test_hidden.py", "content": PASSING.format("import a; assert a.X == 1  # secret_case")}]


def save(scene, *tasks):
    file = scene.file.with_name("tasks.json")
    file.write_text(json.dumps(tasks))
    return file


async def run_list(scene, *tasks, **options):
    async with scene.runtime() as runtime:
        return await runtime.campaign(save(scene, *tasks), **options)


async def perform(scene, operation, *arguments):
    """Return the operation's result, and the campaign's stored result after it."""
    async with scene.runtime() as runtime:
        return await getattr(runtime, operation)("last", *arguments), await runtime.result("last")


def unsure_of(scene, title):
    unsure = {"ruling": "unsure", "reason": "Is X right?"}
    scene.crew.examine = lambda request: unsure if title in request.text else {"ruling": "right"}


def prompts(scene, title):
    return [r.text for r in scene.server.requests if title in r.text and "bash" in r.tools]


async def test_the_same_command_runs_only_new_and_unlanded_tasks(scene):
    unsure_of(scene, "Add b")
    first = await run_list(scene, adding("a"), adding("b"))
    unsure_of(scene, "Add z")
    answered = "Add b\nYes, X is right.\nDO: cp b.py copy.py"

    second = await run_list(scene, {"task": adding("c"), "after": 3}, answered, adding("a"))

    assert (statuses(first), second.status, second.branch) == (["landed", "held"], "ok", first.branch)
    assert subjects(scene.repo, second.branch) == ["Add a", "Add c", "Add b"]
    assert (scene.crew.started["Add a"], [task.earlier for task in second.tasks]) == (1, [False, False, True])
    assert second.plan.tasks == ["1. Add c", "2. Add b"]
    assert read_blob(scene.repo, second.branch, "copy.py") == b"X = 1\n"
    assert "Is X right?" in prompts(scene, "Yes, X is right")[0]
    with pytest.raises(moot.UsageError, match=f"{second.run_id} has continued"):
        async with scene.runtime() as runtime:
            await runtime.accept(first.run_id, "2")


@pytest.mark.parametrize("has_store", [True, False])
async def test_an_earlier_days_acceptance_tests_still_bind(scene, has_store):
    tested = {"task": adding("a"), "acceptanceFiles": HIDDEN}
    await run_list(scene, tested, branch="work")
    if not has_store:
        shutil.rmtree(state_folder(os.environ))

    # With a store, they bind even after the task has left the list.
    result = await run_list(scene, adding("b", "echo 'X = 5' > a.py"), *[tested][has_store:], branch="work")

    assert (statuses(result)[0], subjects(scene.repo, "work")) == ("held", ["Add a"])
    assert scene.crew.started["Add a"] == 1
    assert not any("secret_case" in request.text for request in scene.server.requests)


async def test_commits_of_the_first_release_are_recognised(scene):
    run_git(scene.repo, "switch", "-c", "work")
    commit(scene.repo, {"a.py": "X = 1\n"}, "Add a\n\nMoot-Campaign: 0123456789ab\nMoot-Task: 7")
    run_git(scene.repo, "switch", "main")

    result = await scene.run(adding("b"), adding("a"), branch="work")

    assert (result.status, subjects(scene.repo, "work")) == ("ok", ["Add a", "Add b"])


@pytest.mark.parametrize(("merged", "starts"), [(True, 1), (False, 2)])
async def test_after_its_branch_is_deleted_only_merged_tasks_count(scene, merged, starts):
    first = await run_list(scene, adding("a"))
    if merged:
        run_git(scene.repo, "merge", "--squash", first.branch)
        commit(scene.repo, {}, "Squashed")
    run_git(scene.repo, "branch", "-D", first.branch)

    second = await run_list(scene, adding("a"), adding("b"))

    assert (second.status, scene.crew.started["Add a"]) == ("ok", starts)


async def test_another_list_in_the_same_file_gets_its_own_branch_and_a_users_branch_is_refused(scene):
    first, second = await run_list(scene, adding("a")), await run_list(scene, adding("b"))
    assert (first.branch != second.branch, subjects(scene.repo, second.branch)) == (True, ["Add b"])
    run_git(scene.repo, "branch", "mine")
    with pytest.raises(moot.UsageError, match="mine already exists"):
        await run_list(scene, adding("c"), branch="mine")


async def test_tasks_that_fail_again_do_not_keep_new_ones_from_running(scene, monkeypatch):
    monkeypatch.setattr(rules, "MAX_LOSSES", 1)
    hopeless = "Square the circle\nDO: echo 'I could not' > NOTES.txt"
    await run_list(scene, hopeless)

    assert statuses(await run_list(scene, hopeless, adding("a"))) == ["failed", "landed"]


async def test_two_runs_cannot_take_up_one_branch(scene):
    async def approve_after_another_run(request):
        return (await scene.run(adding("a"), branch="work")).status == "ok"

    with pytest.raises(moot.UsageError, match="Another run began on work"):
        async with scene.runtime(approve_after_another_run) as runtime:
            await runtime.campaign([adding("a")], branch="work")
    assert subjects(scene.repo, "work") == ["Add a"]


def test_continuing_a_killed_run_frees_its_worktrees_and_it_cannot_land_again(scene):
    reached, worktrees = threading.Event(), state_folder(os.environ) / "worktrees"
    scene.server.script = lambda request: reached.set() or Hang()
    command = ["campaign", save(scene, adding("a")), "--yes", "--config", scene.file]
    with subprocess.Popen([MOOT, *command], cwd=scene.repo, stdin=subprocess.DEVNULL) as process:
        assert reached.wait(PATIENCE)
        process.kill()
    (left_behind,) = worktrees.iterdir()
    scene.server.script = scene.crew

    code, second = moot_json(*command, cwd=scene.repo)
    assert (code, list(worktrees.iterdir())) == (0, [])

    _, first = moot_json("resume", left_behind.name.partition("-")[0], cwd=scene.repo)
    assert f"{second['runId']} has continued" in first["stopped"]
    assert subjects(scene.repo, first["branch"]) == ["Add a"]


def editing(scene, when, *tasks):
    def script(request):
        if when in request.text and "examination" in request.tools and not edits:
            edits.append(save(scene, *tasks))
        return scene.crew(request)

    edits, scene.server.script = [], script


async def test_edits_are_picked_up_during_the_run(scene):
    changed = adding("b", "echo 'X = 7' > b.py")
    editing(scene, "Add b", {"task": adding("d"), "after": 2}, changed)

    result = await run_list(scene, adding("a"), adding("b"), adding("c"))

    assert [(task.id, task.title, task.status) for task in result.tasks] == [
        ("1", "Add a", "landed"),
        ("4", "Add d", "landed"),
        ("2", "Add b", "landed"),
    ]
    assert subjects(scene.repo, result.branch) == ["Add a", "Add b", "Add d"]
    assert read_blob(scene.repo, result.branch, "b.py") == b"X = 7\n"
    assert result.cost.usd == pytest.approx(sum(task.cost.usd for task in result.tasks))


@pytest.mark.parametrize(
    ("task", "said"),
    [({"task": adding("b"), "verify": "true"}, "did not approve"), ({"tusk": "b"}, "tasks.json")],
)
async def test_an_edit_that_is_broken_or_needs_approval_leaves_the_list_as_it_was(scene, task, said):
    editing(scene, "Add a", task)

    result = await run_list(scene, adding("a"))

    assert (statuses(result), subjects(scene.repo, result.branch)) == (["landed"], ["Add a"])
    assert said in "".join(result.notes)


def test_tasks_are_matched_by_the_closest_likeness():
    def task(text, **fields):
        return CampaignTask(task=text, **fields)

    old = [task("Test", context="A"), task("Test", context="B"), task("Old", id="x"), task("Gone", id="4")]
    new = [task("Test", context="B"), task("test\nMore"), task("Renamed", id="x"), task("Other", id="4")]
    assert match_tasks(new, {n: keys_of(each) for n, each in enumerate(old, 1)}) == {0: 2, 1: 1, 2: 3}


def test_a_heading_is_shown_without_its_mark_and_keeps_its_stored_key():
    task = CampaignTask(task="## Add a\nMore")

    assert (task.title, trailer_key(task)) == ("Add a", "b80debc63187-bbc9590e2b85")


async def test_accept_lands_a_held_patch_on_the_tip(scene):
    unsure_of(scene, "Add a")
    first = await scene.run(adding("a"), adding("b"), {"task": adding("c"), "after": 1}, branch="work")
    calls = len(scene.server.requests)

    code, change = moot_json("accept", "last", "1", cwd=scene.repo)

    _, after = moot_json("show", "last", cwd=scene.repo)
    assert (statuses(first), code, change["status"]) == (["held", "landed", "blocked"], 0, "ok")
    assert [task["status"] for task in after["tasks"]] == ["landed", "landed", "pending"]
    assert (subjects(scene.repo, "work"), scene.branches()) == (["Add b", "Add a"], {"work"})
    assert "you accepted it" in run_git(scene.repo, "log", "-1", "work")
    assert len(scene.server.requests) == calls
    with pytest.raises(moot.UsageError, match="is landed, not held"):
        await perform(scene, "accept", "1")


def test_an_answer_outlasts_a_new_run_of_the_list_until_its_task_is_reworded(scene):
    vague = "Make it better\nSAY: QUESTION: Faster, or smaller?"

    def run(task):
        scene.server.requests.clear()
        arguments = ("campaign", str(save(scene, task)), "--yes", "--config", str(scene.file))
        return moot_json(*arguments, cwd=scene.repo)[1]["runId"]

    run_id = run(vague)
    with serving(scene.repo, scene.file) as server:
        answer = {"task": "1", "text": "Smaller, please."}
        assert server.client.post(f"/v1/runs/{run_id}/answer", json=answer).json()["status"] == "ok"
        assert server.client.post(f"/v1/runs/{run_id}/answer", json=answer).status_code == 422
    run(vague)
    assert prompts(scene, "Smaller, please.")
    run(f"{vague}\nFaster, after all.")
    assert prompts(scene, "Faster, after all.")
    assert not prompts(scene, "Smaller, please.")


async def test_accept_refuses_a_patch_that_fails_on_the_tip(scene):
    unsure_of(scene, "Add a")
    await scene.run(
        adding("a", "echo 'from shared import NAMES' >> a.py"), adding("b", "echo 'Y = 1' > shared.py")
    )

    change, after = await perform(scene, "accept", "1")

    assert (change.status, statuses(after)) == ("failed", ["held", "landed"])
    assert subjects(scene.repo, after.branch) == ["Add b"]


async def test_drop_rebuilds_the_branch_and_says_what_no_longer_holds(scene):
    tasks = adding("a"), adding("b", "echo 'import a' >> b.py"), adding("c")
    await scene.run(*tasks, branch="work")
    run_git(scene.repo, "switch", "work")
    old_tip = commit(scene.repo, {"mine.txt": "mine"}, "Mine")
    run_git(scene.repo, "switch", "main")

    change, after = await perform(scene, "drop", "1")

    assert (change.status, [task.id for task in change.lost]) == ("incomplete", ["2"])
    assert (subjects(scene.repo, "work"), statuses(after)) == (
        ["Add c", "Mine"],
        ["failed", "failed", "landed"],
    )
    assert after.tasks[2].commit == run_git(scene.repo, "rev-parse", "work~")
    assert run_git(scene.repo, "rev-parse", change.previous) == old_tip
    assert (
        len({run_git(scene.repo, "log", "-1", "--format=%an %aI", each) for each in ("work", old_tip)}) == 1
    )

    again = await scene.run(tasks[0], tasks[2], branch="work")
    assert (statuses(again), "the one that you removed" in again.tasks[0].reason) == (
        ["held", "landed"],
        True,
    )


async def test_a_task_that_is_already_merged_is_not_reported_as_dropped(scene):
    await scene.run(adding("a"), adding("b"), branch="work")
    run_git(scene.repo, "merge", "work~")

    merged, _ = await perform(scene, "drop", "1")
    unmerged, after = await perform(scene, "drop", "2")

    assert (merged.status, "already merged into main" in merged.message) == ("failed", True)
    assert (unmerged.status, statuses(after)) == ("ok", ["landed", "failed"])


async def test_a_commit_of_the_users_is_never_left_out(scene):
    await scene.run(adding("a"), branch="work")
    run_git(scene.repo, "switch", "work")
    old_tip = commit(scene.repo, {"a.py": "X = 2\n"}, "Mine")
    run_git(scene.repo, "switch", "main")

    change, after = await perform(scene, "drop", "1")

    assert (change.status, statuses(after)) == ("conflict", ["landed"])
    assert run_git(scene.repo, "rev-parse", "work") == old_tip


async def test_rebase_moves_the_branch_and_the_next_run_repairs_what_conflicted(scene):
    tasks = [adding("a", "echo 'NAMES = [1]' > shared.py"), adding("b")]
    await scene.run(*tasks, branch="work")
    main = commit(scene.repo, {"shared.py": "NAMES = [2]\n"})

    with serving(scene.repo, scene.file, "--yes") as server:
        async with scene.runtime() as runtime:
            run_id = (await runtime.result("last")).run_id
        change = server.client.post(f"/v1/runs/{run_id}/rebase", json={}).json()

    assert change["lost"] == [{"id": "1", "title": "Add a", "reason": "it conflicts in shared.py"}]
    unchanged, after = await perform(scene, "rebase")
    assert (unchanged.previous, after.base_commit, subjects(scene.repo, "work")) == (None, main, ["Add b"])
    again = await scene.run(*tasks, branch="work")
    assert (again.status, subjects(scene.repo, "work")) == ("ok", ["Add b", "Add a"])
    assert "Resolve the conflict markers in shared.py" in prompts(scene, "Add a")[-1]


async def test_parallel_additions_to_a_changelog_are_merged(scene):
    commit(scene.repo, {"CHANGELOG.md": "# Changes\n"})

    result = await scene.run(*(adding(name, f"echo '- {name}' >> CHANGELOG.md") for name in "ab"), parallel=2)

    lines = read_blob(scene.repo, result.branch, "CHANGELOG.md").splitlines()
    assert (result.status, sorted(lines)) == ("ok", [b"# Changes", b"- a", b"- b"])
    assert scene.crew.started == {"Add a": 1, "Add b": 1}


@pytest.mark.parametrize(("resolves", "starts"), [(True, 5), (False, 7)])
async def test_another_conflict_goes_to_one_contestant_before_a_whole_arena(scene, resolves, starts):
    commit(scene.repo, {"names.txt": "start\n"})
    fix = "sed -i '/^[<=>]/d' names.txt" if resolves else "true"
    tasks = [
        adding(name, f"if grep -q '^<' names.txt; then {fix}; else echo {name} >> names.txt; fi")
        for name in "ab"
    ]

    result = await scene.run(*tasks, parallel=2, adaptive=False)

    assert sorted(read_blob(scene.repo, result.branch, "names.txt").split()) == [b"a", b"b", b"start"]
    assert (result.status, scene.crew.started.total()) == ("ok", starts)
    assert sum("examination" in request.tools for request in scene.server.requests) == 3 + (not resolves)


@pytest.mark.parametrize(
    ("path", "base", "ours", "theirs", "merged"),
    [
        ("docs/NEWS.rst", "old", "old\na", "old\nb", b"old\na\nb\n"),
        (
            "CHANGELOG.md",
            "#\r\nv1\r\n",
            "#\r\nnew\r\na\r\nv1\r\n",
            "#\r\nnew\r\nb\r\nv1\r\n",
            b"#\r\nnew\r\na\r\nb\r\nv1\r\n",
        ),
        ("CHANGES", None, "a\n", "b\n", b"a\nb\n"),
        ("CHANGELOG.md", "old\n", "edited\n", "old\nb\n", None),
        ("CHANGELOG.md", "old\n", None, "old\nb\n", None),
        ("history.py", "old\n", "old\na\n", "old\nb\n", None),
    ],
)
async def test_only_additions_to_a_changelog_are_merged(tmp_path, path, base, ours, theirs, merged):
    repo = make_repo(tmp_path / "repo", {"other": "", **({path: base} if base else {})})
    start, patch = run_git(repo, "rev-parse", "HEAD"), commit(repo, {path: theirs})
    run_git(repo, "reset", "--hard", start)
    tip = commit(repo, {path: ours})
    conflicted = await combine(await inspect_checkout(repo), start, patch)

    combination = await merge_changelogs(repo, conflicted, tip, start, patch)

    assert conflicted.conflicts == [path]
    assert (None if combination.conflicts else read_blob(repo, combination.tree, path)) == merged


def test_a_task_with_another_id_or_issue_is_not_taken_for_a_landed_one():
    landed = [CampaignTask(task="Fix CI\nLinux", id="7", issue=7), CampaignTask(task="Bump\nA", id="a")]
    new = [CampaignTask(task="Fix CI\nLinux", id="12", issue=12), CampaignTask(task="Bump\nB", id="b")]
    renamed = CampaignTask(task="Bump\nA", id="c")
    for keys in (keys_of, lambda task: keys_of_commit(trailer_key(task), "")):
        known = {number: keys(task) for number, task in enumerate(landed, 1)}
        assert match_tasks(new, known) == {}
        assert match_tasks([*new, renamed, landed[0]], known) == {2: 2, 3: 1}


async def test_the_report_says_that_new_text_under_a_landed_task_was_not_acted_on(scene):
    await run_list(scene, adding("a"))

    result = await run_list(scene, adding("a") + "\nAlso export it.")

    for report in (to_terminal(result, colour=False), moot.render(result)):
        assert "changed since it landed" in " ".join(report.split())


async def test_a_task_that_no_longer_fixes_its_test_is_lost_and_failing_tests_are_named(scene):
    commit(scene.repo, {"test_b.py": PASSING.format("import shared; assert shared.B")})
    fix = "Define B\nDO: printf 'import os\\nB = os.path.exists(\"a.py\")\\n' >> shared.py"
    scene.configure(arena={"enabled": True, "verify": [CHECK], "allowKnownFailures": True})
    first = await scene.run(adding("a"), fix, adding("c"), branch="work")

    change, _ = await perform(scene, "drop", "1")

    assert (statuses(first), [task.id for task in change.lost]) == (["landed"] * 3, ["2"])
    assert "no longer fixes" in change.lost[0].reason
    assert "test_b" in "".join(change.notes)


async def test_rebase_checks_no_tree_twice_and_follows_a_merged_task(scene, monkeypatch):
    first = await scene.run(adding("a"), adding("b"), adding("c"), branch="work")
    run_git(scene.repo, "merge", "--squash", first.tasks[0].commit)
    main = commit(scene.repo, {"new.txt": ""}, "Squashed")
    commands, run_check = [], local_checker.run_check

    def counted(spec, sandbox, limit, command, *more, **named):
        commands.append(command)
        return run_check(spec, sandbox, limit, command, *more, **named)

    monkeypatch.setattr(local_checker, "run_check", counted)
    change, after = await perform(scene, "rebase")

    commits = [main, *run_git(scene.repo, "rev-parse", "work~", "work").split()]
    assert (change.status, [task.commit for task in after.tasks], len(commands)) == ("ok", commits, 3)


def test_a_campaign_is_continued_over_http_but_no_other_branch_can_be_named(scene):
    with serving(scene.repo, scene.file, "--yes") as server:
        branch = server.result(server.submit("campaign", tasks=[adding("a")]))["branch"]
        second = server.result(server.submit("campaign", tasks=[adding("a"), adding("b")], branch=branch))
        answer = server.client.post(
            "/v1/runs", json={"tool": "campaign", "tasks": ["c"], "branch": "release"}
        )
        refused = server.result(answer.json()["runId"]) if answer.status_code == 202 else answer.json()

    assert (second["status"], subjects(scene.repo, branch)) == ("ok", ["Add a", "Add b"])
    assert ("No stored campaign" in str(refused), scene.branches()) == (True, {branch})


async def test_a_rebuilt_commit_is_bound_by_the_acceptance_tests_of_the_tasks_below_it_only(
    scene, monkeypatch
):
    def tested(name):
        hidden = {"path": f"test_hidden_{name}.py", "content": PASSING.format(f"import {name}")}
        return {"task": adding(name), "acceptanceFiles": [hidden]}

    await scene.run(*map(tested, "abc"))
    bound_by, recheck = [], Verifier.recheck

    def noted(verifier, commit, checkout, earlier):
        bound_by.append([task.id for task in earlier])
        return recheck(verifier, commit, checkout, earlier)

    monkeypatch.setattr(Verifier, "recheck", noted)
    change, _ = await perform(scene, "drop", "1")

    assert (change.status, bound_by) == ("ok", [[], ["2"]])


async def test_a_rebase_onto_a_broken_commit_loses_no_task(scene):
    await scene.run(adding("a"), branch="work")
    commit(scene.repo, {"shared.py": "import os\nos._exit(1)\n"})

    change, after = await perform(scene, "rebase")

    assert (change.status, statuses(after)) == ("checks_unavailable", ["landed"])
    assert subjects(scene.repo, "work") == ["Add a"]
