"""Let a council's members read and search the reviewed tree before they answer."""

from dataclasses import dataclass
from typing import Any

from moot_actors.agent.browsing import Browser
from moot_actors.agent.inquiry import FEWEST_STEPS, MAX_STEPS, Inquiry
from moot_actors.calls.budget import NO_ROOM, Headroom
from moot_actors.calls.call import Outcome
from moot_actors.calls.context import RunContext
from moot_actors.calls.panel import Question
from moot_sandbox.git.reading import CodeTree


@dataclass(frozen=True)
class Exploration:
    tree: CodeTree
    headroom: Headroom
    sharers: int
    """How many may be exploring at once."""

    async def __call__(self, run: RunContext, question: Question[Any]) -> Outcome[Any] | None:
        seat = question.seat
        if question.prompt.name != "review":
            return None
        steps = self.headroom.calls(seat.member, MAX_STEPS, self.sharers)
        if steps < FEWEST_STEPS or seat.member.command:
            run.note(f"{seat.id} could not explore: {'it is a program' if seat.member.command else NO_ROOM}.")
            return None
        inquiry = Inquiry(
            run=run,
            seat=seat,
            step=question.step,
            prompt=question.prompt,
            browser=Browser({"": self.tree}),
            headroom=self.headroom,
            max_steps=steps,
        )
        return await inquiry.answer(question.deadline)
