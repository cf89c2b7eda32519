"""What a stored run needs, besides its request and its steps, to be resumed the same way."""

from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from moot.errors import StateError
from moot.registry import load_entry
from moot.requests import EnsembleRequest, Request
from moot.runs.services import Services
from moot.state.results import to_json
from moot.state.store import RunStore
from moot.state.stored_run import StoredRun
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import RunPlan
from moot_records import Record

_STEP = Step("run", "start")
_CRASHES = Step("run", "crashes")
_GATHERED = Step("run", "gathered")
_APPROVED = Step("run", "approved")


class RunStart(Record):
    """The choices that preflight made, which a second preflight might make differently."""

    members: list[str]
    judges: list[str] = []
    local_only: bool
    config_file: str | None
    """If one was named."""
    base_commit: str | None
    notes: list[str] = []
    """Notes that a second preflight would not repeat, such as who was left out."""


class Crashes(Record):
    count: int = 0
    steps: int = 0
    """How many steps the run had at the last one."""


async def count_crashes(stored: StoredRun) -> int:
    """How often the run's process has died since the run last finished a step. Call it once per claim."""
    kept = stored.recall(_CRASHES)
    crashes, steps = Crashes.model_validate_json(kept or "{}"), stored.step_count - bool(kept)
    count = (crashes.count if crashes.steps == steps else 0) + stored.owner_died
    if stored.owner_died:
        await stored.keep(_CRASHES, to_json(Crashes(count=count, steps=steps)))
    return count


def record_start(stored: StoredRun, start: RunStart) -> None:
    stored.keep_soon(_STEP, to_json(start))


def recorded_start(stored: StoredRun) -> RunStart | None:
    """None for a run that was accepted and never began."""
    kept = stored.recall(_STEP)
    return RunStart.model_validate_json(kept) if kept else None


def record_gathered(stored: StoredRun, request: Record) -> None:
    """Keep the request with its diff and files, so that an approval or a resume does not read newer ones."""
    stored.keep_soon(_GATHERED, to_json(request))


def record_approved_plan(stored: StoredRun, plan: RunPlan) -> None:
    stored.keep_soon(_APPROVED, to_json(plan))


def approved_plan(stored: StoredRun) -> RunPlan | None:
    """The plan that the user was shown, if they approved this run after it had been refused."""
    kept = stored.recall(_APPROVED)
    return RunPlan.model_validate_json(kept) if kept else None


async def has_started(store: RunStore, run_id: str) -> bool:
    return await store.step(run_id, _STEP) is not None


def request_to_resume(stored: StoredRun) -> Request:
    kind: type[Request] = load_entry(stored.run.tool).request
    try:
        request = kind.model_validate_json(stored.recall(_GATHERED) or stored.run.request)
    except ValidationError as error:
        raise StateError(
            f"the request of run {stored.run.id} is damaged, or a newer Moot wrote it"
        ) from error
    start = recorded_start(stored)
    if start is None or not isinstance(request, EnsembleRequest):
        return request
    return request.model_copy(update={"members": tuple(start.members), "local_only": start.local_only})


def services_to_resume(stored: StoredRun, services: Services) -> Services:
    """Return services for the run's own project, with its config file unless another is named now."""
    start = recorded_start(stored)
    named_now = services.config_path or services.environ.get("MOOT_CONFIG")
    config_path = (
        Path(start.config_file) if start and start.config_file and not named_now else services.config_path
    )
    return replace(services, project=stored.run.project, config_path=config_path)
