"""A campaign's result matches its branch, whatever the user does in git."""

import json
import os
import re
import shlex
import subprocess

import pytest

import moot
from moot.modes.campaign.branch import BranchUnavailable, CampaignBranch
from moot.modes.campaign.tracking import Positions, find_positions
from moot.scripted import Hang, ScriptedProvider
from moot_sandbox.git.user_checkout import inspect_checkout
from support.campaigns import PASSING, Crew, adding, campaign_config, campaign_repo, subjects
from support.repos import commit, make_repo, run_git

TASKS = {
    1: {"a.py": "def a():\n    return 1\n", "log.txt": "start\nadded a\n"},
    2: {"b.py": "def b():\n    return 1\n", "log.txt": "start\nadded a\nadded b\n"},
    3: {"c.py": "def c():\n    return 3\n"},
}
USER = {
    f"GIT_{role}_{part}": "user@example.com" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
}


def user_runs(repo, script):
    environ = os.environ | USER | {"GIT_EDITOR": "true"}
    done = subprocess.run(["sh", "-ec", script], cwd=repo, env=environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def rebase(edit):
    return f"GIT_SEQUENCE_EDITOR={shlex.quote(f'sed -i {shlex.quote(edit)}')} git rebase -qi main"


class Landed:
    """A branch `work` with tasks on it, and what the campaign knows of them."""

    def __init__(self, repo, branch):
        self.repo, self.branch, self.commits, self.positions = repo, branch, {}, Positions()

    @classmethod
    async def make(cls, folder, tasks=TASKS, base=None):
        repo = make_repo(folder / "project", base or {"log.txt": "start\n"})
        self = cls(repo, CampaignBranch(await inspect_checkout(repo, []), "work", "run1", {}))
        await self.branch.create()
        run_git(repo, "switch", "work")
        for number, files in tasks.items():
            self.commits[number] = commit(
                repo, files, f"Task {number}\n\nMoot-Campaign: run1\nMoot-Task: {number}"
            )
        await self.look()
        return self

    async def look(self):
        """Return each task's loss, or else the subject of its commit, with a star if it was edited."""
        self.positions = await find_positions(self.branch, self.commits, self.positions)
        found = []
        for position in self.positions.tasks.values():
            if position.loss:
                found.append(position.loss)
                continue
            run_git(self.repo, "merge-base", "--is-ancestor", position.commit, self.branch.name)
            found.append(
                run_git(self.repo, "log", "-1", "--format=%s", position.commit) + "*" * position.is_edited
            )
        return found


INTACT = ["Task 1", "Task 2", "Task 3"]
NEW_MAIN = (
    "git switch -q main; echo x > x; git add x; git commit -qm Other; git switch -q work; git rebase -q main"
)
PRUNE = "git reflog expire --expire=now --all; rm -f .git/ORIG_HEAD; git gc -q --prune=now"
DROP_SECOND = rebase("2d")


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo mine > mine; git add mine; git commit -qm Mine", INTACT),
        (NEW_MAIN, INTACT),
        (f"{NEW_MAIN}; {PRUNE}", INTACT),
        (rebase("2{h;d};3G"), INTACT),
        ("git switch -q main; git merge -q --no-ff work; git branch -f work main", INTACT),
        ("git branch -m work better", INTACT),
        ("git branch -m work better; git branch -m better best/one", INTACT),
        ("git mv c.py d.py; git commit -qm Move", INTACT),
        ("git revert HEAD; git revert HEAD", INTACT),
        ("git commit -q --amend -m Reworded", ["Task 1", "Task 2", "Reworded"]),
        (rebase("2,3s/pick/squash/"), ["Task 1"] * 3),
        (rebase("3s/pick/fixup/"), ["Task 1", "Task 2", "Task 2"]),
        ("git reset -q --soft main; git commit -qm All", ["All"] * 3),
        ("sed -i s/3/4/ c.py; git commit -qa --amend --no-edit", ["Task 1", "Task 2", "Task 3*"]),
        ("sed -i s/1/2/ a.py; git commit -qam Tweak", ["Task 1*", "Task 2", "Task 3"]),
        ("git reset -q --hard HEAD~", ["Task 1", "Task 2", "all"]),
        (f"git reset -q --hard HEAD~; {PRUNE}", ["Task 1", "Task 2", "all"]),
        ("git reset -q --hard main", ["all"] * 3),
        (DROP_SECOND, ["Task 1", "all", "Task 3"]),
        ("git revert HEAD~", ["Task 1", "all", "Task 3"]),
        ("git rm -q c.py; git commit -q --amend --allow-empty --no-edit", ["Task 1", "Task 2", "all"]),
        ("git rm -q a.py; sed -i '/added a/d' log.txt; git commit -qam Undo", ["all", "Task 2", "Task 3"]),
        ("git revert HEAD~2 || true; git add -A; git revert --continue", ["part", "Task 2", "Task 3"]),
        ("git reset -q --soft main; git rm -qf b.py; git commit -qm Most", ["Most", "part", "Most"]),
        ("git switch -q main; git branch -D work", ["branch"] * 3),
        ("git branch -c work copy; git switch -q main; git branch -D work", ["branch"] * 3),
    ],
)
async def test_tasks_are_found_after_the_user_rewrites_the_branch(tmp_path, script, expected):
    landed = await Landed.make(tmp_path)
    user_runs(landed.repo, script)
    assert await landed.look() == expected
    assert await landed.look() == expected


async def test_a_task_that_the_user_puts_back_is_landed_again(tmp_path):
    landed = await Landed.make(tmp_path)
    user_runs(landed.repo, DROP_SECOND)
    await landed.look()
    user_runs(landed.repo, f"git cherry-pick {landed.commits[2]}")
    assert await landed.look() == INTACT


