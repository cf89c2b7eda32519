"""Reading a contestant's last message."""

import hashlib

import pytest

from moot_actors.arena.implement.contest import Contest
from moot_actors.arena.implement.jobs import Work
from moot_actors.arena.implement.last_message import Decline, decline_in, warnings_in
from moot_actors.arena.policy import VerificationPolicy


@pytest.mark.parametrize(
    ("message", "decline"),
    [
        ("QUESTION: Which one?", Decline("question", "Which one?")),
        ("\n**QUESTION**: `a` or `b`?", Decline("question", "`a` or `b`?")),
        ("## Already done:\r\nSee a.py.", Decline("already_done", "See a.py.")),
        ("QUESTION:", None),
        ("I had a question: none now.", None),
    ],
)
def test_a_decline_begins_the_message(message, decline):
    assert decline_in(Work(id="a", status="ok", timeout_ms=1, summary=message)) == decline


@pytest.mark.parametrize(
    ("message", "warnings"),
    [
        ("Added it. All 12 tests pass.", []),
        ("Added it.\nWARNING: none.", []),
        ("The parser does not crash now.\n```\nWARNING: deprecated\n```", []),
        ("Added it. I couldn\u2019t run the tests.", ["I couldn't run the tests."]),
        (
            "The migration is untested.\n**WARNING:** It locks rows.",
            ["It locks rows.", "The migration is untested."],
        ),
        ("## Caveats\n- Only UTF-8.\n- No retries.\n## Changes\n- a.py", ["Only UTF-8.", "No retries."]),
        ("QUESTION: I chose CSV. Is that right?", ["I chose CSV. Is that right?"]),
    ],
)
def test_warnings_are_labelled_or_read_like_one(message, warnings):
    assert warnings_in(message) == warnings


def test_work_that_version_1_stored_is_still_found():
    contest = Contest(task="Add a", base="abc", policy=VerificationPolicy(allow_check_changes=True))
    first_wording = (
        contest.prompt.partition("Do this in")[0]
        + "Do this in the current folder, which is your own copy of the repository. "
        "No one can answer questions.\n"
        "Whatever you leave there is your patch, committed or not, so remove your scratch files.\n"
        "Keep the change focused, and where you can, add a test that fails without it."
    )

    assert contest.work_key == hashlib.sha256(f"abc\n{first_wording}".encode()).hexdigest()[:12]
    assert "No one can answer questions" not in contest.prompt
