"""Let a council's members read and search the reviewed tree before they answer."""

from dataclasses import dataclass
from typing import Any

from moot_actors.agent.inquiry import MIN_STEPS_FOR_TOOLS, Inquiry, inquiry_limits
from moot_actors.agent.reading import tree_tools
from moot_actors.agent.role import Answer, Role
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
        limits = inquiry_limits(self.headroom, seat.member, sharers=self.sharers)
        if limits.max_steps < MIN_STEPS_FOR_TOOLS or seat.member.command:
            run.note(f"{seat.id} could not explore: {'it is a program' if seat.member.command else NO_ROOM}.")
            return None
        prompt = question.prompt
        role = Role(prompt.instructions, tree_tools({"": self.tree}), Answer.of(prompt), limits)
        inquiry = Inquiry(
            run=run, seat=seat, step=question.step, role=role, text=prompt.text, shared=prompt.shared
        )
        return await inquiry.answer(question.deadline)
