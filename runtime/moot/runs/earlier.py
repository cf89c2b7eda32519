"""Read a stored council, for `--since`, `--from` and `moot dismiss`."""

import json
from typing import TYPE_CHECKING

from moot.errors import UsageError
from moot.requests.council import CouncilRequest
from moot.runs.services import Services
from moot.state.results import parse_result
from moot_actors.council.results import CouncilResult, Finding

if TYPE_CHECKING:
    from moot.requests.arena import ArenaRequest

FROM_FINDINGS = "Fix these findings of a code review."


async def stored_council(services: Services, run: str, *, by_a_council: bool = False) -> CouncilResult:
    """`run` is an id, the start of one, or `last`. Raises `UsageError` unless it is a finished council."""
    store = services.state.store
    if run == "last" and by_a_council:  # The calling council is itself the last attempt.
        entries = await store.entries(services.project)
    else:
        entries = [await store.find(run, services.project, tool="council")]
    for entry in entries:
        if entry.tool == "council" and (stored := await store.result(entry.run_id)):
            result = parse_result("council", stored)
            assert isinstance(result, CouncilResult)
            return result
    raise UsageError(f"{run!r} is not a finished council of this project.")


def names_a_file(request: CouncilRequest) -> bool:
    """Tell whether `--since` names a saved result. A remote caller can name only stored runs."""
    return bool(request.since and request.since.endswith(".json")) and not request.remote


async def earlier_review(services: Services, request: CouncilRequest) -> CouncilResult:
    """Return the review that `--since` names. Raises `UsageError`."""
    name = request.since or ""
    if not names_a_file(request):
        return await stored_council(services, name, by_a_council=True)
    try:
        return CouncilResult.model_validate(json.loads((services.project / name).read_bytes()))
    except OSError as error:
        raise UsageError(f"--since {name}: {error.strerror}.") from None
    except ValueError:
        raise UsageError(f"--since {name}: it is not the output of `moot council --format json`.") from None


async def with_findings(request: "ArenaRequest", services: Services) -> "ArenaRequest":
    """Return the request with the confirmed findings of the council that it names as its task."""
    council = await stored_council(services, request.from_run or "")
    if not (confirmed := [finding for finding in council.findings if finding.is_confirmed]):
        raise UsageError(
            f"Run {council.run_id} has no confirmed finding, so there is nothing for an arena to fix."
        )
    return request.model_copy(
        update={"task": f"{request.task}\n\n{list_findings(confirmed)}", "from_run": None}
    )


def list_findings(findings: list[Finding]) -> str:
    """Return findings as a numbered list for an engineer to work from."""

    def describe(finding: Finding) -> str:
        check = finding.fact_check
        parts = {
            "Where": finding.location,
            "Checked": check and check.reason,
            "Suggested": finding.suggested_fix,
        }
        return "\n   ".join([finding.summary, *(f"{name}: {text}" for name, text in parts.items() if text)])

    return "\n".join(f"{number}. {describe(finding)}" for number, finding in enumerate(findings, 1))
