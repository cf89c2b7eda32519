"""`--issues` and `moot publish`, against a bare remote and a stand-in for `gh`."""

import json
import os
import re
import sys

import pytest
from markdown_it import MarkdownIt

from moot.errors import UsageError
from moot.modes.campaign.github import issue_tasks
from moot.reports.views.pull_request import description
from moot_actors.campaign.results import CampaignResult, TaskResult
from support import gh
from support.campaigns import adding, subjects
from support.product import moot_json, run_moot
from support.repos import commit, run_git, write


class Hub:
    def __init__(self, scene, folder):
        self.scene, self.folder, self.file = scene, folder, folder / "github.json"
        self.remote = self.add_remote("origin", "o")
        permissions = {"maintainer": "write", "reader": "read"}
        state = {"logged_in": True, "issues": [], "comments": {}, "pulls": [], "permissions": permissions}
        self.file.write_text(json.dumps({**state, "remotes": {"o": str(self.remote)}}))

    def add_remote(self, name, owner):
        bare, url = self.folder / f"{owner}.git", f"https://github.invalid/{owner}/r.git"
        run_git(self.folder, "clone", "--quiet", "--bare", self.scene.repo, bare)
        run_git(self.scene.repo, "config", f"url.{bare}.insteadOf", url)
        run_git(self.scene.repo, "remote", "add", name, url)
        return bare

    def __getitem__(self, key):
        return json.loads(self.file.read_text())[key]

    def set(self, **fields):
        self.file.write_text(json.dumps(json.loads(self.file.read_text()) | fields))

    def open_issue(self, text, *comments, label="night", login="maintainer", **fields):
        title, _, body = text.partition("\n")
        number = len(self["issues"]) + 1
        issue = {"number": number, "title": title, "body": body or None, "state": "open", "labels": [label]}
        issue |= {"user": {"login": login}, "comments": len(comments), **fields}
        said = [{"user": login and {"login": login}, "body": body} for login, body in comments]
        self.set(issues=[*self["issues"], issue], comments={**self["comments"], number: said})

    def branches(self):
        return run_git(self.remote, "branch", "--format=%(refname:short)").split()

    def publish(self, *flags):
        return moot_json("publish", "last", "--config", self.scene.file, *flags, cwd=self.scene.repo)[1]


@pytest.fixture
def hub(scene, tmp_path, monkeypatch):
    write(tmp_path, {"bin/gh": f'#!/bin/sh\nexec "{sys.executable}" -I -S "{gh.__file__}" "$@"\n'})
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("GH_STAND_IN", str(tmp_path / "github.json"))
    return Hub(scene, tmp_path)


def test_issues_become_tasks_with_only_the_comments_of_writers(hub):
    comments = [("reader", "Mine"), ("maintainer", "Use cents"), ("ci[bot]", "Mine"), (None, "Mine")]
    label = "--web & {repo}"
    hub.open_issue("Round\nA `<!-- b -->`.\r\n<!-- Mine -->", *comments, label=label, login="reader")
    hub.open_issue("Closed", label=label, state="closed")
    hub.open_issue("A pull request", label=label, pull_request={})
    hub.open_issue("Another label")
    hub.open_issue("Long", *[("reader", "Mine")] * 100, ("maintainer", "Last"), label=label)

    listed = issue_tasks(hub.scene.repo, label)

    assert [(task.id, task.task) for task in listed.tasks] == [
        ("1", "Round\n\nA `<!-- b -->`.\n\nA maintainer commented:\nUse cents"),
        ("5", "Long\n\nA maintainer commented:\nLast"),
    ]
    assert "103 comments" in listed.notes[0]
    assert listed.notes[1].endswith("can still edit them: 1.")


def test_what_keeps_the_issues_from_being_read_is_named(hub, monkeypatch):
    with pytest.raises(UsageError, match="0 open issues with the label 'night'"):
        issue_tasks(hub.scene.repo, "night")
    hub.set(logged_in=False)
    with pytest.raises(UsageError, match="gh auth login"):
        issue_tasks(hub.scene.repo, "night")
    monkeypatch.setenv("PATH", str(hub.folder / "nothing"))
    with pytest.raises(UsageError, match="needs the GitHub CLI"):
        issue_tasks(hub.scene.repo, "night")


def test_issues_are_published_as_one_pull_request_only_once_approved(hub, scene):
    scene.crew.examine = lambda request: {"ruling": "right", "summary": "Closes #90, as @someone asked."}
    hub.open_issue(adding("a").replace("Add a", "--draft: fixes #91") + "\nResolves #92")
    hub.open_issue("Be better\nSAY: QUESTION: How?")
    arguments = ("--issues", "night", "--branch", "night", "--yes", "--config", scene.file)
    run_moot("campaign", *arguments, cwd=scene.repo)

    assert hub.publish()["status"] == "approval_required"
    assert "Fixes #1" in hub.publish("--dry-run", "--yes")["pullRequests"][0]["body"]
    assert (hub.branches(), hub["pulls"]) == (["main"], [])

    assert hub.publish("--yes")["status"] == "ok"
    (pull,) = hub["pulls"]
    message = run_git(hub.remote, "log", "-1", "--format=%B", "night")
    for text in (pull["body"], message):
        assert re.findall(r"(?i)(?:fixes|closes|resolves) #\d+", text) == ["Fixes #1"]
        assert "`@someone`" in text
    assert "How?" in pull["body"]
    assert hub.publish()["status"] == "approval_required"

    hub.set(
        pulls=[{**pull, "body": "My note.\r\n" + pull["body"].replace("How?", "Old").replace("\n", "\r\n")}]
    )
    assert hub.publish("--yes")["pullRequests"][0]["isNew"] is False
    assert [each["body"] for each in hub["pulls"]] == [f"My note.\r\n{pull['body']}"]


