"""Run each author's tests on its rivals' patches, in as few check jobs as is sound."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

from moot_actors.arena.implement.jobs import CheckReport
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.seat import Ask, RunTests
from moot_actors.arena.implement.verification.batches import Batch, gather
from moot_actors.arena.implement.verification.cross_tests import AuthoredTests, passes
from moot_actors.arena.results import CrossTest

AskEach = Callable[[Mapping[str, Ask]], Awaitable[dict[str, list[CheckReport]]]]
"""It puts a question to each of some actors, and leaves out those that crashed."""


async def cross_test(
    authored: Sequence[AuthoredTests],
    patches: Mapping[str, Patch],
    baseline: CheckReport,
    ask_each: AskEach,
    base_actor: str,
) -> dict[str, list[CrossTest]]:
    """Return, for each seat, how its patch fared under the tests of each other author."""
    passed: dict[tuple[str, str], bool] = {}
    alone = list(authored)
    if batch := gather(authored):
        everyone: dict[str, Patch | None] = {base_actor: None, **patches}
        reports = await ask_each(
            {seat: RunTests(patch, baseline, [batch]) for seat, patch in everyone.items()}
        )
        for tests in (each for each in authored if each.author in batch.patches):
            outcomes = {
                seat: passes(tests, baseline, batch.part_of(tests.author, report))
                for seat, (report,) in reports.items()
            }
            # Company has done them no harm if they still fail on the base and pass on their own patch.
            if outcomes.get(tests.author) and outcomes.get(base_actor) is False:
                passed |= {(seat, tests.author): outcome for seat, outcome in outcomes.items()}
                alone.remove(tests)

    faced = {seat: rivals for seat in patches if (rivals := [each for each in alone if each.author != seat])}
    asks = {
        seat: RunTests(patches[seat], baseline, [Batch.of(each.author, each.patch) for each in rivals])
        for seat, rivals in faced.items()
    }
    for seat, found in (await ask_each(asks)).items():
        for tests, report in zip(faced[seat], found, strict=True):
            passed[seat, tests.author] = passes(tests, baseline, report)
    return {
        seat: [
            CrossTest(author=tests.author, passed=passed[seat, tests.author])
            for tests in authored
            if tests.author != seat and (seat, tests.author) in passed
        ]
        for seat in patches
    }
