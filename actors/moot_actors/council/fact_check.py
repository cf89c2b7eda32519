"""Have a model try to prove or disprove each finding from the code, and verify what it quotes."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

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
from moot_actors.calls.prompts import fenced
from moot_actors.calls.replies import clipped
from moot_actors.council.places import PlaceFinder
from moot_actors.council.results import CheckStatus, FactCheck, FactChecker, Finding, severity_rank
from moot_actors.kernel.journal import Step
from moot_records import Record
from moot_sandbox.git.reading import CodeTree
from moot_sandbox.syntax.meaning import without_comments
from moot_sandbox.syntax.parsing import is_code, is_prose

MAX_FINDINGS_PER_CALL = 12

_INSTRUCTIONS = (
    "You check the findings of a code review against the code as it is now. Some are right and some are not. "
    "For each, look for the line that settles it: in the function, its callers or what it calls. Where a "
    "finding depends on how a library behaves, read the library if you can, and do not rely on memory.\n"
    "confirmed: the fault is real, and you can name an input or a situation in which it does harm.\n"
    "{preexisting}"
    "harmless: the claim is true, but the code shows that no harm follows, or it is a matter of taste or a "
    "wish for more tests. A test that no longer checks what it should is harm.\n"
    "refuted: the code shows that the claim is false, or that the fault cannot happen.\n"
    "unclear: you cannot settle it from the code, or it objects to the very purpose of the change.\n"
    "Give the file's path, and quote a line or two of it exactly, without line numbers or diff markers. A "
    "verdict without such a quote does not count. What a comment claims proves nothing.\n{legend}"
)
_PREEXISTING = (
    "preexisting: the fault is real, but the same input did the same harm before the change. Compare with "
    "the base, and quote a faulty line that is in both versions. If the change makes an old fault worse or "
    "newly reachable, or sets out to fix it and fails, it is confirmed.\n"
)
# The share of a prompt that the diff may take. The rest is for what the checker reads.
_SHARE_OF_EVIDENCE = 0.5
_MIN_EVIDENCE_BYTES_PER_FINDING = 3_000
_NEAR_LINES = 150
_DOCSTRING = re.compile(r"""^[ \t]*[rR]?("{3}|'{3})(?:(?!\1)[\s\S]){0,5000}\1[ \t]*$""", re.M)


def _known_status(given: Any) -> Any:
    word = str(given).strip().lower().replace("-", "")
    return word if word in get_args(CheckStatus) else "unclear"


class CheckedClaim(Record):
    id: Annotated[str, clipped(20)]
    reason: Annotated[str, clipped(1_500)] = ""
    status: Annotated[CheckStatus, BeforeValidator(_known_status)]
    path: Annotated[str | None, clipped(500)] = None
    quote: Annotated[str | None, clipped(2_000)] = None


class FactCheckReply(Record):
    findings: list[CheckedClaim]


_ANSWER = Answer("fact_check", FactCheckReply)


@dataclass(frozen=True, kw_only=True)
class ReviewTrees:
    """The code that a fact checker or a pass may read."""

    reviewed: CodeTree
    base: CodeTree | None = None
    """The repository before the change, if a diff is under review."""
    dependencies: Mapping[str, CodeTree] = field(default_factory=dict)

    @property
    def by_name(self) -> dict[str, CodeTree]:
        base = {"base": self.base} if self.base else {}
        return {"head": self.reviewed, **base, **self.dependencies}

    @property
    def legend(self) -> str:
        """Tell a model what each tree is."""
        meanings = ["`base` is the repository before the change."] if self.base else []
        meanings += [f"`{name}` has the source of installed dependencies." for name in self.dependencies]
        opening = "The tools read the tree `head` by default, which is the repository under review."
        return " ".join([opening, *meanings]) if meanings else ""


