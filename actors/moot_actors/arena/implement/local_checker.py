"""Run check jobs on this machine, each in a worktree and a sandbox of its own."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import trio

from moot_actors.agent.tool import clip
from moot_actors.arena.implement.check_memory import CheckMemory, uses_the_host
from moot_actors.arena.implement.jobs import CheckJob, CommitChecks
from moot_actors.arena.implement.verification.verifier import BASELINE
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.calls.context import RunContext
from moot_actors.kernel.journal import Step
from moot_sandbox.check_records import CheckRun, CheckSpec, Rerun, TimeLimit
from moot_sandbox.checks.gaps import weak_evidence
from moot_sandbox.checks.obstacles import Surroundings, find_obstacles
from moot_sandbox.checks.output import plain_text
from moot_sandbox.checks.overlays import apply_overlays
from moot_sandbox.checks.packages import combine, divide, is_concerned
from moot_sandbox.checks.repeating import repeat, uncached
from moot_sandbox.checks.running import run_check, run_probe, with_first_failure
from moot_sandbox.checks.scheduling import (
    MIN_PATCH_LIMIT,
    check_turn,
    contestant_allowance,
    wait_for_contestants,
)
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.registry import ECOSYSTEMS
from moot_sandbox.git.program import git_text, list_paths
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
    memory: CheckMemory | None = None
    _environment_digest: str | None = None
    _base_is_sound: bool = False
    _knows_the_base: bool = False
    _learning: trio.Lock = field(default_factory=trio.Lock)
    _last_seconds: float | None = None
    _baseline_began: float | None = None
    _baseline_seconds: float = 0
    _one_tree: trio.Lock = field(default_factory=trio.Lock)

    async def check(self, job: CheckJob) -> CommitChecks:
        commit = await apply_overlays(self.workspaces.checkout, job.commit, job.all_overlays)
        if (
            self.memory is None
            or job.probe is not None
            or job.rerun
            or not (environment := await self._environment(job))
        ):
            return await self._check_unhindered(job, commit)
        tree = await git_text(self.workspaces.checkout.root, "rev-parse", f"{commit}^{{tree}}")
        key = self.memory.key(tree, job.policy, environment)
        if job.is_baseline:  # Contestants' deadlines also grow while another task runs this baseline.
            self._baseline_began = trio.current_time()
        longest_ms = sum(job.limit_of(spec.name).total_ms for spec in job.policy.checks)
        async with self.memory.after_twin(key, longest_ms / 1000):
            if report := await trio.to_thread.run_sync(self.memory.recall, key, job):
                report = await self._as_baseline(report) if job.is_baseline else report
            else:
                report = await self._check_unhindered(job, commit)
                keep = partial(self.memory.keep, key, job, report, base_is_sound=self._base_is_sound)
                await trio.to_thread.run_sync(keep)
        if job.is_baseline:
            self._note_baseline_time(report.runs)
            self._base_is_sound = not report.obstacles
        return report

    async def _as_baseline(self, report: CommitChecks) -> CommitChecks:
        """Complete a remembered report, which may be from when these files were a patch."""
        weak = await trio.to_thread.run_sync(self._weak_evidence, report.runs)
        note = "The baseline is from an earlier run on the same files. `moot check` runs it again."
        return report.model_copy(update={"weak_evidence": weak, "notes": [*report.notes, note]})

    async def _environment(self, job: CheckJob) -> str | None:
        """Return a digest of what the job runs in, or None if its dependencies are not as declared."""
        installation = await self.workspaces.installation(job.installed_for or job.commit)
        if installation.problem or installation.stale_locks:
            return None
        if self._environment_digest is None:
            config = await self.workspaces.config()
            self._environment_digest = await trio.to_thread.run_sync(environment_digest, config)
        return self._environment_digest + installation.identity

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

    async def _check_unhindered(self, job: CheckJob, commit: str) -> CommitChecks:
        """`commit` has the job's overlays."""
        report = await self._check(job, commit)
        if self.workspaces.mechanism.has_namespaces or not any(run.port_taken for run in report.runs):
            return report
        # Loopback is shared, so the port may have been held by a contestant that ran the tests.
        await wait_for_contestants()
        return await self._check(job, commit)

    async def _check(self, job: CheckJob, commit: str) -> CommitChecks:
        policy, secrets = job.policy, self.run.secrets
        async with self._turn(policy):
            if job.probe is not None:
                commit = await anonymous_commit(self.workspaces.checkout, commit)
            async with self.workspaces.throwaway(commit, job.installed_for or job.commit) as workspace:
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
                    report = await self._report(job, commit, workspace, served.sandbox)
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
        return self.memory.build if self.memory else None

    async def _report(
        self, job: CheckJob, commit: str, workspace: Workspace, sandbox: Sandbox
    ) -> CommitChecks:
        async def run_all(specs: Sequence[CheckSpec]) -> list[CheckRun]:
            runs = []
            for spec in specs:
                hide = partial(self.run.secrets.hide_output, where=f"the output of the check {spec.name}")
                command = workspace.localised(spec.command)
                limit, on_progress = job.limit_of(spec.name), self._show_progress if job.is_baseline else None
                run_command = partial(run_check, spec, sandbox, hide=hide, on_progress=on_progress)
                with self.run.tracer.check(self.run.secrets.known.hide(spec.name)) as span:
                    by_package = await self._by_package(job, commit, spec, run_command)
                    run = by_package or await run_command(limit, command)
                    span.set({"moot.check.commit": commit, "moot.check.on_base": job.is_baseline})
                    span.end_as(run.status)
                if job.is_baseline:
                    run = await with_first_failure(run, sandbox, limit, command, hide)
                runs.append(run)
            return runs

        if job.rerun:
            await run_all(job.policy.checks[:-1])
            return await self._rerun(job, job.rerun, commit, workspace, sandbox)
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
        if unbuilt := [path for path in workspace.outdated if not (workspace.path / path).exists()]:
            doubt = (
                f"{list_paths(unbuilt)} was built from source that this commit changes, and was not rebuilt. "
                "Put the command that builds it in modes.arena.setup."
            )
        return CommitChecks(
            runs=[run.model_copy(update={"clues": []}) for run in runs],
            import_doubt=doubt,
            not_installed=self._not_installed(workspace, job.policy),
            stale_locks=list(workspace.installation.stale_locks),
            obstacles=obstacles,
            weak_evidence=weak,
            withheld=list(workspace.withheld),
            notes=list(workspace.notes),
            secrets=self.run.secrets.withheld,
        )

    async def _by_package(
        self,
        job: CheckJob,
        commit: str,
        spec: CheckSpec,
        run_command: Callable[[TimeLimit, str], Awaitable[CheckRun]],
    ) -> CheckRun | None:
        """Run the packages of a workspace that have not passed on the same inputs. None if it is not one."""
        memory = self.memory
        if memory is None or uses_the_host(job.policy) or (await self.workspaces.config()).absent:
            return None
        if not (packages := await divide(self.workspaces.checkout, commit, spec)):
            return None
        builds = job.policy.model_copy(update={"checks": [each for each in job.policy.checks if each.builds]})
        if not (environment := await self._environment(job)):
            return None
        keys = {each: memory.key(f"{each.inputs} {each.command}", builds, environment) for each in packages}
        passed = {each: run for each in packages if (run := memory.recall_package(keys[each]))}
        if job.rerun:
            passed = {each: run for each, run in passed.items() if not is_concerned(run, job.rerun)}
        builders = {folder for each in packages if each not in passed for folder in each.built_first}
        passed = {each: run for each, run in passed.items() if each.folder not in builders}
        limit, runs = job.limit_of(spec.name), []
        for package in packages:
            if (run := passed.get(package)) is None:
                run = await run_command(limit, package.command)
                if not job.rerun:
                    memory.keep_package(keys[package], run)
                limit = limit.model_copy(update={"total_ms": max(1, limit.total_ms - run.duration_ms)})
            runs.append(run)
            if run.status == "timeout":
                break
        return combine(spec, runs, reused=len(passed))

    def _not_installed(self, workspace: Workspace, policy: VerificationPolicy) -> str | None:
        leaves_it_to_setup = policy.setup and not policy.install_dependencies
        if leaves_it_to_setup or not (problem := workspace.installation.problem):
            return None
        hidden = self.run.secrets.hide_output(problem, "the output of a package manager")
        shown = clip(plain_text(hidden.encode(), str(workspace.sandbox.cwd)), 600)
        return " ".join(shown.split()).rstrip(".")

    async def _rerun(
        self, job: CheckJob, rerun: Rerun, commit: str, workspace: Workspace, sandbox: Sandbox
    ) -> CommitChecks:
        spec = job.policy.checks[-1]
        hide = partial(self.run.secrets.hide_output, where=f"the output of the check {spec.name}")

        async def run_uncached(limit: TimeLimit, command: str) -> CheckRun:
            return await run_check(spec, sandbox, limit, uncached(command), hide)

        async def run_command(command: str) -> CheckRun:
            run = None if rerun.alone else await self._by_package(job, commit, spec, run_uncached)
            run = run or await run_uncached(job.limit_of(spec.name), workspace.localised(command))
            return run.model_copy(update={"clues": []})

        reruns = await repeat(spec, rerun, job.limit_of(spec.name), run_command)
        return CommitChecks(reruns=reruns, secrets=self.run.secrets.withheld)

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
