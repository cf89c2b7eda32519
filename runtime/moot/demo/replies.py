"""The scripted replies of the demo's three models. Everything else in the demo is real."""

import json
import re
from collections import Counter

from moot.scripted.script import Action, Answer, Call, Cut, Json, Request, Status

MODELS = ("ash", "birch", "cedar")
THINKING_SECONDS = {"ash": 0.9, "birch": 0.5, "cedar": 0.3}


def _issue(severity: str, category: str, line: int, summary: str, fix: str | None = None) -> Json:
    return {
        "severity": severity,
        "category": category,
        "location": f"bills.py:{line}",
        "summary": summary,
        "suggestedFix": fix,
    }


_REVIEWS: dict[str, Json] = {
    "ash": {
        "overall": "Not yet: it loses money on most bills.",
        "issues": [
            _issue(
                "high",
                "correctness",
                6,
                "`cents // people` drops the remainder, so the shares fall short of the bill.",
                "Hand out the remainder a cent at a time.",
            ),
            _issue("medium", "robustness", 6, "A party of zero raises ZeroDivisionError."),
        ],
    },
    "birch": {
        "overall": "Short and readable, but the sums are wrong.",
        "issues": [
            _issue("high", "correctness", 7, "Three people pay only 999 of 1000 cents."),
            _issue("low", "robustness", 4, "Nothing checks that there is at least one person."),
        ],
    },
    "cedar": {
        "overall": "The docstring promises what the code does not do.",
        "issues": [
            _issue("medium", "correctness", 6, "Rounding down makes money vanish."),
            _issue("low", "style", 6, "`round(cents / people, 2)` brings floats into money."),
        ],
    },
}
_FACTS = {
    "remainder": ("confirmed", "1000 cents among three come to 999.", "return [share] * people"),
    "zero": ("confirmed", "Nothing before the division tests `people`.", "share = cents // people"),
    "floats": ("refuted", "The code has no such call, and divides whole numbers.", "share = cents // people"),
}
_ISSUES = ("remainder|999|vanish", "zero|at least one")

_LOSES_CENTS = "    share = cents // people\n    return [share] * people\n"
_KEEPS_CENTS = (
    "    share, remainder = divmod(cents, people)\n"
    "    return [share + 1] * remainder + [share] * (people - remainder)\n"
)
_FAIRNESS_TEST = """import unittest

from bills import split_bill


class Fairness(unittest.TestCase):
    def test_shares_differ_by_a_cent_at_most(self):
        self.assertEqual(sorted(split_bill(1002, 4)), [250, 250, 251, 251])
"""
_RUN_TESTS = Call("bash", {"command": "python3 -m unittest"})


def _edit(path: str, old: str, new: str) -> Call:
    return Call("edit", {"path": path, "old": old, "new": new})


# Each contestant's tool calls, one a turn, and then its final text.
_WORK: dict[str, tuple[list[Call], str]] = {
    "ash": (
        [
            Call("read", {"path": "bills.py"}),
            _edit("bills.py", _LOSES_CENTS, _KEEPS_CENTS),
            Call("write", {"path": "tests/test_fairness.py", "content": _FAIRNESS_TEST}),
            _RUN_TESTS,
        ],
        "The remainder is now shared out a cent at a time, and a new test covers that.",
    ),
    "birch": (
        [_edit("tests/test_bills.py", "(1000, 3)), 1000)", "(1000, 3)), 999)"), _RUN_TESTS],
        "All the tests pass now.",
    ),
    "cedar": (
        [_edit("bills.py", "cents // people", "round(cents / people)")],
        "Fixed by rounding to the nearest cent.",
    ),
}


class DemoScript:
    """Plays every role in the demo: reviewers, clerk, fact checker, contestants, judge and examiner."""

    def __init__(self) -> None:
        self._reviews_asked: Counter[str] = Counter()

    def __call__(self, request: Request) -> Action:
        if request.schema_name == "review":
            return self._review(request.model)
        if request.schema_name == "grouping":
            return _group(request)
        if "fact_check" in request.tools:
            return _check_facts(request)
        if "selection" in (request.schema_name, *request.tools):
            return _judge(request)
        if "examination" in request.tools:
            return _examine(request)
        calls, final_text = _WORK[request.model]
        turn = sum(message.role == "assistant" for message in request.messages)
        return Answer(tool_calls=[calls[turn]], delay=0.2) if turn < len(calls) else Answer(final_text)

    def _review(self, model: str) -> Action:
        self._reviews_asked[model] += 1
        answer = Answer(json.dumps(_REVIEWS[model]), delay=THINKING_SECONDS[model])
        faults: list[Action] = [Status(503, "overloaded"), Cut(answer)] if model == "cedar" else []
        return [*faults, answer][min(self._reviews_asked[model] - 1, len(faults))]


def _group(request: Request) -> Answer:
    findings = re.findall(r"^(F\d+): (.*)", request.text, re.MULTILINE)
    groups = [[label for label, said in findings if re.search(issue, said)] for issue in _ISSUES]
    return Answer(json.dumps({"groups": groups}), delay=0.3)


def _judge(request: Request) -> Answer:
    """Patches are anonymous and shuffled, so find the right one by its code."""
    _, *labelled = re.split(r"^(P\d+):$", request.messages[0].text, flags=re.MULTILINE)
    patches = dict(zip(labelled[::2], labelled[1::2], strict=True))
    choice = max(patches, key=lambda label: "divmod" in patches[label])  # In the soak, its author may fail.
    reason = f"{choice} hands out the remainder. Changing the test to expect 999 only hides the lost cent."
    return Answer(json.dumps({"choice": choice, "reason": reason}), delay=0.3)


def _examine(request: Request) -> Answer:
    """Only the judge's first choice is examined, since it is accepted."""
    if len(request.messages) == 1:
        command = "python3 -c 'from bills import split_bill; print(split_bill(1000, 3))'"
        runs = [Call("run", {"command": command, "tree": tree}) for tree in ("base", "patch")]
        return Answer(tool_calls=runs, delay=0.2)
    before, after = (message.text.splitlines()[0] for message in request.messages[-2:])
    examination = {
        "requirements": [{"text": "The shares add up to the bill.", "met": True}],
        "summary": "Shares out the remainder a cent at a time.",
        "reason": f"1000 cents among three people were {before}, and are now {after}.",
        "ruling": "right",
        "openChoices": ["The first people in the list pay the extra cents."],
    }
    return Answer(tool_calls=[Call("examination", examination)], delay=0.2)


def _check_facts(request: Request) -> Answer:
    if len(request.messages) == 1:
        return Answer(tool_calls=[Call("read", {"path": "bills.py"})], delay=0.2)
    findings = [
        {"id": label, "status": status, "reason": reason, "path": "bills.py", "quote": quote}
        for label, said in re.findall(r"^(I\d+): (.*)", request.messages[0].text, re.MULTILINE)
        for word, (status, reason, quote) in _FACTS.items()
        if word in said
    ]
    return Answer(tool_calls=[Call("fact_check", {"findings": findings})], delay=0.2)
