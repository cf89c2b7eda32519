"""The blind judge of patches that the checks could not tell apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import trio

from moot_actors.arena.results import Judge
from moot_actors.calls.blinding import Blinder
from moot_actors.calls.budget import Headroom
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Seat
from moot_actors.calls.panel import open_panel
from moot_actors.calls.prompts import Prompt, fenced, with_context
from moot_records import Record
from moot_sandbox.secrets.diffs import hide_diff

_INSTRUCTIONS = (
    "You judge patches for one task. All of them pass the project's checks. Name the one that does the task "
    "most correctly and completely and is the easiest to maintain, or null if none is clearly better. Judge "
    "the code, not its length or what its comments claim."
)


class Preference(Record):
    best: str | None
    """A patch's label, such as D1."""


@dataclass(frozen=True)
class PatchJudge:
    run: RunContext
    seat: Seat
    blinder: Blinder
    headroom: Headroom
    task: str
    context: str

    async def choose(self, diffs: Mapping[str, str]) -> tuple[Judge, str | None]:
        """The author whose patch is preferred in both orders. A choice that follows the order is none."""
        diffs = {
            author: await trio.to_thread.run_sync(hide_diff, self.run.secrets, diff)
            for author, diff in diffs.items()
        }
        order = self.run.random("patch judge").sample(sorted(diffs), len(diffs))
        orders = [order, order[::-1]]
        prompts = [self._prompt([diffs[author] for author in authors]) for authors in orders]
        if problem := self.run.prompts.problem(prompts[0].size, [self.seat.member]):
            return Judge(status="skipped", error=problem), None
        if not self.headroom.take(self.seat.member, [prompt.size for prompt in prompts]):
            return Judge(status="skipped", error="modes.budget.maxEstimatedUsd leaves no room for it"), None
        choices: set[str | None] = set()
        async with open_panel(self.run) as panel:
            for number, (authors, prompt) in enumerate(zip(orders, prompts, strict=True)):
                outcome = await panel.ask_one(self.seat, "judge", prompt, number)
                if outcome.value is None:
                    return Judge(status="failed", member=self.seat.id, error=outcome.error), None
                by_label = dict(zip(_labels(len(authors)), authors, strict=True))
                choices.add(by_label.get(outcome.value.best or ""))
        return Judge(status="ok", member=self.seat.id), choices.pop() if len(choices) == 1 else None

    def _prompt(self, diffs: Sequence[str]) -> Prompt[Preference]:
        labels = _labels(len(diffs))

        def check(preference: Preference) -> None:
            if preference.best not in (*labels, None):
                raise ValueError(f"it names {preference.best}, which is not one of {', '.join(labels)}")

        patches = (fenced(label, self.blinder.hide(diff)) for label, diff in zip(labels, diffs, strict=True))
        return Prompt(
            name="preference",
            reply=Preference,
            instructions=_INSTRUCTIONS,
            text="\n\n".join([with_context("Task", self.task, self.context), *patches]),
            check=check,
            generations=1,
        )


def _labels(count: int) -> list[str]:
    return [f"D{number}" for number in range(1, count + 1)]
