"""The examiner: what it is shown, what its rulings lead to, and the repair that uses them."""

import json

import pytest

from moot_actors.arena.policy import EarlierTask
from moot_actors.calls.budget import Headroom, Pricing
from moot_actors.calls.model import ModelError, Reply, ToolCall
from moot_actors.kernel.journal import MemoryJournal
from moot_sandbox.check_records import Overlay, ProbeRun
from support.fake_executor import BASE, TESTS, make_patch, ran, report
from support.models import FakeModel, hang, text_of
from support.stages import Stage, every_patch_fixes, examination, playing, prompt

WRONG = examination("wrong", counterexample="false")


def by_patch(**rulings):
    """An examiner that knows each patch by its diff, and rules the others right."""

    async def examine(request, on_output):
        name = request.messages[0].text.rpartition("\n+ ")[2].partition("\n")[0]
        return rulings.get(name, examination())

    return examine


def with_probes(checking=every_patch_fixes):
    """A command fails if it is `false`, and prints the commit that it ran on."""

    def answer(job):
        if job.probe is None:
            return checking(job)
        return report(probe=ProbeRun(output=f"on {job.commit}", ending="Ended.", failed=job.probe == "false"))

    return answer


def green(job):
    return report(ran("old"))


def decisions(stage):
    return {name: place.decision for name, place in stage.places.items()}


async def test_a_wrong_patch_is_rejected_and_the_next_is_examined_until_one_is_accepted(autojump_clock):
    stage = await Stage(prompt("a", "b", "c"), with_probes(), examiner=by_patch(a=WRONG)).play()

    assert decisions(stage) == {"b": "accepted", "c": "needs_review", "a": "rejected"}
    assert (stage.result.winner, stage.result.decision) == ("b/x", "accepted")
    assert (len(stage.asked("examination")), stage.places["c"].examination) == (2, None)


async def test_a_patch_with_its_own_test_loses_to_a_right_one_without(autojump_clock):
    def checking(job):
        is_new_test_on_base = job.commit == BASE and job.overlays
        return report(
            ran("old", "new") if is_new_test_on_base else ran("old new" if job.commit == "a" else "old")
        )

    patches = {"a": make_patch("a", adds=["test_helper.py"])}
    stage = await Stage(prompt("a", "b"), with_probes(checking), patches, examiner=by_patch(a=WRONG)).play()

    assert (stage.places["a"].evidence, stage.result.winner) == ("tested", "b/x")


async def test_fixing_a_failing_test_does_not_save_patches_that_miss_the_task(autojump_clock):
    stage = await Stage(prompt("a", "b"), examiner=examination("wrong")).play()

    assert (stage.result.status, stage.result.decision) == ("no_winner", "rejected")
    assert "the examiner found it wrong" in stage.result.message


@pytest.mark.parametrize(
    ("examiner", "headroom", "said", "asked"),
    [
        (examination("unsure"), None, "unsure", 2),
        (examination("wrong", counterexample="true"), None, "did not reproduce", 2),
        (ModelError("auth", "bad key"), None, "bad key", 1),
        (hang, None, "timed out", None),
        ({"ruling": "fine"}, None, "not a valid examination", 2),
        (examination(), Headroom(Pricing(per_call=1), usd=0), "maxEstimatedUsd", 0),
        (examination(), Headroom(Pricing(per_call=1), usd=2), "maxEstimatedUsd", 0),
    ],
)
async def test_without_a_clear_ruling_the_winner_needs_review(
    autojump_clock, examiner, headroom, said, asked
):
    stage = await Stage(
        prompt("a", "b"), with_probes(), examiner=examiner, headroom=headroom, repair_rounds=1
    ).play()

    assert (stage.result.status, stage.result.winner, stage.result.decision) == ("ok", "a/x", "needs_review")
    assert stage.result.message.startswith("Needs review")
    assert said in stage.result.message
    assert asked in (None, len(stage.asked("examination")))
    assert len(stage.executor.jobs) == 2


async def test_a_patch_that_it_doubts_ranks_above_one_that_it_called_wrong(autojump_clock):
    rulings = by_patch(a=examination("wrong", counterexample="true"), b=examination("unsure"))

    assert (await Stage(prompt("a", "b"), with_probes(), examiner=rulings).play()).result.winner == "b/x"


async def test_a_counterexample_that_cannot_be_run_proves_nothing(autojump_clock):
    def checking(job):
        if job.probe:
            raise OSError("no space left")
        return every_patch_fixes(job)

    stage = await Stage(prompt("a", "b"), checking, examiner=WRONG).play()

    assert stage.result.decision == "needs_review"
    assert any("no space left" in note for note in stage.run.notes)


