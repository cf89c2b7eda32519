"""An implement arena with fake contestants, checks and judges, for the virtual clock."""

import math

import trio

from moot_actors.arena.implement.contest import Contest
from moot_actors.arena.implement.coordinator import ImplementArena, Seating
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.calls.budget import Headroom
from support.fake_executor import BASE, TESTS, FakeAgent, FakeExecutor, make_patch, ran, report
from support.models import FakeModel, make_run, make_seat


def every_patch_fixes(job):
    return report(ran("old", "bug") if job.commit == BASE else ran("old bug"))


def examination(ruling="right", **more):
    return {"ruling": ruling, "reason": f"It is {ruling}.", **more}


def asks_for(answer, request):
    return answer in [tool.name for tool in request.tools] or getattr(request.schema, "name", "") == answer


def playing(judge, examiner):
    """A model's step that acts as the judge or as the examiner, whichever it is asked to be."""

    async def step(request, on_output):
        role = (examiner or examination()) if asks_for("examination", request) else judge or "no judge"
        return await role(request, on_output) if callable(role) else role

    return step


class Stage:
    """An arena of the contestants `NAME/x`, whose patches are commits called NAME."""

    def __init__(self, agents, checking=every_patch_fixes, patches=None, judge=None, headroom=None, **rules):
        self.events = []
        self.run = make_run(events=self.events, journal=rules.pop("journal", None))
        patches = {name: make_patch(name) for name in agents} | (patches or {})
        self.executor = FakeExecutor(
            self.run,
            {f"{name}/x": agent for name, agent in agents.items()},
            {f"{name}/x": patch for name, patch in patches.items()},
            checking,
        )
        examiner = rules.pop("examiner", None)
        self.models = {name: FakeModel(f"{name}/x", playing(judge, examiner)) for name in agents}
        seats = [make_seat(model, timeout_ms=60_000) for model in self.models.values()]
        options = {name: rules.pop(name) for name in VerificationPolicy.model_fields if name in rules}
        options = {"patch_judge": bool(judge or examiner), "repair_rounds": 0} | options
        judges = rules.pop("judges", ())
        contest = Contest(
            task=rules.pop("task", "Fix it."),
            base=BASE,
            policy=VerificationPolicy(checks=[TESTS], **options),
            **rules,
        )
        self.arena = ImplementArena(
            self.run,
            contest,
            Seating(seats, [make_seat(each) for each in judges]),
            self.executor,
            headroom or Headroom(),
        )

    def asked(self, answer):
        """Return what the contestants' models were sent as the judge or the examiner."""
        return [each for model in self.models.values() for each in model.requests if asks_for(answer, each)]

    async def play(self, seconds=math.inf):
        with trio.move_on_after(seconds):
            await self.arena.run()
        self.result = self.arena.result()
        self.places = {entry.id.partition("/")[0]: entry for entry in self.result.contestants}
        return self


def prompt(*names):
    return {name: FakeAgent() for name in names}
