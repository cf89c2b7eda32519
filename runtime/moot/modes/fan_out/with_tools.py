"""A fan-out whose members may call the caller's tools before they answer."""

from typing import Any

from pydantic import BaseModel

from moot.modes.extending.toolbox import Toolbox, own_answer
from moot.runs.job import Job
from moot_actors.agent.inquiry import Inquiry, inquiry_limits
from moot_actors.agent.role import Role
from moot_actors.calls.call import Outcome
from moot_actors.calls.panel import Explore, Question
from moot_actors.calls.prompts import Prompt


def exploring(job: Job[Any], prompt: Prompt[BaseModel]) -> Explore:
    """A member that cannot use the tools fails, since an answer without them would look like any other."""
    tools, answer = Toolbox(job, with_servers=False).tools, own_answer(prompt.reply)

    async def explore(question: Question[Any]) -> Outcome[Any]:
        limits = inquiry_limits(job.headroom, question.seat.member)
        inquiry = Inquiry(
            run=job.run,
            seat=question.seat,
            step=question.step,
            role=Role(prompt.instructions, tools, answer, limits),
            text=prompt.text,
            requires_tools=True,
        )
        return await inquiry.answer(question.deadline)

    return explore
