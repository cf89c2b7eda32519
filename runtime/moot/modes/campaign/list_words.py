"""What the words and marks in a Markdown task list say about a heading or an item."""

import re
from typing import Literal

from moot.modes.campaign.outline import Block, LineError

Meaning = Literal["done", "dropped", "notes", "criteria", "tasks", "work"]
"""`tasks` says outright where the tasks are, and `work` is another usual name for a group of them."""


def _any_of(phrases: str) -> str:
    """Join patterns that are separated by commas."""
    return "(?:" + "|".join(phrase.strip() for phrase in phrases.split(",")) + ")"


_OUT_OF_SCOPE = _any_of(
    """out of scope, not in scope, non goals?, (wont|will not) (do|fix), wontfix, not (now|planned|doing),
    not (for|in|part of) this (sprint|release|milestone|pr|round|batch), not going to do"""
)
_DONE = _any_of("done, completed?, finished, shipped, merged, fixed, resolved, closed, archived?")
_DONE_WHEN = _any_of(
    r"tasks, items, work, so far, already, today, yesterday, (this|last) \w+, (in|on|since) .+, v?[\d ]+"
)
_DROPPED = _any_of(
    """(please )?(do not|dont)( (do|touch|change|start|implement))?( (these|this|yet|now|the following))*,
    donts, not (yet|to do|included|for now), never, cancell?ed, dropped, rejected, abandoned, skip(ped)?,
    ignored?, excluded, exclusions, deferred, postponed, parked, parking lot, on hold, blocked, icebox,
    (future )?ideas, future( work)?, someday( maybe)?, maybe( later)?"""
)
_CRITERIA = _any_of(
    """acceptance( criteria)?, definition of done, done when, ((pr|review|submission) )?checklist,
    before (submitting|merging), code of conduct, prerequisites, is there an existing issue for this"""
)
_KIND_OF_NOTES = _any_of(
    """general, ground, house, coding, code, additional, other, implementation, technical, open, important,
    relevant, related, affected, useful, known"""
)
_NOTES = _any_of(
    """notes?, nb, rules, constraints, guidelines, conventions, style, context, background, overview, summary,
    about, intro(duction)?, description, details, motivation, why, problem, references?, links, resources,
    files?, assumptions, questions, risks, caveats, hints, tips, examples?, glossary, legend, environment,
    versions?, screenshots, information, attendees, decisions, see also, related( issues)?,
    (please |things to )?(keep in mind|remember|note), (table of )?contents, (steps |how )?to reproduce,
    describe the bug, what happened, (expected|actual|current) (behaviou?r|results?), how to test,
    alternatives( considered)?"""
)
_WORK = _any_of(
    r"""(up )?next( steps| up| week)?, now, later, today, tonight, this week, backlog, in progress, doing,
    bugs, features, fixes, chores, docs, tests, (must|should|nice to) have, (high|medium|low) priority, p\d"""
)
# Each must match a whole heading, so that "Notes API" is an ordinary topic.
_SECTION_NAMES: dict[Meaning, str] = {
    "done": f"(already |recently )?{_DONE}( {_DONE_WHEN})?",
    "dropped": f"{_OUT_OF_SCOPE}|{_DROPPED}",
    "criteria": _CRITERIA,
    "notes": rf"({_KIND_OF_NOTES} )?{_NOTES}( to (change|touch|edit)| for (all|every|each) \w+)?",
    "tasks": "(the |open )?(tasks?( list)?|to ?dos?( list)?|(action|work) items|actions)",
    "work": _WORK,
}
# No list of names is complete. With one of these words, an unknown name may mean anything but "do these".
_DOUBTFUL_WORDS = _any_of(
    """not, no, never, dont, wont, avoid, without, leave, skip, ignore, except, wait(ing)?, hold, maybe, done,
    completed?, finished, already, previous(ly)?, old, obsolete, review, remember, mind, goals?, requirements,
    rules, notes$, notes (on|about|from|for), scope"""
)
_DONE_MARK = re.compile(
    r"^(?:[✅✓✔]|\[(?i:done)\]|(?i:done):|DONE\b)|(?:[✅✓✔]\ufe0f?|[(\[](?i:done|completed)[)\]]|"
    r"\s[-–—]\s(?i:done)|\sDONE)[.!]?$"
)
_DROPPED_WORDS = r"out of scope|won['’]?t (?:do|fix)|wontfix|not now|cancell?ed|dropped|deferred|on hold|skip"
_DROPPED_MARK = re.compile(
    rf"^(?:\[(?:{_DROPPED_WORDS})\]|(?:{_DROPPED_WORDS}):)|(?:[(\[]|\s[-–—]\s)(?:{_DROPPED_WORDS})[)\]]?\.?$",
    re.IGNORECASE,
)
_STRUCK = re.compile(r"[*_]*(?:~~.+?~~|~[^~\s/][^~]*~|<(del|s|strike)>.+?</\1>)[*_]*(?P<rest>.*)", re.DOTALL)
_TICKS = ("x", "X", "✓", "✔", "✅", "☑", "☒")