async def test_it_sees_one_patch_with_no_name_and_is_not_its_author(autojump_clock):
    patches = {"a": make_patch("first # by a/x, with claude"), "b": make_patch("second")}
    stage = await Stage(prompt("a", "b"), patches=patches, examiner=examination()).play()

    (request,) = stage.asked("examination")
    assert [tool.name for tool in request.tools] == ["read", "search", "run", "examination"]
    assert all(word in text_of(request) for word in ("Fix it.", "+ first", "`run-tests`: 2 tests passed"))
    assert not any(word in text_of(request) for word in ("+ second", "a/x", "claude"))
    assert stage.places["a"].examiner == "b/x"


async def test_the_next_judge_examines_if_the_first_fails(autojump_clock):
    judges = [FakeModel("j/down", ModelError("auth", "bad key")), FakeModel("j/up", playing(None, None))]
    stage = await Stage(prompt("a", "b"), patch_judge=True, judges=judges).play()

    assert (stage.result.decision, stage.places["a"].examiner) == ("accepted", "j/up")


async def test_it_runs_commands_on_either_tree_off_its_own_clock_and_once_across_a_resume(autojump_clock):
    async def probing(request, on_output):
        if len(request.messages) > 1:
            return examination(reason=" | ".join(message.text for message in request.messages[2:]))
        runs = [json.dumps({"command": "x", "tree": tree}) for tree in ("patch", "base")]
        return Reply("", tuple(ToolCall(str(number), "run", run) for number, run in enumerate(runs)))

    def stage_of():
        stage = Stage(prompt("a", "b"), with_probes(), examiner=probing, journal=journal)
        stage.executor.check_seconds = 100
        return stage

    journal = MemoryJournal()
    stage, resumed = await stage_of().play(), await stage_of().play()

    assert stage.places["a"].examination.reason == "on a\n[Ended.] | on base\n[Ended.]"
    assert (resumed.result, resumed.executor.checked, resumed.asked("examination")) == (stage.result, [], [])


async def test_a_diff_that_was_cut_is_never_ruled_on_without_tools(autojump_clock):
    patches = {name: make_patch(name, diff_is_cut=True) for name in "ab"}

    async def without_tools(request, on_output):
        if request.tools:
            raise ModelError("bad_request", "tools are not supported")
        return examination()

    stage = await Stage(prompt("a", "b"), patches=patches, examiner=without_tools).play()

    assert (stage.result.decision, len(stage.asked("examination"))) == ("needs_review", 1)


@pytest.mark.parametrize(
    ("examiner", "decision", "verification"),
    [
        (examination(), "accepted", "pass"),
        (examination("wrong"), "rejected", "pass"),
        (ModelError("auth", "bad key"), "rejected", "fail"),
    ],
)
async def test_it_rules_on_tests_that_fail_on_the_base_too(autojump_clock, examiner, decision, verification):
    stage = await Stage(
        prompt("a", "b"), lambda job: report(ran("old", "unrelated")), examiner=examiner
    ).play()

    assert (stage.result.decision, stage.places["a"].verification) == (decision, verification)
    assert "unrelated" in text_of(stage.asked("examination")[0])


@pytest.mark.parametrize(
    ("examiner", "winner"), [(None, None), (ModelError("auth", "bad key"), None), (examination(), "docs/x")]
)
async def test_a_patch_without_code_wins_only_if_that_was_the_task(autojump_clock, examiner, winner):
    patches = {name: make_patch(name, effect="none") for name in ("docs", "note")}

    assert (await Stage(prompt(*patches), green, patches, examiner=examiner).play()).result.winner == winner


@pytest.mark.parametrize(
    ("examiner", "winner", "dispute"),
    [
        (None, None, "open"),
        (ModelError("auth", "bad key"), None, "open"),
        (examination(justifiedTestChanges=True), "changer/x", "justified"),
        (examination(), "keeper/x", "rejected"),
    ],
)
async def test_it_settles_a_dispute_over_an_existing_test(autojump_clock, examiner, winner, dispute):
    def checking(job):
        contradicted = job.commit == "changer" and job.overlays and job.overlays[-1].source == BASE
        return report(ran("", "old") if contradicted else ran("old"))

    patches = {"changer": make_patch("changer", edits=["test_it.py"])}
    stage = Stage(prompt("changer", "keeper"), checking, patches, examiner=examiner, repair_rounds=1)
    await stage.play()

    assert (stage.result.winner, stage.places["changer"].dispute) == (winner, dispute)
    assert len(stage.executor.jobs) == 2


async def test_a_rejected_patch_gets_the_reason_and_the_counterexample_and_is_examined_again(autojump_clock):
    stage = Stage(prompt("a", "b"), with_probes(), examiner=by_patch(a=WRONG, b=WRONG), repair_rounds=1)
    stage.executor.patches["b/x repair 1"] = make_patch("better")
    await stage.play()

    guidance = stage.executor.jobs[-1].guidance
    assert all(said in guidance for said in ("It is wrong", "fails on your patch:\nfalse", "Ended."))
    assert (stage.result.winner, decisions(stage)["a"]) == ("b/x", "rejected")
    assert [each.decision for each in stage.places["b"].rounds] == ["rejected", "accepted"]
    assert len(stage.asked("examination")) == 3