async def test_what_a_later_task_rewrote_is_not_blamed_on_the_user(tmp_path):
    tasks = {1: {"a.py": "one\ntwo\n"}, 2: {"a.py": "one\nthree\n", "b.py": "b\n"}, 3: {"b.py": None}}
    landed = await Landed.make(tmp_path, tasks)
    assert await landed.look() == INTACT
    user_runs(landed.repo, NEW_MAIN)
    assert await landed.look() == INTACT


@pytest.mark.parametrize("content", ["two\none\n", "one\n\n  two\n", b"\0\xff", "one\n", None])
async def test_a_change_with_no_new_line_of_text_is_followed_too(tmp_path, content):
    landed = await Landed.make(tmp_path, {1: {"file": content}}, base={"file": "one\ntwo\n", "other": ""})
    user_runs(landed.repo, "git commit -q --amend -m Reworded")
    assert await landed.look() == ["Reworded"]
    user_runs(landed.repo, "git checkout main -- file; git commit -qm Undo")
    assert await landed.look() == ["all"]


async def test_an_older_branch_of_the_same_name_is_not_taken_for_a_rename(tmp_path):
    landed = await Landed.make(tmp_path)
    user_runs(landed.repo, "git switch -q main; git branch -D work; git branch work; git branch -m work old")
    assert (await landed.look(), landed.branch.name) == (["branch"] * 3, "work")


@pytest.mark.parametrize("place", ["", "git switch -q main; git worktree add -q ../other work; cd ../other;"])
async def test_the_branch_is_not_moved_during_a_rebase(tmp_path, place):
    landed = await Landed.make(tmp_path)
    user_runs(landed.repo, f"{place} {rebase('1s/pick/edit/')}")
    with pytest.raises(BranchUnavailable, match="being rebased"):
        await landed.branch.tip()


class Meddling(Crew):
    """The user runs `script` as the contestants start on the task "Add b"."""

    script, hangs = "", False

    def __call__(self, request):
        if "Add b" in request.text:
            script, self.script = self.script, ""
            if script:
                user_runs(self.repo, script)
            if self.hangs:
                return Hang()
        return super().__call__(request)


@pytest.fixture
def crew(tmp_path):
    crew = Meddling()
    with ScriptedProvider(crew) as server:
        crew.repo = campaign_repo(tmp_path)
        (tmp_path / "moot.json").write_text(json.dumps(campaign_config(server)))
        crew.runtime = lambda: moot.open_runtime(
            tmp_path / "moot.json", project=crew.repo, approve=moot.approve_all
        )
        yield crew


def statuses(result):
    return [task.status for task in result.tasks]


async def test_a_task_that_is_reset_away_during_the_run_is_not_landed_and_blocks_others(crew):
    crew.script = "git branch -f work main; git branch -m work renamed"
    # The tests of a task that is gone must not hold the others back.
    first = {
        "task": adding("a"),
        "acceptanceFiles": [{"path": "test_hid.py", "content": PASSING.format("import a")}],
    }
    async with crew.runtime() as runtime:
        result = await runtime.campaign(
            [first, adding("b"), {"task": adding("c"), "after": 1}], branch="work"
        )

    assert (result.status, statuses(result)) == ("incomplete", ["failed", "landed", "blocked"])
    assert (result.message, subjects(crew.repo, "renamed")) == (
        "1 of 3 tasks landed on renamed. 1 failed.",
        ["Add b"],
    )
    assert [task.commit for task in result.tasks] == [None, run_git(crew.repo, "rev-parse", "renamed"), None]
    assert "no longer on the branch" in result.tasks[0].reason


async def test_a_deleted_branch_can_be_restored_reworded_and_resumed(crew):
    crew.script = "git branch -D work"
    async with crew.runtime() as runtime:
        first = await runtime.campaign([adding("a"), adding("b")], branch="work")
        restore = re.search("`(git branch .*)`", first.stopped)[1]
        user_runs(crew.repo, f"{restore}; git switch work; git commit --amend -m Mine; git switch main")
        second = await (await runtime.resume("last")).result()

    assert statuses(first) == ["failed", "pending"]
    assert (second.status, subjects(crew.repo, "work")) == ("ok", ["Mine", "Add b"])
    assert [task.commit for task in second.tasks] == run_git(crew.repo, "rev-parse", "work~", "work").split()
    assert crew.started["Add a"] == 1


async def test_a_branch_that_the_user_makes_during_the_approval_is_left_alone(crew):
    def approve(request):
        user_runs(crew.repo, "git switch -c work; git commit --allow-empty -m Mine; git switch main")
        return True

    async with moot.open_runtime(
        crew.repo.parent / "moot.json", project=crew.repo, approve=approve
    ) as runtime:
        result = await runtime.campaign([adding("a")], branch="work")

    assert (statuses(result), subjects(crew.repo, "work")) == (["pending"], ["Mine"])
    assert "created outside this campaign" in result.stopped


async def test_a_cancelled_campaign_matches_its_branch_too(crew):
    crew.hangs = True

    def revert_and_cancel(event):
        if event.type == "task_changed" and event.number == 2 and event.state == "running":
            user_runs(crew.repo, "git switch work; git revert HEAD; git switch main")
            handle.cancel()

    async with crew.runtime() as runtime:
        request = moot.CampaignRequest(tasks=[adding("a"), adding("b")], branch="work")
        handle = runtime.start(request, on_event=revert_and_cancel)
        result = await handle.result()

    assert (result.status, statuses(result)) == ("cancelled", ["failed", "pending"])
