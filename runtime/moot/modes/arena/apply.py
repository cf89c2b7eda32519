"""Bring one contestant's patch into the checkout. Whatever stops it leaves the checkout as it was."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import trio

from moot.errors import Refused, UsageError
from moot.modes.arena.commits import UsersCommit, commit_as_user, describe_change
from moot.modes.arena.setting_up import check_memory, isolation_report, workspaces_for
from moot.modes.arena.starting import uncommitted_paths
from moot.modes.extending.checks import checks_on_commits
from moot.own_code import OwnCode, OwnNames
from moot.providers.meter import RunMeter
from moot.providers.spend import SpendCaps
from moot.reports.text import one_line
from moot.runs.services import Services
from moot.state.results import parse_result
from moot.state.tables import RunEntry
from moot_actors.arena.implement.local_executor import LocalExecutor
from moot_actors.arena.implement.verification.verdict import Verdict
from moot_actors.arena.implement.verification.verifier import Recheck, Verifier
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.arena.results import ApplyResult, ArenaResult, Contestant
from moot_actors.calls.context import RunContext
from moot_actors.kernel.journal import MemoryJournal
from moot_actors.kernel.results import IsolationReport, Status
from moot_records.wording import count
from moot_sandbox.confinement.mechanisms import choose_mechanism
from moot_sandbox.confinement.policy import Mechanism
from moot_sandbox.errors import SandboxUnavailable
from moot_sandbox.git import landing
from moot_sandbox.git.program import GitError, list_paths, readable, resolve
from moot_sandbox.git.staging import make_commit
from moot_sandbox.git.trees import Trees
from moot_sandbox.git.user_checkout import (
    CheckoutRefused,
    UserCheckout,
    commit_working_state,
    inspect_checkout,
    working_index,
)
from moot_sandbox.locks import lock
from moot_sandbox.packages.changes import dependency_changes, install_advice

_WARNINGS: dict[str | None, str] = {"needs_review": "Needs review", "rejected": "Rejected in the arena"}


async def apply_run(
    services: Services, run: str, *, contestant: str | None = None, commit: bool = False, verify: bool = False
) -> ApplyResult:
    """`run` is an id, the start of one, or `last`. Raises `UsageError` for a wrong run or contestant."""
    entry = await services.state.store.find(run, services.project, tool="arena")
    application = _Application(services, entry, ApplyResult(run_id=entry.run_id, status="ok", message=""))
    status: Status
    try:
        applied_as = await application.attempt(contestant, commit=commit, verify=verify)
        result = application.amend(message=f"{application.warning} {applied_as.message}".lstrip())
        with trio.CancelScope(shield=True):
            applied = dict.fromkeys([*(await application.arena()).applied, result.contestant])
            await services.state.store.amend(entry.run_id, applied=list(applied))
        return result
    except (Refused, CheckoutRefused) as refusal:
        status, cause = refusal.status, str(refusal)
    except SandboxUnavailable as error:
        status, cause = "sandbox_unavailable", str(error)
    except GitError as error:
        status, cause = "failed", str(error)
    return application.amend(status=status, message=f"Nothing was applied. {cause}")


@dataclass
class _Application:
    services: Services
    entry: RunEntry
    result: ApplyResult
    warning: str = ""
    """Leads the message if the arena did not accept the patch."""

    def amend(self, **fields: object) -> ApplyResult:
        self.result = self.result.model_copy(update=fields)
        return self.result

    def note(self, text: str) -> None:
        self.amend(notes=[*self.result.notes, text])

    async def attempt(self, named: str | None, *, commit: bool, verify: bool) -> ApplyResult:
        arena = await self.arena()
        chosen = _choose(arena, named)
        self.amend(contestant=chosen.id, decision=chosen.decision)
        if not (arena.base_commit and chosen.commit and chosen.changed_files):
            raise Refused("failed", f"{chosen.id} left no patch.")
        if chosen.decision in _WARNINGS:
            self.warning = (
                f"{_WARNINGS[chosen.decision]}: {one_line('; '.join(chosen.decision_reasons), 400)}."
            )
        if chosen.verification != "pass":
            self.note(f"In the arena, the verdict on {chosen.id} was {chosen.verification}.")
        # Applies to one repository take turns, each on what the last one left.
        async with lock((await self._inspect()).git_dir):
            checkout = await self._inspect()
            await self._require_commit(checkout, chosen.commit)
            if arena.include_uncommitted and not commit and checkout.changed:
                return await self._apply_to_files(arena, chosen, checkout, verify)
            combination = await self._combine(checkout, arena.base_commit, chosen.commit)
            if not combination.changes:
                return self.amend(message=f"The checkout has the patch of {chosen.id} already.")
            await self._require_no_overwrite(checkout, combination)
            made = await self._make_commit(arena, chosen, checkout, combination.tree, for_user=commit)
            combined = made.id
            if verify:
                await self._verify(arena, chosen, checkout, combined)
                await self._require_no_overwrite(await self._inspect(), combination)
            elif checkout.commit != arena.base_commit:
                self.note("The checkout has changed since the arena, and the combination was not checked.")
            await landing.land(checkout, combination, combined if commit else None)
        if made.why_unsigned:
            self.note(
                f"The commit is not signed: {made.why_unsigned}. `git commit --amend --no-edit` signs it."
            )
        self._advise_install(checkout, checkout.commit, combined)
        files = [readable(change.path) for change in combination.changes]
        how = f"committed as {combined[:12]}" if commit else "staged, not committed"
        return self.amend(
            message=f"Applied the patch of {chosen.id}: {count(len(files), 'file')}, {how}.",
            changed_files=files,
            commit=combined if commit else None,
        )

    def _advise_install(self, checkout: UserCheckout, old: str, new: str) -> None:
        with Trees(checkout) as trees:
            changes = dependency_changes(trees.files(old), trees.files(new), trees.changed_paths(old, new))
            if commands := list(install_advice(changes)):
                self.note(f"The patch changes dependencies. To install them, run {' and '.join(commands)}.")

    async def _make_commit(
        self, arena: ArenaResult, chosen: Contestant, checkout: UserCheckout, tree: str, *, for_user: bool
    ) -> UsersCommit:
        if not for_user:  # It is only for the checks.
            return UsersCommit(await make_commit(checkout.root, tree, checkout.commit, "Check"))
        message = await describe_change(
            checkout,
            tree,
            checkout.commit,
            task=arena.task,
            summary=chosen.examination.summary if chosen.examination else "",
            trailers={"Moot-Run": arena.run_id, "Moot-Contestant": chosen.id},
        )
        return await commit_as_user(checkout, self.services.environ, tree, checkout.commit, message)

    async def _apply_to_files(
        self, arena: ArenaResult, chosen: Contestant, checkout: UserCheckout, verify: bool
    ) -> ApplyResult:
        """The patch was made on top of uncommitted work, so it goes there, and the index stays as it is."""
        assert arena.base_commit
        assert chosen.commit
        kept, left_out = await uncommitted_paths(checkout)
        async with working_index(checkout, kept) as index:
            state = await commit_working_state(checkout, index)
            files = checkout.model_copy(update={"commit": state, "changed": tuple(left_out)})
            combination = await self._combine(files, arena.base_commit, chosen.commit)
            if not combination.changes:
                return self.amend(message=f"The checkout has the patch of {chosen.id} already.")
            await self._require_no_overwrite(files, combination)
            if verify:
                await self._verify(
                    arena, chosen, files, await make_commit(files.root, combination.tree, state, "Check")
                )
            elif state != arena.base_commit:
                self.note("Your files have changed since the arena, and the combination was not checked.")
            await landing.land_in_files(files, combination, index)
        self._advise_install(checkout, arena.base_commit, chosen.commit)
        paths = [readable(change.path) for change in combination.changes]
        message = f"Applied the patch of {chosen.id}: {count(len(paths), 'file')}, not staged."
        return self.amend(message=message, changed_files=paths)

    async def arena(self) -> ArenaResult:
        run_id = self.entry.run_id
        if self.entry.tool != "arena":
            raise UsageError(f"Run {run_id} is not an arena, so it has no patch to apply.")
        stored = await self.services.state.store.result(run_id)
        if stored is None:
            rescue = (
                " `moot clean` saves its work onto branches." if self.entry.status == "interrupted" else ""
            )
            raise Refused("no_winner", f"Run {run_id} is {self.entry.status} and has no result.{rescue}")
        arena = cast(ArenaResult, parse_result("arena", stored))
        if arena.mode != "implement":
            raise UsageError(f"Run {run_id} is a plan arena, so it has no patch to apply.")
        return arena

    async def _inspect(self) -> UserCheckout:
        return await inspect_checkout(self.services.project, require_clean=False)

    async def _require_commit(self, checkout: UserCheckout, commit: str) -> None:
        if await resolve(checkout.root, f"{commit}^{{commit}}"):
            return
        if not Path(self.entry.project).is_relative_to(checkout.root):
            raise UsageError(f"Run {self.entry.run_id} belongs to {self.entry.project}. Apply it there.")
        raise Refused("failed", f"Its commit {commit[:12]} is gone, since its branch was deleted.")

    async def _combine(self, checkout: UserCheckout, base: str, commit: str) -> landing.Combination:
        if operation := await landing.operation_under_way(checkout):
            raise Refused("dirty_worktree", f"{operation} is in progress here. Finish or abort it first.")
        combination = await landing.combine(checkout, base, commit)
        if clashes := combination.conflicts:
            self.amend(conflicts=list(map(readable, clashes)))
            raise Refused(
                "conflict",
                f"The patch conflicts with later commits in {list_paths(clashes)}. "
                f"To resolve that by hand: `git cherry-pick {commit[:12]}`.",
            )
        return combination

    async def _require_no_overwrite(self, checkout: UserCheckout, combination: landing.Combination) -> None:
        if own := await landing.in_the_way(checkout, combination):
            self.amend(conflicts=list(map(readable, own)))
            raise Refused(
                "dirty_worktree",
                f"The patch would overwrite uncommitted changes: {list_paths(own)}. "
                "Commit, stash or move that first.",
            )

    async def _verify(
        self, arena: ArenaResult, chosen: Contestant, checkout: UserCheckout, combined: str
    ) -> None:
        verdict, isolation = await recheck_commit(self.services, arena, chosen, checkout, combined)
        self.amend(verification=verdict.verification, checks=list(verdict.checks), isolation=isolation)
        if verdict.verification != "pass":
            raise Refused("failed", f"The combined tree did not pass: {'; '.join(verdict.reasons)}.")
        self.note("The combined tree passed the checks.")
        if verdict.caveats:
            self.note(f"About that pass: {'; '.join(verdict.caveats)}.")
        unseen = await landing.not_as_in(checkout, combined)
        if own := [path for path in unseen if path not in checkout.config_paths]:
            self.note(f"The checks did not see your uncommitted changes: {list_paths(own)}.")


async def recheck_commit(
    services: Services, arena: ArenaResult, chosen: Contestant, checkout: UserCheckout, combined: str
) -> tuple[Verdict, IsolationReport]:
    """Run an arena's checks on a commit that has its patch on top of `checkout.commit`. Raises `Refused`."""
    if not (arena.terms and arena.terms.has_checks):
        raise Refused("checks_unavailable", "The arena had no checks, so there is nothing to verify with.")
    verifier, mechanism = await verifier_for(services, arena.run_id, checkout, arena.terms, recalls=False)
    verdict = await verifier.recheck(Recheck.of(combined, chosen), checkout)
    if isinstance(verdict, str):
        raise Refused("checks_unavailable", verdict)
    isolation = isolation_report(arena.terms, mechanism)
    return verdict, isolation


