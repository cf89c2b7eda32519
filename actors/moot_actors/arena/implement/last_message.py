"""What a contestant's last message means: it declines the task, or it warns of something in its patch."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from moot_actors.arena.implement.jobs import Work
from moot_actors.calls.replies import clip

MAX_QUESTION_CHARS = 1_500
MAX_WARNING_CHARS = 400
MAX_WARNINGS = 5

# Models dress a marker up as Markdown: "**QUESTION:**", "## Already done:".
_DECLINES = re.compile(
    r"[\s#>*_`]*(?:(?P<asks>QUESTIONS?)|ALREADY[ _]DONE)[*_`]*:[*_]*(?P<text>.*)",
    re.I | re.S,
)
_LIST_MARK = re.compile(r"^(?:[-*+•>#]+|\d+[.)])\s+")
_LABEL = re.compile(
    r"\W*(?:warnings?|caveats?|limitations?|known (?:issues?|limitations?)|not done|questions?)"
    r"[*_]*(?::[*_]*\s*|$)",
    re.I,
)
_NOTHING = re.compile(r"\W*(none|nothing|n/a)\W*", re.I)
_CODE_BLOCK = re.compile(r"^ *```.*?(?:^ *```|\Z)", re.M | re.S)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z`])")
_CAVEAT = re.compile(
    r"""
      (?:\bnot|n't|\bnever|\bunable\ to|\bcannot)\ (?:(?:yet|been|be|able\ to|actually|fully|get\ to)\ )*
        (?:run|ran|executed?|test(?:ed)?|verif(?:y|ied)|confirm(?:ed)?|checked|reproduced?|compiled?|built
          |implement(?:ed)?|finish(?:ed)?|sure|certain)\b
    | \b(?:I|we)\ (?:could\ not|couldn't|was\ unable|were\ unable|wasn't\ able|was\ not\ able
        |assumed?|guessed|skipped|had\ to|disabled|hard-?coded)\b
    | \b(?:untested|unverified|workaround|breaking\ change|be\ aware|be\ careful|double-check)\b
    | \bstill\ (?:fails?|failing|broken|needs?)\b
    | \b(?:may|might|could|will)\ break\b
    | \byou(?:'ll|\ will|\ may|\ might)?\ (?:need\ to|should|must)\b
    """,
    re.I | re.X,
)


@dataclass(frozen=True)
class Decline:
    kind: Literal["question", "already_done"]
    text: str


def decline_in(work: Work) -> Decline | None:
    """Return why a contestant finished without a patch, if its last message says so."""
    if work.status != "ok" or (work.patch and work.patch.files):
        return None
    if not (found := _DECLINES.match(work.summary or "")):
        return None
    text = clip(found["text"].strip(), MAX_QUESTION_CHARS)
    if found["asks"]:
        return Decline("question", text) if text else None
    return Decline("already_done", text)


def questions_in(works: Iterable[Work]) -> list[str]:
    declines = filter(None, map(decline_in, works))
    return list(dict.fromkeys(decline.text for decline in declines if decline.kind == "question"))


def warnings_in(message: str) -> list[str]:
    """Return what the message labels as a warning, and then the other sentences that read like one."""
    labelled: list[str] = []
    unlabelled: list[str] = []
    is_under_label = False
    for paragraph_line in _CODE_BLOCK.sub("", message.replace("\u2019", "'")).splitlines():
        if not (line := paragraph_line.strip()):
            continue
        text = _LIST_MARK.sub("", line)
        if label := _LABEL.match(text):
            rest = text[label.end() :]
            is_under_label = not rest
            labelled.append(rest)
        elif is_under_label and not line.startswith("#") and not text.rstrip("*").endswith(":"):
            labelled.append(text)
            is_under_label = text != line  # A list continues, and a paragraph ends.
        else:
            is_under_label = False
            unlabelled += filter(_CAVEAT.search, _SENTENCE_END.split(text))
    found = [clip(text, MAX_WARNING_CHARS) for text in labelled + unlabelled if text]
    return list(dict.fromkeys(text for text in found if not _NOTHING.fullmatch(text)))[:MAX_WARNINGS]
