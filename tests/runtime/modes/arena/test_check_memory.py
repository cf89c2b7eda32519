"""No tree is checked twice, and a remembered result never stands in for one that could differ."""

import pytest
import trio

from moot_actors.arena.implement import local_checker
from moot_actors.arena.implement.check_memory import CheckMemory
from moot_actors.arena.implement.jobs import CheckJob
from moot_actors.arena.implement.local_checker import LocalChecker
from moot_actors.arena.policy import VerificationPolicy
from moot_sandbox.check_records import CheckSpec, Obstacle, Overlay, Rerun, TimeLimit
from moot_sandbox.git.staging import with_contents
from support.fake_executor import TESTS, exited, ran, report
from support.models import make_run
from support.repos import make_repo, run_git
from support.workspaces import make_workspaces

POLICY = VerificationPolicy(checks=[TESTS], derives_limits=True)
BASELINE = CheckJob(commit="c", policy=POLICY, is_baseline=True, known_failures={})
PATCH = CheckJob(commit="c", policy=POLICY, known_failures={"tests": []})
KNOWING = CheckJob(commit="c", policy=POLICY, known_failures={"tests": ["old"]})
PASSED, FAILED = report(ran("old")), report(ran("new", "old"))


def under(job, **options):
    return job.model_copy(update={"policy": POLICY.model_copy(update=options)})


SLOW = report(ran("old").model_copy(update={"duration_ms": 2_000}))
HURRIED = PATCH.model_copy(update={"limits": {"tests": TimeLimit(total_ms=1_000)}})
BLOCKED = report(ran("", "old"), obstacles=[Obstacle(kind="port", cause="", remedy="")])
HOST, SETUP = {"host_ports": (5432,)}, {"setup": ["install"]}


@pytest.mark.parametrize(
    ("first", "result", "second", "is_reused"),
    [
        pytest.param(PATCH, PASSED, BASELINE, True, id="a landed tree is the next baseline"),
        pytest.param(KNOWING, FAILED, BASELINE, True, id="also with the failures that its base had"),
        pytest.param(PATCH, FAILED, BASELINE, False, id="not with a new failure"),
        pytest.param(KNOWING, report(exited("fail")), BASELINE, False, id="nor with an unnamed one"),
        pytest.param(KNOWING, FAILED, PATCH, True, id="a failure, which the verifier then reruns"),
        pytest.param(PATCH, report(exited("timeout")), PATCH, False, id="a timeout"),
        pytest.param(PATCH, report(exited("unavailable")), PATCH, False, id="could not start"),
        pytest.param(PATCH, report(exited("fail", port_taken=True)), PATCH, False, id="a port was taken"),
        pytest.param(PATCH, report(setup_failure="offline"), PATCH, False, id="setup failed"),
        pytest.param(BASELINE, BLOCKED, BASELINE, False, id="an obstacle"),
        pytest.param(BASELINE, SLOW, HURRIED, False, id="a pass that would now time out"),
        pytest.param(under(PATCH, **HOST), PASSED, under(PATCH, **HOST), False, id="a server of the host"),
        pytest.param(under(BASELINE, **SETUP), FAILED, under(BASELINE, **SETUP), False, id="a download"),
    ],
)
def test_which_results_are_reused(tmp_path, first, result, second, is_reused):
    memory = CheckMemory(tmp_path, tmp_path)

    memory.keep("key", first, result, base_is_sound=True)

    assert memory.recall("key", second) == (result if is_reused else None)


def test_known_failures_make_no_baseline_if_the_sandbox_may_have_caused_them(tmp_path):
    memory = CheckMemory(tmp_path, tmp_path)

    memory.keep("key", KNOWING, FAILED, base_is_sound=False)

    assert memory.recall("key", BASELINE) is None


class Project:
    """Each check is a run of its own, as the tasks of a campaign are."""

    def __init__(self, folder, monkeypatch):
        self.repo, self.state, self.runs = make_repo(folder / "project", {"a": "1\n"}), folder / "state", 0
        self.base = run_git(self.repo, "rev-parse", "HEAD").strip()
        real = local_checker.run_check

        async def counted(*arguments, **options):
            self.runs += 1
            return await real(*arguments, **options)

        monkeypatch.setattr(local_checker, "run_check", counted)

    async def status(self, commit=None, command="grep -q 1 a", **more):
        policy = VerificationPolicy(checks=[CheckSpec(name="it", kind="custom", command=command)])
        memory = CheckMemory(self.state / "baselines", self.repo)
        checker = LocalChecker(make_run(), await make_workspaces(self.repo, self.state), memory)
        job = CheckJob(commit=commit or self.base, policy=policy, **more)
        checked = await checker.check(job)
        return (checked.runs or checked.reruns)[0].status


@pytest.fixture
def project(tmp_path, monkeypatch):
    return Project(tmp_path, monkeypatch)


async def test_the_key_is_the_tree_with_its_overlays_and_the_commands(project):
    changed = await with_contents(project.repo, project.base, {"a": b"2\n"})
    changed_back = await with_contents(project.repo, changed, {"a": b"1\n"})

    assert [await project.status(), await project.status(changed_back), project.runs] == ["pass", "pass", 1]
    assert await project.status(overlays=[Overlay(source=changed, paths=["a"])]) == "fail"
    assert await project.status(command="grep -q 2 a") == "fail"


async def test_jobs_in_flight_share_one_run(project):
    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(project.status)

    assert project.runs == 1


async def test_a_rerun_is_run(project):
    await project.status()
    await project.status(rerun=Rerun(tests=[], alone=False, times=1))

    assert project.runs == 2
