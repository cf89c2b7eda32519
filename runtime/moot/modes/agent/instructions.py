"""The single agent's system prompt: its specialist, its effort, and what it may do."""

import re
from typing import NamedTuple

from moot_actors.agent.builtin import INSTRUCTIONS
from moot_actors.agent.results import Specialist
from moot_actors.calls.model import Effort
from moot_sandbox.confinement.policy import Isolation


class _Specialty(NamedTuple):
    keywords: str
    brief: str


# A tie goes to the earlier one.
_SPECIALISTS: dict[Specialist, _Specialty] = {
    "security": _Specialty(
        r"security|(?:in)?secure|vulnerab\w+|exploit\w*|sql injection|xss|csrf|ssrf|cve|owasp",
        "Trace untrusted input to where it is used. Rank each weakness by what an attacker gains from it.",
    ),
    "performance": _Specialty(
        r"performance|slow\w*|latency|throughput|bottlenecks?|profiling|optimi[sz]\w+|speed up",
        "Measure before and after each change, fix the largest cost first, and report the figures.",
    ),
    "debug": _Specialty(
        r"debug\w*|crash\w*|traceback|stack ?trace|segfault\w*|root cause|regression",
        "Reproduce the bug first, and find its cause before you change code. Keep a test that shows it.",
    ),
    "architect": _Specialty(
        r"architect\w*|re-?design\w*|system design|coupling|modulari\w+|trade-?offs?",
        "Map the parts and their dependencies first. Compare options, and prefer the simplest good one.",
    ),
    "devops": _Specialty(
        r"devops|docker\w*|kubernetes|k8s|helm|terraform|ci|deploy\w*|github actions",
        "Keep builds and releases repeatable, keep secrets out of files, and say how to roll a change back.",
    ),
    "test": _Specialty(
        r"(?:write|add|unit|integration|e2e) tests?|test cases?|coverage|flaky",
        "Test behaviour and its edge cases in the project's own style, and see that each new test can fail.",
    ),
}

_EFFORTS: dict[Effort, str] = {
    "fast": "Be quick: read only what the task needs, and run only the nearest check.",
    "balanced": "Take ordinary care: read the code that you change, and run its tests.",
    "deep": "Be thorough: read the callers too, think through edge cases, and run the wider tests.",
    "max": "Spare no effort: weigh other approaches, run every check, and review your own change critically.",
}

_ENSEMBLES = (
    "For a review, a design choice or a risky change, gather the evidence and then call council early, while "
    "its answer can still shape the work. When the user asks for a council or an arena, call that tool: "
    "task_parallel is no substitute, and is refused until you have. Report what they found without "
    "overstating it. Moot's config and .git are protected: if they should change, ask the user to do it."
)


def choose_specialist(text: str) -> tuple[Specialist, str] | None:
    """Return the specialist with the most keywords in the text, and the first keyword found."""
    found = {
        name: re.findall(rf"\b(?:{specialty.keywords})\b", text.lower())
        for name, specialty in _SPECIALISTS.items()
    }
    best = max(found, key=lambda name: len(set(found[name])))
    return (best, found[best][0]) if found[best] else None


def specialist_brief(specialist: Specialist) -> str:
    return _SPECIALISTS[specialist].brief


def working_style(specialist: Specialist | None, effort: Effort | None) -> list[str]:
    """Return the instructions for the specialist and the effort. Agent programs get these too."""
    role = [f"Work as the {specialist} specialist. {specialist_brief(specialist)}"] if specialist else []
    return [*role, _EFFORTS[effort]] if effort else role


def system_prompt(specialist: Specialist | None, effort: Effort | None, isolation: Isolation) -> str:
    paragraphs = [INSTRUCTIONS, _ENSEMBLES, *working_style(specialist, effort)]
    if isolation.mode == "read-only":
        paragraphs.append("The workspace is read-only: describe the changes that you would make.")
    if isolation.mode != "full-access" and not isolation.network:
        paragraphs.append("Commands have no network.")
    return "\n\n".join(paragraphs)
