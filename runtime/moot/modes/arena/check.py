"""`moot check`: an arena's baseline alone, with no model."""

import trio

from moot.modes.arena.setting_up import (
    check_memory,
    checks_of,
    describe_isolation,
    isolation_report,
    policy_of,
    require_mechanism,
    setup_notes,
    workspaces_for,
)
from moot.modes.arena.starting import find_start
from moot.requests.arena import CheckRequest
from moot.runs.job import Coordinator, Job
from moot.state.files import make_private_folder
from moot_actors.arena.implement.jobs import CommitChecks
from moot_actors.arena.implement.local_executor import LocalExecutor
from moot_actors.arena.implement.verification.baseline import baseline_checks, baseline_notes, why_unusable
from moot_actors.arena.implement.verification.verifier import Verifier
from moot_actors.arena.results import CheckResult
from moot_actors.kernel.results import RunPlan, Status
from moot_records.wording import listed
from moot_sandbox.check_records import UncoveredStep
from moot_sandbox.checks.gaps import outside_workflows, uncovered_steps
from moot_sandbox.git.program import GitError
from moot_sandbox.git.trees import Trees
from moot_sandbox.git.user_checkout import UserCheckout


class BaselineJob(Job[CheckRequest]):
    _fields: dict[str, object] | None = None

    async def prepare(self) -> RunPlan:
        request, settings = self.request, self.config.modes.arena
        checkout = await find_start(self, request.base, request.include_uncommitted)
        await self.require_trust()
        checks = await trio.to_thread.run_sync(checks_of, checkout, settings, request.verify)
        self._policy = policy = policy_of(settings, request, checks, self.isolation)
        mechanism = await require_mechanism(self.isolation)
        self._workspaces = workspaces_for(self.services, self.run.id, checkout, policy, mechanism)
        for note in setup_notes(policy, mechanism, self.services):
            self.run.note(note)
        if settings.workers:
            self.run.note("These checks run on this machine, and an arena's will run on its workers.")
        isolation = isolation_report(policy, mechanism)
        self._fields = {"base_commit": checkout.commit, "isolation": isolation, "terms": policy}
        return RunPlan(
            members=[],
            families=[],
            hosts=[],
            commands=policy.approvals,
            isolation=describe_isolation(isolation),
            max_calls=0,
            estimated_usd=0,
        )

    def coordinator(self) -> Coordinator:
        make_private_folder(self.services.state.folder)
        checkout = self._workspaces.checkout
        memory = check_memory(self.services, checkout, recalls=False)
        executor = LocalExecutor(self.run, self._workspaces, memory=memory)
        return _Baseline(Verifier(self.run, executor, checkout.commit, self._policy), checkout)

    def own_fields(self) -> dict[str, object]:
        return self._fields or {}

    def empty_result(self, status: Status, message: str) -> CheckResult:
        return CheckResult(run_id=self.run.id, status=status, message=message)


class _Baseline:
    def __init__(self, verifier: Verifier, checkout: UserCheckout) -> None:
        self._verifier = verifier
        self._checkout = checkout
        self._uncovered: list[UncoveredStep] = []
        self._report = CommitChecks()
        self._outcome: tuple[Status, str] = "cancelled", "The checks had not finished."

    async def run(self) -> None:
        try:
            report = await self._verifier.check_base()
        except GitError as error:
            self._outcome = "checks_unavailable", f"The checks could not be run: {error}"
            return
        self._report, self._outcome = report, self._judge(report)
        for note in baseline_notes(report):
            if note not in self._outcome[1]:
                self._verifier.run.note(note)
        self._uncovered, unread = await trio.to_thread.run_sync(self._compare_with_ci, report)
        if unread:
            self._verifier.run.note(
                f"The checks were not compared with the CI steps in another repository: {listed(unread)}. "
                "If those run other checks, add them to modes.arena.extraChecks."
            )

    def _compare_with_ci(self, report: CommitChecks) -> tuple[list[UncoveredStep], list[str]]:
        """Return the steps that no check covers, and the workflows that could not be read."""
        # An optional check that could not start covers nothing. An essential one is an error already.
        skipped = {
            run.spec.name for run in report.runs if run.status == "unavailable" and not run.spec.essential
        }
        counted = [spec for spec in self._verifier.policy.checks if spec.name not in skipped]
        with Trees(self._checkout) as trees:
            files = trees.files(self._checkout.commit)
            return uncovered_steps(files, counted), outside_workflows(files)

    def result(self) -> CheckResult:
        status, message = self._outcome
        memory = self._verifier.executor.flaky_memory
        return CheckResult(
            run_id=self._verifier.run.id,
            status=status,
            message=message,
            checks=baseline_checks(self._report),
            obstacles=self._report.obstacles,
            uncovered=self._uncovered,
            flaky_tests=sorted(memory.recall().last_seen) if memory else [],
        )

    def _judge(self, report: CommitChecks) -> tuple[Status, str]:
        if problem := why_unusable(report, self._verifier.policy) or report.import_doubt:
            return "checks_unavailable", problem
        if not report.runs:
            return (
                "checks_unavailable",
                "No check was detected or given, so no patch can win. Name one with --verify.",
            )
        essential = [run for run in report.runs if run.spec.essential]
        if stopped := next((run for run in essential if run.status == "timeout"), None):
            return "failed", f"{stopped.spec.name} timed out on the base commit: it {stopped.cause}."
        if failing := [run.spec.name for run in essential if run.status != "pass"]:
            return (
                "failed",
                f"The checks run in the sandbox, but these fail on the base commit: {listed(failing)}.",
            )
        if not essential:
            return "ok", "The checks run in the sandbox, but none of them runs tests."
        if report.weak_evidence:
            return "ok", " ".join(["The checks pass on the base commit.", *report.weak_evidence])
        return "ok", "The checks run in the sandbox, and the tests pass on the base commit."
