"""Review a large diff in parts, with a council for each part, and merge their results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import trio

from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Seat
from moot_actors.council.coordinator import Council, CouncilRules
from moot_actors.council.grouping.local import same_issues
from moot_actors.council.issue_index import in_report_order
from moot_actors.council.results import (
    Chairman,
    Clerk,
    CouncilMember,
    CouncilResult,
    Finding,
    Part,
    severity_rank,
    tier_rank,
)
from moot_actors.council.review import Brief
from moot_actors.council.tiers import tier
from moot_actors.kernel.events import Event, MemberChanged, Noted
from moot_actors.kernel.results import Status


@dataclass(frozen=True)
class Scope:
    brief: Brief
    hunks: Sequence[str]


class SplitCouncil:
    def __init__(
        self,
        run: RunContext,
        scopes: Sequence[Scope],
        seats: Sequence[Seat],
        rules: CouncilRules,
        spares: Sequence[Seat] = (),
    ) -> None:
        self._run = run
        self._scopes = scopes
        self._part_runs = [self._part_run(number) for number in range(1, len(scopes) + 1)]
        self._councils = [
            Council(part_run, scope.brief, seats, rules, spares)
            for part_run, scope in zip(self._part_runs, scopes, strict=True)
        ]

    async def run(self) -> None:
        self._run.note(
            f"The diff was split into {len(self._scopes)} parts. Each got a summary of the others, but "
            "no member saw it whole."
        )
        try:
            async with trio.open_nursery() as nursery:
                for council in self._councils:
                    nursery.start_soon(council.run)
        finally:
            for number, part_run in enumerate(self._part_runs, 1):
                self._run.timeline += [
                    span.model_copy(update={"member": _in_part(span.member, number)})
                    for span in part_run.timeline
                ]

    def result(self) -> CouncilResult:
        return merge([council.result() for council in self._councils], self._scopes)

    def _part_run(self, number: int) -> RunContext:
        def emit(event: Event) -> None:
            if isinstance(event, Noted):
                self._run.note(f"Part {number}: {event.text}")
            elif isinstance(event, MemberChanged):
                self._run.emit(event.model_copy(update={"member": _in_part(event.member, number)}))

        return replace(self._run, emit=emit, notes=[], timeline=[])


def _in_part(member: str, number: int) -> str:
    return f"{member} (part {number})"


def merge(results: Sequence[CouncilResult], scopes: Sequence[Scope]) -> CouncilResult:
    """Return one result that claims no more than the weakest part does."""
    parts = [
        Part(
            number=number,
            hunks=list(scope.hunks),
            characters=len(scope.brief.context.encode("utf-16-le")) // 2,
            status=result.status,
            message=result.message,
            low_coverage=result.low_coverage,
            members=result.members,
        )
        for number, (result, scope) in enumerate(zip(results, scopes, strict=True), 1)
    ]
    findings = [
        finding.model_copy(update={"id": f"{finding.id}.{number}", "part": number})
        for number, result in enumerate(results, 1)
        for finding in result.findings
    ]
    weakest = min(results, key=lambda result: result.successful_members - result.quorum)
    status, message = _verdict(parts)
    return weakest.model_copy(
        update={
            "status": status,
            "message": message,
            "low_coverage": any(part.low_coverage for part in parts),
            "members": _members(parts),
            "findings": in_report_order(_joined(findings, weakest.successful_members)),
            "clerk": max((r.clerk for r in results), key=_clerk_failure_rank),
            "debate": max((r.debate for r in results), key=lambda debate: debate.rounds_run),
            "chairman": _chairman([result.chairman for result in results]),
            "parts": parts,
        }
    )


def _joined(findings: Sequence[Finding], successes: int) -> Iterator[Finding]:
    """Make one finding of an issue that was found in several parts."""
    for group in same_issues(
        [[each for each in findings if each.part == part] for part in {f.part for f in findings}]
    ):
        first, *others = in_report_order(group)
        if not others:
            yield first
            continue
        sources = [source for each in (first, *others) for source in each.sources]
        members = list(dict.fromkeys(source.member for source in sources))
        yield first.model_copy(
            update={
                "sources": list(dict.fromkeys(sources)),
                "members": members,
                "support": len(members),
                "first_round_support": min(len(members), sum(each.first_round_support for each in group)),
                "tier": min(
                    first.tier,
                    tier(len(members), max(successes, len(members)), first.attempted),
                    key=tier_rank,
                ),
                "severity": min((each.severity for each in group), key=severity_rank),
                "rejections": [r for each in group for r in each.rejections if r.member not in members],
            }
        )


def _clerk_failure_rank(clerk: Clerk) -> tuple[bool, ...]:
    return bool(clerk.error), clerk.status in ("failed", "skipped"), clerk.status == "ok"


def _verdict(parts: Sequence[Part]) -> tuple[Status, str]:
    if short := [part for part in parts if part.status != "ok"]:
        status: Status = (
            "spend_exhausted" if any(p.status == "spend_exhausted" for p in short) else "incomplete"
        )
        return (
            status,
            f"{len(short)} of {len(parts)} parts did not finish. Part {short[0].number}: {short[0].message}",
        )
    if low := [part for part in parts if part.low_coverage]:
        return "ok", f"Low coverage in {len(low)} of {len(parts)} parts, where consensus needs quorum."
    return "ok", f"All {len(parts)} parts were reviewed."


def _members(parts: Sequence[Part]) -> list[CouncilMember]:
    """Return each member's first failure, or else its slowest part."""
    worst: dict[str, CouncilMember] = {}
    for part in parts:
        for member in part.members:
            so_far = worst.get(member.id)
            if so_far is None or (
                so_far.status == "ok" and (member.status != "ok" or member.duration_ms > so_far.duration_ms)
            ):
                error = member.error and f"part {part.number}: {member.error}"
                worst[member.id] = member.model_copy(update={"error": error, "overall": None})
    return list(worst.values())


def _chairman(chairmen: Sequence[Chairman]) -> Chairman:
    verdicts = [f"Part {number}: {c.verdict}" for number, c in enumerate(chairmen, 1) if c.verdict]
    return next((chairman for chairman in chairmen if chairman.status != "ok"), chairmen[0]).model_copy(
        update={
            "verdict": "\n".join(verdicts) or None,
            "recommended_actions": [action for c in chairmen for action in c.recommended_actions],
            "dissent": [note for c in chairmen for note in c.dissent],
        }
    )
