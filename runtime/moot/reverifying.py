"""Run an arena's checks once more, on its patch combined with what has been committed since."""

from moot.preflight.refusal import Refused
from moot.providers.meter import RunMeter
from moot.providers.spend import SpendCaps
from moot.services import Services
from moot_actors.arena.baseline import why_unusable
from moot_actors.arena.jobs import Procedure
from moot_actors.arena.local_executor import LocalExecutor
from moot_actors.arena.patches import Patch, describe_files
from moot_actors.arena.results import IsolationReport, Terms
from moot_actors.arena.verdict import Allowances, Verdict, decide
from moot_actors.arena.verifier import Verifier
from moot_actors.context import RunContext
from moot_actors.journal import MemoryJournal
from moot_actors.members import Member
from moot_sandbox.confinement.mechanisms import choose_mechanism
from moot_sandbox.git.primary import Primary
from moot_sandbox.git.trees import Trees, line_counts
from moot_sandbox.workspace.opening import Workspaces


async def verify_combined(
    services: Services, run_id: str, terms: Terms, primary: Primary, combined: str
) -> tuple[Verdict, IsolationReport]:
    """By the arena's own rules, with the checkout's present commit as the base."""
    mechanism = await choose_mechanism(terms.isolation.mode)
    procedure = Procedure(checks=terms.checks, setup=terms.setup, timeout_ms=terms.timeout_ms)
    workspaces = Workspaces(
        primary=primary,
        run_id=run_id,
        folder=services.state.folder / "worktrees" / run_id,
        isolation=terms.isolation,
        mechanism=mechanism,
        environ=services.environ,
        own_dependencies=bool(terms.setup),
        commands=procedure.commands,
    )
    run = _context(services, run_id)
    allow = Allowances(check_changes=terms.allow_check_changes, known_failures=terms.allow_known_failures)
    verifier = Verifier(run, LocalExecutor(run, workspaces, _no_member), primary.commit, procedure, allow)

    baseline = await verifier.baseline()
    if problem := why_unusable(baseline):
        raise Refused("checks_unavailable", problem)
    counts = await line_counts(primary, primary.commit, combined)
    with Trees(primary) as trees:
        files = describe_files(counts, trees.files(primary.commit), trees.files(combined), terms.checks)
    patch = Patch(commit=combined, branch="", files=files)
    verdict = decide(patch, baseline, await verifier.trial(patch, baseline), allow)
    return verdict, IsolationReport(
        mode=terms.isolation.mode,
        mechanism=mechanism.name,
        network=terms.isolation.network or not mechanism.confines,
        unprotected=list(mechanism.unprotected),
    )


def _context(services: Services, run_id: str) -> RunContext:
    meter = RunMeter(
        run_id=run_id,
        tool="apply",
        gates=services.gates,
        caps=SpendCaps(),
        spending=services.state.spending,
        ledger=None,
    )
    return RunContext(id=run_id, meter=meter, journal=MemoryJournal(), emit=lambda event: None)


async def _no_member(member_id: str) -> Member:
    raise LookupError(f"checks call no model, yet {member_id} was asked for")
