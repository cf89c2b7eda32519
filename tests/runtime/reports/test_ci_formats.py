import json

import pytest

from moot.reports.render import render
from support.results import ADA, council, finding, refusal, source


def with_finding(tier="singleton", summary="Wrong.", **fields):
    return council(findings=[finding("F1", tier, source(ADA, summary, **fields))])


def sarif_run(result):
    (run,) = json.loads(render(result, "sarif"))["runs"]
    return run


def test_sarif_has_a_result_a_finding_each_with_a_declared_rule():
    run = sarif_run(council())
    assert [result["level"] for result in run["results"]] == ["error", "warning", "note"]
    assert {result["ruleId"] for result in run["results"]} <= {
        rule["id"] for rule in run["tool"]["driver"]["rules"]
    }
    assert "Support 3/4" in run["results"][0]["message"]["text"]
    assert "timed out" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]


@pytest.mark.parametrize(
    ("location", "uri", "lines"),
    [
        ("./src/a.py:7-9", "src/a.py", (7, 9)),
        ("src/é/[id].ts:0", "src/%C3%A9/%5Bid%5D.ts", (1, 1)),
        ("a.py", "a.py", (1, 1)),
        ("/etc/a.py:3", "no-file", (1, 1)),
        ("../a.py:3", "no-file", (1, 1)),
        ("https://a.test/a.py", "no-file", (1, 1)),
        ("the retry logic", "no-file", (1, 1)),
        (None, "no-file", (1, 1)),
    ],
)
def test_every_sarif_result_has_a_relative_file_and_a_line(location, uri, lines):
    (result,) = sarif_run(with_finding(location=location))["results"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": uri},
        "region": {"startLine": lines[0], "endLine": lines[1]},
    }


def test_sarif_messages_hold_no_link_or_placeholder():
    (result,) = sarif_run(with_finding(summary="See [here](1) for {0}."))["results"]
    assert result["message"]["text"].startswith("See [here] (1) for {{0}}.")


def test_a_refusal_is_not_a_clean_scan():
    (invocation,) = sarif_run(refusal())["invocations"]
    assert invocation["executionSuccessful"] is False
    assert invocation["toolExecutionNotifications"][0]["level"] == "error"
