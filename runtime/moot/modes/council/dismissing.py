"""Dismiss a finding, so that later reviews of the repository no longer count it."""

from moot.errors import UsageError
from moot.evidence.repository import repository_root
from moot.runs.earlier import stored_council
from moot.runs.services import Services
from moot_actors.council.following import with_fingerprints
from moot_actors.council.results import Finding


async def dismiss(services: Services, run: str, finding: str, *, undo: bool = False) -> Finding:
    """`finding` is an id or a fingerprint. Raises `UsageError` if the run has no such finding."""
    council = await stored_council(services, run)
    findings = (
        council.findings
        if all(each.fingerprint for each in council.findings)
        else with_fingerprints(council.findings)
    )
    found = next((each for each in findings if finding in (each.id, each.fingerprint)), None)
    if found is None:
        known = ", ".join(each.id for each in findings) or "none"
        raise UsageError(f"Run {council.run_id} has no finding {finding!r}. It has: {known}.")
    root = await repository_root(services.project) or services.project
    await services.state.dismissals.set(root, found, dismissed=not undo)
    return found
