"""Where a job goes, what is tried when it fails, and what its worker may ask for."""

from decimal import Decimal
from types import SimpleNamespace

import pytest

from moot.providers.spend import RunSpend, SpendCaps
from moot.state.folder import open_state
from moot.state.spending import Charge
from moot.workers import messages as m
from moot.workers.coordinator.directory import WorkerDirectory
from moot.workers.coordinator.scheduler import JobScheduler, PendingJob
from moot.workers.coordinator.session import JobSession
from moot.workers.messages import Declined, Lost, Unclaimed, WorkerError
from moot_actors.arena.implement.jobs import CheckJob
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.calls.members import Member, Price
from moot_sandbox.confinement.policy import Mechanism
from support.models import make_run

BASE = "a" * 40
OFFER = m.Offer(mechanism=Mechanism(name="bubblewrap"), memory_mb=4096, slots=4)
CHECK = m.CheckTask(
    project=m.ProjectRef(key="0" * 16, base=BASE, prefix="", own_dependencies=False),
    job=CheckJob(commit=BASE, policy=VerificationPolicy()),
)


class FakeDispatcher:
    """Stands in for Temporal. Each job gets the next outcome: who takes it, and what is raised."""

    def __init__(self, alive, outcomes):
        self.alive, self.outcomes, self.queues = alive, list(outcomes), []
        self.connection = self
        self.settings, self.timeout_seconds = SimpleNamespace(task_queue="q"), 0

    async def pollers(self, queue):
        return set(self.alive)

    async def ask(self, queue, hello):
        return m.TaskOutcome(worker=queue.rpartition("/")[2], offer=OFFER)

    async def send(self, queue, task, session, on_late):
        self.queues.append(queue)
        session.worker, error = self.outcomes.pop(0)
        if error:
            raise error
        return m.TaskOutcome(worker=session.worker)


async def execute(dispatcher, folder, run=None):
    directory = WorkerDirectory(dict.fromkeys("abc", OFFER))
    scheduler = JobScheduler(
        run=run or make_run(),
        account=None,
        git_dir=folder,
        dispatcher=dispatcher,
        directory=directory,
        members=[],
        used=set(),
    )
    return await scheduler.execute(PendingJob(task=CHECK, folder=folder))


async def test_a_job_is_retried_once_and_no_more(tmp_path):
    dispatcher, run = (
        FakeDispatcher("abc", [("a", Lost("silent")), ("b", Lost("silent")), ("c", None)]),
        make_run(),
    )

    with pytest.raises(WorkerError, match="on the second try too, the worker b was lost"):
        await execute(dispatcher, tmp_path, run)

    assert dispatcher.queues == ["q/checks", "q/worker/b"]
    assert run.notes == ["The check of aaaaaaaaaaaa was retried elsewhere, as the worker a was lost: silent."]


async def test_neither_a_refusal_nor_a_wait_uses_up_the_retry(tmp_path):
    outcomes = [(None, Unclaimed()), ("newcomer", Declined("too old")), ("a", Lost("silent")), ("b", None)]
    dispatcher, run = FakeDispatcher("abc", outcomes), make_run()

    assert (await execute(dispatcher, tmp_path, run)).worker == "b"

    assert dispatcher.queues == ["q/checks", "q/checks", "q/worker/a", "q/worker/b"]
    assert run.notes[0] == "The worker newcomer declined the check of aaaaaaaaaaaa: too old"


async def test_a_job_stops_waiting_when_no_worker_is_left(tmp_path):
    with pytest.raises(WorkerError, match="no worker is left"):
        await execute(FakeDispatcher("", [(None, Unclaimed())]), tmp_path)


def request(question):
    return m.WorkerRequest(session_id="t", worker="a", question=question)


@pytest.mark.parametrize(
    ("question", "refusal"),
    [
        (m.PackRequest(commit="b" * 40, haves=[]), "is not part of this job"),
        (
            m.UploadRequest(file="snapshot", offset=m.MAX_SNAPSHOT_BYTES, data=b"x"),
            "over the limit of 512 MB",
        ),
        (m.ReserveRequest(number=0, usd=1), "calls no model"),
    ],
)
async def test_a_worker_gets_only_what_its_job_needs(tmp_path, question, refusal):
    session = JobSession(run=make_run(), account=None, git_dir=tmp_path, folder=tmp_path, commits=[BASE])

    assert refusal in (await session.answer(request(question))).refusal
    assert list(tmp_path.iterdir()) == []


async def test_a_call_in_flight_on_a_lost_worker_counts_at_its_worst_case(tmp_path):
    member = Member(
        model=SimpleNamespace(id="p/m"), family="f", host="h", price=Price(Decimal(1), Decimal(1))
    )
    async with open_state(tmp_path / "state") as state:
        account = RunSpend("run", SpendCaps(run_usd=Decimal(5)), state.spending)
        lost, next_one = (
            JobSession(run=make_run(), account=account, git_dir=tmp_path, folder=tmp_path, member=member)
            for _ in "12"
        )
        await lost.answer(request(m.ReserveRequest(number=0, usd=3)))
        await lost.answer(
            request(m.SettleRequest(number=0, charge=Charge(member="p/m", usd=1, counted_usd=1)))
        )
        await lost.answer(request(m.ReserveRequest(number=1, usd=3)))
        lost.close()

        refused = await next_one.answer(request(m.ReserveRequest(number=0, usd=2)))

    assert (refused.error_kind, "$4.0000 has been spent" in refused.refusal) == ("spend_exhausted", True)
    assert (account.cost().usd, account.cost().known_usd) == (None, 1)
