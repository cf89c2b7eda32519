"""Run check jobs on this machine, each in a worktree and a sandbox of its own."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import trio

from moot_actors.agent.tool import clip
from moot_actors.arena.implement.baseline_memory import BaselineMemory
from moot_actors.arena.implement.jobs import CheckJob, CommitChecks
from moot_actors.arena.implement.verification.verifier import BASELINE
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.calls.context import RunContext
from moot_actors.kernel.journal import Step
from moot_sandbox.check_records import CheckRun, CheckSpec, TimeLimit
from moot_sandbox.checks.gaps import weak_evidence
from moot_sandbox.checks.obstacles import Surroundings, find_obstacles
from moot_sandbox.checks.output import plain_text
from moot_sandbox.checks.overlays import lay
from moot_sandbox.checks.running import run_check, run_probe, with_first_failure
from moot_sandbox.checks.scheduling import (
    MIN_PATCH_LIMIT,
    check_turn,
    contestant_allowance,
    wait_for_contestants,
)
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.registry import ECOSYSTEMS
from moot_sandbox.git.program import list_paths
from moot_sandbox.git.staging import make_commit
from moot_sandbox.git.trees import Trees
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.secrets.filter import SecretFilter
from moot_sandbox.secrets.project import learn_secret_files
from moot_sandbox.workspace.config import environment_digest
from moot_sandbox.workspace.opening import Workspace, Workspaces
from moot_sandbox.workspace.services import Served, serving


@dataclass
class LocalChecker:
    run: RunContext
    workspaces: Workspaces
    baselines: BaselineMemory | None = None
    _knows_the_base: bool = False
    _learning: trio.Lock = field(default_factory=trio.Lock)
    _last_seconds: float | None = None
    _baseline_began: float | None = None
    _baseline_seconds: float = 0
    _one_tree: trio.Lock = field(default_factory=trio.Lock)

    async def check(self, job: CheckJob) -> CommitChecks:
        if not (job.is_baseline and self.baselines):
            return await self._check_unhindered(job)
        environment = await trio.to_thread.run_sync(environment_digest, await self.workspaces.config())
        if report := self.baselines.recall(job, environment):
            self._note_baseline_time(report.runs)
            note = "The baseline is from an earlier run on this commit. `moot check` runs it again."
            return report.model_copy(update={"notes": [*report.notes, note]})
        report = await self._check_unhindered(job)
        await trio.to_thread.run_sync(self.baselines.keep, job, environment, report)
        return report

    @property
    def baseline_seconds(self) -> float:
        """Return how long the checks took on the base, or how long they have taken so far."""
        running_for = 0 if self._baseline_began is None else trio.current_time() - self._baseline_began
        return max(running_for, self._baseline_seconds)

    async def learn_secrets(self, workspace: Workspace, commit: str) -> None:
        """A worker has no other copy of the project's files. Once the base's are known, a patch adds none."""
        async with self._learning:
            if not self._knows_the_base:
                await learn_secret_files(self.run.secrets.known, workspace.path, is_worktree=True)
                self._knows_the_base = commit == self.workspaces.checkout.commit

    async def _check_unhindered(self, job: CheckJob) -> CommitChecks:
        report = await self._check(job)
        if self.workspaces.mechanism.has_namespaces or not any(run.port_taken for run in report.runs):
            return report
        # Loopback is shared, so the port may have been held by a contestant that ran the tests.
        await wait_for_contestants()
        return await self._check(job)

    async def _check(self, job: CheckJob) -> CommitChecks:
        policy, secrets = job.policy, self.run.secrets
        async with self._turn(policy):
            commit = await lay(self.workspaces.checkout, job.commit, job.all_overlays)
            if job.probe is not None:
                commit = await anonymous_commit(self.workspaces.checkout, commit)
            async with self.workspaces.throwaway(commit) as workspace:
                await self.learn_secrets(workspace, commit)
                began = trio.current_time()
                if self._build:
                    await workspace.start_from_build(self._build)
                if failure := await set_up(workspace, policy, secrets):
                    return CommitChecks(setup_failure=failure, secrets=secrets.withheld)
                await self._rebuild(workspace, policy)
                async with serving(workspace.sandbox, policy.services, policy.host_ports) as served:
                    if failure := service_failure(served, secrets):
                        return CommitChecks(setup_failure=failure, secrets=secrets.withheld)
                    if job.probe is not None:
                        hide = partial(secrets.hide_output, where="the output of an examiner's command")
                        command = workspace.localised(job.probe)
                        probe = await run_probe(command, served.sandbox, self._probe_timeout_ms(policy), hide)
                        return CommitChecks(probe=probe, secrets=secrets.withheld)
                    report = await self._report(job, workspace, served.sandbox)
                # What was built beside the acceptance tests may hold them.
                if self._build and job.is_baseline and not policy.acceptance:
                    await workspace.keep_build(self._build)
                self._last_seconds = trio.current_time() - began
                return report

    @asynccontextmanager
    async def _turn(self, policy: VerificationPolicy) -> AsyncIterator[None]:
        """Where a check is quicker than a checkout, it pays to wait for the last one's files."""
        is_quick = self._last_seconds is not None and self._last_seconds < self.workspaces.checkout_seconds
        async with self._one_tree if is_quick else trio.Lock():  # noqa: SIM117
            async with check_turn(self.workspaces.mechanism, policy.host_ports):
                yield

    @property
    def _build(self) -> Path | None:
        return self.baselines.build if self.baselines else None

    async def _report(self, job: CheckJob, workspace: Workspace, sandbox: Sandbox) -> CommitChecks:
        async def run_all(specs: Sequence[CheckSpec]) -> list[CheckRun]:
            runs = []
            for spec in specs:
                hide = partial(self.run.secrets.hide_output, where=f"the output of the check {spec.name}")
                command = workspace.localised(spec.command)
                limit, on_progress = job.limit_of(spec.name), self._show_progress if job.is_baseline else None
                run = await run_check(spec, sandbox, limit, command, hide, on_progress)
                if job.is_baseline:
                    run = await with_first_failure(run, sandbox, limit, command, hide)
                runs.append(run)
            return runs

        doubt = await workspace.import_doubt()
        if job.is_baseline:
            self._baseline_began = trio.current_time()
        runs, obstacles, weak = await run_all(job.policy.checks), [], []
        if job.is_baseline:
            self._note_baseline_time(runs)
            weak = await trio.to_thread.run_sync(self._weak_evidence, runs)
            root, environ = self.workspaces.checkout.root, self.workspaces.environ
            around = Surroundings(root=root, environ=environ, sandbox=sandbox, withheld=workspace.withheld)
            obstacles = await find_obstacles(runs, around)
        # Contestants are being paid for meanwhile, so a baseline that is of no use is not run again.
        is_useless = any(each.certain for each in obstacles) and not job.policy.allow_known_failures
        reruns = await run_all([run.spec for run in runs if job.suspects(run) and not is_useless])
        if unbuilt := [path for path in workspace.outdated if not (workspace.path / path).exists()]:
            doubt = (
                f"{list_paths(unbuilt)} was built from source that this commit changes, and was not rebuilt. "
                "Put the command that builds it in modes.arena.setup."
            )
        return CommitChecks(
            runs=[run.model_copy(update={"clues": []}) for run in runs],
            reruns=[run.model_copy(update={"clues": []}) for run in reruns],
            import_doubt=doubt,
            obstacles=obstacles,
            weak_evidence=weak,
            withheld=list(workspace.withheld),
            notes=list(workspace.notes),
            secrets=self.run.secrets.withheld,
        )

    def _probe_timeout_ms(self, policy: VerificationPolicy) -> int:
        if not policy.derives_limits:
            return policy.timeout_ms
        return MIN_PATCH_LIMIT.total_ms + round(contestant_allowance(self.baseline_seconds) * 1000)

    def _show_progress(self, detail: str) -> None:
        self.run.report(Step(BASELINE, "verify"), "verifying", detail=detail)

    def _note_baseline_time(self, runs: Sequence[CheckRun]) -> None:
        self._baseline_began = None
        self._baseline_seconds = sum(run.duration_ms for run in runs) / 1000

    def _weak_evidence(self, runs: Sequence[CheckRun]) -> list[str]:
        with Trees(self.workspaces.checkout) as trees:
            return weak_evidence(runs, trees.files(self.workspaces.checkout.commit))

    async def _rebuild(self, workspace: Workspace, policy: VerificationPolicy) -> None:
        """Build what the commit has put out of date, in the base's own way and without the network."""
        if not (missing := [path for path in workspace.outdated if not (workspace.path / path).exists()]):
            return

        def commands() -> list[str]:
            with Trees(self.workspaces.checkout) as trees:
                files = trees.files(self.workspaces.checkout.commit)
                return list(filter(None, (each.rebuild_command(files, missing) for each in ECOSYSTEMS)))

        for command in await trio.to_thread.run_sync(commands):
            await run_check(
                CheckSpec(name="build", kind="lint", command=command),
                workspace.sandbox,
                TimeLimit(total_ms=policy.timeout_ms),
            )


async def anonymous_commit(checkout: UserCheckout, commit: str) -> str:
    """Return the same files as one commit on the base, since a snapshot's message names its author."""
    if commit == checkout.commit:
        return commit
    return await make_commit(checkout.root, f"{commit}^{{tree}}", checkout.commit, "The patch")


async def set_up(workspace: Workspace, policy: VerificationPolicy, secrets: SecretFilter) -> str | None:
    """Run the setup commands, and say why if one fails."""
    for command in policy.setup:
        ended = await workspace.setup(command, policy.timeout_ms / 1000)
        if not ended.ok:
            text = ended.stdout.decode(errors="replace")
            text = await trio.to_thread.run_sync(secrets.hide_output, text, "the output of a setup command")
            said = " ".join(plain_text(text.encode(), str(workspace.sandbox.cwd)).split())[-500:]
            how = ended.limit_message or f"exited with status {ended.exit_code}"
            return f"`{command}` {how}: {said}" if said else f"`{command}` {how}"
    return None


def service_failure(served: Served, secrets: SecretFilter) -> str | None:
    for service, failure in served.failures:
        said = " ".join(secrets.hide_output(failure, "the output of a service").split())
        return f"the service `{service.command}` {clip(said, 600)}"
    return None
