import trio
import trio.testing

from moot.providers.gate import MAX_PAUSE_SECONDS, Gates, Slots
from moot_actors.calls.model import ModelError
from moot_actors.kernel.deadline import Deadline
from support.metering import Crowd, call, metered_run, refusal, together
from support.models import FakeModel, make_member


def rate_limit(seconds):
    return ModelError("rate_limit", "slow down", retry_after=seconds)


async def test_the_limit_holds_across_runs_and_models_of_one_provider_only(autojump_clock):
    gates, ours, theirs = Gates(), Crowd(), Crowd()
    members = [make_member(FakeModel(f"p/m{n}", ours), max_concurrent=3) for n in range(10)]
    members += [make_member(FakeModel(f"q/m{n}", theirs)) for n in range(10)]

    outcomes = await together(*(call(metered_run(m.id, gates=gates), m) for m in members))

    assert outcomes == ["ok"] * 20
    assert (ours.most, theirs.most) == (3, 10)


async def test_waiting_for_a_turn_does_not_use_up_the_deadline(autojump_clock):
    run, member = metered_run(), make_member(FakeModel("p/m", Crowd(seconds=9)), max_concurrent=1)

    assert await together(*(call(run, member, timeout=10) for _ in range(5))) == ["ok"] * 5
    assert trio.current_time() == 45


async def test_a_small_run_does_not_wait_for_all_of_a_big_one(autojump_clock):
    gates, member = Gates(), make_member(FakeModel("p/m", Crowd()), max_concurrent=1)
    big, small = metered_run("big", gates=gates), metered_run("small", gates=gates)

    async def when_done(run):
        await call(run, member)
        return trio.current_time()

    times = await together(*(when_done(run) for run in [big] * 50 + [small] * 2))

    assert sorted(times[50:]) == [3, 5]


async def test_a_new_run_brings_an_edited_limit_and_an_old_run_does_not_undo_it(autojump_clock):
    gates, crowd = Gates(), Crowd()
    model = FakeModel("p/m", crowd)
    old_run, old = metered_run("old", gates=gates), make_member(model, max_concurrent=8)
    await together(*(call(old_run, old) for _ in range(8)))
    assert crowd.most == 8

    crowd.most = 0
    await call(metered_run("new", gates=gates), make_member(model, max_concurrent=2))
    await together(*(call(old_run, old) for _ in range(8)))
    assert crowd.most == 2


async def test_cancelled_waiters_leave_no_trace_and_take_no_slot():
    slots, served = Slots(), []

    async def wait(number, scope):
        with scope:
            await slots.acquire(f"run-{number % 100}", Deadline(1000))
            served.append(number)
            slots.release()

    await slots.acquire("first", Deadline(1000))
    scopes = [trio.CancelScope() for _ in range(3000)]
    async with trio.open_nursery() as nursery:
        for number, scope in enumerate(scopes):
            nursery.start_soon(wait, number, scope)
        await trio.testing.wait_all_tasks_blocked()
        for scope in scopes[10:]:
            scope.cancel()
        # Before the cancelled ones have woken, so that slots are handed to them too.
        slots.resize(50)
    slots.resize(2)

    assert sorted(served) == list(range(10))
    await slots.acquire("second", Deadline(1000))
    with trio.move_on_after(0.01) as third:
        await slots.acquire("third", Deadline(1000))
    assert third.cancelled_caught


async def test_a_rate_limit_pauses_other_runs_on_that_provider_only(autojump_clock):
    gates = Gates()

    async def later(member_id):
        await trio.sleep(1)
        await call(metered_run(member_id, gates=gates), make_member(FakeModel(member_id, "fine")))
        return trio.current_time()

    limited = make_member(FakeModel("p/a", rate_limit(20), "fine"))
    assert await together(call(metered_run(gates=gates), limited), later("p/b"), later("q/b")) == [
        "ok",
        20,
        1,
    ]


async def test_the_pause_is_waited_on_the_members_clock(autojump_clock):
    run = metered_run()
    await call(run, make_member(FakeModel("p/a", rate_limit(8))), timeout=1)

    assert await call(run, make_member(FakeModel("p/b", "fine", delay=5)), timeout=10) == "timeout"
    assert trio.current_time() == 10


async def test_a_pause_that_outlasts_the_deadline_fails_the_call_at_once(autojump_clock):
    run, other = metered_run(), FakeModel("p/b", "fine")
    await call(run, make_member(FakeModel("p/a", rate_limit(10**9))))

    assert await call(run, make_member(other)) == "rate_limit"
    assert (trio.current_time(), other.requests) == (0, [])
    await trio.sleep(MAX_PAUSE_SECONDS)
    assert await call(run, make_member(other)) == "ok"


async def test_a_model_that_is_always_rate_limited_does_not_starve_its_neighbour(autojump_clock):
    run = metered_run()
    limited, fine = (
        make_member(FakeModel("p/a", rate_limit(1))),
        make_member(FakeModel("p/b", "fine", delay=2)),
    )

    async def many():
        return {await call(run, fine, timeout=5) for _ in range(10)}

    assert await together(call(run, limited), many()) == ["rate_limit", {"ok"}]


async def test_a_call_that_the_pause_turns_down_gives_the_servers_words(autojump_clock):
    run = metered_run()
    await call(run, make_member(FakeModel("p/a", ModelError("rate_limit", "HTTP 429", retry_after=300))))

    assert (await refusal(run, make_member("p/b"))).endswith("past the deadline: HTTP 429")
