"""The scripted provider in a process of its own, so that its CPU is counted for no one."""

import json
import random
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from moot.scripted.script import Action, Answer, Cut, Json, Request, Reset, Stall, Status
from moot.scripted.server import ScriptedProvider

Behaviour = Literal["instant", "long-tail", "faulty", "faulty-silent"]
"""The last two differ in how a stall begins: after half of the answer, or with no output at all."""

MODELS = ("alder", "birch", "cedar")
PERCENT = {"503": 10, "429": 5, "reset": 5, "cut": 4, "chatter": 3, "stall": 3, "answer": 70}
SEED = 1
LONG_TAIL = (0.8, 0.8)
"""The median seconds to first output, and the deviation of their logarithm."""

_PLACES = ("store.py:41", "store.py:88", "session.py:17", "export.py:120", "cache.py:9")
_DEFECTS = (
    "builds its SQL query from the customer's name without escaping, so it is open to injection",
    "reads the balance and writes it back outside the lock, so two requests can lose an update",
    "compares the session token with ==, which leaks its prefix through timing",
    "never closes the export file when the encoder raises, so descriptors run out",
    "keeps every entry in the cache for ever, so memory grows with each new key",
)


def question(number: int) -> str:
    """Its number is in every prompt that follows from it, which is what seeds the faults."""
    return f"Is change {number} safe to merge?"


@dataclass
class Provider:
    url: str
    served: Counter[str] = field(default_factory=Counter)
    """How often each key of `PERCENT` was served. It is filled in when the provider ends."""


@contextmanager
def serving(behaviour: Behaviour) -> Iterator[Provider]:
    command = [sys.executable, "-m", __name__, behaviour]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        provider = Provider(process.stdout.readline().strip())
        yield provider
        provider.served.update(json.loads(process.communicate()[0]))


class _Script:
    def __init__(self, behaviour: str) -> None:
        self.served: Counter[str] = Counter()
        self._behaviour = behaviour
        self._tries: Counter[str] = Counter()

    def __call__(self, request: Request) -> Action:
        change = re.findall(r"[Cc]hange \d+", request.text)[0].lower()
        text = json.dumps(_reply(request, change))
        if self._behaviour == "instant":
            self.served["answer"] += 1
            return Answer(text)
        # Seeded by call and try, so the order in which requests arrive changes nothing.
        call = f"{change} {request.model} {request.schema_name}"
        self._tries[call] += 1
        dice = random.Random(f"{SEED} {call} {self._tries[call]}")
        if self._behaviour == "long-tail":
            self.served["answer"] += 1
            return Answer(text, delay=LONG_TAIL[0] * dice.lognormvariate(0, LONG_TAIL[1]))
        (fate,) = dice.choices(list(PERCENT), list(PERCENT.values()))
        self.served[fate] += 1
        answer = Answer(text, delay=dice.uniform(0.05, 0.25))
        actions: dict[str, Action] = {
            "503": Status(503),
            "429": Status(429, headers={"retry-after": "1"}),
            "reset": Reset(),
            "cut": Cut(answer),
            "chatter": Answer("Happy to help! Shall I begin with the first file?", delay=answer.delay),
            "stall": Stall(None if self._behaviour == "faulty-silent" else answer, interval=0.25),
            "answer": answer,
        }
        return actions[fate]


def _reply(request: Request, change: str) -> Json:
    """Each member raises three of five defects in its own words, so every council needs its clerk."""
    if request.schema_name == "grouping":
        labels = re.findall(r"^(F\d+): .*?(\w+\.py:\d+)", request.text, re.MULTILINE)
        return {"groups": [[label for label, at in labels if at == place] for place in _PLACES]}
    first = MODELS.index(request.model)
    subject = ("This code", "The new function", "As written, the patch")[first]
    issues = [
        {
            "severity": "high",
            "category": "correctness",
            "summary": f"{subject} in {change} {_DEFECTS[index]}.",
            "location": _PLACES[index],
            "suggestedFix": "Fix it, and add a test that shows it.",
        }
        for index in range(first, first + 3)
    ]
    if "quality_rating" in request.text:  # star-chamber's names for the same things
        renamed = [
            {"description": i.pop("summary"), "suggestion": i.pop("suggestedFix"), **i} for i in issues
        ]
        return {"quality_rating": "fair", "issues": renamed}
    return {"overall": "Not yet: it has three defects.", "issues": issues}


if __name__ == "__main__":
    script = _Script(sys.argv[1])
    with ScriptedProvider(script, record=False) as server:
        print(server.base_url(), flush=True)
        sys.stdin.read()
    print(json.dumps(script.served))
