"""What a campaign lands, holds and refuses."""

import os

import pytest
import trio

import moot
from moot.modes.campaign.branch import CampaignBranch
from moot.scripted import Answer, Call, Status
from moot_actors.verdict.decide import Accepted
from moot_sandbox.git.program import GitError
from moot_sandbox.git.user_checkout import inspect_checkout
from support.campaigns import PASSING, USAGE, adding, statuses, subjects
from support.models import issue
from support.repos import commit, read_blob, run_git

HIGH = [issue("X should be two.", "high", "a.py:1")]
NO_NAMES = PASSING.format("import a, shared; assert not shared.NAMES")


async def until(condition):
    while not condition():  # noqa: ASYNC110 (it is set by another thread or process)
        await trio.sleep(0.1)


def asked(scene, answer):
    return [each for each in scene.server.requests if answer in (each.schema_name, *each.tools)]


async def test_a_patch_is_held_while_the_examiner_is_down(scene):
    scene.server.script = lambda r: Status(401, "Bad key") if "examination" in r.tools else scene.crew(r)

    result = await scene.run(adding("a"))

    (task,) = result.tasks
    assert (task.status, task.decision, subjects(scene.repo, result.branch)) == ("held", "needs_review", [])
    assert read_blob(scene.repo, task.best_attempt.branch, "a.py") == b"X = 1\n"
    assert "1 is held for your review" in result.message
    assert f"moot diff {task.best_attempt.run_id}" in moot.render(result)


async def test_faults_that_remain_and_open_choices_are_in_the_result(scene):
    scene.crew.examine = lambda _: {
        "ruling": "right",
        "faults": ["No docstring."],
        "openChoices": ["X is 1."],
    }

    result = await scene.run(adding("a"))

    assert (statuses(result), result.tasks[0].examination.faults) == (["landed"], ["No docstring."])
    assert all(said in moot.render(result) for said in ("No docstring.", "X is 1."))


async def test_a_review_is_shown_the_examination_and_leaves_the_author_out(scene):
    scene.crew.examine = lambda _: {"ruling": "right", "faults": ["No docstring."]}

    result = await scene.run(adding("a"), review=True)

    reviews = asked(scene, "review")
    assert (statuses(result), len(reviews)) == (["landed"], 2)
    assert all("No docstring." in each.text for each in reviews)
    assert result.tasks[0].winner not in {f"mock/{each.model}" for each in reviews}


async def test_a_finding_of_every_reviewer_blocks_even_if_the_fact_check_is_unclear(scene):
    scene.crew.findings, scene.crew.fact_status = HIGH, "unclear"

    result = await scene.run(adding("a"), review=True)

    assert (statuses(result), len(asked(scene, "review"))) == (["failed"], 2)
    assert "X should be two" in result.tasks[0].reason


async def test_a_reviews_repair_is_examined_against_the_whole_task(scene):
    scene.crew.findings = HIGH
    scene.crew.examine = lambda r: {"ruling": "right" if "+++ b/test_a.py" in r.text else "wrong"}

    result = await scene.run(
        f"{adding('a')}\nREPAIR: rm a.py test_a.py; echo 'X = 2' >> shared.py", review=True
    )

    assert (statuses(result), subjects(scene.repo, result.branch)) == (["failed"], [])
    assert "the examiner found it wrong" in result.tasks[0].notes[0]


def with_hidden_test(task):
    hidden = {"path": "test_hidden.py", "content": PASSING.format("import a; assert a.X == 1  # secret_case")}
    return {"task": task, "acceptanceFiles": [hidden]}


@pytest.mark.parametrize(("justified", "status"), [(False, "held"), (True, "landed")])
async def test_an_earlier_tasks_acceptance_tests_bind_unless_the_task_asks_otherwise(
    scene, justified, status
):
    scene.crew.examine = lambda _: {"ruling": "right", "justifiedTestChanges": justified}

    result = await scene.run(with_hidden_test(adding("a")), adding("b", "echo 'X = 5' > a.py"), adding("c"))

    assert statuses(result) == ["landed", status, "landed"]
    assert ["EARLIER TASK" in each.text for each in asked(scene, "examination")] == [False, True, False]
    assert not any("secret_case" in r.text or "test_hidden" in r.text for r in scene.server.requests)


async def test_a_parallel_task_cannot_slip_past_acceptance_tests_that_landed_meanwhile(scene):
    first = with_hidden_test_of_shared(adding("a"))

    async def once_the_first_has_landed(request):
        if "Add b" in request.text and "examination" in request.tools:
            await until(lambda: subjects(scene.repo, "work"))
        return scene.crew(request)

    scene.server.script = once_the_first_has_landed
    result = await scene.run(first, adding("b", "echo 'NAMES = [1]' > shared.py"), parallel=2, branch="work")

    assert statuses(result) == ["landed", "held"]
    assert "breaks the acceptance tests of task 1" in result.tasks[1].notes[0]


