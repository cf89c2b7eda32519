"""A campaign's preflight: one plan and one approval for all its arenas and reviews."""

from dataclasses import replace
from decimal import Decimal

from moot.errors import Refused, UsageError
from moot.modes.arena.job import require_arenas_enabled
from moot.modes.arena.starting import find_start
from moot.modes.campaign.branch import CampaignBranch
from moot.modes.campaign.coordinator import Campaign
from moot.modes.campaign.review import review_request
from moot.modes.campaign.task import arena_request
from moot.reports.text import one_line
from moot.requests import Request
from moot.requests.campaign import CampaignRequest, CampaignTask
from moot.runs import preflight
from moot.runs.attachments import Attachments
from moot.runs.job import Job
from moot.runs.parts import Parts
from moot.runs.services import Services
from moot_actors.campaign.results import CampaignResult, TaskResult
from moot_actors.kernel.results import RunPlan, Status
from moot_sandbox.git.program import list_paths, resolve

MAX_SHOWN_TITLE = 200
_WORDS = {"task", "id", "after", "context", "issue"}


class CampaignJob(Job[CampaignRequest]):
    _budget_of_a_part: Decimal | None = None

    async def prepare(self) -> RunPlan:
        request, is_resumed = self.request, self.base_commit is not None
        require_arenas_enabled(self)
        preflight.admit_context(self)
        checkout = await find_start(self, request.base or "HEAD", uncommitted=False)
        await self.require_trust()
        # Git cannot have a branch `moot` beside `moot/…`.
        folder = "moot-" if await resolve(checkout.root, "refs/heads/moot") else "moot/"
        name = request.branch or f"{folder}campaign-{self.run.id}"
        self._branch = CampaignBranch(checkout, name, self.run.id, self.services.environ)
        if not is_resumed:
            await self._branch.require_free_name()
            if own := [path for path in checkout.changed if path not in checkout.config_paths]:
                self.run.note(f"It starts from a commit, so without your changes to {list_paths(own)}.")
        self._parts = Parts(self, self._services_for_parts(self.earlier_judges))
        for note in request.list_notes:
            self.run.note(note)
        plan = await self._plan(checkout.commit)
        if not is_resumed:
            await self._require_largest_tasks_fit(checkout.commit)
        # Later tasks are seated and judged as the plan says, whatever has been learnt or found since.
        self.request = request.model_copy(
            update={"members": tuple(dict.fromkeys(seat.partition("#")[0] for seat in plan.members))}
        )
        self._parts = Parts(self, self._services_for_parts(plan.judges), plan)
        return plan

    def coordinator(self) -> Campaign:
        return Campaign(self.run, self.request, self._branch, self._parts, self._reviewers)

    def own_fields(self) -> dict[str, object]:
        return preflight.context_fields(self)

    def empty_result(self, status: Status, message: str) -> CampaignResult:
        request = self.request
        tasks = [
            TaskResult(id=id, title=task.title) for id, task in zip(request.ids, request.tasks, strict=True)
        ]
        return CampaignResult(
            run_id=self.run.id, status=status, message=message, title=request.title, tasks=tasks
        )

    def _services_for_parts(self, judges: list[str] | None) -> Services:
        """The user goes on working, so the config is the one that was approved and not the one on disk."""
        modes = self.config.modes
        own = {"enabled": True, "keep_worktrees": "none", "judges": tuple(judges or modes.arena.judges)}
        modes = modes.model_copy(update={"arena": modes.arena.model_copy(update=own)})
        if self._budget_of_a_part is not None:
            budget = modes.budget.model_copy(update={"max_estimated_usd": self._budget_of_a_part})
            modes = modes.model_copy(update={"budget": budget})
        config = self.config.model_copy(update={"modes": modes})
        return self.services.with_config(replace(self.loaded, config=config, trust=None, warnings=()))

    async def _plan(self, base: str) -> RunPlan:
        """Rehearse the campaign's own options, and each other set of options that a task has."""
        request = self.request
        plain = CampaignTask(task=request.tasks[0].title)
        common = await self._rehearse(arena_request(request, plain, base), "")
        plans, by_options = [], {plain.model_dump_json(exclude=_WORDS): common}
        for id, task in zip(request.ids, request.tasks, strict=True):
            if (options := task.model_dump_json(exclude=_WORDS)) not in by_options:
                by_options[options] = await self._rehearse(arena_request(request, task, base), f"Task {id}: ")
            plans.append(by_options[options])
        likely = [plan.likely_usd for plan in plans if plan.likely_usd is not None]
        likely_usd = sum(likely) if len(likely) == len(plans) else None
        self._reviewers: list[str] = []
        if request.review:
            # One model may compete with itself, but a review needs a second one.
            members = request.members if len(request.members) > 1 else ()
            review = await self._rehearse(review_request(request, plain, members), "--review: ")
            seats = [*review.members, *common.judges, *common.members]
            self._reviewers = list(dict.fromkeys(seat.partition("#")[0] for seat in seats))
            plans += [review] * len(request.tasks)
        estimates = [plan.estimated_usd for plan in plans if plan.estimated_usd is not None]
        estimate = sum(estimates) if len(estimates) == len(plans) else None
        cap = self.config.modes.budget.max_estimated_usd
        if cap is not None and estimate is not None:
            self._budget_of_a_part = _share_of_budget(cap, estimates)
        return common.model_copy(
            update={
                "hosts": list(dict.fromkeys(host for plan in (common, *plans) for host in plan.hosts)),
                "commands": list(dict.fromkeys(command for plan in plans for command in plan.commands)),
                "reads": f"the reviews by {', '.join(self._reviewers)}" if request.review else None,
                "tasks": [
                    f"{id}. {one_line(task.title, MAX_SHOWN_TITLE)}"
                    for id, task in zip(request.ids, request.tasks, strict=True)
                ],
                "max_calls": sum(plan.max_calls or 0 for plan in plans),
                "estimated_usd": estimate,
                "likely_usd": likely_usd,
            }
        )

    async def _require_largest_tasks_fit(self, base: str) -> None:
        """Refuse a context or a prompt that is too large now, and not when its task's turn comes."""
        by_members: dict[tuple[str, ...], dict[str, CampaignTask]] = {}
        for id, task in zip(self.request.ids, self.request.tasks, strict=True):
            by_members.setdefault(task.members, {})[id] = task
        for tasks in by_members.values():
            largest_context = max(tasks, key=lambda id: len(tasks[id].context.encode("utf-16-le")))
            largest_prompt = max(tasks, key=lambda id: len((tasks[id].task + tasks[id].context).encode()))
            for id in dict.fromkeys([largest_context, largest_prompt]):
                await self._rehearse(arena_request(self.request, tasks[id], base), f"Task {id}: ")

    async def _rehearse(self, request: Request, whose: str) -> RunPlan:
        try:
            result = await self._parts.rehearse(request, Attachments(must_examine=True))
        except UsageError as error:
            raise UsageError(f"{whose}{error}") from None
        for note in result.notes:
            self.run.note(note)
        if result.status != "ok" or result.plan is None:
            raise Refused(result.status, f"{whose}{result.message}")
        if request.tool == "arena" and not getattr(getattr(result, "terms", None), "has_checks", None):
            raise Refused(
                "checks_unavailable",
                f"{whose}No check was detected, so nothing could land. Name one with --verify.",
            )
        return result.plan


def _share_of_budget(cap: Decimal, estimates: list[float]) -> Decimal:
    """Return the budget of each arena and review: its worst case, and an equal share of what is left."""
    worst_cases = [Decimal(str(estimate)) for estimate in estimates]
    spare = cap - sum(worst_cases)
    if spare < 0:
        raise Refused(
            "budget_rejected",
            f"The worst case for all tasks is ${sum(worst_cases):.2f}, and modes.budget.maxEstimatedUsd is "
            f"${cap}. Raise it, or cap what is really spent with modes.budget.maxSpendUsd instead.",
        )
    return max(worst_cases) + spare / len(worst_cases)
