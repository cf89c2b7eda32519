"""The blind judge of a plan arena, and its rubric."""

import random
from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from moot_actors.arena.results import Proposal, Rubric
from moot_actors.calls.blinding import Blinder
from moot_actors.calls.prompts import Prompt, fenced, json_line, with_context
from moot_records import Record

_INSTRUCTIONS = (
    "You judge plans for one task. Mark every proposal from 0 to 10 on each of: requirementCoverage (it "
    "does all that was asked), feasibility (it can be done as described), verificationPlan (it says how the "
    "result will be checked) and riskEvidence (its risks are real and specific). Judge substance, not length "
    "or confidence. Ties are allowed."
)

Mark = Annotated[float, Field(ge=0, le=10)]


class Marks(Record):
    id: str
    requirement_coverage: Mark
    feasibility: Mark
    verification_plan: Mark
    risk_evidence: Mark


class Judgement(Record):
    scores: list[Marks]


class JudgeTask:
    """Proposals in random order, without their authors or their own risk scores."""

    def __init__(
        self,
        task: str,
        context: str,
        proposals: Mapping[str, Proposal],
        blinder: Blinder,
        shuffler: random.Random,
    ) -> None:
        shuffled = shuffler.sample(list(proposals), len(proposals))
        self._authors = {f"P{number}": author for number, author in enumerate(shuffled, 1)}
        lines = [
            f"{label}: {_blinded(proposals[author], blinder)}" for label, author in self._authors.items()
        ]
        self.prompt = Prompt(
            name="judgement",
            reply=Judgement,
            instructions=_INSTRUCTIONS,
            text=with_context("Task", task, context) + "\n\n" + fenced("PROPOSALS", "\n".join(lines)),
            check=self._check,
            generations=1,
        )

    def rubrics(self, judgement: Judgement) -> dict[str, Rubric]:
        """By author."""
        return {
            self._authors[marks.id]: Rubric(**marks.model_dump(exclude={"id"})) for marks in judgement.scores
        }

    def _check(self, judgement: Judgement) -> None:
        marked = [marks.id for marks in judgement.scores]
        if sorted(marked) != sorted(self._authors):
            raise ValueError(
                f"it marks {', '.join(marked) or 'nothing'}, not {', '.join(self._authors)} once each"
            )


def _blinded(proposal: Proposal, blinder: Blinder) -> str:
    return json_line(
        approach=blinder.hide(proposal.approach),
        steps=[blinder.hide(step) for step in proposal.steps],
        risks=[blinder.hide(risk) for risk in proposal.risks],
    )
