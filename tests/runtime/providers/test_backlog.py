import trio
from pydantic import BaseModel

import moot
from moot.providers.gate import SPARE_RUNS
from support.models import FakeModel
from support.product import write_config
from support.sandboxes import until


class Reply(BaseModel):
    text: str


async def test_a_backlog_waits_before_it_begins_and_holds_up_no_other_provider(tmp_path):
    released = trio.Event()

    async def when_released(request, on_output):
        await released.wait()
        return {"text": "late"}

    slow = moot.Member(model=FakeModel("slow/x", when_released), family="x", host="x", max_concurrent=2)
    under_way, backlog = 2 + SPARE_RUNS, 5
    accepted, begun, statuses = set(), set(), []

    def on_event(event):
        (begun if isinstance(event, moot.MemberChanged) else accepted).add(event.run_id)

    async def ask_slow():
        result = await runtime.fan_out("Hello", schema=Reply, members=[slow], on_event=on_event)
        statuses.append(result.status)

    config = write_config(tmp_path / "moot.json")
    async with moot.open_runtime(config, project=tmp_path) as runtime, trio.open_nursery() as nursery:
        for _ in range(under_way + backlog):
            nursery.start_soon(ask_slow)
        await until(lambda: len(accepted) == under_way + backlog)
        other = await runtime.fan_out("Hello", schema=Reply, members=[FakeModel("quick/x", {"text": "now"})])
        assert other.status == "ok"
        assert len(begun) == under_way
        released.set()
    assert statuses == ["ok"] * (under_way + backlog)
