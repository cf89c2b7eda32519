"""What an implement arena, a check and a verified apply all prepare: a policy, a sandbox and worktrees."""

from collections.abc import Sequence

from pydantic import BaseModel

from moot.config.schema import ArenaConfig
from moot.errors import Refused, UsageError
from moot.runs.services import Services
from moot.state.files import require_writable
from moot_actors.arena.implement.check_memory import CheckMemory
from moot_actors.arena.policy import VerificationPolicy, chosen_options
from moot_actors.kernel.results import IsolationReport
from moot_sandbox.check_records import CheckSpec
from moot_sandbox.checks.bailing import with_bailing_marked
from moot_sandbox.checks.detection import detect_build, detect_checks, with_given_checks
from moot_sandbox.checks.hooks import with_hooks
from moot_sandbox.checks.scheduling import BASELINE_LIMIT
from moot_sandbox.confinement.mechanisms import choose_mechanism
from moot_sandbox.confinement.policy import Isolation, Mechanism
from moot_sandbox.errors import SandboxUnavailable
from moot_sandbox.git.program import GitError
from moot_sandbox.git.trees import Trees
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.workspace.installing import InstallSettings
from moot_sandbox.workspace.opening import Workspaces


def checks_of(checkout: UserCheckout, settings: ArenaConfig, given: Sequence[str] | None) -> list[CheckSpec]:
    """Return the given checks or else the detected ones, after whatever must be built for them."""
    given = given or settings.verify
    with Trees(checkout) as trees:
        files = trees.files(checkout.commit)
        detected = with_hooks(detect_checks(files, checkout.prefix), files) if given is None else []
        checks = with_given_checks(detected, [*(given or ()), *settings.extra_checks])
        return [
            *(detect_build(files, checkout.ignored) if checks else []),
            *with_bailing_marked(checks, files),
        ]


def policy_of(
    settings: ArenaConfig, request: BaseModel, checks: list[CheckSpec], isolation: Isolation
) -> VerificationPolicy:
    return VerificationPolicy(
        checks=checks,
        setup=list(settings.setup),
        timeout_ms=settings.verify_timeout_ms or BASELINE_LIMIT.total_ms,
        derives_limits=settings.verify_timeout_ms is None,
        isolation=isolation,
        **chosen_options(settings, request),
    )


async def require_mechanism(isolation: Isolation) -> Mechanism:
    try:
        return await choose_mechanism(isolation.mode)
    except SandboxUnavailable as error:
        raise Refused("sandbox_unavailable", str(error)) from None


def workspaces_for(
    services: Services, run_id: str, checkout: UserCheckout, policy: VerificationPolicy, mechanism: Mechanism
) -> Workspaces:
    """Nothing is written yet. Raises `UsageError` if the state folder lies inside the repository."""
    worktrees = services.state.folder / "worktrees"
    require_writable(worktrees)
    try:
        return Workspaces(
            checkout=checkout,
            run_id=run_id,
            folder=worktrees / run_id,
            isolation=policy.isolation,
            mechanism=mechanism,
            environ=services.environ,
            own_dependencies=bool(policy.setup),
            commands=policy.commands,
            variables=policy.env,
            installs=InstallSettings(policy.install_dependencies, policy.install_env),
        )
    except GitError as error:
        raise UsageError(str(error)) from None


def check_memory(services: Services, checkout: UserCheckout, *, recalls: bool = True) -> CheckMemory:
    return CheckMemory(services.state.folder / "baselines", checkout.root, recalls)


def isolation_report(
    policy: VerificationPolicy, mechanism: Mechanism, *, programs: bool = False
) -> IsolationReport:
    """`programs` says whether an agent program is among the contestants."""
    has_network = policy.isolation.network or policy.isolation.mode == "full-access"
    gaps = list(mechanism.unprotected)
    if programs and not has_network:
        gaps.append("An agent program has the network, which it needs for its API.")
    if policy.setup and not has_network:
        gaps.append("The setup commands have the network, also when they run on a contestant's patch.")
    if policy.host_ports:
        gaps.append("Contestants and checks can change the data of the servers behind hostPorts.")
    if policy.services and not mechanism.confines:
        gaps.append("With no sandbox, only the checks get the services, on the host's own ports.")
    return IsolationReport(
        mode=policy.isolation.mode,
        mechanism=mechanism.name,
        network=has_network,
        unprotected=gaps,
        standing_limits=[*gaps, *mechanism.fallback_notes] if mechanism.confines else [],
    )


def describe_isolation(report: IsolationReport) -> str:
    return f"{report.mode} ({report.mechanism}), network {'on' if report.network else 'off'}"


def setup_notes(policy: VerificationPolicy, mechanism: Mechanism, services: Services) -> list[str]:
    notes = mechanism.fallback_notes
    if not policy.has_checks:
        notes.append("No check was detected or given, so no patch can win. Name one with --verify.")
    elif not any(check.essential for check in policy.checks):
        notes.append("No tests were detected, so a pass does not test behaviour. Name them with --verify.")
    unset = [name for name in policy.env if name not in services.environ]
    return notes + [f"modes.arena.env names {name}, which is not set." for name in unset]