_VERBS = frozenset(
    """add adjust allow avoid bump change check clean convert correct create delete deprecate disable drop
    enable ensure expose extend extract fix handle hide implement improve include introduce make migrate move
    optimise optimize parse prevent reduce refactor refuse reject remove rename replace return rewrite round
    show simplify speed split stop switch update upgrade use validate write""".split()  # noqa: SIM905
)
# These are nouns in "Build system" and "Test suite".
_VERBS_OR_NOUNS = frozenset(
    """build cache document export import limit log merge port retry set sort support
    test""".split()  # noqa: SIM905
)
_FILE_NAME = re.compile(
    r"[`\[]?(?:[\w.*@-]*/[\w./*@{},-]*|[\w*-]*(?:\.[\w-]+)*\.[a-zA-Z]\w{0,5}|Makefile|Dockerfile)(?::\d+)?"
    r"[`\]]?(?:$|[(:,]| \(| [-–—] )"
)


def meaning(block: Block) -> Meaning | None:
    """Raises `LineError` for a mark that people use for different things."""
    if block.box:
        if block.box[0] in _TICKS:
            return "done"
        if block.box == "-":
            return "dropped"
        raise LineError(
            block.line, f"has the unknown mark [{block.box}]. Use [ ] to do it, and [x] or [-] to skip it."
        )
    title = block.title.strip("*_ ")
    if struck := _STRUCK.match(block.title):
        # A remark may follow. Anything else may be a new task that replaces the old one.
        if not re.match(r"\W*$|\s*[(\[:,–—-]", struck["rest"]):
            raise LineError(block.line, "is partly struck out. Strike out all of it, or delete that part.")
        return "dropped"
    if title.startswith("~~"):  # The strikethrough continues on the next line.
        return "dropped"
    if _DONE_MARK.search(title):
        return "done" if block.kind == "item" else _section_meaning(title) or "done"
    if _DROPPED_MARK.search(title):
        return "dropped"
    if block.box is not None:
        return None
    if block.kind == "item" and title.startswith(("❌", "✗", "✘", "🚫")):
        raise LineError(block.line, f"has the unknown mark {title[0]}. Remove it, or strike the item out.")
    if block.kind == "item" and not block.children:
        return "notes" if re.match(r"(?:note|nb)\W*:", title, re.IGNORECASE) else None
    return _section_meaning(title)


def _section_meaning(title: str) -> Meaning | None:
    name = _plain_words(re.sub(r"\([^()]*\)", "", title))
    for found, pattern in _SECTION_NAMES.items():
        if re.fullmatch(pattern, name):
            return found
    if is_instruction(title):
        return None
    if re.search(rf"\b(?:{_OUT_OF_SCOPE})\b", _plain_words(title)):
        return "dropped"
    return "done" if re.search(r"\balready (?:done|completed|fixed)$", name) else None


def may_not_be_work(title: str) -> bool:
    """Tell whether the name of a list leaves a doubt that its items are to be done."""
    return re.search(rf"\b{_DOUBTFUL_WORDS}\b", _plain_words(title)) is not None


def is_instruction(title: str) -> bool:
    """Tell whether it reads like "Add a tip", and not like the name of a topic."""
    words = _plain_words(title).split()
    return (len(words) >= 2 and words[0] in _VERBS) or (len(words) >= 3 and words[0] in _VERBS_OR_NOUNS)


def is_numbered_task(title: str) -> bool:
    return re.match(r"(?:task|issue|ticket) \d", _plain_words(title)) is not None


def names_a_file(title: str) -> bool:
    return bool(_FILE_NAME.match(title) or re.match(r"\W*files?\W*:", title, re.IGNORECASE))


def _plain_words(title: str) -> str:
    """Return it in lower case, without punctuation, emoji or a leading number."""
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"['’]", "", title[:300].lower())))
    return re.sub(r"^(?:\d+ )+", "", words)
