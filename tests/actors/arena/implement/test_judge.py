"""The patch judges: what they are shown, and what their ballots come to."""

import json
import re

import pytest

from moot_actors.calls.budget import Headroom, Pricing
from moot_actors.calls.model import ModelError, Reply, ToolCall
from moot_actors.kernel.journal import MemoryJournal
from support.fake_executor import make_patch, ran, report
from support.models import FakeModel, hang, text_of
from support.stages import Stage, playing, prompt

RIVALS = {
    "first": make_patch("plain by claude"),
    "second": make_patch("elegant"),
    "third": make_patch("big", 900),
}


def label_of(marker, request):
    text = request.messages[0].text
    return re.findall(r"^(P\d+):$", text[: text.index(f"+ {marker}")], re.M)[-1]


def choosing(marker):
    async def answer(request, on_output):
        label = marker and label_of(marker, request)
        return {"choice": label, "reason": f"{label} is it"}

    return answer


def green(job):
    return report(ran("old"))


async def test_the_judge_reads_the_patches_blind_and_in_other_orders(autojump_clock):
    stage = await Stage(prompt(*RIVALS), patches=RIVALS, judge=choosing("elegant")).play()

    judge, asked = stage.result.judge, stage.asked("selection")
    assert (stage.result.winner, judge.status, judge.reason) == ("second/x", "ok", "second/x is it")
    assert len({label_of("elegant", request) for request in asked}) == len(asked) == 2
    assert not any(
        word in text_of(request) for request in asked for word in ("claude", "first/x", "second/x")
    )


@pytest.mark.parametrize("count", [2, 3, 4, 7])
@pytest.mark.parametrize("position", ["P1", "P2"])
async def test_position_never_decides(autojump_clock, count, position):
    stage = await Stage(prompt(*"abcdefg"[:count]), judge={"choice": position, "reason": ""}).play()

    assert (stage.result.winner, stage.result.judge.choice) == ("a/x", None)


@pytest.mark.parametrize(
    ("judge", "headroom", "status"),
    [
        ({"choice": "P9", "reason": ""}, None, "failed"),
        (ModelError("auth", "bad key"), None, "failed"),
        (hang, None, "failed"),
        (choosing("elegant"), Headroom(Pricing(per_call=1), usd=1), "skipped"),
    ],
)
async def test_without_a_ruling_the_ranking_stands_with_a_note(autojump_clock, judge, headroom, status):
    stage = await Stage(prompt(*RIVALS), patches=RIVALS, judge=judge, headroom=headroom).play()

    assert (stage.result.winner, stage.result.judge.status) == ("first/x", status)
    assert any("patch judge" in note for note in stage.run.notes)


async def test_with_little_budget_each_ballot_is_one_call_and_the_examiner_keeps_its_share(autojump_clock):
    headroom = Headroom(Pricing(per_call=1), usd=12)
    stage = await Stage(prompt(*RIVALS), patches=RIVALS, judge=choosing("elegant"), headroom=headroom).play()

    assert (stage.result.winner, stage.result.decision, headroom.usd) == ("second/x", "accepted", 9)
    assert [request.tools for request in stage.asked("selection")] == [(), ()]


async def test_several_judges_vote_and_one_that_fails_is_named(autojump_clock):
    judges = [
        FakeModel("j/one", playing(choosing("elegant"), None)),
        FakeModel("j/two", choosing("big")),
        FakeModel("j/three", choosing("big")),
        FakeModel("j/down", ModelError("auth", "bad key")),
    ]
    stage = await Stage(prompt(*RIVALS), patches=RIVALS, patch_judge=True, judges=judges).play()

    assert (stage.result.winner, len(stage.result.judge.ballots)) == ("third/x", 6)
    assert any("j/down" in note for note in stage.run.notes)
    assert not any(model.requests for model in stage.models.values())


async def test_the_judge_reads_a_patchs_tree_and_closes_with_a_tool_once_across_a_resume():
    """On the real clock, since a virtual one would jump while a thread reads the file."""

    async def explore(request, on_output):
        label = label_of("elegant", request)
        if len(request.messages) == 1:
            return Reply("", (ToolCall("1", "read", json.dumps({"path": "source.py", "tree": label})),))
        assert request.messages[-1].text == "1\tthe source of elegant\n"
        return Reply("", (ToolCall("2", "selection", json.dumps({"choice": label, "reason": "read it"})),))

    journal = MemoryJournal()
    stage = await Stage(prompt(*RIVALS), patches=RIVALS, judge=explore, journal=journal).play()
    resumed = await Stage(prompt(*RIVALS), patches=RIVALS, judge=explore, journal=journal).play()

    assert [tool.name for tool in stage.models["first"].requests[0].tools] == ["read", "search", "selection"]
    assert (stage.result.winner, resumed.result.winner, resumed.models["first"].requests) == (
        "second/x",
        "second/x",
        [],
    )


async def test_a_model_that_refuses_tools_is_asked_plainly(autojump_clock):
    async def no_tools(request, on_output):
        return (
            ModelError("bad_request", "no tools")
            if request.tools
            else await choosing("big")(request, on_output)
        )

    assert (await Stage(prompt(*RIVALS), patches=RIVALS, judge=no_tools).play()).result.winner == "third/x"


async def test_a_judge_that_chooses_none_is_reported_and_leaves_the_ruling_to_the_examiner(autojump_clock):
    stage = await Stage(prompt("a", "b"), green, judge=choosing(None)).play()

    assert (stage.result.winner, len(stage.asked("examination"))) == ("a/x", 1)
    assert any("no patch does the task" in note for note in stage.run.notes)


async def test_the_judge_outranks_better_evidence_and_never_sees_a_failing_patch(autojump_clock):
    def checking(job):
        return report(
            {"fix": ran("old bug"), "broken": ran("", "old bug")}.get(job.commit, ran("old", "bug"))
        )

    stage = await Stage(
        prompt("fix", "other", "broken"), checking, judge=choosing("other"), allow_known_failures=True
    ).play()

    asked = [text_of(request) for model in stage.models.values() for request in model.requests]
    assert (stage.result.winner, stage.places["fix"].evidence) == ("other/x", "fixed")
    assert not any("+ broken" in text for text in asked)
    assert stage.models["broken"].requests, "it wrote none of the patches, so it judges"


async def test_the_judge_is_not_asked_about_a_single_patch(autojump_clock):
    patches = {name: make_patch(name, tree="same") for name in "ab"}
    stage = await Stage(prompt("a", "b"), green, patches, choosing("a")).play()

    assert (stage.asked("selection"), len(stage.asked("examination"))) == ([], 1)
    assert [place.decision for place in stage.places.values()] == ["accepted", "accepted"]
