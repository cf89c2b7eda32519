"""Change a finished campaign's branch on the user's word: accept, answer or drop a task, or rebase.

No model is called. Every commit that is made is checked on its new parent, and the run's stored result is
brought up to date.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

import trio

from moot.errors import Refused, UsageError
from moot.modes.arena.apply import verifier_for
from moot.modes.arena.clean import Cleaner
from moot.modes.arena.commits import commit_as_user
from moot.modes.campaign.agenda import Agenda
from moot.modes.campaign.branch import BranchUnavailable, CampaignBranch
from moot.modes.campaign.continuing import is_ancestor, successor_of
from moot.modes.campaign.intake import with_answer
from moot.modes.campaign.task import Candidate
from moot.modes.campaign.tracking import Position, find_positions
from moot.reports.text import one_line
from moot.requests.campaign import CampaignRequest
from moot.runs.resuming import request_to_resume
from moot.runs.services import Services
from moot.state.results import parse_result
from moot.state.stored_run import StoredRun
from moot_actors.arena.implement.verification.baseline import baseline_checks
from moot_actors.arena.implement.verification.red_base import RedBase
from moot_actors.arena.implement.verification.verifier import Recheck
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.arena.results import ArenaResult
from moot_actors.campaign.results import BestAttempt, BranchChange, CampaignResult, LostTask
from moot_actors.campaign.rules import FAILS_HIDDEN_CHECKS, LastAttempt, outcome_fields, removed_by_user
from moot_actors.kernel.results import Status
from moot_actors.verdict.decide import Accepted, decide, not_installed_reason
from moot_actors.verdict.evidence import CheckEvidence, Off, PatchEvidence
from moot_records.wording import count, listed
from moot_sandbox.errors import SandboxUnavailable
from moot_sandbox.git.program import GitError, git, git_text, list_paths, resolve
from moot_sandbox.git.user_checkout import CheckoutRefused, inspect_checkout

MAX_SHOWN_ANSWER = 400

_FAILS = "it fails its checks"
_AUTHOR = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")


async def amend(
    services: Services, run: str, change: Callable[["Amendment"], Awaitable[BranchChange]]
) -> BranchChange:
    """Make one change, as the only owner of the run. Raises `UsageError` for a run that cannot be changed."""
    store = services.state.store
    entry = await store.find(run, services.project, tool="campaign")
    run_id, kept = entry.run_id, await store.result(entry.run_id)
    if entry.tool != "campaign":
        raise UsageError(f"Run {run_id} is not a campaign.")
    if kept is None:
        remedy = (
            f"`moot resume {run_id}` finishes it"
            if entry.status == "interrupted"
            else "Let it end, or stop it"
        )
        raise UsageError(f"Run {run_id} is {entry.status}. {remedy} first.")
    result = cast(CampaignResult, parse_result("campaign", kept))
    if not (result.branch and result.base_commit):
        raise UsageError(f"Run {run_id} did not begin, so it has no branch.")
    status: Status
    try:
        checkout = await inspect_checkout(Path(entry.project), require_clean=False)
        if later := await successor_of(store, checkout.root, result.branch, run_id):
            raise UsageError(f"Run {later} has continued {result.branch} since. Name that run instead.")
        checkout = checkout.model_copy(update={"commit": result.base_commit})
        branch = CampaignBranch(checkout, result.branch, run_id, services.environ)
        stored = await store.claim(run_id, finished_too=True)
        try:
            request = cast(CampaignRequest, request_to_resume(stored))
            amendment = Amendment(
                services, stored, Agenda.load(await store.steps(run_id), request), branch, result
            )
            try:
                await amendment.look_at_branch()
                return await change(amendment)
            finally:
                result = amendment.result
        finally:
            await stored.finish(result)
    except (Refused, CheckoutRefused) as refusal:
        status, cause = refusal.status, str(refusal)
    except SandboxUnavailable as error:
        status, cause = "sandbox_unavailable", str(error)
    except (BranchUnavailable, GitError) as error:
        status, cause = "failed", str(error)
    message = f"The branch was not changed. {cause}"
    return BranchChange(run_id=run_id, status=status, message=message, branch=result.branch or "")


@dataclass
class _Replay:
    """Commits that have been put on a new base, one after another."""

    tip: str
    commits: list[tuple[Accepted, str]] = field(default_factory=list)
    moved: dict[int, str] = field(default_factory=dict)
    """The new commit of each task."""
    lost: dict[int, LastAttempt] = field(default_factory=dict)


@dataclass
class Amendment:
    services: Services
    stored: StoredRun
    agenda: Agenda
    branch: CampaignBranch
    result: CampaignResult
    notes: list[str] = field(default_factory=list)
    _absent: set[int] = field(default_factory=set)
    """The landed tasks that the branch being built does not have, or not yet."""
    _failing_on_tip: list[str] = field(default_factory=list)
    """The tests that were excused in the last commit that passed, because its parent fails them too."""

    @property
    def root(self) -> Path:
        return self.branch.checkout.root

    async def look_at_branch(self) -> None:
        agenda = self.agenda
        self.branch.marks = agenda.marks()
        agenda.positions = await find_positions(self.branch, agenda.landed_commits(), agenda.positions)

    async def accept(self, task_id: str) -> BranchChange:
        number = self._number_of(task_id, "held")
        held, tip = self.agenda.result_of(number), await self.branch.tip()
        arena = await self._arena_of(number)
        if not (arena and arena.winner_evidence):
            raise Refused(
                "failed", f"The arena of task {task_id} is no longer stored. Run the campaign again."
            )
        candidate = Candidate(arena, arena.winner_evidence)
        combination = await self.branch.combine(tip, candidate.evidence.base, candidate.commit)
        again = "Run the campaign again, and a contestant will fit it to the branch."
        if combination.conflicts:
            raise Refused("conflict", f"The patch conflicts in {list_paths(combination.conflicts)}. {again}")
        if not combination.changes:
            raise Refused("failed", "It has the patch already.")
        reason = "it passes the checks; you accepted it"
        facts = {"Moot-Run": arena.run_id, "Moot-Contestant": candidate.winner.id, "Moot-Evidence": reason}
        task = self.agenda.listing.tasks[number]
        made = await self.branch.make_commit(combination.tree, tip, number, task, held.summary, facts)
        checks = await self._check(number, arena, tip, Recheck.of(made.id, candidate.winner))
        checks = checks.model_copy(update={"strength": candidate.evidence.checks.strength})
        on_tip = {"base": tip, "tree": combination.tree, "checks": checks, "settled_by": "user"}
        decision = candidate.with_evidence(**on_tip).decision
        if not isinstance(decision, Accepted):
            raise Refused(
                "failed", f"The patch does not pass on its tip: {'; '.join(decision.reasons)}. {again}"
            )
        with trio.CancelScope(shield=True):
            self.agenda.bind(number, arena.terms)
            await self.agenda.save(self.stored)
            if not await self.branch.advance(decision, made.id):
                raise BranchUnavailable(f"The branch {self.branch.name} was moved meanwhile. Try again.")
            self.agenda.update(number, retry=False, last_attempt=None)
            self.agenda.update_result(
                number,
                status="landed",
                commit=made.id,
                decision=decision.name,
                reason="; ".join(decision.reasons),
                best_attempt=None,
                why_unsigned=made.why_unsigned,
            )
            self._note_unsigned(made.why_unsigned)
            await self._record()
            services = self.services
            cleaner = Cleaner(
                state=services.state, project=self.root, environ=services.environ, branches=True
            )
            await cleaner.clean_run(arena.run_id)
        return self._change(f"Task {task_id} landed on {self.branch.name} as {made.id[:12]}.", made.id)

    async def answer(self, task_id: str, text: str) -> BranchChange:
        number = self._number_of(task_id, "needs_answer", "held", "failed")
        answered = with_answer(self.agenda.listing.tasks[number], text)
        with trio.CancelScope(shield=True):
            self.agenda.put(answered)
            self.agenda.update_result(number, reason=f"You answered: {one_line(text, MAX_SHOWN_ANSWER)}")
            await self._record()
        message = f"Task {task_id} has your answer. Resume the campaign to have it tried again."
        return BranchChange(run_id=self.result.run_id, status="ok", message=message, branch=self.branch.name)

    async def drop(self, task_id: str) -> BranchChange:
        number, tip = self._number_of(task_id, "landed"), await self.branch.tip()
        commit = await self.branch.commit_of(number, tip)
        tasks_in_it = [each for each in await self.branch.task_commits(tip) if each.commit == commit]
        if commit is None or len(tasks_in_it) > 1:
            why = "it was merged, squashed or reworded"
            raise Refused(
                "failed", f"Task {task_id} has no commit of its own there: {why}. Revert it with git."
            )
        start = await self._starting_branch()
        if start and start != self.branch.name and await is_ancestor(self.root, commit, start):
            raise Refused(
                "failed", f"Task {task_id} is already merged into {start}. Revert it there with git."
            )
        if await git_text(self.root, "rev-list", "--merges", f"{commit}..{tip}", "--"):
            raise Refused("failed", f"A merge commit follows task {task_id}. Run `moot rebase` first.")
        parent = await git_text(self.root, "rev-parse", f"{commit}^")
        self._absent.add(number)
        replay = await self._replay(await self._commits(tip, commit), parent, tip)
        with trio.CancelScope(shield=True):
            kept = await self.branch.rebuild(tip, parent, replay.commits)
            self._lose(number, removed_by_user(commit), f"You dropped it. Its commit was {commit[:12]}.")
            self.notes.append(
                f"Task {task_id} runs again with the campaign. Write under it what should be different, or "
                "take it off the list."
            )
            await self._record_replay(replay)
        return self._rebuilt(replay, f"Task {task_id} was dropped from {self.branch.name}.", kept)

    async def rebase(self, onto: str | None) -> BranchChange:
        tip = await self.branch.tip()
        onto = onto or await self._starting_branch() or "HEAD"
        if onto.startswith("-") or not (base := await resolve(self.root, f"{onto}^{{commit}}")):
            raise UsageError(f"{onto!r} is not a commit of this repository.")
        is_straight = not await git_text(self.root, "rev-list", "--merges", f"{base}..{tip}", "--")
        if is_straight and await is_ancestor(self.root, base, tip):
            return self._change(f"{self.branch.name} is on top of {onto} already.", tip)
        replay = await self._replay(await self._commits(tip, base, self.branch.checkout.commit), base, tip)
        if replay.lost and not replay.commits:
            await self._require_sound_base(base, onto)
        with trio.CancelScope(shield=True):
            kept = await self.branch.rebuild(tip, base, replay.commits)
            self.branch.checkout = self.branch.checkout.model_copy(update={"commit": base})
            await self._record_replay(replay)
        return self._rebuilt(replay, f"{self.branch.name} was rebuilt on {onto}.", kept)

    async def _starting_branch(self) -> str | None:
        """Return what the campaign was started from, if that still exists."""
        name = self.agenda.listing.started_from
        return name if name and await resolve(self.root, name) else None

    async def _require_sound_base(self, base: str, name: str) -> None:
        """Tasks must not be lost to a base on which no patch can pass."""
        checkout, terms = self.branch.checkout.model_copy(update={"commit": base}), await self._terms(None)
        verifier, _ = await verifier_for(self.services, self.result.run_id, checkout, terms)
        if red_base := RedBase.of(baseline_checks(await verifier.baseline()), terms):
            raise Refused("checks_unavailable", f"No task passes on {name}. {red_base.explanation}")

    def _number_of(self, task_id: str, *statuses: str) -> int:
        numbers = self.agenda.numbers_by_id()
        status = " or ".join(each.replace("_", " ") for each in statuses)
        fitting = [id for id, number in numbers.items() if self.agenda.result_of(number).status in statuses]
        if task_id not in fitting:
            what = "does not exist"
            if task_id in numbers:
                what = f"is {self.agenda.result_of(numbers[task_id]).status.replace('_', ' ')}, not {status}"
            others = f"These are {status}: {listed(fitting)}." if fitting else f"No task is {status}."
            raise UsageError(f"Task {one_line(task_id, 80)} of run {self.result.run_id} {what}. {others}")
        return numbers[task_id]

    async def _commits(self, tip: str, *excluded: str) -> list[str]:
        options = ("--reverse", "--topo-order", "--no-merges")
        return (await git_text(self.root, "rev-list", *options, tip, "--not", *excluded, "--")).split()

    async def _replay(self, commits: Sequence[str], onto: str, old_tip: str) -> _Replay:
        """A task that no longer holds is left out. If any other commit does not, raise `Refused`."""
        replay = _Replay(onto)
        owners = {
            number: await self.branch.commit_of(number, old_tip) for number in self.agenda.landed_commits()
        }
        self._absent |= {number for number, commit in owners.items() if commit in commits}
        for old in commits:
            numbers = [number for number, commit in owners.items() if commit == old]
            outcome = await self._put_on(replay.tip, old, numbers[0] if numbers else None)
            if not isinstance(outcome, str):
                self._absent -= set(numbers)
            if isinstance(outcome, tuple):
                replay.commits.append(outcome)
                replay.tip = outcome[1]
                replay.moved |= dict.fromkeys(numbers, replay.tip)
            elif outcome is None:
                self.notes.append(f"Commit {old[:12]} was left out, since its change is there already.")
            elif numbers:
                replay.lost |= dict.fromkeys(numbers, LastAttempt(commit=old, findings=outcome))
            else:
                raise Refused("conflict", f"Commit {old[:12]} is not a task's, and would be lost: {outcome}.")
        return replay

    async def _put_on(self, tip: str, old: str, number: int | None) -> tuple[Accepted, str] | str | None:
        """Return the new commit with its acceptance, or why it no longer holds, or None if it is empty."""
        combination = await self.branch.combine(tip, await git_text(self.root, "rev-parse", f"{old}^"), old)
        if combination.conflicts:
            return f"it conflicts in {list_paths(combination.conflicts)}"
        if not combination.changes:
            return None
        details = await git(self.root, "rev-list", "-1", "--format=%x00%an%x00%ae%x00%aI%x00%B", old, "--")
        _, *author, message = details.decode(errors="replace").split("\0", 4)
        made = await commit_as_user(
            self.branch.checkout,
            self.services.environ,
            combination.tree,
            tip,
            message.rstrip("\n"),
            author=dict(zip(_AUTHOR, author, strict=True)),
        )
        # What it does to old tests, and the failures that it leaves, were ruled on when it landed.
        arena, recheck = await self._arena_of(number) if number else None, Recheck(made.id)
        if arena and arena.winner_evidence:
            recheck = Recheck.of(made.id, Candidate(arena, arena.winner_evidence).winner)
        recheck = replace(recheck, excuses_known_failures=True, excuses_test_changes=True)
        checks = await self._check(number, arena, tip, recheck)
        decision = decide(
            PatchEvidence(
                base=tip, tree=combination.tree, checks=checks, examination=Off(), settled_by="branch"
            )
        )
        if not isinstance(decision, Accepted):
            return f"{_FAILS}: {'; '.join(decision.reasons)}"
        self._note_unsigned(made.why_unsigned)
        return decision, made.id

    async def _check(
        self, number: int | None, arena: ArenaResult | None, tip: str, recheck: Recheck
    ) -> CheckEvidence:
        """Run a task's checks, and the acceptance tests of the tasks below it that it is not excused from."""
        excused = arena.winner_evidence.checks.broken_tasks if arena and arena.winner_evidence else []
        below = self.agenda.landed_commits().keys() - self._absent - {number}
        earlier = [
            task
            for other, task in self.agenda.bindings.items()
            if other in below and task.id not in excused and await self._has_commit(task.acceptance.source)
        ]
        checkout = self.branch.checkout.model_copy(update={"commit": tip})
        verifier, _ = await verifier_for(
            self.services, self.result.run_id, checkout, await self._terms(arena)
        )
        verdict = await verifier.recheck(recheck, checkout, earlier)
        if isinstance(verdict, str):
            raise Refused("checks_unavailable", verdict)
        if verdict.not_installed:  # The network may be down, and that must not cost a task its place.
            reason = not_installed_reason(verdict.not_installed)
            raise Refused(
                "checks_unavailable", f"Commit {recheck.commit[:12]} cannot be checked, since {reason}."
            )
        if verdict.verification == "pass":
            on_base = {test for run in (await verifier.baseline()).runs for test in run.failed_tests}
            self._failing_on_tip = sorted(on_base & {test for each in verdict.checks for test in each.failed})
        return CheckEvidence(verification=verdict.verification, reasons=list(verdict.reasons))

    async def _terms(self, arena: ArenaResult | None) -> VerificationPolicy:
        """Return the checks of a task's own arena, or else the campaign's."""
        terms = arena and arena.terms
        if terms and terms.acceptance and not await self._has_commit(terms.acceptance.source):
            terms = terms.visible
        if terms := terms or self.agenda.listing.terms:
            return terms
        for number in self.agenda.listing.order:  # Release 0.1.0 kept them only with the arenas.
            if (other := await self._arena_of(number)) and other.terms:
                return other.terms.visible
        raise Refused("checks_unavailable", "No arena of this run is stored, so its checks are not known.")

    async def _has_commit(self, acceptance_tests: str) -> bool:
        found = await resolve(self.root, f"{acceptance_tests}^{{commit}}")
        note = "Git has pruned the stored copy of some acceptance tests, so they were not run."
        if not found and note not in self.notes:
            self.notes.append(note)
        return bool(found)

    async def _arena_of(self, number: int) -> ArenaResult | None:
        run_id = self.agenda.records[number].result.run_id
        kept = run_id and await self.services.state.store.result(run_id)
        return cast(ArenaResult, parse_result("arena", kept)) if kept else None

    def _lose(self, number: int, attempt: LastAttempt, reason: str) -> None:
        task = self.agenda.records[number].result
        best = None
        if task.run_id and task.winner:
            best = BestAttempt(
                run_id=task.run_id, contestant=task.winner, verification="unknown", commit=attempt.commit
            )
        self.agenda.update(number, last_attempt=attempt, landed_by=None, retry=False)
        self.agenda.update_result(
            number, status="failed", commit=None, reason=reason, best_attempt=best, earlier=False
        )
        self.agenda.forget_position(number)

    async def _record_replay(self, replay: _Replay) -> None:
        agenda = self.agenda
        for number, attempt in replay.lost.items():
            reason = f"It could not be kept on the rebuilt branch: {attempt.findings}."
            if agenda.listing.tasks[number].has_acceptance_tests and attempt.findings.startswith(_FAILS):
                attempt = attempt.model_copy(update={"findings": FAILS_HIDDEN_CHECKS})
            self._lose(number, attempt, reason)
        positions = dict(agenda.positions.tasks)
        for number, commit in replay.moved.items():
            agenda.update_result(number, commit=commit)
            before = positions.get(number) or Position(tip=commit, commit=commit)
            positions[number] = before.model_copy(update={"tip": replay.tip, "commit": commit})
        agenda.positions = agenda.positions.model_copy(update={"tasks": positions})
        await self._record()

    def _rebuilt(self, replay: _Replay, message: str, kept: str) -> BranchChange:
        lost = []
        for number, attempt in replay.lost.items():
            task = self.agenda.result_of(number)
            lost.append(LostTask(id=task.id, title=task.title, reason=attempt.findings))
        if replay.commits:
            message += f" {count(len(replay.commits), 'commit')} passed the checks again."
        if lost:
            message += f" No longer on it: {count(len(lost), 'task')}, which the campaign will run again."
        change = self._change(message, replay.tip)
        return change.model_copy(
            update={"status": "incomplete" if lost else "ok", "lost": lost, "previous": kept}
        )

    async def _record(self) -> None:
        agenda, result, base = self.agenda, self.result, self.branch.checkout.commit
        await self.look_at_branch()
        numbers = agenda.numbers_by_id()
        for number in agenda.listing.order:
            waits_for = [
                agenda.result_of(numbers[id]) for id in agenda.listing.tasks[number].after if id in numbers
            ]
            if agenda.result_of(number).status == "blocked" and all(each.is_done for each in waits_for):
                agenda.update_result(number, status="pending", reason="Run the campaign again to start it.")
        planned_on = agenda.listing.planned_on or result.base_commit
        agenda.update_listing(branch=self.branch.name, base=base, planned_on=planned_on)
        await agenda.save(self.stored)
        stopped = result.stopped
        has_pending = any(task.status == "pending" for task in agenda.results())
        if has_pending and not stopped and result.status != "cancelled":
            stopped = "Some tasks have become ready since it ended."  # This lets it be resumed.
        fields = outcome_fields(agenda.results(), self.branch.name, stopped, agenda.listing.retired)
        if result.status == "cancelled" and fields["status"] != "ok":  # It can still be resumed.
            fields |= {"status": "cancelled", "message": f"Cancelled. {fields['message']}"}
        self.result = CampaignResult(
            **dict(result) | fields | {"branch": self.branch.name, "base_commit": base}
        )

    def _note_unsigned(self, why: str | None) -> None:
        note = f"Your git signs commits, but a new commit is unsigned: {why}."
        if why and note not in self.notes:
            self.notes.append(note)

    def _change(self, message: str, tip: str) -> BranchChange:
        if failing := self._failing_on_tip:
            self.notes.append(f"These tests fail on the new tip, as on its parent: {listed(failing)}.")
        return BranchChange(
            run_id=self.result.run_id,
            status="ok",
            message=message,
            branch=self.branch.name,
            tip=tip,
            notes=self.notes,
        )
