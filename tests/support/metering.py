"""Real meters over in-memory models."""

from decimal import Decimal

import pytest
import trio

from moot.providers.gate import Gates
from moot.providers.meter import RunMeter
from moot.providers.spend import SpendCaps
from moot_actors.calls.call import generate
from moot_actors.calls.members import Price
from moot_actors.calls.model import ModelError, ModelRequest, Reply, Usage, UserMessage
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.journal import Step
from support.models import make_member, make_run

# A call may cost $0.40 at this price: 1,000 tokens of output.
DEAR = Price(input=Decimal(0), output=Decimal(400))
REQUEST = ModelRequest(
    system="Be brief.", messages=(UserMessage("a secret question"),), max_output_tokens=1000
)


class UnsharedSpending:
    """Grants everything and uses no thread, which would let the virtual clock run away."""

    async def reserve(self, reservation):
        reservation.verdict = "granted"

    def settle(self, run_id, reservation, charge):
        pass


def metered_run(id="run-1", *, gates=None, state=None, cap=None, daily=None, **policy):
    meter = RunMeter(
        run_id=id,
        tool="council",
        gates=gates or Gates(),
        caps=SpendCaps(run_usd=cap and Decimal(cap), daily_usd=daily and Decimal(daily)),
        spending=state.spending if state else UnsharedSpending(),
        ledger=state and state.ledger,
    )
    return make_run(id=id, meter=meter, **policy)


def costing(usd):
    """A reply that costs this much at the price `DEAR`."""
    return Reply("a secret answer", usage=Usage(input_tokens=10, output_tokens=int(Decimal(usd) * 2500)))


def dear_member(model, **facts):
    return make_member(model, price=DEAR, **facts)


async def call(run, member, timeout=60):
    """Make one call with its retries, and return `ok`, `timeout` or the kind of its error."""
    try:
        with Deadline(int(timeout * 1000)) as deadline:
            await generate(run, member, REQUEST, Step(member.id, "review"), deadline)
            return "ok"
    except ModelError as error:
        return error.kind
    return "timeout"


async def refusal(run, member):
    """The message of the error that a call must end in."""
    with Deadline(60_000) as deadline, pytest.raises(ModelError) as raised:
        await generate(run, member, REQUEST, Step(member.id, "review"), deadline)
    return str(raised.value)


async def together(*calls):
    """Await the coroutines side by side, started in order, and return their results in order."""
    results = [None] * len(calls)

    async def one(index, task_status):
        task_status.started()
        results[index] = await calls[index]

    async with trio.open_nursery() as nursery:
        for index in range(len(calls)):
            await nursery.start(one, index)
    return results


class Crowd:
    """A model step that takes a while, and counts how many calls are in it at once."""

    def __init__(self, reply="fine", seconds=1):
        self.reply = reply
        self.seconds = seconds
        self.now = self.most = 0

    async def __call__(self, request, on_output):
        self.now += 1
        self.most = max(self.most, self.now)
        try:
            await trio.sleep(self.seconds)
        finally:
            self.now -= 1
        return self.reply
