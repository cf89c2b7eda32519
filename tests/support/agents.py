"""Scripted tool calls, and a way to put the built-in agent to work on them."""

import json
from itertools import count
from pathlib import Path
from types import SimpleNamespace

from moot_actors.agent.assignment import Assignment
from moot_actors.calls.model import Reply, ToolCall, ToolResult
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.journal import Step
from support.models import make_member, make_run

_ids = count()


def call(name, **arguments):
    return raw_call(name, json.dumps(arguments))


def raw_call(name, arguments):
    return Reply("", (ToolCall(f"call-{next(_ids)}", name, arguments),))


def together(*replies):
    return Reply("", tuple(call for reply in replies for call in reply.tool_calls))


def results(model):
    """The tool results in the model's last request."""
    return [message for message in model.requests[-1].messages if isinstance(message, ToolResult)]


def assign(model, sandbox=None, prompt="Fix the bug.", events=None, **facts):
    return Assignment(
        prompt=prompt,
        member=make_member(model, **facts),
        step=Step(model.id, "implement"),
        sandbox=sandbox or SimpleNamespace(cwd=Path.home()),
        deadline=Deadline(600_000),
        run=make_run(events=events),
    )
