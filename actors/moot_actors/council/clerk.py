"""The clerk: a model that says which findings are one issue, and nothing else."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping

from moot_actors.calls.blinding import Blinder
from moot_actors.calls.prompts import Prompt, fenced, json_line
from moot_actors.council.issue_index import Wording
from moot_actors.council.results import Source
from moot_records import Record

_INSTRUCTIONS = (
    "You sort the findings of several reviewers into issues. Two findings are the same issue when one fix "
    "resolves both, however they are worded. Different problems at one place are different issues, and so "
    "is opposite advice. Give a group of ids for each issue that was raised more than once. Use each id at "
    "most once, and leave out findings that stand alone."
)


class Grouping(Record):
    groups: list[list[str]]


def needs_clerk(sources: Iterable[Source]) -> bool:
    """Not when under two members have findings, or all gave the same ones word for word."""
    by_member: dict[str, set[Wording]] = defaultdict(set)
    for source in sources:
        by_member[source.member].add(Wording.of(source))
    return len({frozenset(wordings) for wordings in by_member.values()}) > 1


class ClerkTask:
    """Wordings under labels that say nothing about their authors or their order."""

    def __init__(self, wordings: Mapping[Wording, Source], blinder: Blinder, shuffler: random.Random) -> None:
        shuffled = shuffler.sample(list(wordings), len(wordings))
        self._labelled = {f"F{number}": wording for number, wording in enumerate(shuffled, 1)}
        lines = []
        for label, wording in self._labelled.items():
            fields = {**wording._asdict(), "fix": wordings[wording].suggested_fix}
            lines.append(f"{label}: {json_line(**blinder.hide_values(fields))}")
        self.prompt = Prompt(
            name="grouping",
            reply=Grouping,
            instructions=_INSTRUCTIONS,
            text=fenced("FINDINGS", "\n".join(lines)),
            check=self._check,
            generations=1,
        )

    def groups(self, grouping: Grouping) -> list[list[Wording]]:
        return [[self._labelled[label] for label in group] for group in grouping.groups]

    def _check(self, grouping: Grouping) -> None:
        seen: set[str] = set()
        for label in (label for group in grouping.groups for label in group):
            if label not in self._labelled:
                raise ValueError(f"{label} is an unknown id")
            if label in seen:
                raise ValueError(f"{label} is repeated")
            seen.add(label)
