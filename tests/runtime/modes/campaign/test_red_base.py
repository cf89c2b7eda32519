"""A campaign on a base whose checks do not pass."""

from support.campaigns import CHECK, adding, statuses

NEEDS_READY = f"cat ready && {CHECK}"


async def test_it_stops_before_any_model_is_called(scene):
    result = await scene.run(adding("a"), adding("b"), adding("c"), verify=["exit 3"])

    assert (statuses(result), scene.server.requests) == (["failed", "pending", "pending"], [])
    assert "`exit 3` fails on the base commit without naming a test" in result.stopped


async def test_a_task_waits_for_a_later_one_that_fixes_the_base(scene):
    result = await scene.run(adding("a"), "Repair the build\nDO: echo 1 > ready", verify=[NEEDS_READY])

    assert statuses(result) == ["landed", "landed"]
    assert sum(scene.crew.started.values()) == 2


async def test_it_stops_after_two_fixes_that_leave_the_base_red(scene):
    tasks = [f"Fix {name}\nDO: echo 'X = 1' > {name}.py" for name in "abc"]

    result = await scene.run(*tasks, verify=["exit 3"])

    assert statuses(result) == ["failed", "failed", "pending"]
    assert "without naming a test" in result.stopped
