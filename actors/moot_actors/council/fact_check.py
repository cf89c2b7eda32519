"""Have a model try to prove or disprove each finding from the code, and verify what it quotes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import trio
from pydantic import BeforeValidator

from moot_actors.agent.inquiry import Inquiry, inquiry_limits, was_skipped
from moot_actors.agent.reading import read_hidden, tree_tools
from moot_actors.agent.role import Answer, Role
from moot_actors.calls.blinding import Blinder
from moot_actors.calls.budget import Headroom
from moot_actors.calls.call import Outcome
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Seat
from moot_actors.calls.prompt_budget import fitting
from moot_actors.calls.prompts import Prompt, fenced
from moot_actors.calls.replies import clipped
from moot_actors.council.places import PlaceFinder
from moot_actors.council.results import FactCheck, FactChecker, Finding, severity_rank
from moot_actors.kernel.journal import Step
from moot_records import Record
from moot_sandbox.syntax.meaning import without_comments
from moot_sandbox.syntax.parsing import is_code, is_prose

FINDINGS_A_CALL = 12

_INSTRUCTIONS = (
    "You check the findings of a code review against the code as it is now. Some are right and some are not. "
    "For each, look for the line that settles it: in the function, its callers or what it calls.\n"
    "confirmed: the fault is real, and you can name an input or a situation in which it does harm.\n"
    "refuted: the code shows that the claim is false, or that the fault cannot happen.\n"
    "unclear: the code settles neither, or it is a matter of taste, a wish for more tests, or the purpose of "
    "the change itself.\n"
    "Give the path from the repository's root, and quote a line or two of that file exactly, without line "
    "numbers. A verdict without such a quote does not count. What a comment claims proves nothing."
)
# Of a prompt's room, so that some is left for what the checker reads.
_SHARE_OF_EVIDENCE = 0.5
_NEAR_LINES = 150
_DOCSTRING = re.compile(r"""^[ \t]*[rR]?("{3}|'{3})(?:(?!\1)[\s\S]){0,5000}\1[ \t]*$""", re.M)


def _known_status(given: Any) -> Any:
    word = str(given).strip().lower()
    return word if word in ("confirmed", "refuted") else "unclear"


class CheckedClaim(Record):
    id: Annotated[str, clipped(20)]
    reason: Annotated[str, clipped(1_500)] = ""
    status: Annotated[Literal["confirmed", "refuted", "unclear"], BeforeValidator(_known_status)]
    path: Annotated[str | None, clipped(500)] = None
    quote: Annotated[str | None, clipped(2_000)] = None


class FactCheckReply(Record):
    findings: list[CheckedClaim]


