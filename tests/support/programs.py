"""Small programs that stand in for agents, and the two ways to put one to work."""

import os
import textwrap

from moot_actors.agent.assignment import Assignment
from moot_actors.calls.model import ModelRequest, UserMessage
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.journal import Step
from support.models import make_member, make_run


def write_program(path, source, interpreter="/bin/sh"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{interpreter}\n{textwrap.dedent(source)}")
    path.chmod(0o755)
    return path


def environ_with(**variables):
    return {**os.environ, **variables}


async def ask(program, text="Is it safe?", **request):
    """As a council member."""
    request = ModelRequest(system="Review.", messages=(UserMessage(text),), max_output_tokens=100, **request)
    return await program.generate(request, lambda piece: None)


def assign(program, sandbox, prompt="Fix it.", run=None):
    """The assignment for `program.work`, as a contestant."""
    return Assignment(
        prompt=prompt,
        member=make_member(program),
        step=Step(program.id, "implement"),
        sandbox=sandbox,
        deadline=Deadline(600_000),
        run=run or make_run(),
    )
