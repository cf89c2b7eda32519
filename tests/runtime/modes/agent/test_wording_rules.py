import pytest

from moot.modes.agent.complexity import guess_complexity
from moot.modes.agent.ensembles import ensembles_asked_for
from moot.modes.agent.instructions import choose_specialist


@pytest.mark.parametrize(
    ("text", "complexity"),
    [
        ("What does parse() return?", "low"),
        ("Fix the typo in README.md", "low"),
        ("Add a --verbose flag", "medium"),
        ("What " + "else " * 50, "medium"),
        ("Explain the race condition", "high"),
        ("Update app.py, db.py, ui.ts and docs/api.md.", "high"),
        ("Update app.py, app.py, app.py and app.py.", "medium"),
        ("x" * 2001, "high"),
    ],
)
def test_complexity_from_words(text, complexity):
    assert guess_complexity(text)[0] == complexity


@pytest.mark.parametrize(
    ("text", "specialist"),
    [
        ("Is there an XSS hole here?", "security"),
        ("Find the root cause of this slow crash", "debug"),
        ("The import is slow", "performance"),
        ("Fix the Dockerfile", "devops"),
        ("Add tests for the parser", "test"),
        ("Reduce the coupling", "architect"),
        ("Show the latest circle contest", None),
    ],
)
def test_specialist_from_keywords(text, specialist):
    assert (choose_specialist(text) or [None])[0] == specialist


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        ("Ask the council whether this is safe", {"council"}),
        ("/arena speed up the parser", {"arena"}),
        ("Please do a Council review, then run a plan arena.", {"council", "arena"}),
        ("It is not safe. Get a council to look.", {"council"}),
        ("Don't use a council for this", set()),
        ("Do it without an arena", set()),
        ("Fix the leak in the arena allocator", set()),
    ],
)
def test_asking_for_a_council_or_arena_differs_from_mentioning_one(text, asked):
    assert ensembles_asked_for(text) == asked
