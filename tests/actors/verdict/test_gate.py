import random

import pytest

from moot_actors.council.results import Clerk, FactCheck, FactChecker, LeftOut
from moot_actors.council.tiers import quorum, tier
from moot_actors.verdict.gate import FailOn, apply_gate
from support.results import council, finding, source, split_council

BAR = FailOn("majority", "high")
SUPPORT = {"consensus": 5, "majority": 3, "minority": 2, "singleton": 1}
UNREAD = LeftOut(path="dump.sql", reason="too large")


def raised(support, severity="high", check=None, *, attempted=3, missing=0, **more):
    sources = [source(f"p/{number}", "Wrong.", severity=severity) for number in range(support)]
    fields = {
        "support": support,
        "attempted": attempted,
        "fact_check": check and FactCheck(status=check, reason="So it is."),
    }
    return finding("I1", tier(support, attempted - missing, attempted), *sources).model_copy(
        update=fields | more
    )


def reviewed(*findings, checker="disabled", attempted=3, missing=0, **more):
    return council(
        findings=list(findings),
        fact_checker=FactChecker(status=checker),
        attempted_members=attempted,
        successful_members=attempted - missing,
        low_coverage=attempted - missing < quorum(attempted),
        **more,
    )


@pytest.mark.parametrize(
    ("rule", "tier", "severity", "outcome"),
    [
        ("majority", "consensus", "low", "reached"),
        ("majority", "majority", "low", "reached"),
        ("majority", "minority", "high", "passed"),
        ("Majority:Medium", "majority", "high", "reached"),
        ("majority:high", "consensus", "medium", "passed"),
        ("singleton", "singleton", "low", "reached"),
    ],
)
def test_a_finding_must_reach_both_the_tier_and_the_severity(rule, tier, severity, outcome):
    assert (
        apply_gate(
            reviewed(raised(SUPPORT[tier], severity, attempted=5), attempted=5), FailOn.parse(rule)
        ).outcome
        == outcome
    )


@pytest.mark.parametrize(
    ("result", "cause", "is_outage"),
    [
        (council(findings=[], low_coverage=True), "quorum", True),
        (council(findings=[], clerk=Clerk(status="failed")), "clerk", True),
        (council(findings=[], clerk=Clerk(status="skipped")), "clerk", False),
        (split_council(findings=[]), "part 2", True),
        (council(status="incomplete"), "incomplete", True),
        (council(status="spend_exhausted"), "spend_exhausted", False),
        (council(findings=[], left_out=[UNREAD]), "dump.sql", False),
    ],
)
def test_an_incomplete_review_does_not_pass(result, cause, is_outage):
    verdict = apply_gate(result, FailOn.parse("consensus"))
    assert (verdict.outcome, verdict.is_outage) == ("cannot_tell", is_outage)
    assert cause in verdict.reason


def test_a_finding_that_reached_the_bar_counts_in_an_incomplete_review():
    assert apply_gate(council(low_coverage=True), FailOn.parse("minority")).reason.endswith("F1, F2.")


@pytest.mark.parametrize("rule", ["", "high", "majority:", "majority:severe", "majority:high:low"])
def test_a_wrong_rule_lists_the_choices(rule):
    with pytest.raises(ValueError, match="consensus, majority, minority, singleton"):
        FailOn.parse(rule)


@pytest.mark.parametrize(("checker", "is_outage"), [("failed", True), ("ok", True), ("skipped", False)])
def test_an_unchecked_finding_of_the_gating_severity_is_in_doubt(checker, is_outage):
    verdict = apply_gate(reviewed(raised(1), checker=checker), BAR)

    assert (verdict.outcome, verdict.is_outage) == ("cannot_tell", is_outage)
    assert [each.id for each in verdict.doubts[0].findings] == ["I1"]


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        (reviewed(raised(1, "medium"), checker="failed"), "passed"),
        (reviewed(raised(1, state="dismissed"), checker="not_needed"), "passed"),
        (reviewed(raised(1), checker="disabled"), "passed"),
        (reviewed(raised(1, check="unclear"), checker="ok"), "passed"),
        (reviewed(raised(1, check="confirmed"), checker="ok"), "reached"),
        (reviewed(raised(3, check="unclear"), checker="ok"), "reached"),
        (reviewed(raised(2, check="refuted"), checker="ok"), "passed"),
        (reviewed(raised(3, check="refuted"), checker="ok"), "cannot_tell"),
        (reviewed(raised(3, "medium", "refuted"), checker="ok"), "passed"),
        (reviewed(raised(3, state="dismissed"), checker="not_needed"), "passed"),
        (reviewed(raised(1, missing=1), missing=1), "cannot_tell"),
        (reviewed(raised(1, attempted=5, missing=1), attempted=5, missing=1), "passed"),
        (reviewed(raised(1, check="refuted", missing=1), checker="ok", missing=1), "passed"),
    ],
)
def test_votes_and_the_fact_check_decide_together(result, outcome):
    assert apply_gate(result, BAR).outcome == outcome


def test_a_dispute_is_no_outage_even_beside_one():
    verdict = apply_gate(reviewed(raised(3, check="refuted"), raised(1), checker="ok"), BAR)

    assert ([doubt.is_outage for doubt in verdict.doubts], verdict.is_outage) == ([True, False], False)


def test_removing_evidence_never_turns_the_gate_to_passed():
    dice, tried = random.Random(1), 0
    for _ in range(400):
        attempted = dice.randint(3, 7)
        bar = FailOn(dice.choice(list(SUPPORT)), dice.choice(["high", "medium", "low"]))
        checker = dice.choice(["ok", "ok", "disabled"])
        checks = ["confirmed", "confirmed", "unclear", "refuted"] if checker == "ok" else [None]
        claims = [
            (dice.randint(2, attempted), dice.choice(["high", "high", "medium"]), dice.choice(checks))
            for _ in range(dice.randint(1, 3))
        ]
        whole = [raised(*claim, attempted=attempted) for claim in claims]
        if apply_gate(reviewed(*whole, checker=checker, attempted=attempted), bar).outcome == "passed":
            continue
        tried += 1

        # Members fail, and take their votes with them. One that raised each finding is left.
        missing = dice.randint(0, attempted - 2)
        less = []
        for support, severity, check in claims:
            left = dice.randint(max(1, support - missing), min(support, attempted - missing))
            less.append(
                raised(left, severity, dice.choice([check, None]), attempted=attempted, missing=missing)
            )
        if checker == "ok" and not any(each.fact_check for each in less):
            checker = dice.choice(["ok", "failed", "skipped"])
        more = dice.choice([{}, {}, {}, {"clerk": Clerk(status="failed")}, {"left_out": [UNREAD]}])
        if "clerk" in more:  # No two wordings are seen as one issue.
            less = [
                raised(1, each.severity, "unclear", attempted=attempted, missing=missing) for each in less
            ]
        if "left_out" in more or attempted - missing < quorum(attempted):  # No one was there to see them.
            less = []
        result = reviewed(*less, checker=checker, attempted=attempted, missing=missing, **more)

        assert apply_gate(result, bar).outcome != "passed", (bar, claims, missing)
    assert tried > 250
