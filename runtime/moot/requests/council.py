"""The request of a council."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from moot.requests import REMOTE, EnsembleRequest, Name, Option, Words
from moot_actors.council.results import CouncilKind


class CouncilRequest(EnsembleRequest):
    """Have several models review a question, and see where they agree.

    Members see only the question, and the context, files and diff that you give them.
    """

    tool: Literal["council"] = "council"
    question: Annotated[
        Words,
        Option(
            argument="QUESTION",
            remote=True,
            for_agents="What to judge, and what would count as a problem. Keep your own opinion out of it.",
        ),
    ]
    """What the members are to judge."""
    kind: Annotated[CouncilKind, REMOTE] = "review"
    """`review` looks for defects in code, and `design` weighs an approach."""
    debate_rounds: Annotated[
        int | None,
        Option(
            flags=("--debate",),
            remote=True,
            for_agents="Rounds in which members see each other's findings, unnamed, and may revise. Each "
            "costs one call per member. Leave it out for the user's setting.",
        ),
    ] = Field(default=None, ge=0, le=3)
    """Rounds of anonymous debate, if not the config's."""
    split: Annotated[bool, REMOTE] = False
    """Review in parts, each within the limit on the context, even if all of it would fit in one."""
    fact_check: Annotated[bool | None, REMOTE] = None
    """Check each finding against the repository. By default, as in the config."""
    explore: Annotated[bool, REMOTE] = False
    """Let the members read and search the repository."""
    thorough: Annotated[bool, REMOTE] = False
    """Also send narrow reviewers through the repository. What they find counts only once it is confirmed."""
    since: Annotated[Words | None, Option(metavar="RUN", completes="runs", remote=Name)] = None
    """An earlier council's id or saved .json result. Review only what is new, and follow up its findings."""

    @model_validator(mode="after")
    def _passes_are_checked(self) -> Self:
        if self.thorough and self.fact_check is False:
            raise ValueError("--thorough needs the fact check to confirm its findings. Drop --no-fact-check.")
        return self

    @property
    def title(self) -> str:
        return self.question
