"""Councils of in-memory models."""

import re

from moot_actors.council.coordinator import Council, CouncilRules
from moot_actors.council.review import Brief
from support.models import FakeModel, make_run, make_seat, text_of


def models(*steps, **by_schema):
    """`p/m1`, `p/m2` and so on. Each plays its step, or its list of steps."""
    return [
        step
        if isinstance(step, FakeModel)
        else FakeModel(f"p/m{number}", *(step if isinstance(step, list) else [step]), **by_schema)
        for number, step in enumerate(steps, 1)
    ]


def make_council(members, run=None, *, context="", spares=(), clerk=False, **rules):
    seats, spare_seats = ([make_seat(model) for model in group] for group in (members, spares))
    return Council(
        run or make_run(), Brief("Safe?", context), seats, CouncilRules(clerk=clerk, **rules), spare_seats
    )


async def hold(members, run=None, **options):
    """The council's result, with its notes."""
    run = run or make_run()
    council = make_council(members, run, **options)
    await council.run()
    return council.result().model_copy(update={"notes": run.notes})


def clerk_joining(*themes):
    """A clerk that puts together the findings that match each pattern."""

    async def group(request, on_output):
        lines = re.findall(r"^(F\d+): (.*)", text_of(request), re.MULTILINE)
        return {"groups": [[label for label, said in lines if re.search(theme, said)] for theme in themes]}

    return group


def tiers(result):
    return [(finding.tier, finding.support) for finding in result.findings]
