"""Finished results of each kind, for tests of whatever shows them."""

from moot_actors.agent.assignment import TranscriptEntry
from moot_actors.arena.results import ArenaResult, Check, Contestant, CrossTest, Judge, Proposal, Rubric
from moot_actors.council.results import (
    Chairman,
    Clerk,
    CouncilMember,
    CouncilResult,
    Debate,
    Finding,
    Part,
    Source,
)
from moot_actors.kernel.results import Cost, IsolationReport, RunPlan, Span

ADA, BO, CY, DEE = "north/ada", "south/bo", "east/cy", "west/dee"
PLAN = RunPlan(
    members=[ADA, BO], families=["north", "south"], hosts=["north.test", "south.test"], max_calls=4
)
DIFF = """\
diff --git a/cart.py b/cart.py
--- a/cart.py
+++ b/cart.py
@@ -3,3 +3,3 @@ def total(items):
     prices = [item.price for item in items]
-    return sum(prices[1:])
+    return sum(prices)
"""


def source(member, summary, location=None, severity="medium", category="bug", fix=None):
    return Source(
        member=member,
        summary=summary,
        location=location,
        severity=severity,
        category=category,
        suggested_fix=fix,
    )


def finding(id, tier, *sources, **changes):
    members = list(dict.fromkeys(source.member for source in sources))
    fields = sources[0].model_dump(by_alias=False, exclude={"member"})
    fields |= {"support": len(members), "first_round_support": len(members), "attempted": 4, **changes}
    return Finding(id=id, tier=tier, members=members, sources=sources, **fields)


def member(id, status="ok", **changes):
    return CouncilMember(id=id, status=status, **{"timeout_ms": 180_000, "duration_ms": 12_300, **changes})


def span(member, phase, start, seconds, status="ok", round=0):
    return Span(
        member=member,
        phase=phase,
        round=round,
        started_ms=start * 1000,
        duration_ms=seconds * 1000,
        status=status,
    )


def council(**changes):
    injection = finding(
        "F1",
        "consensus",
        source(
            ADA, "`find_user` builds SQL from the raw name.", "db.py:42", "high", "security", "Bind the name."
        ),
        source(BO, "SQL injection through the name parameter.", "db.py:43", "high", fix="Use placeholders."),
        source(CY, "A quote in a name breaks the query.", "db.py:42"),
        first_round_support=2,
    )
    timeout = finding(
        "F2",
        "minority",
        source(ADA, "The config fetch has no timeout.", "boot.py:7-9"),
        source(CY, "Start-up can hang for ever.", "boot.py:7"),
    )
    invented = finding(
        "F3", "singleton", source(BO, "`flush_all()` runs twice.", severity="low"), ungrounded=True
    )
    result = CouncilResult(
        run_id="r-1",
        status="ok",
        message="3 of 4 members answered, with 3 findings.",
        question="Is this change safe to merge?",
        attempted_members=4,
        successful_members=3,
        quorum=3,
        families=3,
        members=[
            member(ADA, overall="Not safe until the query is fixed."),
            member(BO, overall="One serious flaw."),
            member(CY),
            member(DEE, "timeout", error="timed out after 60 s", duration_ms=60_000, timeout_ms=60_000),
        ],
        findings=[injection, timeout, invented],
        clerk=Clerk(status="ok", member=ADA),
        debate=Debate(rounds_run=1, stop_reason="converged"),
        chairman=Chairman(
            status="ok",
            member=BO,
            verdict="Do not merge yet.",
            recommended_actions=["Fix the query."],
            dissent=["F3 is doubtful."],
        ),
        cost=Cost(usd=0.0412, known_usd=0.0412, calls=9, input_tokens=21_000, output_tokens=3_400),
        duration_ms=95_000,
        timeline=[
            span(ADA, "review", 0, 12),
            span(BO, "review", 0, 31),
            span(CY, "review", 0, 20),
            span(DEE, "review", 0, 60, "timeout"),
            span(ADA, "clerk", 60, 4),
            span(ADA, "debate", 64, 14, round=1),
            span(BO, "debate", 64, 20, round=1),
            span(BO, "chairman", 84, 11),
        ],
    )
    return result.model_copy(update=changes)


