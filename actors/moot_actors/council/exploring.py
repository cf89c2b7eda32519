"""Reviewers that read the repository: members under `--explore`, and the passes of `--thorough`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Any

import trio

from moot_actors.agent.inquiry import MIN_STEPS_FOR_TOOLS, Inquiry, inquiry_limits, was_skipped
from moot_actors.agent.reading import tree_tools
from moot_actors.agent.role import Answer, Role
from moot_actors.calls.budget import OVER_BUDGET, Headroom
from moot_actors.calls.call import Outcome
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Seat
from moot_actors.calls.panel import Question
from moot_actors.council.grouping.local import same_issues
from moot_actors.council.issue_index import next_number
from moot_actors.council.results import CouncilResult, Finding, ReviewPass, severity_rank
from moot_actors.council.review import SEVERITY_SCALE, Brief, Issue, Review, check_review
from moot_actors.kernel.journal import Step
from moot_sandbox.git.reading import CodeTree

MAX_PASS_FINDINGS = 8


@dataclass(frozen=True)
class Exploration:
    """Lets a member read and search the reviewed tree before it answers."""

    tree: CodeTree
    headroom: Headroom
    sharers: int
    """How many may be exploring at once."""

    async def __call__(self, run: RunContext, question: Question[Any]) -> Outcome[Any] | None:
        seat, prompt = question.seat, question.prompt
        if prompt.name != "review":
            return None
        limits = inquiry_limits(self.headroom, seat.member, sharers=self.sharers)
        if limits.max_steps < MIN_STEPS_FOR_TOOLS or seat.member.command:
            run.note(
                f"{seat.id} could not explore: {'it is a program' if seat.member.command else OVER_BUDGET}."
            )
            return None
        role = Role(prompt.instructions, tree_tools({"": self.tree}), Answer.of(prompt), limits)
        inquiry = Inquiry(
            run=run, seat=seat, step=question.step, role=role, text=prompt.text, shared=prompt.shared
        )
        return await inquiry.answer(question.deadline)


def _looking_for(focus: str) -> Role[Review]:
    instructions = (
        f"You review a change for one kind of fault. Other reviewers cover the rest.\n\n{focus}\n\n"
        "Do not stop at the diff: read the code that it touches, and search for what depends on it. Report a "
        "fault only if the change causes it and you can name the input or the sequence of events that shows "
        "it. Put that in the summary, and give the location as path:line. Each finding will be checked "
        f"against the code. Give at most {MAX_PASS_FINDINGS}, the most severe first, or an empty list if you "
        f"find none. {SEVERITY_SCALE}"
    )
    return Role(instructions, answer=Answer("review", Review, check_review))


PASSES: Mapping[str, Role[Review]] = {
    "callers": _looking_for(
        "Callers and contracts. For each signature, return value, exception, default, name or data format "
        "that changed, find every caller, override, subclass and reader of stored data, and check that it "
        "still works. Check that new calls match what the called code accepts and returns, and that parallel "
        "code which needed the same change got it."
    ),
    "concurrency": _looking_for(
        "Concurrency and state. Find the state that the changed code shares or keeps between calls, and "
        "everything else that reads or writes it. Look for races, a check and an update with a wait between "
        "them, lock order, cancellation, re-entry, stale caches, mutation of a caller's data, and the order "
        "of set-up and clean-up."
    ),
}
"""The passes of `--thorough`, by name. Each gets its tools and limits when it runs."""


@dataclass(kw_only=True)
class ThoroughReview:
    """Sends every pass through the repository, once for each part of the diff."""

    run_context: RunContext
    trees: Mapping[str, CodeTree]
    legend: str
    """Tells a model what each tree is."""
    briefs: Sequence[Brief]
    headroom: Headroom
    _outcomes: dict[tuple[str, int], tuple[Seat, Outcome[Review]]] = field(default_factory=dict)

    async def run(self, seats: Sequence[Seat]) -> None:
        """The passes are dealt out to the seats in turn. A program cannot call tools, so it gets none."""
        able = [seat for seat in seats if not seat.member.command]
        async with trio.open_nursery() as nursery:
            for name, seat in zip(PASSES, cycle(able)):
                for part in range(len(self.briefs)):
                    nursery.start_soon(self._ask, name, part, self._inquiry(name, part, seat))

    def added_to(self, council: CouncilResult) -> CouncilResult:
        """Return the result with the passes' findings, which have no support, and with how each pass went."""
        found = [self._findings(name, council.attempted_members) for name in PASSES]
        new = _not_raised_yet(council.findings, found)
        numbered = [
            finding.model_copy(update={"id": f"I{number}"})
            for number, finding in enumerate(new, next_number(council.findings))
        ]
        passes = [self._report(name, len(findings)) for name, findings in zip(PASSES, found, strict=True)]
        return council.model_copy(update={"findings": [*council.findings, *numbered], "passes": passes})

    def _inquiry(self, name: str, part: int, seat: Seat) -> Inquiry[Review]:
        # One more share is kept for the fact check, without which nothing that a pass finds can count.
        sharers = len(PASSES) * len(self.briefs) + 1
        role = replace(
            PASSES[name],
            instructions=f"{PASSES[name].instructions}\n\n{self.legend}",
            tools=tree_tools(self.trees),
            limits=inquiry_limits(self.headroom, seat.member, sharers=sharers),
        )
        step = Step(f"{seat.id} ({name})", "pass", part)
        text = self.briefs[part].text
        return Inquiry(run=self.run_context, seat=seat, step=step, role=role, text=text, requires_tools=True)

    async def _ask(self, name: str, part: int, inquiry: Inquiry[Review]) -> None:
        self._outcomes[name, part] = inquiry.seat, await inquiry.answer()

    def _outcomes_of(self, name: str) -> list[tuple[Seat, Outcome[Review]]]:
        return [self._outcomes[key] for key in sorted(self._outcomes) if key[0] == name]

    def _findings(self, name: str, attempted: int) -> list[Finding]:
        reviews = [outcome.value for _, outcome in self._outcomes_of(name) if outcome.value]
        return [_as_finding(issue, name, attempted) for review in reviews for issue in review.issues]

    def _report(self, name: str, raised: int) -> ReviewPass:
        outcomes = self._outcomes_of(name)
        if len(outcomes) < len(self.briefs):
            error = "the review ended first, or no member that answered can call tools"
            return ReviewPass(name=name, status="skipped", error=error, raised=raised)
        for seat, outcome in outcomes:
            if outcome.value is None:
                failed = ReviewPass(
                    name=name, status="failed", member=seat.id, error=outcome.error, raised=raised
                )
                return failed.model_copy(update={"status": "skipped"}) if was_skipped(outcome) else failed
        return ReviewPass(name=name, status="ok", member=outcomes[0][0].id, raised=raised)


def _as_finding(issue: Issue, name: str, attempted: int) -> Finding:
    source = issue.by(f"{name} pass", str)
    return Finding(
        id="",
        tier="singleton",
        support=0,
        attempted=attempted,
        first_round_support=0,
        members=[],
        found_by=name,
        sources=[source],
        **source.model_dump(exclude={"member"}, by_alias=False),
    )


def _not_raised_yet(by_members: Sequence[Finding], by_passes: Sequence[Sequence[Finding]]) -> list[Finding]:
    """Return one finding for each issue, unless the members raised that issue at least as severely."""
    new = []
    for group in same_issues([by_members, *by_passes]):
        # Of equally severe ones, `min` takes the first, and the members' come first.
        worst = min(group, key=lambda finding: severity_rank(finding.severity))
        if worst.found_by:
            new.append(worst)
    return new