async def test_nothing_of_anyone_elses_is_overwritten_or_sent_unannounced(hub, scene):
    commit(scene.repo, {"private.txt": ""}, "Not pushed yet")
    result = await scene.run(adding("a"), branch="night")
    write(scene.repo, {".git/hooks/pre-push": "#!/bin/sh\necho 'A hook says no' >&2; exit 1\n"})

    refused = hub.publish("--yes")
    assert "A hook says no" in refused["message"]
    assert "Not pushed yet" in refused["notes"][0]
    assert (hub.branches(), hub["pulls"]) == (["main"], [])

    write(scene.repo, {".git/hooks/pre-push": None})
    theirs = run_git(hub.remote, "commit-tree", "-p", "main", "-m", "Theirs", "main^{tree}")
    run_git(hub.remote, "branch", "night", theirs)
    assert "commits that Moot did not push" in hub.publish("--yes")["message"]
    assert "does not push to night" in hub.publish("--yes", "--base", "night")["message"]
    assert run_git(hub.remote, "rev-parse", "night") == theirs

    run_git(scene.repo, "branch", "--force", "night", f"{result.tasks[0].commit}^")
    assert "has changed since this report" in hub.publish("--yes")["message"]


async def test_a_rebuilt_branch_replaces_only_what_moot_pushed_to_a_fork(hub, scene):
    run_git(scene.repo, "remote", "rename", "origin", "upstream")
    fork = hub.add_remote("origin", "me")
    hub.set(remotes={**hub["remotes"], "me": str(fork)})
    await scene.run(adding("a"), branch="night")
    hub.publish("--yes")
    run_git(scene.repo, "branch", "-D", "night")
    result = await scene.run(adding("b"), branch="night")

    assert "was rebuilt" in hub.publish("--yes")["notes"][0]
    assert [each["head"] for each in hub["pulls"]] == [{"label": "me:night", "sha": result.tasks[0].commit}]
    assert hub.branches() == ["main"]


async def test_the_pull_request_follows_accept_and_drop(hub, scene):
    scene.crew.examine = lambda request: {"ruling": "unsure" if "Add b" in request.text else "right"}
    result = await scene.run(adding("a"), adding("b"), branch="night")
    hub.publish("--yes")
    for command in (result.tasks[1].command, f"moot drop {result.run_id} 1"):
        done = run_moot(*command.split()[1:], cwd=scene.repo)
        assert done.returncode == 0, done.stdout + done.stderr

    assert hub.publish("--yes")["pullRequests"][0]["tasks"] == ["2"]
    assert subjects(hub.remote, "night") == ["Add b"]
    assert len(hub["pulls"]) == 1


async def test_each_stacks_a_task_only_on_those_that_it_needs(hub, scene):
    tasks = [
        adding("a"),
        adding("b"),
        adding("c", "echo 'import a' > c.py"),
        {"task": adding("d"), "after": 1},
    ]
    await scene.run(*tasks, branch="n")
    first = hub.publish("--each", "--yes")

    assert [(each["title"], each["base"]["ref"]) for each in hub["pulls"]] == [
        ("Add a", "main"),
        ("Add b", "main"),
        ("Add c", "n-add-a"),
        ("Add d", "n-add-a"),
    ]
    assert run_git(hub.remote, "diff", "--name-only", "main", "n-add-b").split() == ["b.py", "test_b.py"]

    # The first is squashed into main, and its branch is deleted.
    squashed = run_git(hub.remote, "commit-tree", "-p", "main", "-m", "Add a (#1)", "n-add-a^{tree}")
    run_git(hub.remote, "branch", "--force", "main", squashed)
    run_git(hub.remote, "branch", "-D", "n-add-a")
    hub.set(
        pulls=[{**hub["pulls"][0], "state": "closed", "merged_at": "2026-01-01T00:00:00Z"}, *hub["pulls"][1:]]
    )
    second = hub.publish("--each", "--yes")

    assert [each["commit"] for each in second["pullRequests"]] == [
        each["commit"] for each in first["pullRequests"][1:]
    ]
    assert [each["base"]["ref"] for each in hub["pulls"]] == ["main"] * 4


async def test_each_joins_two_stacks_for_a_task_that_needs_both(hub, scene):
    await scene.run(adding("a"), adding("b"), adding("c", "echo 'import a, b' > c.py"), branch="n")
    hub.publish("--each", "--yes")

    assert [each["base"]["ref"] for each in hub["pulls"]] == ["main", "n-add-a", "n-add-b"]

    hub.set(pulls=[hub["pulls"][0], {**hub["pulls"][1], "state": "closed"}, hub["pulls"][2]])
    again = hub.publish("--each", "--dry-run")
    assert [each["branch"] for each in again["pullRequests"]] == ["n-add-a"]


def test_a_long_description_fits_and_keeps_outside_text_inert():
    warning = "@someone ![x](https://example.invalid/x) <img src=x> fixes o/r#5 " * 4
    tasks = [
        TaskResult(id=str(number), title="T", status="landed", issue=number, warnings=[warning])
        for number in range(1, 301)
    ]
    failed = TaskResult(id="x", title="T", status="failed", reason="No key in /home/me/.config")
    campaign = CampaignResult(run_id="r", status="ok", message="", title="T")
    body = description(campaign, tasks, other_commits=0)
    outside_code = re.sub(r"<code>.*?</code>", "", MarkdownIt().render(body))

    assert len(body) < 65_536
    assert ("Fixes #300" in body, "cut here" in body) == (True, True)
    assert not re.search(r"@someone|<img|fixes o/r", outside_code)
    assert "/home/me" not in description(campaign, [failed], other_commits=0)