async def test_contestants_cannot_spend_what_the_examiner_needs(scene):
    """Each call costs a cent. One model never stops, and the other needs two calls."""

    async def script(request):
        if request.model == "b" and "bash" in request.tools:
            await until(lambda: scene.crew.finished)
            return Answer(tool_calls=[Call("bash", {"command": "true"})], usage=USAGE)
        return scene.crew(request)

    scene.server.script = script
    scene.configure(budget={"maxSpendUsd": 0.08})

    assert statuses(await scene.run(adding("a"))) == ["landed"]


@pytest.mark.parametrize(
    ("budget", "status"),
    [
        ({"maxSpendUsd": 0.02}, "budget_rejected"),
        ({"maxDailyUsd": 0.02}, "budget_rejected"),
        ({"maxEstimatedUsd": 0.26}, "budget_rejected"),
        ({"maxEstimatedUsd": 0.27}, "ok"),
    ],
)
async def test_a_campaign_that_could_never_pay_an_examiner_is_refused(scene, budget, status):
    scene.configure(budget=budget)

    result = await scene.run(adding("a"))

    assert (result.status, bool(scene.server.requests)) == (status, status == "ok")
    assert status == "ok" or "examiner" in result.message


@pytest.mark.parametrize("wrong", ["base", "tree"])
async def test_the_branch_moves_only_to_exactly_what_was_accepted(scene, wrong):
    branch = CampaignBranch(await inspect_checkout(scene.repo), "work", "run", os.environ)
    await branch.create()
    if wrong == "base":
        commit(scene.repo, {"unexamined.py": ""})
    commit(scene.repo, {"a.py": ""})
    tree = run_git(scene.repo, "rev-parse", "HEAD^{tree}" if wrong == "base" else "work^{tree}")

    with pytest.raises(GitError, match="not the patch that was accepted"):
        await branch.advance(
            Accepted(branch.checkout.commit, tree, []), run_git(scene.repo, "rev-parse", "HEAD")
        )
    assert subjects(scene.repo, "work") == []


@pytest.mark.parametrize("rejected_by", ["examiner", "review"])
async def test_a_rejected_patch_does_not_land_by_being_handed_in_again(scene, rejected_by):
    options = {"branch": "work", "review": rejected_by == "review"}
    scene.crew.examine = lambda _: {"ruling": "wrong" if rejected_by == "examiner" else "right"}
    scene.crew.findings = HIGH
    await scene.run(adding("a"), **options)
    if rejected_by == "examiner":  # A try that settles nothing must not erase the ruling.
        scene.crew.examine = lambda _: {"ruling": "unsure"}
        await scene.run(adding("a"), **options)
    scene.crew.examine, scene.crew.findings = lambda _: {"ruling": "right"}, []

    again = await scene.run(adding("a"), **options)

    assert (statuses(again), again.tasks[0].decision) == (["held"], "needs_review")
    assert "rejected before" in again.tasks[0].reason
    if rejected_by == "examiner":
        assert statuses(await scene.run(f"{adding('a')}\nX = 1 is what I want.", **options)) == ["landed"]


async def test_a_task_that_an_outage_ends_after_its_review_is_not_shown_as_accepted(scene):
    scene.crew.findings = HIGH
    scene.server.script = lambda r: Status(401, "Bad key") if "a review found" in r.text else scene.crew(r)

    (task,) = (await scene.run(adding("a"), review=True)).tasks

    assert (task.commit, task.decision) == (None, "rejected")


def with_hidden_test_of_shared(task):
    return {"task": task, "acceptanceFiles": [{"path": "test_hidden.py", "content": NO_NAMES}]}


async def test_a_contestant_that_adapts_a_patch_is_not_told_which_hidden_test_failed(scene):
    async def once_the_first_has_landed(request):
        if "Add a" in request.text and "examination" in request.tools:
            await until(lambda: subjects(scene.repo, "work"))
        return scene.crew(request)

    scene.server.script = once_the_first_has_landed
    tasks = adding("b", "echo 'NAMES = [1]' > shared.py"), with_hidden_test_of_shared(adding("a"))
    await scene.run(*tasks, parallel=2, branch="work")

    assert any("other changes reached the branch" in each.text for each in scene.server.requests)
    assert not any("test_hidden" in each.text for each in scene.server.requests)


async def test_a_contestant_is_not_told_which_hidden_test_failed_in_a_rebase(scene):
    task = with_hidden_test_of_shared(adding("a"))
    await scene.run(task, branch="work")
    commit(scene.repo, {"shared.py": "NAMES = [1]\n"})
    async with scene.runtime() as runtime:
        change = await runtime.rebase("last")

    await scene.run(task, branch="work")

    assert "test_hidden" in change.lost[0].reason
    assert any("was tried before" in each.text for each in scene.server.requests)
    assert not any("test_hidden" in each.text for each in scene.server.requests)


async def test_a_held_patch_can_be_accepted_under_require_fix(scene):
    scene.crew.examine = lambda _: {"ruling": "unsure"}
    held = await scene.run(adding("a"), require_fix=True)

    async with scene.runtime() as runtime:
        change = await runtime.accept("last", "1")

    assert (statuses(held), change.status, subjects(scene.repo, held.branch)) == (["held"], "ok", ["Add a"])