def _choose(arena: ArenaResult, named: str | None) -> Contestant:
    by_id = {contestant.id: contestant for contestant in arena.contestants}
    if named is not None and named not in by_id:
        raise UsageError(
            f"Run {arena.run_id} has no contestant {named!r}. It has: {', '.join(by_id) or 'none'}."
        )
    if chosen := named or arena.winner:
        return by_id[chosen]
    raise Refused("no_winner", f"Run {arena.run_id} has no winner. `--contestant ID` applies a patch anyway.")


async def verifier_for(
    services: Services,
    run_id: str,
    checkout: UserCheckout,
    terms: VerificationPolicy,
    *,
    recalls: bool = True,
) -> tuple[Verifier, Mechanism]:
    """Return a verifier of commits on the checkout's, for use outside a run. Raises `SandboxUnavailable`."""
    OwnCode(checks=services.check_functions).require(OwnNames(checks=tuple(terms.functions)))
    terms = terms.model_copy(update={"functions": list(services.check_functions)})
    mechanism = await choose_mechanism(terms.isolation.mode)
    workspaces = workspaces_for(services, run_id, checkout, terms, mechanism)
    run = _context_for_checks(services, run_id)
    run.check_functions = checks_on_commits(services.check_functions, checkout)
    executor = LocalExecutor(run, workspaces, memory=check_memory(services, checkout, recalls=recalls))
    return Verifier(run, executor, checkout.commit, terms), mechanism


def _context_for_checks(services: Services, run_id: str) -> RunContext:
    meter = RunMeter(
        run_id=run_id,
        tool="apply",
        gates=services.gates,
        caps=SpendCaps(),
        spending=services.state.spending,
        ledger=None,
    )
    return RunContext(id=run_id, meter=meter, journal=MemoryJournal(), emit=lambda event: None)