def split_council(**changes):
    parts = [
        Part(
            number=1,
            hunks=["db.py:40-48", "logo.png"],
            characters=9_000,
            status="ok",
            message="Fine.",
            members=[member(ADA), member(BO), member(CY)],
        ),
        Part(
            number=2,
            hunks=["boot.py:1-20"],
            characters=4_000,
            status="incomplete",
            message="One answer.",
            members=[member(ADA), member(BO, "error", error="HTTP 500")],
        ),
    ]
    findings = [
        council().findings[0].model_copy(update={"part": 1}),
        finding("F2", "singleton", source(ADA, "No timeout."), part=2),
    ]
    return council(**{"parts": parts, "findings": findings, **changes})


def refusal():
    return CouncilResult(
        run_id="r-2",
        status="approval_required",
        message="No one could be asked. Pass --yes.",
        question="Safe?",
        plan=PLAN,
    )


def contestant(id, rank, verification, **changes):
    fields = {
        "status": "ok",
        "timeout_ms": 720_000,
        "duration_ms": 41_000,
        "reasons": [f"reason for place {rank}"],
    }
    return Contestant(id=id, rank=rank, verification=verification, **fields | changes)


def plan_arena(**changes):
    proposal = Proposal(
        approach="Cache by key.",
        steps=["Add the cache.", "Test expiry."],
        risks=["Stale reads."],
        risk_score=6,
    )
    rubric = Rubric(requirement_coverage=9, feasibility=8, verification_plan=7.5, risk_evidence=6)
    result = ArenaResult(
        run_id="r-3",
        status="ok",
        message="1 of 2 contestants made a proposal.",
        task="Speed up the search.",
        winner=ADA,
        judge=Judge(status="ok", member=ADA),
        contestants=[
            contestant(ADA, 1, "unknown", proposal=proposal, rubric=rubric, judge_score=30.5),
            contestant(BO, 2, "fail", status="invalid", error="the reply was not a proposal"),
        ],
        timeline=[span(ADA, "proposal", 0, 41), span(BO, "proposal", 0, 9, "invalid")],
    )
    return result.model_copy(update=changes)


def check(status, **changes):
    return Check(
        **{"name": "pytest", "kind": "test", "command": "python -m pytest", "tests_run": 12, **changes},
        status=status,
    )


def _patch(name):
    return {
        "worktree": f"/state/work trees/{name}",
        "branch": f"moot/r-4/{name}",
        "commit_range": f"1111111..{name}",
        "changed_files": ["cart.py"],
        "added_lines": 1,
        "removed_lines": 1,
        "diff": DIFF,
        "summary": "I fixed the slice.",
        "transcript": [TranscriptEntry(role="call", tool="bash", text="cat cart.py")],
    }


def implement_arena(**changes):
    fixed = check("pass", fixed=["test_total"])
    lint = check("unavailable", name="ruff", command="ruff check", kind="lint", counted=False, tests_run=None)
    broken = check(
        "fail", failed=["test_empty"], broke=["test_empty"], output_tail="E  IndexError: list index\n1 failed"
    )
    result = ArenaResult(
        run_id="r-4",
        status="ok",
        message="north/ada won.",
        task="Fix the cart total.",
        mode="implement",
        base_commit="1111111",
        isolation=IsolationReport(
            mode="workspace-write", mechanism="landlock", unprotected=["Loopback is shared."]
        ),
        winner=ADA,
        baseline=[check("fail", failed=["test_total"], output_tail="E  assert 5 == 7"), lint],
        contestants=[
            contestant(ADA, 1, "pass", evidence="fixed", checks=[fixed], **_patch("ada")),
            contestant(
                BO,
                2,
                "pass",
                evidence="fixed",
                checks=[fixed],
                cross_tests=[CrossTest(author=ADA, passed=False)],
                **_patch("bo"),
            ),
            contestant(CY, 3, "fail", checks=[broken], **_patch("cy")),
            contestant(DEE, 4, "fail", status="error", error="HTTP 401"),
        ],
        cost=Cost(usd=None, known_usd=0.31, calls=19, unpriced_members=[CY]),
        timeline=[
            span(ADA, "implement", 0, 41),
            span(ADA, "verify", 41, 9),
            span(DEE, "implement", 0, 1, "error"),
        ],
    )
    return result.model_copy(update=changes)
