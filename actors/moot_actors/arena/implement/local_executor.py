"""Doing an arena's jobs on this machine, in real worktrees and sandboxes."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import trio

from moot_actors.agent.assignment import own_agent
from moot_actors.agent.builtin import FILE_TOOLS, BuiltinAgent
from moot_actors.agent.tool import AnyTool
from moot_actors.arena.implement.check_memory import CheckMemory
from moot_actors.arena.implement.contestant import ContestantRun
from moot_actors.arena.implement.flaky_memory import FlakyMemory
from moot_actors.arena.implement.jobs import CheckJob, CommitChecks, ContestantJob, Work
from moot_actors.arena.implement.local_checker import LocalChecker, anonymous_commit, service_failure, set_up
from moot_actors.arena.implement.patches.describing import describe_patch
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Member
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.supervision import describe_crash
from moot_sandbox.checks.hooks import apply_formatters
from moot_sandbox.checks.scheduling import at_work, contestant_allowance
from moot_sandbox.git.program import IDENTITY, GitError, git, list_paths, resolve
from moot_sandbox.git.reading import CodeTree, CommitTree
from moot_sandbox.workspace.lifecycle import remove_worktree
from moot_sandbox.workspace.opening import SeatWorkspace, Workspace, Workspaces
from moot_sandbox.workspace.services import serving

DESCRIBING_SECONDS = 120


async def _no_member(member_id: str) -> Member:
    raise LookupError(f"checks call no model, yet {member_id} was asked for")


@dataclass(frozen=True)
class LocalExecutor:
    run: RunContext
    workspaces: Workspaces
    resolve_member: Callable[[str], Awaitable[Member]] = _no_member
    memory: CheckMemory | None = None
    extra_tools: Sequence[AnyTool] = ()
    """For the contestants that use the built-in agent."""

    def open(self) -> AbstractAsyncContextManager[None]:
        return self.workspaces.shared.kept()

    async def implement(self, job: ContestantJob, salvage: Callable[[Work], None]) -> Work:
        member = await self.resolve_member(job.member)
        attempt = ContestantRun(self.run, job)
        try:
            with at_work():
                await (self._examine(attempt, member) if job.examines else self._compete(attempt, member))
        except GitError as error:
            attempt.fail(str(error))
        except Exception as error:
            attempt.fail(f"crashed: {describe_crash(error)}")
        except BaseException:  # a cancel, which comes alone or in a group
            salvage(attempt.work)
            raise
        return attempt.work

    async def check(self, job: CheckJob) -> CommitChecks:
        return await self._checker.check(job)

    @property
    def flaky_memory(self) -> FlakyMemory | None:
        return self._checker.memory.flaky if self._checker.memory else None

    @cached_property
    def _checker(self) -> LocalChecker:
        return LocalChecker(self.run, self.workspaces, self.memory)

    def tree(self, commit: str) -> CodeTree:
        return CommitTree(self.workspaces.checkout.root, commit)

    async def reclaim(self, job: ContestantJob, work: Work) -> Work:
        root = self.workspaces.checkout.root
        if patch := work.patch:
            if not await resolve(root, ref := f"refs/heads/{patch.branch}"):
                await git(root, "update-ref", ref, patch.commit, "", env=IDENTITY)
            work = work.model_copy(update={"patch": await self.describe(job, patch.commit, patch.branch)})
        if work.worktree and not await trio.Path(work.worktree).is_dir():
            return work.model_copy(update={"worktree": None})
        return work

    async def discard(self, worktree: str) -> bool:
        try:
            await remove_worktree(Path(worktree), to_pool=True)
        except (GitError, OSError) as error:
            self.run.note(f"A worktree could not be removed: {error}")
            return False
        return True

    async def _compete(self, attempt: ContestantRun, member: Member) -> None:
        async with self.workspaces.seat(attempt.job.workspace, attempt.job.start) as workspace:
            try:
                await self._work(attempt, member, workspace)
            finally:
                await self._collect(attempt, workspace)
            await self._update_lock_files(attempt, workspace)

    async def _update_lock_files(self, attempt: ContestantRun, workspace: SeatWorkspace) -> None:
        if attempt.work.status != "ok" or not (patch := attempt.work.patch):
            return
        installation = await self.workspaces.installation(patch.commit, relock=True)
        if updates := installation.lock_updates:
            await workspace.amend(updates)
            await self._collect(attempt, workspace)
            note = f"{attempt.job.seat}: Moot updated {list_paths(updates)} to match the patch's manifests."
            attempt.amend(notes=[*attempt.work.notes, note])

    async def _examine(self, attempt: ContestantRun, member: Member) -> None:
        assert attempt.job.start
        commit = await anonymous_commit(self.workspaces.checkout, attempt.job.start)
        async with self.workspaces.throwaway(commit) as workspace:
            await self._work(attempt, member, workspace)

    async def _work(self, attempt: ContestantRun, member: Member, workspace: Workspace) -> None:
        policy, secrets = attempt.job.policy, self.run.secrets
        await self._checker.learn_secrets(workspace, self.workspaces.checkout.commit)
        if failure := await set_up(workspace, policy, secrets):
            attempt.fail(f"setup failed: {failure}")
            return
        if attempt.job.start and isinstance(workspace, SeatWorkspace):
            await workspace.go_on_from(attempt.job.start)
        # Unconfined, rivals' servers would all want the one port, and take it from the checks.
        services = policy.services if self.workspaces.mechanism.confines else ()
        async with serving(workspace.sandbox, services, policy.host_ports) as served:
            if failure := service_failure(served, secrets):
                attempt.fail(failure)
                return
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._allow_for_the_suite, attempt.deadline)
                agent = own_agent(member) or BuiltinAgent(tools=[*FILE_TOOLS, *self.extra_tools])
                await attempt.make(agent, member, served.sandbox)
                nursery.cancel_scope.cancel()
        if attempt.work.status == "ok" and not attempt.job.examines:
            base = self.workspaces.checkout.commit
            if await apply_formatters(policy.checks, workspace.sandbox, base):
                self.run.note(f"The project's pre-commit hooks reformatted the patch of {attempt.job.seat}.")

    async def _allow_for_the_suite(self, deadline: Deadline) -> None:
        """Extend a deadline as the baseline, which runs at the same time, turns out to be slow."""
        added = 0.0
        while True:
            if (allowance := contestant_allowance(self._checker.baseline_seconds)) > added:
                deadline.extend(allowance - added)
                added = allowance
            await trio.sleep(1)

    async def _collect(self, attempt: ContestantRun, workspace: SeatWorkspace) -> None:
        """Add the snapshot to the attempt's work, however the attempt ended."""
        attempt.amend(worktree=str(workspace.path))
        with trio.CancelScope(shield=True):
            try:
                snapshot = await workspace.snapshot()
                with trio.fail_after(DESCRIBING_SECONDS):
                    described = await self.describe(attempt.job, snapshot.commit, snapshot.branch)
            except (GitError, trio.TooSlowError) as error:
                attempt.fail(f"its work could not be collected: {str(error) or 'that took too long'}")
            else:
                notes = [*workspace.notes, *(f"{attempt.job.seat}: {note}" for note in snapshot.notes)]
                attempt.amend(patch=described, worktree=snapshot.worktree, notes=notes)

    async def describe(self, job: ContestantJob, commit: str, branch: str) -> Patch:
        return await describe_patch(
            self.workspaces.checkout, job.base, commit, branch, job.policy.checks, job.task
        )
