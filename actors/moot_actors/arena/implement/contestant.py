"""One agent's work within its deadline."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from moot_actors.agent.assignment import Agent, Assignment, TranscriptEntry
from moot_actors.agent.tool import clip
from moot_actors.arena.implement.jobs import ContestantJob, Executor, Work
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Member
from moot_actors.calls.model import ModelError
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.results import ErrorKind, MemberStatus
from moot_actors.kernel.supervision import describe_crash
from moot_records import storable
from moot_sandbox.confinement.sandbox import Sandbox

logger = logging.getLogger("moot")

MAX_SUMMARY_CHARS = 4_000

_GO_ON = "You were interrupted. Your work so far is in this folder: see `git diff HEAD`, and finish it."


async def work_once(
    run: RunContext,
    executor: Executor,
    job: ContestantJob,
    work_key: str,
    hand_in: Callable[[Work], None],
    find_guidance: Callable[[], Awaitable[str]] | None = None,
    *,
    is_program: bool = False,
) -> Work:
    """Run a contestant, unless the journal has its work. `hand_in` gets partial work too, on a cancel."""

    def report(work: Work) -> None:
        run.secrets.record(work.secrets)
        hand_in(work)
        run.report_end(job.step, work)

    run.report(job.step, "waiting", timeout_ms=job.timeout.ms)
    key = replace(job.step, seat=f"{job.seat}:{work_key}")
    earlier = run.recall(key, Work)
    done_before = earlier is not None and not run.was_cut_off(earlier)
    if find_guidance and not done_before:
        job = job.model_copy(update={"guidance": await find_guidance()})
    # The built-in agent replays its stored replies. A program has none, so it gets its files back.
    if is_program and earlier and not done_before and earlier.patch and earlier.patch.files:
        job = job.model_copy(
            update={"start": earlier.patch.commit, "guidance": f"{job.guidance}\n\n{_GO_ON}"}
        )
    work = await run.once(key, Work, lambda: run.traced(job.step, lambda: executor.implement(job, report)))
    if done_before:  # `moot clean` may have removed its branch since.
        work = await executor.reclaim(job, work)
    report(work)
    return work


@dataclass
class ContestantRun:
    """One contestant at work. `work` says how far it got, also when it is cancelled."""

    run: RunContext
    job: ContestantJob
    work: Work = field(init=False)
    deadline: Deadline = field(init=False)

    def __post_init__(self) -> None:
        self.work = unfinished(self.job, "cancelled", "cancelled")
        self.deadline = Deadline(self.job.timeout.ms)

    async def make(self, agent: Agent, member: Member, sandbox: Sandbox) -> None:
        job, deadline = self.job, self.deadline
        transcript: list[TranscriptEntry] = []
        assignment = Assignment(
            prompt="\n".join(filter(None, [job.prompt, job.guidance])),
            member=member,
            step=job.step,
            sandbox=sandbox,
            deadline=deadline,
            run=self.run,
            transcript=transcript,
            resumable=True,
        )
        try:
            with deadline:
                summary = await agent.work(assignment)
                if not job.examines:  # An examiner's last message is its answer, which must stay whole.
                    summary = clip(summary, MAX_SUMMARY_CHARS)
                self.work = Work(
                    id=job.seat, status="ok", timeout_ms=job.timeout.ms, summary=storable(summary)
                )
                return
            self.work = unfinished(job, "timeout", job.timeout.describe_expiry())
        except ModelError as error:
            self.work = unfinished(
                job, "invalid" if error.kind == "invalid" else "error", str(error), error.kind
            )
            self.amend(retry_after=error.retry_after)
        except Exception as error:
            logger.debug("%s crashed", job.seat, exc_info=True)
            self.work = unfinished(job, "error", f"crashed: {describe_crash(error)}", "failed")
        finally:
            self.amend(
                transcript=transcript, duration_ms=deadline.elapsed_ms, secrets=self.run.secrets.withheld
            )

    def fail(self, error: str) -> None:
        """For a failure around the agent's work. One of the agent's own is kept beside it."""
        if self.work.status in ("ok", "cancelled"):
            self.amend(status="error", error=storable(error), error_kind="failed")
        elif error not in str(self.work.error):
            self.amend(error=storable(f"{self.work.error}; {error}"))

    def amend(self, **fields: object) -> None:
        self.work = self.work.model_copy(update=fields)


def unfinished(job: ContestantJob, status: MemberStatus, error: str, kind: ErrorKind | None = None) -> Work:
    return Work(id=job.seat, status=status, error=storable(error), error_kind=kind, timeout_ms=job.timeout.ms)
