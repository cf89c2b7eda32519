import re

import pytest
import trio

from moot_actors.arena.plan.coordinator import PlanArena
from moot_actors.calls.model import ModelError
from support.councils import models
from support.models import hang, make_run, make_seat, text_of

RUBRIC = ("requirementCoverage", "feasibility", "verificationPlan", "riskEvidence")


def plan(approach, risk):
    return {"approach": approach, "steps": [f"Do {approach}"], "risks": ["It may break"], "riskScore": risk}


PLANS = (plan("a rewrite in stages", 15), plan("one small patch", 2), plan("buying the vendor's tool", 9))


def marks(label, mark):
    return {"id": label, **dict.fromkeys(RUBRIC, mark)}


async def likes_rewrites(request, on_output):
    lines = re.findall(r"^(P\d+): (.*)", text_of(request), re.MULTILINE)
    return {"scores": [marks(label, 9 if "rewrite" in said else 5) for label, said in lines]}


def make_arena(members, run, judge=True):
    return PlanArena(run, "Speed it up", "", [make_seat(model) for model in members], "verify_first", judge)


async def hold(members, judge=True, run_id="run"):
    run = make_run(id=run_id)
    arena = make_arena(members, run, judge)
    await arena.run()
    return arena.result(), run.notes


async def test_the_judges_total_ranks_and_own_risk_is_only_shown(autojump_clock):
    members = models(*PLANS, judgement=likes_rewrites)
    result, notes = await hold(members)
    assert (result.status, result.winner, notes) == ("ok", "p/m1", [])
    assert [(c.rank, c.judge_score, c.verification) for c in result.contestants] == [
        (1, 36, "unknown"),
        (2, 20, "unknown"),
        (3, 20, "unknown"),
    ]
    assert result.contestants[0].proposal.risk_score == 15
    assert "verifies nothing" in result.message
    assert [len(model.asked("judgement")) for model in members] == [1, 0, 0]
    assert "riskScore" not in members[0].asked("judgement")[0].messages[0].text


async def test_the_judge_sees_proposals_in_random_order(autojump_clock):
    firsts = set()
    for run_id in "abcdefgh":
        members = models(*PLANS, judgement=likes_rewrites)
        assert (await hold(members, run_id=run_id))[0].winner == "p/m1"
        firsts.add(re.search(r"P1: .*", text_of(members[0].asked("judgement")[0]))[0])
    assert len(firsts) == 3


@pytest.mark.parametrize(
    "nonsense",
    [
        {"scores": [marks("P1", 5), marks("P2", 5)]},
        {"scores": [marks("P1", 5), marks("P2", 5), marks("P2", 5)]},
        {"scores": [marks("P1", 5), marks("P2", 5), marks("P3", 5), marks("P4", 5)]},
        {"scores": [marks("P1", 5), marks("P2", 5), marks("P3", 11)]},
        {"scores": [marks("P1", 5), marks("P2", 5), marks("P3", float("nan"))]},
        ModelError("auth", "bad key"),
    ],
)
async def test_when_the_judge_fails_self_assessed_risk_ranks(autojump_clock, nonsense):
    result, notes = await hold(models(*PLANS, judgement=nonsense))
    assert (result.status, result.judge.status) == ("ok", "failed")
    assert [(c.id, c.judge_score) for c in result.contestants] == [
        ("p/m2", None),
        ("p/m3", None),
        ("p/m1", None),
    ]
    assert "self-assessed risk" in notes[0]


async def test_a_judge_that_is_off_is_not_called_and_that_is_said(autojump_clock):
    members = models(*PLANS)
    result, notes = await hold(members, judge=False)
    assert (result.winner, members[0].asked("judgement")) == ("p/m2", [])
    assert "is off" in notes[0]


async def test_a_failed_contestant_ranks_last_and_does_not_judge(autojump_clock):
    result, _ = await hold(models(hang, *PLANS[:2], judgement=likes_rewrites))
    last = result.contestants[-1]
    assert (last.id, last.status, last.verification, result.judge.member) == (
        "p/m1",
        "timeout",
        "fail",
        "p/m2",
    )


async def test_one_proposal_is_no_contest(autojump_clock):
    result, _ = await hold(models(PLANS[0], "I would rather not."))
    assert (result.status, result.winner, result.judge.status) == ("incomplete", None, "skipped")
    assert result.contestants[0].proposal.approach == "a rewrite in stages"


async def test_a_risk_out_of_range_cannot_buy_a_higher_score(autojump_clock):
    result, _ = await hold(models(plan("one way", -100), plan("quite another", 99)), judge=False)
    assert [c.score for c in result.contestants] == [40, 0]


async def test_a_cancel_keeps_the_proposals_that_came(autojump_clock):
    arena = make_arena(models(hang, PLANS[0]), make_run())
    with trio.move_on_after(1):
        await arena.run()
    assert [(c.id, c.status) for c in arena.result().contestants] == [("p/m2", "ok"), ("p/m1", "cancelled")]


async def test_a_spend_cap_that_stops_the_judge_ends_the_run_with_the_plans(autojump_clock):
    result, _ = await hold(models(*PLANS, judgement=ModelError("spend_exhausted", "no room")))
    assert (result.status, result.winner) == ("spend_exhausted", None)
    assert [contestant.proposal.risk_score for contestant in result.contestants] == [2, 9, 15]
