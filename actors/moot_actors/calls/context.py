"""What every actor in a run shares."""

import random
from collections.abc import Awaitable, Callable, Hashable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal, TypeVar, cast

import trio
from pydantic import BaseModel

from moot_actors.calls.budget import OVER_BUDGET, Headroom
from moot_actors.calls.metering import Meter
from moot_actors.calls.model import Effort
from moot_actors.calls.prompt_budget import PromptGate
from moot_actors.kernel.events import Event, MemberChanged, MemberState, Noted
from moot_actors.kernel.journal import Journal, Step
from moot_actors.kernel.results import OUTAGE_ERRORS, MemberOutcome, Outage, Span
from moot_actors.kernel.tracing import Tracer
from moot_sandbox.secrets.filter import SecretFilter

MAX_RETRY_AFTER_SECONDS = 366 * 86_400

Kept = TypeVar("Kept", bound=BaseModel)
Ended = TypeVar("Ended", bound=MemberOutcome)
PatchCheck = Callable[[str, str], Awaitable[object]]
"""A host program's check, which takes the base and the commit of a patch."""


@dataclass(frozen=True, kw_only=True)
class CallPolicy:
    stall_timeout_ms: int = 120_000
    hedge_after_ms: int | Literal["auto"] | None = "auto"
    """When to hedge with a second request: after this many ms, after an unusually long silence, or never."""
    max_tries: int | None = None
    effort: Effort | None = None
    outlasts_outages: bool = False
    """Whether a campaign waits out this run's outages, and then runs it again.

    A call then gives up early, its retries do not use up its deadline, and its failure is not final.
    """


@dataclass(kw_only=True)
class RunContext:
    id: str
    meter: Meter
    journal: Journal
    emit: Callable[[Event], None]
    """Never blocks and never raises."""
    policy: CallPolicy = CallPolicy()
    prompts: PromptGate = field(default_factory=PromptGate)
    secrets: SecretFilter = field(default_factory=SecretFilter)
    """All that is gathered for a model passes through it."""
    headroom: Headroom = field(default_factory=Headroom)
    tracer: Tracer = field(default_factory=Tracer)
    check_functions: Mapping[str, PatchCheck] = field(default_factory=dict)
    """By the names in `VerificationPolicy.functions`."""
    has_output: dict[Step, bool] = field(default_factory=dict)
    """Whether each step has had any output. A step that only failed so far is False."""
    cached_prefixes: dict[Hashable, trio.Event] = field(default_factory=dict)
    """For each prompt prefix that is marked for caching: set once later requests need not wait for it."""
    outages: list[Outage] = field(default_factory=list)
    silent_seats: set[str] = field(default_factory=set)
    """Those whose deadline ran out on a request that had long been silent, as when packets are dropped."""
    notes: list[str] = field(default_factory=list)
    timeline: list[Span] = field(default_factory=list)
    began: float = field(default_factory=trio.current_time)
    _states: dict[Step, tuple[MemberState, str | None]] = field(default_factory=dict, init=False)

    @property
    def now_ms(self) -> int:
        return round((trio.current_time() - self.began) * 1000)

    def note(self, text: str) -> None:
        """Disclose something in the result, once."""
        if text not in self.notes:
            self.notes.append(text)
            self.emit(Noted(run_id=self.id, at_ms=self.now_ms, text=text))

    def report(
        self, step: Step, state: MemberState, *, timeout_ms: int | None = None, detail: str | None = None
    ) -> None:
        """Emit a member's state, if it has changed."""
        if self._states.get(step) == (state, detail):
            return
        self._states[step] = state, detail
        self.emit(
            MemberChanged(
                run_id=self.id,
                at_ms=self.now_ms,
                member=step.seat,
                phase=step.phase,
                round=step.round,
                state=state,
                timeout_ms=timeout_ms,
                detail=detail,
            )
        )

    def report_end(self, step: Step, outcome: MemberOutcome, detail: str | None = None) -> None:
        """Announce how a step ended, and put it on the timeline."""
        self.report(step, outcome.status, timeout_ms=outcome.timeout_ms, detail=outcome.error or detail)
        self.timeline.append(
            Span(
                member=step.seat,
                phase=step.phase,
                round=step.round,
                started_ms=max(0, self.now_ms - outcome.duration_ms),
                duration_ms=outcome.duration_ms,
                status=outcome.status,
            )
        )

    async def traced(self, step: Step, work: Callable[[], Awaitable[Ended]]) -> Ended:
        """Do one member's step within a span."""
        with self.tracer.member(step.seat, step.phase, step.round) as span:
            outcome = await work()
            span.end_as(outcome.error_kind or outcome.status)
            return outcome

    def others_answered_at(self, step: Step) -> float | None:
        """Return when the last other member of this round answered, or None while one still might."""
        peers = (step.phase, step.round)
        for other, (state, _) in self._states.items():
            is_working = state in ("waiting", "running", "retrying") and self.has_output.get(other, True)
            if is_working and (other.phase, other.round) == peers:
                return None
        answers = [span for span in self.timeline if (span.phase, span.round, span.status) == (*peers, "ok")]
        return max((self.began + (s.started_ms + s.duration_ms) / 1000 for s in answers), default=None)

    def random(self, purpose: str) -> random.Random:
        """A generator that gives the same values when the run is resumed."""
        return random.Random(f"{self.id}:{purpose}")

    async def once(self, step: Step, kind: type[Kept], work: Callable[[], Awaitable[Kept]]) -> Kept:
        """Return the step's kept outcome, or do the work and keep what it returns."""
        if (kept := self.recall(step, kind)) is not None and not self.was_cut_off(kept):
            return kept
        outcome = await work()
        if self.policy.outlasts_outages and isinstance(outcome, MemberOutcome):
            outcome = cast(Kept, self._record_outage(step, outcome))
        await self.keep_paid(step, outcome.model_dump_json(by_alias=True))
        return outcome

    def recall(self, step: Step, kind: type[Kept]) -> Kept | None:
        kept = self.journal.recall(step)
        return None if kept is None else kind.model_validate_json(kept)

    def was_cut_off(self, outcome: BaseModel) -> bool:
        """Tell whether an outage ended this step, so that it is done again when the run is."""
        is_outage = isinstance(outcome, MemberOutcome) and outcome.error_kind in OUTAGE_ERRORS
        return is_outage and self.policy.outlasts_outages

    def _record_outage(self, step: Step, outcome: MemberOutcome) -> MemberOutcome:
        if outcome.status == "timeout" and outcome.id in self.silent_seats:
            self.silent_seats.remove(outcome.id)
            outcome = outcome.model_copy(update={"error_kind": "stalled"})
        if outcome.error_kind in OUTAGE_ERRORS and outcome.error != OVER_BUDGET:
            resets_at = None
            if (seconds := outcome.retry_after) is not None:
                resets_at = datetime.now(UTC) + timedelta(seconds=min(seconds, MAX_RETRY_AFTER_SECONDS))
            kind, error = outcome.error_kind, outcome.error or ""
            self.outages.append(
                Outage(member=outcome.id, phase=step.phase, kind=kind, error=error, resets_at=resets_at)
            )
        return outcome

    async def keep_paid(self, step: Step, outcome: str) -> None:
        """It has been paid for, so a cancel that arrives now must not lose it."""
        with trio.move_on_after(10, shield=True):
            await self.journal.keep(step, outcome)
