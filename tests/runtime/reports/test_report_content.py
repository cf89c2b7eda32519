import json
import shlex
import subprocess
import sys

import pytest

from moot.errors import UsageError
from moot.reports.render import render
from moot_actors.council.results import Chairman, CouncilResult, Debate
from moot_actors.kernel.results import Cost, RunResult
from support.results import (
    ADA,
    PLAN,
    contestant,
    council,
    implement_arena,
    member,
    plan_arena,
    refusal,
    span,
    split_council,
)


def rows(report):
    lines = (line for line in report.splitlines() if line.startswith("|"))
    return [[cell.strip(" `") for cell in line.strip("|").split("|")] for line in lines]


def in_order(report, *phrases):
    positions = [report.index(phrase) for phrase in phrases]
    return positions == sorted(positions)


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_the_shortfall_leads_and_findings_follow_by_tier(format):
    report = render(council(notes=["The list was cut to 4."]), format)
    assert in_order(
        report, "timed out after 60 s", "The list was cut", "Consensus (1)", "Minority (1)", "Singleton"
    )
    assert "3 model families" in report
    assert "evidence, not proof" in report


def test_low_coverage_opens_the_report():
    report = render(council(low_coverage=True, successful_members=2))
    assert "consensus needs quorum; 2 of 4 answered and quorum is 3" in report.split("\n\n")[1]


def test_an_incomplete_council_calls_nothing_consensus():
    report = render(council(status="incomplete", findings=council().findings[2:], successful_members=1))
    assert report.startswith("# Council review: incomplete")
    assert "consensus" not in report.lower()


def test_a_council_without_answers_does_not_read_as_a_clean_review():
    report = render(
        council(status="cancelled", findings=[], successful_members=0, members=[member(ADA, "cancelled")])
    )
    assert "`north/ada` (cancelled)" in report
    assert "raised an issue" not in report
    assert "No member that answered raised an issue" in render(council(findings=[]))


def test_first_round_support_is_shown_only_after_a_debate():
    assert "3/4 (first round 2/4)" in render(council())
    assert "first round" not in render(council(debate=Debate()))


def test_each_wording_and_each_members_stance_is_shown():
    result = council()
    report = render(result)
    assert all(source.summary in report for finding in result.findings for source in finding.sources)
    assert ["F2 The config fetch has no timeout.", "medium", "–", "medium", "no answer"] in rows(report)
    assert report.count("quotes code that is not in the context") == 1


def test_a_wide_grid_gets_short_headers_and_a_key():
    report = render(council(members=[member(f"provider/model-{number}") for number in range(16)]))
    assert rows(report)[0][-1] == "M16"
    assert "M16 is `provider/model-15`" in report


@pytest.mark.parametrize("notes", [[], ["The chairman failed: HTTP 401."]])
def test_a_failed_chairman_is_named_once_before_the_findings(notes):
    report = render(council(chairman=Chairman(status="failed", member=ADA, error="HTTP 401"), notes=notes))
    assert report.count("HTTP 401") == 1
    assert in_order(report, "HTTP 401", "## Consensus")


def test_a_split_council_accounts_for_every_hunk():
    report = render(split_council())
    assert "3 hunks in 2 parts" in report
    assert ["1", "ok", "3/3", "9,000", "db.py:40-48`, `logo.png"] in rows(report)
    assert in_order(report, "Part 2 (1 hunk) is incomplete", "HTTP 500", "## Consensus", "boot.py:1-20")


@pytest.mark.parametrize(
    ("cost", "wording"),
    [
        (
            Cost(usd=None, calls=2, unpriced_members=[ADA]),
            "cost unknown (no price or no usage for `north/ada`)\n",
        ),
        (Cost(usd=None, known_usd=0.5, calls=2), "cost unknown, of which $0.50 is known\n"),
        (Cost(usd=0.00001, calls=1), "cost under $0.0001\n"),
        (Cost(usd=None), "calls cut off before any answer · cost unknown\n"),
        (Cost(), "no billable calls\n"),
    ],
)
def test_an_unknown_or_tiny_cost_is_never_shown_as_zero(cost, wording):
    assert render(council(cost=cost)).endswith(wording)


