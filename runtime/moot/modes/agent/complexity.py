"""How demanding a task is."""

import re
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from moot_actors.agent.results import Complexity
from moot_actors.agent.tool import clip
from moot_actors.calls.call import structured_call
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Member, Seat, Timeout
from moot_actors.calls.prompts import Prompt, fenced
from moot_actors.kernel.journal import Step

LONG_CHARACTERS = 2_000
SHORT_CHARACTERS = 200
MANY_FILES = 4

_RATING_TIMEOUT = Timeout(15_000, "--complexity")
_BROAD = re.compile(
    r"\b(?:architect\w*|re-?design\w*|rewrit\w+|refactor\w*|migrat\w+|concurren\w+|deadlock\w*|distributed"
    r"|race conditions?|security audit|(?:whole|entire) (?:code ?base|project|repo\w*))\b",
    re.IGNORECASE,
)
_TRIVIAL = re.compile(
    r"^\s*(?:what|where|which|who|when|show|list|print|explain)\b|\b(?:typos?|spelling|rename|docstring)\b",
    re.IGNORECASE,
)
_FILE = re.compile(r"\w\w\.[a-z]{1,4}\b")


class Rating(BaseModel):
    complexity: Annotated[Complexity, BeforeValidator(lambda word: str(word).strip().lower())]


def guess_complexity(text: str) -> tuple[Complexity, str]:
    """Return a rating based on the task's wording, and the reason for it."""
    if broad := _BROAD.search(text):
        return "high", f'the task says "{broad[0]}"'
    if len(text) > LONG_CHARACTERS:
        return "high", f"the task is over {LONG_CHARACTERS:,} characters"
    if len({word.strip(".,;:") for word in text.split() if _FILE.search(word)}) >= MANY_FILES:
        return "high", f"the task names {MANY_FILES} files or more"
    if len(text) <= SHORT_CHARACTERS and _TRIVIAL.search(text):
        return "low", "the task is a short question or a small edit"
    return "medium", "the task looks neither trivial nor large"


async def rate_complexity(run: RunContext, text: str, small: Member | None) -> tuple[Complexity, str]:
    """Ask the small model for a rating. If there is none, or it does not answer, guess from the wording."""
    if small is None:
        return guess_complexity(text)
    prompt = Prompt(
        name="complexity",
        reply=Rating,
        instructions=(
            "Rate how demanding this programming task is; do not do it. low: a quick question or a small "
            "edit. medium: ordinary work in a few files. high: design, subtle reasoning or many files."
        ),
        text=fenced("TASK", clip(text, LONG_CHARACTERS)),
        generations=1,
    )
    outcome = await structured_call(
        run, Seat(small.id, small, _RATING_TIMEOUT), Step(small.id, "complexity"), prompt
    )
    if outcome.value:
        return outcome.value.complexity, f"{small.id} gave this rating"
    cause = f"no answer in {_RATING_TIMEOUT.ms // 1000} s" if outcome.status == "timeout" else outcome.error
    run.note(f"The complexity was guessed from the task's words, because {small.id} did not rate it: {cause}")
    return guess_complexity(text)