@dataclass(frozen=True, kw_only=True)
class FactChecking:
    run: RunContext
    seat: Seat
    places: PlaceFinder
    blinder: Blinder
    headroom: Headroom
    evidence: Sequence[str]
    """What the members were shown, part by part."""

    async def check(self, findings: Sequence[Finding]) -> tuple[FactChecker, dict[str, FactCheck]]:
        """Return what was found of each, by its id. The gravest get the budget first."""
        shuffled = self.run.random("fact check").sample(list(findings), len(findings))
        ordered = sorted(shuffled, key=lambda finding: severity_rank(finding.severity))
        batches = [
            ordered[start : start + FINDINGS_A_CALL] for start in range(0, len(ordered), FINDINGS_A_CALL)
        ]
        outcomes: dict[int, Outcome[FactCheckReply]] = {}

        async def ask(number: int) -> None:
            outcomes[number] = await (await self._inquiry(number, batches[number], len(batches) > 1)).answer()

        async with trio.open_nursery() as nursery:
            for number in range(len(batches)):
                if self.headroom.usd is None:
                    nursery.start_soon(ask, number)
                else:
                    await ask(number)
        checks = {}
        for number, outcome in outcomes.items():
            asked = {finding.id: finding for finding in batches[number]}
            for verdict in outcome.value.findings if outcome.value else ():
                if verdict.id in asked and verdict.id not in checks:
                    checks[verdict.id] = await self._verified(verdict, asked[verdict.id])
        failure = next(
            (outcomes[number] for number in sorted(outcomes) if outcomes[number].value is None), None
        )
        if unchecked := len(findings) - len(checks):
            cause = failure.error if failure else "it gave no answer on them"
            self.run.note(f"The fact check left {unchecked} of {len(findings)} findings unchecked: {cause}")
        if failure and not checks:
            status: Literal["skipped", "failed"] = "skipped" if was_skipped(failure) else "failed"
            return FactChecker(status=status, member=self.seat.id, error=failure.error), {}
        return FactChecker(status="ok", member=self.seat.id), checks

    async def _inquiry(
        self, number: int, findings: Sequence[Finding], has_siblings: bool
    ) -> Inquiry[FactCheckReply]:
        largest = self.run.prompts.limits.largest_prompt([self.seat.member])
        listing = fenced("FINDINGS", "\n".join(map(self._line, findings)))
        parts = dict.fromkeys((finding.part or 1) - 1 for finding in findings)
        shown = fitting(
            [self.evidence[part] for part in parts if part < len(self.evidence)], largest * _SHARE_OF_EVIDENCE
        )
        # Only where there are several batches is the evidence sent twice.
        prompt = replace(_prompt(*shown, listing), shared=len("\n\n".join(shown)) if has_siblings else 0)
        files = fitting(await self._named_files(findings), largest - prompt.size - 1_000)
        limits = inquiry_limits(self.headroom, self.seat.member)
        return Inquiry(
            run=self.run,
            seat=self.seat,
            step=Step(self.seat.id, "fact check", number),
            role=Role(prompt.instructions, tree_tools({"": self.places.tree}), Answer.of(prompt), limits),
            text=prompt.text,
            shared=prompt.shared,
            text_without_tools=_prompt(*shown, *files, listing).text,
        )

    def _line(self, finding: Finding) -> str:
        line = f"{finding.id}: {' '.join(self.blinder.hide_in_code(finding.summary).split())}"
        return f"{line}\n  at {' '.join(finding.location.split())}" if finding.location else line

    async def _named_files(self, findings: Sequence[Finding]) -> list[str]:
        """Return each file that a finding names. Of one that is very long, the lines around the places."""
        places = [finding.place for finding in findings if finding.place]
        texts = []
        for path in dict.fromkeys(place.path for place in places):
            lines = await read_hidden(self.places.tree, path, self.run.secrets.unrecorded()) or []
            named = [place.first or 1 for place in places if place.path == path]
            is_short = len(lines) <= 6 * _NEAR_LINES
            rows = [
                row
                for row in range(1, len(lines) + 1)
                if is_short or any(abs(row - n) <= _NEAR_LINES for n in named)
            ]
            texts.append(
                fenced("FILE", "\n".join([repr(path), *(f"{row}| {lines[row - 1][:500]}" for row in rows)]))
            )
        return texts

    async def _verified(self, verdict: CheckedClaim, finding: Finding) -> FactCheck:
        path = await self.places.path_of(verdict.path or "")
        check = FactCheck(
            status=verdict.status, reason=verdict.reason, path=path or verdict.path, quote=verdict.quote
        )
        if verdict.status == "unclear":
            return check
        lines = await read_hidden(self.places.tree, path, self.run.secrets.unrecorded()) if path else None
        text, quote = "\n".join(lines or ()), verdict.quote or ""
        if not (path and _stands_in(quote, text)):
            doubt = "its quote does not stand in that file"
        elif verdict.status == "refuted" and is_code(path) and not _quotes_code(path, text, quote):
            doubt = "it quotes only a comment"
        elif verdict.status == "refuted" and is_prose(path) and finding.place and is_code(finding.place.path):
            doubt = "it quotes only what a document says of the code"
        else:
            return check
        reason = f"The checker called it {verdict.status}, but {doubt}: {verdict.reason}"
        return check.model_copy(update={"status": "unclear", "reason": reason})


def _quotes_code(path: str, text: str, quote: str) -> bool:
    """A change's author could otherwise refute a finding by writing that it is not so."""
    code = without_comments(path, _DOCSTRING.sub("", text) if path.endswith((".py", ".pyi")) else text)
    return _stands_in(without_comments(path, _DOCSTRING.sub("", quote)), code)


def _stands_in(quote: str, text: str) -> bool:
    """Layout plays no part. A quote of one word must be a whole word there."""
    if re.fullmatch(r"\w+", quote.strip()):
        return quote.strip() in re.findall(r"\w+", text)
    return bool(re.search(r"\w", quote)) and _squeezed(quote) in _squeezed(text)


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _prompt(*parts: str) -> Prompt[FactCheckReply]:
    return Prompt(
        name="fact_check", reply=FactCheckReply, instructions=_INSTRUCTIONS, text="\n\n".join(parts)
    )
