"""In-memory models and a run with no limits, for testing actors under the virtual clock."""

import json
from contextlib import asynccontextmanager

import trio

from moot_actors.calls.context import CallPolicy, RunContext
from moot_actors.calls.members import Member, Seat, Timeout
from moot_actors.calls.model import Reply
from moot_actors.kernel.journal import MemoryJournal


class FakeModel:
    """Plays its steps in order, and repeats the last.

    A step is text, a dict (sent as JSON), a Reply, an exception to raise, or an async function of
    (request, on_output) that returns one of those. Keywords give the step for a schema of that name.
    """

    def __init__(self, id, *steps, delay=0, **by_schema):
        self.id = id
        self.steps = list(steps)
        self.delay = delay
        self.by_schema = by_schema
        self.requests = []

    async def generate(self, request, on_output):
        self.requests.append(request)
        await trio.sleep(self.delay)
        if request.schema and request.schema.name in self.by_schema:
            step = self.by_schema[request.schema.name]
        else:
            step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
        if callable(step):
            step = await step(request, on_output)
        if isinstance(step, Exception):
            raise step
        if isinstance(step, Reply):
            return step
        return Reply(step if isinstance(step, str) else json.dumps(step))

    def asked(self, schema):
        return [request for request in self.requests if request.schema and request.schema.name == schema]


async def hang(request, on_output):
    await trio.sleep_forever()


def text_of(request):
    return "\n".join([request.system, *(message.text for message in request.messages)])


def issue(summary, severity="medium", location=None, category="bug"):
    return {"severity": severity, "category": category, "summary": summary, "location": location}


def review(*issues, overall="Looked at it."):
    return {"overall": overall, "issues": [issue(i) if isinstance(i, str) else i for i in issues]}


class FreeMeter:
    def __init__(self):
        self.generations = []

    @asynccontextmanager
    async def turn(self, member, deadline):
        yield

    @asynccontextmanager
    async def metered(self, generation):
        self.generations.append(generation)
        yield

    async def first_outputs(self, generation):
        return [each.first_output_ms / 1000 for each in self.generations if each.first_output_ms is not None]


def make_run(*, id="run-1", journal=None, meter=None, events=None, **policy):
    """Call it inside trio. Events are appended to `events`, if given."""
    return RunContext(
        id=id,
        meter=meter or FreeMeter(),
        journal=journal or MemoryJournal(),
        emit=(events if events is not None else []).append,
        policy=CallPolicy(**policy),
    )


def make_member(model, **facts):
    if isinstance(model, str):
        model = FakeModel(model, review())
    return Member(model=model, **{"family": model.id.partition("/")[0], "host": "memory", **facts})


def make_seat(model, timeout_ms=60_000, **facts):
    member = make_member(model, **facts)
    return Seat(member.id, member, Timeout(timeout_ms, "modes.council.timeoutMs"))
