"""Recognise a task in a list that was reordered or edited, and in the commit that it landed as."""

import hashlib
from collections.abc import Mapping, Sequence

from moot.reports.text import one_line
from moot.requests.campaign import CampaignTask

ANSWER_LEAD = "\n\nThe task's author has added this, which settles any earlier question:\n"
# Release 0.1.0 wrote no key into a commit, but the subject was the task's title, cut to this length.
_OLD_SUBJECT_LENGTH = 72

Key = tuple[str, str]
"""One way to recognise a task: a kind, and a value."""
_KINDS_OF_KEYS = ("whole", "text", "title", "id", "subject")
_KINDS_IN_A_TRAILER = ("title", "whole", "id")
_ISSUE = "issue"


def asks_the_same(one: CampaignTask, other: CampaignTask) -> bool:
    return one.model_dump(exclude={"id", "after"}) == other.model_dump(exclude={"id", "after"})


def keeping_answers(known: CampaignTask, listed: CampaignTask) -> CampaignTask:
    """An answer that was given on the page is not in the task file. It stays until the task is reworded."""
    asked, has_answer, _ = known.task.partition(ANSWER_LEAD)
    is_same = has_answer and asked == listed.task.rstrip()
    return listed.model_copy(update={"task": known.task}) if is_same else listed


def trailer_key(task: CampaignTask) -> str:
    """Return what a commit carries, so that its task is recognised with no stored run."""
    keys = dict(keys_of(task))
    return "-".join(keys[kind] for kind in _KINDS_IN_A_TRAILER if kind in keys)


def keys_of(task: CampaignTask) -> list[Key]:
    keys = [
        ("whole", _digest(f"{task.task}\0{task.context}")),
        ("text", _digest(task.task)),
        ("title", _digest(task.first_line)),
    ]
    # A plain number is only a place in the list, which another task may take.
    if task.issue or (task.id and not task.id.rstrip("+").isdigit()):
        keys.append(("id", f"{_ISSUE}{task.issue}" if task.issue else _digest(task.id or "")))
    return keys


def keys_of_commit(key: str | None, subject: str) -> list[Key]:
    if key is None:
        return [("subject", subject)]
    return list(zip(_KINDS_IN_A_TRAILER, key.split("-"), strict=False))


def match_tasks(tasks: Sequence[CampaignTask], known: Mapping[int, Sequence[Key]]) -> dict[int, int]:
    """Return the known task that each of `tasks` is, by its place. Closer matches are made first."""
    keys = [
        {**dict(keys_of(task)), "subject": one_line(task.first_line, _OLD_SUBJECT_LENGTH)} for task in tasks
    ]
    found: dict[int, int] = {}
    for kind in _KINDS_OF_KEYS:
        taken = set(found.values())
        unmatched: dict[str, list[int]] = {}
        for number, own in known.items():
            if number not in taken and (value := dict(own).get(kind)):
                unmatched.setdefault(value, []).append(number)
        for place, own_keys in enumerate(keys):
            candidates = [] if place in found else unmatched.get(own_keys.get(kind, ""), [])
            for number in candidates:
                if not _are_told_apart(kind, own_keys.get("id"), dict(known[number]).get("id")):
                    found[place] = number
                    candidates.remove(number)
                    break
    return found


def _are_told_apart(likeness: str, id: str | None, other_id: str | None) -> bool:
    """Two issues are never one task, and tasks with different ids are one only if their text is the same."""
    if not (id and other_id) or id == other_id:
        return False
    return likeness == "title" or (id.startswith(_ISSUE) and other_id.startswith(_ISSUE))


def _digest(text: str) -> str:
    return hashlib.sha256(" ".join(text.casefold().split()).encode()).hexdigest()[:12]
