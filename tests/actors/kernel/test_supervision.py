import pytest
import trio

from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.supervision import Crashed, Interrupted, Report, Supervisor


async def double_slowly(number):
    await trio.sleep(number)
    return 2 * number


async def invert(number):
    return 1 / number


async def test_a_crash_is_a_message_and_the_actor_serves_the_next_one(autojump_clock):
    async with Supervisor() as actors:
        actors.spawn("steady", double_slowly)
        actors.spawn("buggy", invert)
        actors.ask("steady", 5)
        actors.ask("buggy", 0)
        assert await actors.receive() == Report("buggy", Crashed("ZeroDivisionError: division by zero"))
        actors.ask("buggy", 4)
        assert await actors.receive() == Report("buggy", 0.25)
        assert await actors.receive() == Report("steady", 10)


async def test_interrupting_one_actor_leaves_its_sibling_working(autojump_clock):
    async with Supervisor() as actors:
        for name in ("stopped", "left alone"):
            actors.spawn(name, double_slowly)
            actors.ask(name, 5)
        actors.interrupt("stopped")
        assert await actors.receive() == Report("stopped", Interrupted())
        assert await actors.receive() == Report("left alone", 10)
        assert actors.idle


async def test_a_mailbox_holds_one_question(autojump_clock):
    async with Supervisor() as actors:
        actors.spawn("one", double_slowly)
        actors.ask("one", 5)
        with pytest.raises(RuntimeError, match="has not answered"):
            actors.ask("one", 6)
    assert trio.current_time() == 0


async def test_a_deadline_does_not_run_while_paused(autojump_clock):
    with Deadline(10_000) as deadline:
        await trio.sleep(4)
        with deadline.paused():
            with deadline.paused():
                await trio.sleep(50)
            await trio.sleep(50)
        await trio.sleep_forever()
    assert (trio.current_time(), deadline.expired, deadline.elapsed_ms) == (110, True, 10_000)


async def test_a_deadline_that_was_met_stays_met(autojump_clock):
    with Deadline(10_000) as deadline:
        await trio.sleep(4)
    await trio.sleep(100)
    assert (deadline.expired, deadline.elapsed_ms) == (False, 4_000)
