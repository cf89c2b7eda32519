"""Doing an arena's jobs on this machine, in real worktrees and sandboxes."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import trio

from moot_actors.agent.assignment import own_agent
from moot_actors.agent.loop import BuiltinAgent
from moot_actors.arena.implement.contestant import ContestantRun
from moot_actors.arena.implement.jobs import CheckJob, CheckReport, ContestantJob, Work
from moot_actors.arena.implement.patches.describing import describe_patch
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Member
from moot_actors.kernel.supervision import describe_crash
from moot_sandbox.check_records import CheckRun, CheckSpec
from moot_sandbox.checks.output import plain_text
from moot_sandbox.checks.overlays import lay
from moot_sandbox.checks.running import run_check
from moot_sandbox.checks.turns import at_work, check_turn, wait_for_contestants
from moot_sandbox.git.program import IDENTITY, GitError, git, resolve
from moot_sandbox.git.reading import CodeTree, CommitTree
from moot_sandbox.git.trees import Trees
from moot_sandbox.secrets.filter import SecretFilter
from moot_sandbox.secrets.project import learn_secret_files
from moot_sandbox.workspace.opening import SeatWorkspace, Workspace, Workspaces
from moot_sandbox.workspace.removal import remove_worktree

DESCRIBING_SECONDS = 120


@dataclass(frozen=True)
class LocalExecutor:
    run: RunContext
    workspaces: Workspaces
    resolve_member: Callable[[str], Awaitable[Member]]

    def open(self) -> AbstractAsyncContextManager[None]:
        return self.workspaces.shared.kept()

    async def implement(self, job: ContestantJob, salvage: Callable[[Work], None]) -> Work:
        member = await self.resolve_member(job.member)
        attempt = ContestantRun(self.run, job)
        try:
            with at_work():
                async with self.workspaces.seat(job.workspace) as workspace:
                    try:
                        await self._work(attempt, member, workspace)
                    finally:
                        await self._collect(attempt, workspace)
        except GitError as error:
            attempt.fail(str(error))
        except Exception as error:
            attempt.fail(f"crashed: {describe_crash(error)}")
        except BaseException:  # a cancel, which comes alone or in a group
            salvage(attempt.work)
            raise
        return attempt.work

    async def check(self, job: CheckJob) -> CheckReport:
        report = await self._check(job)
        if self.workspaces.mechanism.has_namespaces or not any(run.port_taken for run in report.runs):
            return report
        # Loopback is shared, so the port may have been held by a contestant that ran the tests.
        await wait_for_contestants()
        return await self._check(job)

    async def _check(self, job: CheckJob) -> CheckReport:
        secrets = self.run.secrets
        async with check_turn(self.workspaces.mechanism):
            commit = await trio.to_thread.run_sync(self._commit_to_check, job)
            async with self.workspaces.throwaway(commit) as workspace:
                if failure := await _set_up(workspace, job.policy, secrets):
                    return CheckReport(setup_failure=failure, secrets=secrets.withheld)
                doubt = await workspace.import_doubt()
                runs = await _run_checks(job.policy.checks, workspace, job.policy, secrets)
                doubted = [run.spec for run in runs if job.suspects(run)]
                return CheckReport(
                    runs=runs,
                    reruns=await _run_checks(doubted, workspace, job.policy, secrets),
                    import_doubt=doubt,
                    withheld=list(workspace.withheld),
                    notes=list(workspace.notes),
                    secrets=secrets.withheld,
                )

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
            await remove_worktree(Path(worktree))
        except (GitError, OSError) as error:
            self.run.note(f"A worktree could not be removed: {error}")
            return False
        return True

    async def _work(self, attempt: ContestantRun, member: Member, workspace: SeatWorkspace) -> None:
        if failure := await _set_up(workspace, attempt.job.policy, self.run.secrets):
            attempt.fail(f"setup failed: {failure}")
            return
        if attempt.job.start:
            await workspace.go_on_from(attempt.job.start)
        await attempt.make(own_agent(member) or BuiltinAgent(), member, workspace.sandbox)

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

    def _commit_to_check(self, job: CheckJob) -> str:
        with Trees(self.workspaces.checkout) as trees:
            return lay(trees, job.commit, job.all_overlays)


async def _run_checks(
    specs: list[CheckSpec], workspace: Workspace, policy: VerificationPolicy, secrets: SecretFilter
) -> list[CheckRun]:
    runs = []
    for spec in specs:
        hide = partial(secrets.hide_output, where=f"the output of the check {spec.name}")
        command = workspace.localised(spec.command)
        runs.append(await run_check(spec, workspace.sandbox, policy.timeout_ms, command, hide=hide))
    return runs


async def _set_up(workspace: Workspace, policy: VerificationPolicy, secrets: SecretFilter) -> str | None:
    """Learn the worktree's secrets, run the setup commands, and say why if one fails."""
    # A worker has no other copy of the project's files.
    await learn_secret_files(secrets.known, workspace.path, follow_links=False)
    for command in policy.setup:
        ended = await workspace.setup(command, policy.timeout_ms / 1000)
        if not ended.ok:
            text = ended.stdout.decode(errors="replace")
            text = await trio.to_thread.run_sync(secrets.hide_output, text, "the output of a setup command")
            said = " ".join(plain_text(text.encode(), str(workspace.sandbox.cwd)).split())[-500:]
            how = ended.limit_message or f"exited with status {ended.exit_code}"
            return f"`{command}` {how}: {said}" if said else f"`{command}` {how}"
    return None