@pytest.mark.parametrize(
    ("revision", "commit", "faults"),
    [
        ("better", "better", ["Another."]),
        ("wrong", "a", ["A typo."]),
        ("doubtful", "a", ["A typo."]),
        ("failing", "a", ["A typo."]),
        (OSError("the executor broke"), "a", ["A typo."]),
    ],
)
async def test_small_faults_get_one_round_whose_patch_must_be_accepted(
    autojump_clock, revision, commit, faults
):
    def checking(job):
        return every_patch_fixes(job) if job.commit != "failing" else report(ran("bug", "old"))

    examiner = by_patch(
        a=examination(faults=["A typo."]),
        better=examination(faults=["Another."]),
        wrong=examination("wrong"),
        doubtful=examination("unsure"),
    )
    twins = {name: make_patch("a", tree="same") for name in "ab"}
    stage = Stage(prompt("a", "b"), checking, twins, examiner=examiner, repair_rounds=3, records={"b/x": -1})
    stage.executor.patches["a/x repair 1"] = make_patch(revision) if isinstance(revision, str) else revision
    await stage.play()

    (repair,) = [job for job in stage.executor.jobs if job.round]
    winner = stage.result.contestants[0]
    assert "A typo." in repair.guidance
    assert (winner.id, winner.decision, winner.commit) == ("a/x", "accepted", commit)
    assert winner.examination.faults == faults


@pytest.mark.parametrize(("rounds", "usd", "jobs"), [(0, 99, 2), (1, 15, 2), (1, 16, 3)])
async def test_small_faults_are_repaired_only_within_the_rounds_and_the_budget(
    autojump_clock, rounds, usd, jobs
):
    twins = {name: make_patch("a", tree="same") for name in "ab"}
    headroom = Headroom(Pricing(per_call=1), usd=usd)
    examiner = examination(faults=["A typo."])
    stage = await Stage(
        prompt("a", "b"), patches=twins, examiner=examiner, headroom=headroom, repair_rounds=rounds
    ).play()

    assert (len(stage.executor.jobs), stage.result.decision) == (jobs, "accepted")


@pytest.mark.parametrize("still_fails", [True, False])
async def test_it_is_told_if_an_earlier_counterexample_fails_on_a_repaired_patch(autojump_clock, still_fails):
    def checking(job):
        if job.probe is None:
            return every_patch_fixes(job)
        return report(probe=ProbeRun(output="", ending="Ended.", failed=job.commit == "a" or still_fails))

    examiner = by_patch(a=examination("wrong", counterexample="./rounds-half-up"))
    stage = Stage(prompt("a"), checking, examiner=examiner, repair_rounds=1)
    stage.executor.patches["a/x repair 1"] = make_patch("repaired")
    await stage.play()

    assert ["rounds-half-up" in text_of(each) for each in stage.asked("examination")] == [False, still_fails]


async def test_a_ruling_against_a_patch_stands_when_a_resume_has_another_examiner(autojump_clock):
    journal = MemoryJournal()
    await Stage(prompt("a"), examiner=examination("wrong"), journal=journal).play()

    resumed = await Stage(prompt("a", "b"), examiner=examination(), journal=journal).play()

    assert decisions(resumed) == {"a": "rejected", "b": "accepted"}


async def test_an_earlier_task_is_not_cleared_by_a_failure_to_check_the_base(autojump_clock):
    def checking(job):
        if not job.overlays:
            return every_patch_fixes(job)
        if job.commit == BASE:
            return report(setup_failure="the registry is down")
        return report(ran("", "hidden", spec=job.policy.checks[0]))

    earlier = EarlierTask(
        id="1", task="Do", checks=[TESTS], acceptance=Overlay(source="h", paths=["test_h.py"])
    )
    stage = await Stage(prompt("a"), checking, examiner=examination(), earlier_tasks=[earlier]).play()

    assert (stage.result.decision, "of task 1" in stage.result.message) == ("needs_review", True)


@pytest.mark.parametrize("kind", ["bad_request", "too_large"])
async def test_an_examination_that_breaks_off_is_not_replaced_by_a_look_at_the_prompt(autojump_clock, kind):
    async def breaking_off(request, on_output):
        if not request.tools:
            return examination()
        if len(request.messages) > 1:
            return ModelError(kind, "no more")
        return Reply("", (ToolCall("1", "run", json.dumps({"command": "false"})),))

    stage = await Stage(prompt("a", "b"), with_probes(), examiner=breaking_off).play()

    assert stage.result.decision == "needs_review"
