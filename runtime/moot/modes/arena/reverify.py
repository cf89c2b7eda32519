"""Run an arena's checks once more, on its patch combined with what has been committed since."""

from moot.errors import Refused
from moot.modes.arena.setting_up import isolation_report, workspaces_for
from moot.providers.meter import RunMeter
from moot.providers.spend import SpendCaps
from moot.runs.services import Services
from moot_actors.arena.implement.local_executor import LocalExecutor
from moot_actors.arena.implement.recheck import Recheck
from moot_actors.arena.implement.verification.verdict import Verdict
from moot_actors.arena.implement.verification.verifier import Verifier
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.calls.context import RunContext
from moot_actors.kernel.journal import MemoryJournal
from moot_actors.kernel.results import IsolationReport
from moot_sandbox.confinement.mechanisms import choose_mechanism
from moot_sandbox.git.user_checkout import UserCheckout


async def verify_combined(
    services: Services, run_id: str, policy: VerificationPolicy, checkout: UserCheckout, recheck: Recheck
) -> tuple[Verdict, IsolationReport]:
    """By the arena's own rules, with the checkout's present commit as the base."""
    mechanism = await choose_mechanism(policy.isolation.mode)
    workspaces = workspaces_for(services, run_id, checkout, policy, mechanism)
    run = _context(services, run_id)
    verifier = Verifier(run, LocalExecutor(run, workspaces), checkout.commit, policy)

    verdict = await recheck.verdict(verifier, checkout)
    if isinstance(verdict, str):
        raise Refused("checks_unavailable", verdict)
    return verdict, isolation_report(policy, mechanism)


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
