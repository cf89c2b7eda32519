"""The steps of the GitHub action, run against a stand-in for GitHub."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from moot.scripted.server import ScriptedProvider
from support.github import ACTION, BOT, GitHub
from support.models import issue
from support.product import provider_config
from support.repos import make_repo, run_git, write
from support.reviews import CHANGED, CORE, FILES, FLOAT, Scene, confirmed
from support.toolchains import ACTIONLINT

KEY = {"MODEL_KEY": "dummy-key"}
ELSEWHERE = issue("It never pings @admin.", "low", "src/shop.py:5")


@pytest.fixture
def scene(tmp_path):
    scene = Scene(tmp_path)
    scene.issues, scene.verdicts = {name: [FLOAT] for name in "ab"}, {"float": confirmed()}
    with ScriptedProvider(scene) as scene.server:
        yield scene


@pytest.fixture
def github(tmp_path, scene):
    provider = provider_config(scene.server)
    provider["options"]["apiKey"] = "${MODEL_KEY}"
    config = json.dumps({"discover": False, "provider": {"mock": provider}})
    with GitHub(tmp_path, FILES | {"moot.json": config}) as github:
        github.head = github.push("topic", {"src/core.py": CHANGED})
        yield github


def alerts(job):
    (run,) = json.loads(Path(job.outputs["sarif"]).read_text())["runs"]
    return [
        (each["ruleId"], each["partialFingerprints"]["primaryLocationLineHash"]) for each in run["results"]
    ]


def test_it_reviews_only_the_pull_requests_own_commits_at_their_own_lines(github, scene):
    github.push("main", {"merged_in.py": "theirs = 1\n"})
    run_git(github.origin, "switch", "topic")
    run_git(github.origin, "merge", "--no-edit", "main")
    weakening = {
        "moot.json": '{"modes": {"council": {"exclude": ["*"]}}}',
        "json.py": "raise SystemExit(99)\n",
    }
    head = github.push("topic", weakening)
    moved = CORE.replace("    step_9(order)\n", "    step_9(order)\n" + "    theirs(order)\n" * 20)
    github.push("main", {"src/core.py": moved})
    scene.issues["c"] = [ELSEWHERE]

    job = github.run(env=KEY)

    assert (job.code, "theirs" in scene.prompts[0]) == (4, False), job.log
    assert [(each["path"], each["line"]) for each in github.inline] == [("src/core.py", 23)]
    assert (github.reviews[0]["commit_id"], job.outputs["sha"], job.outputs["ref"]) == (
        head,
        head,
        "refs/pull/7/head",
    )
    for wanted in ("1 finding reached majority:high", "`@admin`"):
        assert wanted in github.comments[0]["body"]
        assert wanted in job.summary
    assert (job.workspace / "src/core.py").read_text().count("theirs") == 20
    assert len(run_git(job.workspace, "worktree", "list").splitlines()) == 1


def test_a_finding_keeps_one_thread_and_one_alert_and_a_push_is_reviewed_once(github, scene):
    for number in range(100):
        github.say("someone", f"Comment {number}")
    first = github.run(env=KEY)
    github.push("topic", {"src/new.py": "added = 1\n"})
    scene.issues = {
        name: [issue("The order total becomes a float here.", "high", "core.py:23")] for name in "abc"
    }
    scene.server.requests.clear()

    second = github.run(env=KEY)

    assert ("added = 1" in scene.prompts[0], "* 1.1" in scene.prompts[0]) == (True, False)
    assert (second.code, len(github.inline), len(github.reviews), len(github.comments)) == (4, 1, 1, 101)
    assert alerts(first) == alerts(second) != []

    github.push("topic", {"src/core.py": CORE})
    scene.issues, scene.verdicts = {}, {"float": {"status": "unclear"}}
    third = github.run(env=KEY)

    assert (third.code, alerts(third), "Moot: passed" in github.comments[-1]["body"]) == (0, [], True)


def test_a_lost_summary_repeats_no_thread_and_a_copy_by_someone_else_is_not_believed(github, scene):
    findings, scene.issues = scene.issues, {}
    assert github.run(env=KEY).code == 0
    github.comments[0]["user"]["login"] = "stranger"
    scene.issues = findings

    assert github.run(env=KEY).code == 4
    github.comments.pop()
    assert (github.run(env=KEY).code, len(github.inline)) == (4, 1)


def test_a_refused_comment_loses_neither_itself_nor_the_others(github, scene):
    github.push("topic", {"src/big.py": "x = 1\n", "moot.json": "{ not JSON"})
    github.collapsed = {"src/big.py"}
    scene.issues["c"] = [issue("The name is vague.", "low", "big.py:1")]

    job = github.run(env=KEY)

    assert (job.code, [each["path"] for each in github.inline]) == (4, ["src/core.py"])
    assert ["name is vague" in each["body"] for each in github.reviews] == [True]


def test_a_read_only_token_changes_nothing_but_the_comments(github):
    github.read_only = True

    job = github.run(env=KEY)

    assert (job.code, "pull-requests: write" in job.log, "becomes a float" in job.summary) == (4, True, True)


def test_only_someone_with_write_access_dismisses_and_the_merge_queue_honours_it(github, scene):
    github.run(env=KEY)
    thread = github.inline[0]["id"]
    github.say("stranger", "/moot dismiss", in_reply_to_id=thread)
    github.push("main", {"other.py": "theirs = 1\n"})
    scene.server.requests.clear()

    blocked = github.run("merge_group", env=KEY)
    github.say("maintainer", "/moot dismiss It is only displayed.", in_reply_to_id=thread)
    queued = github.run("merge_group", env=KEY)

    assert (blocked.code, queued.code, scene.prompts, "sarif" in queued.outputs) == (4, 0, [], False)
    assert "Moot: failed" in github.comments[0]["body"]


def test_a_dismissal_does_not_follow_a_finding_that_becomes_more_severe(github, scene):
    scene.issues = {"a": [FLOAT | {"severity": "low"}]}
    github.run(env=KEY)
    fingerprint = re.search(r"Fingerprint: `(\w+)`", github.inline[0]["body"])[1]
    github.say("maintainer", f"/moot dismiss {fingerprint}")
    github.push("topic", {"src/new.py": "added = 1\n"})
    scene.issues = {"a": [FLOAT]}

    assert [github.run(env=KEY).code for _ in range(2)] == [4, 4]


@pytest.mark.parametrize(("inputs", "code"), [({}, 1), ({"forks": "skip"}, 0)])
def test_a_fork_without_secrets_is_told_how_to_get_a_review(github, inputs, code):
    job = github.run(fork=True, env={"MODEL_KEY": ""}, **inputs)

    assert (job.code, "pull_request_target" in job.log, "not reviewed" in job.summary) == (
        code,
        True,
        True,
    ), job.log


def test_a_missing_key_is_never_skipped_for_the_repositorys_own_branch(github):
    job = github.run(env={"MODEL_KEY": ""}, forks="skip")

    assert (job.code, "fork" in job.log) == (1, False)


def test_a_fork_is_reviewed_on_pull_request_target(github):
    job = github.run("pull_request_target", fork=True, env=KEY)

    assert (job.code, [each["user"]["login"] for each in github.inline]) == (4, [BOT])


def test_an_empty_diff_passes_and_calls_no_model(github, scene):
    github.push("topic", {"src/core.py": CORE})

    job = github.run(env=KEY)

    assert (job.code, "empty" in job.summary, scene.server.requests) == (0, True, [])


@pytest.mark.parametrize(
    ("event", "inputs", "words"),
    [
        ("push", {}, "not push"),
        ("pull_request", {"forks": "no"}, "fail or skip"),
        ("pull_request", {"fail_on": "x"}, "TIER"),
    ],
)
def test_a_wrong_setup_fails_with_the_cause(github, event, inputs, words):
    job = github.run(event, env=KEY, **inputs)

    assert (job.code, bool(re.search(f"::error::.*{words}", job.log))) == (1, True), job.log


@pytest.mark.needs("actionlint")
def test_the_guides_workflow_passes_actionlint(tmp_path):
    guide = (ACTION.parents[2] / "docs/guide-gate.md").read_text()
    workflow = re.search(r"```yaml\n(.*?)```", guide, re.S)[1]
    repo = make_repo(tmp_path / "user")
    shutil.copytree(ACTION, repo / "action")
    write(repo, {".github/workflows/review.yml": re.sub(r"OWNER/\S+", "./action", workflow)})

    done = subprocess.run([ACTIONLINT], cwd=repo, capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (0, "")
