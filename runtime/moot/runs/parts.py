"""The runs that make up a campaign. Each has a fixed id, so that a resumed campaign finds its results."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from moot.requests import Request
from moot.runs.attachments import Attachments
from moot.runs.job import Job
from moot.runs.resuming import request_to_resume
from moot.runs.run import Part, Run
from moot.runs.services import Services
from moot.state.results import parse_result
from moot.state.stored_run import StoredRun
from moot_actors.kernel.events import Event
from moot_actors.kernel.journal import MemoryJournal
from moot_actors.kernel.results import Cost, RunPlan, RunResult


@dataclass
class Parts:
    """Starts runs under one job's approval, local-only setting and spend cap."""

    whole: Job[Any]
    services: Services
    approved: RunPlan | None = None
    costs: dict[str, Cost] = field(default_factory=dict)
    """The cost of each part by its id, including parts that were cancelled."""
    _journals: dict[str, MemoryJournal] = field(default_factory=dict)
    """Those of the parts that may be held again, while there is no run store."""

    async def finished(self, run_id: str) -> RunResult | None:
        store = self.services.state.store
        entry = await store.entry(run_id) if self.whole.config.modes.run_store else None
        if entry is None or entry.status == "cancelled" or not (stored := await store.result(run_id)):
            return None
        result = parse_result(entry.tool, stored)
        self.costs[run_id] = result.cost
        return result

    async def hold(
        self,
        run_id: str,
        request: Request,
        attached: Attachments | None = None,
        project: Path | None = None,
        *,
        again: bool = False,
    ) -> RunResult:
        """Return this id's stored result, or resume its run, or else start it with `request`.

        With `again`, a finished run is resumed too. It then repeats only the steps that an outage cut off.
        """
        if not again and (result := await self.finished(run_id)):
            return result
        store, stored = self.services.state.store, None
        if self.whole.config.modes.run_store and await store.entry(run_id):
            stored = await store.claim(run_id, finished_too=True)
            request = request_to_resume(stored)
        run = self._run(Part(run_id, self.approved), request, attached, project, stored)
        earlier = Cost()
        if not self.whole.config.modes.run_store:
            run.job.run.journal = self._journals.setdefault(run_id, MemoryJournal())
            earlier = self.costs.get(run_id, earlier)
        try:
            return await run.conduct()
        finally:
            self.costs[run_id] = earlier + run.job.meter.cost()
            if not run.job.run.outages:
                self._journals.pop(run_id, None)

    async def dry_run(self, request: Request, attached: Attachments | None = None) -> RunResult:
        """Return the result of a dry run."""
        dry = request.model_copy(update={"dry_run": True})
        return await self._run(Part(self.whole.run.id, None), dry, attached).conduct()

    def _pass_on(self, event: Event) -> None:
        self.whole.run.emit(event.model_copy(update={"parent_id": self.whole.run.id}))

    def _run(
        self,
        part: Part,
        request: Request,
        attached: Attachments | None = None,
        project: Path | None = None,
        stored: StoredRun | None = None,
    ) -> Run:
        whole, services = self.whole, self.services
        if project:
            services = replace(services, project=project, secrets_from=services.project)
        attached = replace(attached or Attachments(), own=whole.attached.own, outlasts_outages=True)
        # A part is approved with the whole, so its approver is asked only about calls of tools.
        run = Run(
            whole.job_type,
            whole.inherited_by(request),
            services,
            whole.approver,
            None if getattr(request, "dry_run", False) else self._pass_on,
            stored,
            attached,
            part,
        )
        run.job.meter.count_within(whole.meter, stored_apart=True)
        return run
