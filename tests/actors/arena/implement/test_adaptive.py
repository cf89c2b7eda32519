"""Adaptive arenas: one contestant starts, and the others join only if its patch is not accepted."""

import pytest

from moot_actors.calls.model import ModelError
from moot_actors.kernel.journal import MemoryJournal
from moot_sandbox.check_records import Overlay, ProbeRun
from support.fake_executor import BASE, FakeAgent, make_patch, ran, report
from support.models import FakeModel
from support.stages import Stage, asks_for, every_patch_fixes, examination, prompt

SOURCE = "return abs(a) + b"
DIFF = f"--- a/source.py\n+++ b/source.py\n@@ -1 +1 @@\n-old\n+    {SOURCE}\n"


def adaptive(agents=None, checking=every_patch_fixes, examiner=None, **more):
    examiner = examiner or examination()
    return Stage(agents or prompt("a", "b", "c"), checking, adaptive=True, examiner=examiner, **more)


def a_fails(job):
    if job.commit != "a":
        return every_patch_fixes(job)
    return report(ran("bug", "old").model_copy(update={"output_tail": "a traceback"}))


def guidance(stage, seat):
    return next(job.guidance for job in stage.executor.jobs if job.seat == seat)


async def test_an_accepted_first_patch_is_the_end_and_another_model_examines_it(autojump_clock):
    stage = await adaptive().play()

    assert (stage.executor.implemented, list(stage.places)) == (["a/x"], ["a"])
    assert (stage.result.decision, stage.places["a"].examiner) == ("accepted", "b/x")
    assert stage.result.message.endswith("There was no need for b/x, c/x.")


async def test_the_others_join_while_the_first_repairs_and_each_has_its_own_rounds(autojump_clock):
    def all_fail(job):
        return every_patch_fixes(job) if job.commit == BASE else report(ran("bug", "old"))

    stage = await adaptive(checking=all_fail, repair_rounds=1).play()

    rounds = [(job.seat[0], job.round) for job in stage.executor.jobs]
    assert rounds[0] == ("a", 0)
    assert sorted(rounds[1:4]) == [("a", 1), ("b", 0), ("c", 0)]
    assert sorted(rounds[4:]) == [("b", 1), ("c", 1)]


async def test_those_who_join_learn_which_check_failed_but_not_its_output(autojump_clock):
    stage = await adaptive(prompt("a", "b"), a_fails).play()

    assert (stage.result.winner, stage.executor.jobs[1].start) == ("b/x", None)
    assert "old" in guidance(stage, "b/x").partition("FINDINGS")[2]
    assert "a traceback" not in guidance(stage, "b/x")


async def test_they_learn_the_examiners_findings_without_the_lines_that_it_quotes(autojump_clock):
    async def examine(request, on_output):
        if SOURCE not in request.messages[0].text:
            return examination()
        return examination("wrong", reason=f"`{SOURCE}` drops the sign", counterexample="try -1")

    def checking(job):
        failed = ProbeRun(output="a traceback", ending="Exit code 1.", failed=True)
        return report(probe=failed) if job.probe else every_patch_fixes(job)

    patches = {"a": make_patch("a").model_copy(update={"diff": DIFF})}
    stage = await adaptive(prompt("a", "b"), checking, examine, patches=patches).play()

    told = guidance(stage, "b/x")
    assert (stage.result.winner, "drops the sign" in told, "try -1" in told) == ("b/x", True, True)
    assert ("abs(a)" in told, "a traceback" in told) == (False, False)


async def test_they_learn_nothing_of_a_hidden_test(autojump_clock):
    def checking(job):
        if job.policy.acceptance is None:
            return report(ran("old"))
        return report(ran("old secret_case") if job.commit == "b" else ran("old", "secret_case"))

    hidden = Overlay(source="hidden", paths=["test_secret.py"])
    stage = await adaptive(prompt("a", "b"), checking, acceptance=hidden).play()

    assert stage.result.winner == "b/x"
    assert "fails further ones" in guidance(stage, "b/x")
    assert "secret" not in guidance(stage, "b/x")


@pytest.mark.parametrize("first", [FakeAgent(error=ModelError("auth", "bad key")), FakeAgent(600)])
async def test_the_others_join_when_the_first_does_not_finish(autojump_clock, first):
    stage = await adaptive({"a": first, "b": FakeAgent()}).play()

    assert (stage.result.winner, stage.result.decision) == ("b/x", "accepted")
    assert "FINDINGS" not in guidance(stage, "b/x")


async def test_the_others_join_when_the_first_patch_needs_review(autojump_clock):
    stage = await adaptive(prompt("a", "b"), examiner=examination("unsure")).play()

    assert (stage.executor.implemented, stage.result.decision) == (["a/x", "b/x"], "needs_review")


async def test_no_one_joins_once_no_patch_can_be_examined(autojump_clock):
    stage = await adaptive(judges=[FakeModel("judge/x", ModelError("auth", "bad key"))]).play()

    assert (stage.executor.implemented, stage.result.decision) == (["a/x"], "needs_review")
    assert "b/x, c/x did not join, since no patch could be examined." in stage.run.notes


async def test_no_one_joins_past_the_spend_cap(autojump_clock):
    broke = FakeAgent(error=ModelError("spend_exhausted", "the cap"))
    stage = await adaptive({"a": broke, "b": FakeAgent()}).play()

    assert (stage.executor.implemented, stage.result.status) == (["a/x"], "spend_exhausted")


async def test_a_waiting_member_that_cannot_examine_is_replaced(autojump_clock):
    stage = adaptive()

    async def down(request, on_output):
        assert asks_for("examination", request)
        raise ModelError("auth", "bad key")

    stage.models["b"].generate = down
    await stage.play()

    assert (stage.result.decision, stage.places["a"].examiner) == ("accepted", "c/x")


async def test_a_resume_repeats_no_work(autojump_clock):
    journal = MemoryJournal()
    await adaptive(prompt("a", "b"), a_fails, journal=journal).play()

    again = await adaptive(prompt("a", "b"), a_fails, journal=journal).play()

    assert (again.result.winner, again.executor.implemented) == ("b/x", [])
