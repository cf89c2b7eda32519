"""When a usage limit resets, in the words of the agent programs and APIs."""

import json
from datetime import UTC, datetime

import pytest

from moot.providers.limits import UNSTATED_RESET_SECONDS, seconds_until_reset
from moot.providers.programs.agent_cli import Complaint

NOW = datetime(2026, 7, 4, 22, tzinfo=UTC)


@pytest.mark.parametrize(
    ("message", "minutes"),
    [
        ("5-hour limit reached ∙ resets 5am", 7 * 60),
        ("You've hit your limit · resets 4:50am (Europe/Rome)", 4 * 60 + 50),
        ("You've hit your session limit · resets 12:50am (America/Los_Angeles)", 9 * 60 + 50),
        ("You've hit your weekly limit · resets Jul 6 at 4:30am (Asia/Calcutta)", 25 * 60),
        ("Weekly limit reached · resets Jan 1, 10pm (No/Where)", 181 * 24 * 60),
        (f"Claude AI usage limit reached|{int(NOW.timestamp()) + 600}", 10),
        ("You've hit your usage limit. Try again in 1 day 2 hours 9 minutes.", 26 * 60 + 9),
        ("You've hit your usage limit, or try again at Jul 5th, 2026 8:19 PM.", 22 * 60 + 19),
        ("You've hit your usage limit. Try again at 11:15 PM.", 75),
        ("You have exhausted your capacity on this model. Your quota will reset after 11h11m30s.", 671.5),
        (json.dumps({"type": "usage_limit_reached", "resets_at": int(NOW.timestamp()) + 60}), 1),
        ("You've hit your limit · resets 9:50pm", 0),  # It is being lifted late, and is not tomorrow's.
    ],
)
def test_a_stated_reset_is_read(message, minutes):
    assert seconds_until_reset(message, NOW) == minutes * 60
    assert Complaint(message).kind == "no_credit"


@pytest.mark.parametrize(
    "message", ["resets 27:99", "resets Feb 31, 4pm", "try again in 5 months", "reset 3 files"]
)
def test_other_text_states_no_reset(message):
    assert seconds_until_reset(message, NOW) is None


@pytest.mark.parametrize(
    ("message", "kind", "wait"),
    [
        ("You have exhausted your daily quota on this model.", "no_credit", UNSTATED_RESET_SECONDS),
        ("Credit balance is too low", "no_credit", None),
        ("Server is temporarily limiting requests (not your usage limit) · Rate limited", "rate_limit", None),
        ("stream disconnected before completion: error sending request for url", "unavailable", None),
        ("API Error: Unable to connect to API (ECONNREFUSED)", "unavailable", None),
    ],
)
def test_a_limit_that_passes_is_distinguished_from_an_empty_account_and_an_outage(message, kind, wait):
    assert (Complaint(message).kind, Complaint(message).retry_after) == (kind, wait)