def test_refusals_and_dry_runs_say_what_would_run():
    dry = CouncilResult(
        run_id="r", status="ok", message="Nothing was sent.", question="?", dry_run=True, plan=PLAN
    )
    assert render(dry).startswith("# Council review: dry run")
    assert render(refusal()).startswith("# Council review: approval_required")
    for report in render(dry), render(refusal()):
        assert "`north.test`, `south.test`" in report
        assert "4 calls, cost unknown" in report
        assert "## Findings" not in report


def test_a_plan_ranking_says_why_the_order_differs_from_the_scores():
    result = plan_arena()
    first, second = result.contestants[:2]
    contestants = [
        first.model_copy(update={"reasons": ["the judge gave it 24 of 40"]}),
        second.model_copy(update={"reasons": ["the judge gave it 25 of 40", "it repeats the first plan"]}),
    ]
    report = render(result.model_copy(update={"contestants": contestants}))
    header, _, _, row = [line for line in report.splitlines() if line.startswith("|")]
    assert "Why this rank" in header
    assert "it repeats the first plan" in row


def test_a_plan_ranking_says_that_it_verifies_nothing():
    report = render(plan_arena())
    assert in_order(report, "not a proposal", "verifies nothing", "reason for place 1", "2. Test expiry.")
    assert ["1", ADA, "30.5/40", "9", "8", "7.5", "6", "6/20", "41 s"] in rows(report)


def test_an_implement_report_explains_its_ranking():
    report = render(implement_arena())
    assert "`north/ada` passed these checks: `pytest`" in report
    failed, passed = "fail (1 of 12 failed)", "pass (12 tests)"
    assert ["pytest", failed, passed, passed, failed, "–"] in rows(report)
    assert [ADA, "own", "fail", "–", "–"] in rows(report)
    assert in_order(report, "assert 5 == 7", "reason for place 3", "Broke: `test_empty`", "IndexError")
    assert in_order(report, "/state/work trees/ada", "moot/r-4/ada", "landlock", "Loopback is shared.")
    assert in_order(report, "git diff 1111111..ada", "moot apply r-4\n", "moot clean\n")


def test_without_a_winner_the_apply_command_names_a_contestant_in_shell_quotes():
    odd = contestant("a/b c;#2", 1, "unknown", commit_range="a..b", changed_files=["x"])
    report = render(implement_arena(status="no_winner", winner=None, contestants=[odd]))
    (command,) = (line for line in report.splitlines() if "moot apply" in line)
    assert shlex.split(command) == ["moot", "apply", "r-4", "--contestant", odd.id]
    assert "passed these checks" not in report


def test_the_page_is_self_contained_and_adds_patches_and_transcripts():
    page = render(implement_arena(), "html")
    assert "default-src 'none'" in page
    assert not any(outside in page for outside in ("<script", "src=", "href=", "url("))
    assert page.count('<span class="added">') == 4
    assert '<span class="header">+++ b/cart.py' in page
    assert "cat cart.py" in page


def test_the_timeline_is_to_scale_and_overlapping_work_gets_its_own_lane():
    spans = [span(ADA, "review", 0, 5), span(ADA, "review", 1, 4), span(ADA, "clerk", 5, 5)]
    page = render(council(timeline=spans), "html")
    assert page.count('class="lane"') == 2
    assert 'style="left: 10.0%; width: 40.0%"' in page


def test_another_tools_result_is_shown_field_by_field():
    class Counted(RunResult):
        line_count: int = 3
        paths: list[str] = ["a.py"]

    result = Counted(run_id="r", tool="fan_out", status="ok", message="Done.")
    assert in_order(render(result), "# Fan out", "Done.", "**Line count:** `3`", "- a.py")
    with pytest.raises(UsageError, match="no sarif format"):
        render(result, "sarif")


def test_json_is_the_result_itself():
    report = render(council(), "json")
    assert json.loads(report)["successfulMembers"] == 3
    assert CouncilResult.model_validate_json(report) == council()


def test_markdown_and_plain_progress_import_no_heavy_library():
    code = "import sys, moot.reports.render, moot.reports.live; print({'rich', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
