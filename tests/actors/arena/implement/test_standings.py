"""The facts about a patch that its decision rests on when there is no examiner."""

import pytest

from moot_actors.arena.implement.patches.patch import ChangedFile
from support.fake_executor import BASE, make_patch, ran, report
from support.stages import Stage, prompt

COMMENT = ChangedFile(path="source.py", role="source", added_lines=1, effect="none")
UNUSED = ChangedFile(path="unused.py", role="source", new=True, added_lines=1, effect="stray")
TEST = ChangedFile(path="test_new.py", role="test", new=True, added_lines=1, effect="stray")
EMPTY_TEST = TEST.model_copy(update={"effect": "none"})
INLINE_TEST = COMMENT.model_copy(update={"adds_inline_tests": True})


def checks_showing(strength):
    def checking(job):
        if strength == "fixed":
            return report(ran("old", "bug") if job.commit == BASE else ran("old bug"))
        if job.commit != BASE:
            return report(ran("old new"))
        return report(ran("old", "new") if strength == "tested" and job.overlays else ran("old"))

    return checking


@pytest.mark.parametrize(
    ("files", "strength", "options", "decision"),
    [
        ([COMMENT], "no_regression", {}, "rejected"),
        ([COMMENT], "fixed", {}, "accepted"),
        ([UNUSED, TEST], "tested", {}, "accepted"),
        ([UNUSED, TEST], "no_regression", {}, "rejected"),
        ([COMMENT, TEST], "tested", {}, "rejected"),
        ([TEST], "no_regression", {"task": "Add tests for it."}, "needs_review"),
        ([TEST], "no_regression", {"allow_check_changes": True}, "needs_review"),
        ([INLINE_TEST], "no_regression", {"task": "Add tests for it."}, "needs_review"),
        ([EMPTY_TEST], "no_regression", {"task": "Add tests for it."}, "rejected"),
        ([UNUSED], "no_regression", {"task": "Add tests for it."}, "rejected"),
    ],
)
async def test_a_patch_without_code_needs_a_reason_to_count(
    autojump_clock, files, strength, options, decision
):
    patch = make_patch("a").model_copy(update={"files": files})

    stage = await Stage(prompt("a"), checks_showing(strength), {"a": patch}, **options).play()

    assert (stage.places["a"].evidence, stage.places["a"].decision) == (strength, decision)


@pytest.mark.parametrize(
    ("source_lines", "keeper_fixes", "winner"),
    [(2, False, None), (2, True, "keeper/x"), (0, False, "keeper/x")],
)
async def test_a_disputed_test_blocks_only_a_rival_that_proves_nothing(
    autojump_clock, source_lines, keeper_fixes, winner
):
    def checking(job):
        failing = "bug" if keeper_fixes and job.commit == BASE else ""
        if job.commit == "changer" and job.overlays:
            failing = "old"
        return report(ran(" ".join({"old", "bug"} - {failing}), failing))

    patches = {"changer": make_patch("changer", source_lines, edits=["test_it.py"])}
    stage = await Stage(prompt("changer", "keeper"), checking, patches).play()

    assert (stage.places["changer"].dispute, stage.result.winner) == ("open", winner)
