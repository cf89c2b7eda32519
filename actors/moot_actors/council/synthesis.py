"""The prompts for a debate round and for the chairman. Both list the findings without their authors."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from moot_actors.calls.blinding import Blinder
from moot_actors.calls.prompts import Prompt, fenced, json_line
from moot_actors.calls.replies import Lines, clipped
from moot_actors.council.results import Finding, Source
from moot_actors.council.review import Brief, Review
from moot_records import Record

_DEBATE = (
    "This is a debate round. Below is what the reviewers hold so far, with how many hold each finding. Check "
    "each against the context, and give your whole review again. Keep a finding of yours by repeating its "
    "summary and location exactly, revise it, or withdraw it by leaving it out. Take up another's finding, "
    "in the same words, only if the context convinces you: a count is not an argument. If it shows that "
    "one is wrong, list that under rejections with your reason."
)
_CHAIR = (
    "You chair a council of independent reviewers. From their findings and the support for each, give a "
    "verdict on the question, the actions that you recommend in order of importance, and the dissent that "
    "deserves a second look. Add no finding of your own. Agreement is evidence, not proof."
)


class Ruling(Record):
    verdict: Annotated[str, Field(min_length=1), clipped(4_000)]
    recommended_actions: Lines = Field(default_factory=list)
    dissent: Lines = Field(default_factory=list)


def debate_prompt(brief: Brief, findings: Sequence[Finding], member: str, blinder: Blinder) -> Prompt[Review]:
    lines = []
    for finding in findings:
        own: list[Finding | Source] = [source for source in finding.sources if source.member == member]
        lines += [_line(finding, said, blinder, yours=bool(own)) for said in own or [finding]]
    return brief.prompt(f"\n\n{_DEBATE}\n\n{_listing(lines)}")


def chairman_prompt(
    question: str, findings: Sequence[Finding], successes: int, attempted: int, blinder: Blinder
) -> Prompt[Ruling]:
    listing = _listing([_line(finding, finding, blinder) for finding in findings])
    return Prompt(
        name="chairman",
        reply=Ruling,
        instructions=_CHAIR,
        text=f"Question:\n{question}\n\n{successes} of {attempted} reviewers answered.\n\n{listing}",
        generations=1,
    )


def _listing(lines: Sequence[str]) -> str:
    return fenced("FINDINGS", "\n".join(lines) or "No findings.")


def _line(finding: Finding, said: Finding | Source, blinder: Blinder, yours: bool = False) -> str:
    words = {"category": said.category, "summary": said.summary, "location": said.location}
    return json_line(
        id=finding.id,
        tier=finding.tier,
        support=f"{finding.support}/{finding.attempted}",
        yours=yours,
        ungrounded=finding.ungrounded,
        severity=said.severity,
        rejectedBecause=[blinder.hide(rejection.reason) for rejection in finding.rejections],
        **blinder.hide_values({**words, "suggestedFix": said.suggested_fix}),
    )