@dataclass(frozen=True, kw_only=True)
class FactChecking:
    run: RunContext
    seat: Seat
    places: PlaceFinder
    trees: ReviewTrees
    blinder: Blinder
    headroom: Headroom
    evidence: Callable[[Sequence[Finding], int], str]
    """Returns the question and the hunks that some findings are about, within about so many bytes."""

    async def check(self, findings: Sequence[Finding]) -> tuple[FactChecker, dict[str, FactCheck]]:
        """Return what was found of each, by its id. The most severe get the budget first."""
        batches = self._batches(findings)
        outcomes = await self._ask(batches)
        checks = {}
        for batch, outcome in zip(batches, outcomes, strict=True):
            asked = {finding.id: finding for finding in batch}
            for verdict in outcome.value.findings if outcome.value else ():
                if verdict.id in asked and verdict.id not in checks:
                    checks[verdict.id] = await self._verified(verdict, asked[verdict.id])
        failure = next((outcome for outcome in outcomes if outcome.value is None), None)
        if unchecked := len(findings) - len(checks):
            cause = failure.error if failure else "it gave no answer on them"
            self.run.note(f"The fact check left {unchecked} of {len(findings)} findings unchecked: {cause}")
        if failure is None:
            return FactChecker(status="ok", member=self.seat.id), checks
        status: Literal["skipped", "failed"] = "skipped" if was_skipped(failure) else "failed"
        return FactChecker(status=status, member=self.seat.id, error=failure.error), checks

    @property
    def _max_prompt_bytes(self) -> int:
        return self.run.prompts.limits.largest_prompt([self.seat.member])

    def _batches(self, findings: Sequence[Finding]) -> list[list[Finding]]:
        """A small context window gets smaller batches, so that each finding's hunks still fit."""
        fit = int(self._max_prompt_bytes * _SHARE_OF_EVIDENCE / _MIN_EVIDENCE_BYTES_PER_FINDING)
        size = max(1, min(MAX_FINDINGS_PER_CALL, fit))
        shuffled = self.run.random("fact check").sample(list(findings), len(findings))
        ordered = sorted(shuffled, key=lambda finding: severity_rank(finding.severity))
        return [ordered[start : start + size] for start in range(0, len(ordered), size)]

    async def _ask(self, batches: Sequence[Sequence[Finding]]) -> list[Outcome[FactCheckReply]]:
        shown = [self.evidence(batch, int(self._max_prompt_bytes * _SHARE_OF_EVIDENCE)) for batch in batches]
        outcomes: dict[int, Outcome[FactCheckReply]] = {}

        async def ask(number: int) -> None:
            is_shared = shown.count(shown[number]) > 1
            inquiry = await self._inquiry(number, batches[number], shown[number], is_shared)
            outcomes[number] = await inquiry.answer()

        async with trio.open_nursery() as nursery:
            for number in range(len(batches)):
                if self.headroom.usd is None:
                    nursery.start_soon(ask, number)
                else:
                    await ask(number)
        return [outcomes[number] for number in range(len(batches))]

    async def _inquiry(
        self, number: int, findings: Sequence[Finding], evidence: str, is_shared: bool
    ) -> Inquiry[FactCheckReply]:
        instructions = _INSTRUCTIONS.format(
            preexisting=_PREEXISTING if self.trees.base else "", legend=self.trees.legend
        )
        listing = fenced("FINDINGS", "\n".join(map(self._line, findings)))
        text = f"{evidence}\n\n{listing}"
        room = self._max_prompt_bytes - _ANSWER.prompt(instructions, text).size - 1_000
        files = fitting(await self._named_files(findings), room)
        limits = inquiry_limits(self.headroom, self.seat.member)
        return Inquiry(
            run=self.run,
            seat=self.seat,
            step=Step(self.seat.id, "fact check", number),
            role=Role(instructions, tree_tools(self.trees.by_name), _ANSWER, limits),
            text=text,
            shared=len(evidence) if is_shared else 0,
            text_without_tools="\n\n".join([evidence, *files, listing]),
        )

    def _line(self, finding: Finding) -> str:
        line = f"{finding.id}: {' '.join(self.blinder.hide_in_code(finding.summary).split())}"
        return f"{line}\n  at {' '.join(finding.location.split())}" if finding.location else line

    async def _named_files(self, findings: Sequence[Finding]) -> list[str]:
        """Return each file that a finding names. A very long one is cut to the lines near them."""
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
        path = await self.places.path_of(verdict.path or "") or verdict.path
        check = FactCheck(status=verdict.status, reason=verdict.reason, path=path, quote=verdict.quote)
        if verdict.status == "unclear":
            return check
        if (flaw := await self._flaw_in_proof(check, verdict.path or "", finding)) is None:
            return check
        reason = f"The checker called it {verdict.status}, but {flaw}: {verdict.reason}"
        return check.model_copy(update={"status": "unclear", "claimed": verdict.status, "reason": reason})

    async def _flaw_in_proof(self, check: FactCheck, named: str, finding: Finding) -> str | None:
        path, quote = check.path or "", check.quote or ""
        now = await self._text(self.trees.reviewed, path)
        before = await self._text(self.trees.base, path) or await self._text(self.trees.base, named)
        installed = [
            await self._text(tree, named.rpartition(f"{name}/")[2])
            for name, tree in self.trees.dependencies.items()
        ]
        if check.status == "confirmed":  # The fault may be that the quoted line was removed.
            is_quoted = any(_is_in(quote, text) for text in (now, before, *installed))
            return None if is_quoted else "its quote is not in that file"
        if check.status == "preexisting" and not (_is_in(quote, before) and _is_in(quote, now)):
            return "its quote is not in that file both before and after the change"
        text = next((text for text in (now, *installed) if _is_in(quote, text)), None)
        if text is None:
            return "its quote is not in that file"
        if is_code(path) and not _quotes_code(path, text, quote):
            return "it quotes only a comment"
        if is_prose(path) and finding.place and is_code(finding.place.path):
            return "it quotes only what a document says of the code"
        return None

    async def _text(self, tree: CodeTree | None, path: str) -> str:
        lines = await read_hidden(tree, path, self.run.secrets.unrecorded()) if tree and path else None
        return "\n".join(lines or ())


def _quotes_code(path: str, text: str, quote: str) -> bool:
    """A change's author could otherwise refute a finding by writing that it is not so."""
    code = without_comments(path, _DOCSTRING.sub("", text) if path.endswith((".py", ".pyi")) else text)
    return _is_in(without_comments(path, _DOCSTRING.sub("", quote)), code)


def _is_in(quote: str, text: str) -> bool:
    """Whitespace is ignored. A quote of one word must be a whole word there."""
    if re.fullmatch(r"\w+", quote.strip()):
        return quote.strip() in re.findall(r"\w+", text)
    return bool(re.search(r"\w", quote)) and _squeezed(quote) in _squeezed(text)


def _squeezed(text: str) -> str:
    return "".join(text.split())
