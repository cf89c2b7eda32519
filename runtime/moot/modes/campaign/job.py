"""A campaign's preflight: one plan and one approval for all its arenas and reviews."""

from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from typing import cast

import trio

from moot.errors import MootError, Refused, UsageError
from moot.modes.arena.acceptance import read_acceptance
from moot.modes.arena.clean import Cleaner
from moot.modes.arena.job import require_arenas_enabled
from moot.modes.arena.starting import find_start
from moot.modes.campaign.agenda import Agenda
from moot.modes.campaign.branch import BranchUnavailable, CampaignBranch
from moot.modes.campaign.continuing import (
    base_to_continue,
    command_line,
    find_earlier_run,
    inherit,
    is_ancestor,
    latest_on,
    successor_of,
)
from moot.modes.campaign.coordinator import Campaign
from moot.modes.campaign.intake import Intake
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
from moot_actors.arena.results import ArenaResult
from moot_actors.campaign.results import CampaignResult, TaskResult
from moot_actors.kernel.results import RunPlan, RunResult, Status
from moot_records.wording import count, listed
from moot_sandbox.errors import SandboxError
from moot_sandbox.git.program import git_text, list_paths, resolve
from moot_sandbox.git.trees import Trees
from moot_sandbox.git.user_checkout import UserCheckout

MAX_SHOWN_TITLE = 200
_WORDS = {"task", "id", "after", "context", "issue"}


class CampaignJob(Job[CampaignRequest]):
    _budget_of_a_part: Decimal | None = None
    _continued_by: str | None = None
    _earlier_run: str | None = None
    _is_new = True

    async def prepare(self) -> RunPlan:
        self._command = command_line(self.request)
        self.request = request = self._adaptive_by_default(self.request)
        is_resumed = self.base_commit is not None
        self._is_new = not is_resumed
        require_arenas_enabled(self)
        preflight.admit_context(self)
        steps = await self.services.state.store.steps(self.run.id) if is_resumed else {}
        self._agenda = agenda = Agenda.load(steps, request)
        self.base_commit = agenda.listing.base or self.base_commit  # `moot rebase` may have changed it.
        checkout = await find_start(self, request.base or "HEAD", uncommitted=False)
        await self.require_trust()
        if agenda.listing.branch:
            await self._take_up_own_branch(checkout)
        else:
            await self._choose_branch(
                checkout, is_resumed=is_resumed, has_begun=bool(agenda.landed_commits())
            )
        if not is_resumed and (
            own := [path for path in checkout.changed if path not in checkout.config_paths]
        ):
            self.run.note(f"It starts from a commit, so without your changes to {list_paths(own)}.")
        self._parts = Parts(self, self._services_for_parts(self.earlier_judges))
        for note in request.list_notes:
            self.run.note(note)
        plan = await self._plan(agenda)
        if not is_resumed:
            await self._require_largest_tasks_fit(agenda)
        members = tuple(dict.fromkeys(seat.partition("#")[0] for seat in plan.members))
        has_other_judge = any(seat.partition("#")[0] not in members for seat in plan.judges)
        if len(members) == 1 and not has_other_judge and self.config.modes.arena.patch_judge:
            self.run.note(f"{members[0]} examines its own patches. A second model would be a better check.")
        # Later tasks are seated and judged as the plan says, whatever has been learnt or found since.
        self.request = request.model_copy(update={"members": members})
        self._parts = Parts(self, self._services_for_parts(plan.judges), plan)
        return plan

    def _adaptive_by_default(self, request: CampaignRequest) -> CampaignRequest:
        """Stopping at the first accepted patch is only safe with an examiner. `attempts` asks for several."""
        settings = self.config.modes.arena
        if request.adaptive is None and settings.adaptive is None:
            return request.model_copy(update={"adaptive": settings.patch_judge and request.attempts == 1})
        return request

    async def write_inputs(self) -> None:
        store, branch = self.services.state.store, self._branch
        latest = await latest_on(store, branch.checkout.root, branch.name, self.run.id)
        if self._is_new and latest and latest.entry.run_id != self._earlier_run:
            raise UsageError(
                f"Another run began on {branch.name} while this one awaited approval. Try again."
            )
        if latest and latest.entry.status == "interrupted":
            await self._free_worktrees_of(latest.entry.run_id)
        await self._restore_acceptance_tests()

    async def _free_worktrees_of(self, run_id: str) -> None:
        """A killed run that is continued will not be resumed. Its contestants' work stays on branches."""
        services = self.services
        cleaner = Cleaner(state=services.state, project=services.project, environ=services.environ)
        try:
            await cleaner.clean_run(run_id)
        except (MootError, SandboxError, OSError) as error:
            self.run.note(f"The worktrees of run {run_id} could not be removed ({error}). Run `moot clean`.")

    async def _restore_acceptance_tests(self) -> None:
        """Store the acceptance tests of tasks that landed earlier, where no stored run has them any more."""
        agenda, checkout = self._agenda, self._branch.checkout
        for number in agenda.marks().keys() - agenda.bindings.keys():
            task = agenda.listing.tasks[number]
            if not task.has_acceptance_tests:
                continue
            request = arena_request(self.request, task, agenda.listing.planned_on)
            try:
                terms = cast(ArenaResult, await self._dry_run(request, "")).terms
                with Trees(checkout) as trees:
                    tests = read_acceptance(
                        request, self.services.project, checkout, trees.files(checkout.commit)
                    )
            except (Refused, UsageError) as error:
                self.run.note(
                    f"The acceptance tests of task {task.id} no longer apply to later tasks. {error}"
                )
                continue
            assert terms
            agenda.bind(number, terms.model_copy(update={"acceptance": await tests.store(checkout)}))

    def coordinator(self) -> Campaign:
        stopped = self._continued_by and f"Run {self._continued_by} has continued its branch since."
        self._campaign = Campaign(
            self.run,
            self.request,
            self._agenda,
            self._branch,
            self._parts,
            self._reviewers,
            self._require_approved,
            stopped,
            self._intake,
        )
        self._has_campaign.set()
        return self._campaign

    @cached_property
    def _intake(self) -> Intake:
        """Only a caller with a handle or an iterable can bring tasks, so `moot resume` does not wait."""
        source = self.attached.own.tasks
        return Intake(
            source, is_open=source is not None or (self.request.keep_open and self.attached.has_handle)
        )

    @cached_property
    def _has_campaign(self) -> trio.Event:
        return trio.Event()

    async def add(self, task: object) -> str:
        await self._has_campaign.wait()
        return await self._campaign.add(task)

    async def answer(self, task_id: str, text: str) -> None:
        await self._has_campaign.wait()
        await self._campaign.answer(task_id, text)

    def close(self) -> None:
        (self._campaign if self._has_campaign.is_set() else self._intake).close()

    async def _take_up_own_branch(self, checkout: UserCheckout) -> None:
        agenda = self._agenda
        self._branch = CampaignBranch(checkout, agenda.listing.branch, self.run.id, self.services.environ)
        self._branch.marks = agenda.marks()
        await self._look_for_successor()

    async def _look_for_successor(self) -> None:
        store, branch = self.services.state.store, self._branch
        self._continued_by = await successor_of(store, branch.checkout.root, branch.name, self.run.id)

    async def _choose_branch(self, checkout: UserCheckout, *, is_resumed: bool, has_begun: bool) -> None:
        """Continue an earlier campaign's branch, or else choose the name of a new one."""
        request, agenda, store, root = self.request, self._agenda, self.services.state.store, checkout.root
        earlier = None if has_begun else await find_earlier_run(store, root, request, self.run.id)
        self._earlier_run = earlier.entry.run_id if earlier else None
        if request.remote and request.branch and not (earlier or is_resumed):
            raise UsageError(
                f"No stored campaign has the branch {request.branch!r}. Without `branch`, a new one starts."
            )
        # Git cannot have a branch `moot` beside `moot/…`.
        folder = "moot-" if await resolve(root, "refs/heads/moot") else "moot/"
        name = request.branch or (earlier.branch if earlier else f"{folder}campaign-{self.run.id}")
        self._branch = branch = CampaignBranch(checkout, name, self.run.id, self.services.environ)
        tip = None if has_begun else await resolve(root, f"refs/heads/{name}")
        if tip:
            base = await base_to_continue(root, tip, checkout.commit, earlier)
            branch.checkout = checkout.model_copy(update={"commit": base})
            if not (earlier or any(each.run_id != self.run.id for each in await branch.task_commits(tip))):
                branch.checkout, tip = checkout, None
        if not (tip or is_resumed):
            await branch.require_free_name()
        old = await earlier.agenda(store) if earlier else Agenda()
        if tip or earlier:
            await inherit(agenda, old, self._earlier_run, branch)
        if tip:
            await self._disclose_continuation(checkout.commit, is_resumed=is_resumed)
        elif merged := len(agenda.marks().keys() & agenda.listing.order):
            self.run.note(f"It skips {count(merged, 'task')} that landed earlier and that you have merged.")
        if is_resumed:
            await self._look_for_successor()
        self.base_commit = branch.checkout.commit
        current = await git_text(root, "symbolic-ref", "--quiet", "--short", "HEAD", ok=(0, 1))
        agenda.update_listing(
            branch=name,
            base=branch.checkout.commit,
            planned_on=tip or checkout.commit,
            continues=bool(tip),
            command=self._command,
            started_from=request.base or (tip and old.listing.started_from) or current or None,
        )

    async def _disclose_continuation(self, start: str, *, is_resumed: bool) -> None:
        branch = self._branch
        try:
            tip = await branch.tip()
        except BranchUnavailable as error:
            raise UsageError(str(error)) from None
        done = sum(task.earlier for task in self._agenda.results())
        self.run.note(
            f"It continues {branch.name}, which has {done} of these tasks. --branch starts a new one."
        )
        if not (is_resumed or await is_ancestor(branch.checkout.root, start, tip)):
            self.run.note(
                f"{branch.name} lacks the latest commits of {self.request.base or 'your checkout'}. "
                "`moot rebase` rebuilds it on them."
            )

    async def _require_approved(self, edited: Agenda) -> None:
        """An edit may add tasks, but no command and no host."""
        approved, budget = self._parts.approved, self._budget_of_a_part
        assert approved
        try:
            plan = await self._plan(edited)
            await self._require_largest_tasks_fit(edited)
            new = {*plan.commands, *plan.hosts} - {*approved.commands, *approved.hosts}
            if new:
                raise Refused(
                    "approval_required",
                    f"It needs {listed(sorted(new))}, which you did not approve. Run the campaign again.",
                )
        except BaseException:
            self._budget_of_a_part = budget
            raise
        self._parts.services = self._services_for_parts(approved.judges)

    def own_fields(self) -> dict[str, object]:
        return {**preflight.context_fields(self), "is_queue": self.request.keep_open}

    def empty_result(self, status: Status, message: str) -> CampaignResult:
        request = self.request
        tasks = [
            TaskResult(id=id, title=task.title) for id, task in zip(request.ids, request.tasks, strict=True)
        ]
        return CampaignResult(
            run_id=self.run.id, status=status, message=message, title=request.title, tasks=tasks
        )

    def _services_for_parts(self, judges: list[str] | None) -> Services:
        """The user keeps working, so the config is the one that was approved and not the one on disk."""
        modes = self.config.modes
        own = {"enabled": True, "keep_worktrees": "none", "judges": tuple(judges or modes.arena.judges)}
        modes = modes.model_copy(update={"arena": modes.arena.model_copy(update=own)})
        if self._budget_of_a_part is not None:
            budget = modes.budget.model_copy(update={"max_estimated_usd": self._budget_of_a_part})
            modes = modes.model_copy(update={"budget": budget})
        config = self.config.model_copy(update={"modes": modes})
        return self.services.with_config(replace(self.loaded, config=config, trust=None, warnings=()))

    async def _plan(self, agenda: Agenda) -> RunPlan:
        """Do a dry run of the campaign's own options, and of each other set of options that a task has."""
        request, base, tasks = self._to_do(agenda)
        plain = CampaignTask(task=request.title)
        trial = cast(ArenaResult, await self._dry_run(arena_request(request, plain, base), ""))
        agenda.update_listing(terms=trial.terms)
        common = cast(RunPlan, trial.plan)
        plans, by_options = [], {plain.model_dump_json(exclude=_WORDS): common}
        if request.keep_open:  # The approval must cover the tasks that are still to come.
            plans.append(common)
        for id, task in tasks.items():
            if (options := task.model_dump_json(exclude=_WORDS)) not in by_options:
                by_options[options] = await self._plan_of(arena_request(request, task, base), f"Task {id}: ")
            plans.append(by_options[options])
        likely = [plan.likely_usd for plan in plans if plan.likely_usd is not None]
        likely_usd = sum(likely) if len(likely) == len(plans) else None
        self._reviewers: list[str] = []
        if request.review:
            # One model may compete with itself, but a review needs a second one.
            members = request.members if len(request.members) > 1 else ()
            review = await self._plan_of(review_request(request, plain, members), "--review: ")
            seats = [*review.members, *common.judges, *common.members]
            self._reviewers = list(dict.fromkeys(seat.partition("#")[0] for seat in seats))
            plans += [review] * len(plans)
        estimates = [plan.estimated_usd for plan in plans if plan.estimated_usd is not None]
        estimate = sum(estimates) if len(estimates) == len(plans) else None
        cap = self.config.modes.budget.max_estimated_usd
        if request.keep_open:
            estimate = likely_usd = None
            if cap is not None:
                self.run.note(
                    "More tasks may come, so modes.budget.maxEstimatedUsd applies to each task alone."
                )
        elif cap is not None and estimate is not None and estimates:
            self._budget_of_a_part = _share_of_budget(cap, estimates)
        return common.model_copy(
            update={
                "hosts": list(dict.fromkeys(host for plan in (common, *plans) for host in plan.hosts)),
                "commands": list(dict.fromkeys(command for plan in plans for command in plan.commands)),
                "reads": f"the reviews by {', '.join(self._reviewers)}" if request.review else None,
                "tasks": [f"{id}. {one_line(task.title, MAX_SHOWN_TITLE)}" for id, task in tasks.items()],
                "max_calls": None if request.keep_open else sum(plan.max_calls or 0 for plan in plans),
                "estimated_usd": estimate,
                "likely_usd": likely_usd,
            }
        )

    def _to_do(self, agenda: Agenda) -> tuple[CampaignRequest, str, dict[str, CampaignTask]]:
        """Return the request with the list's present context, the commit to plan on, and this run's tasks."""
        listing = agenda.listing
        tasks = {
            id: listing.tasks[number]
            for id, number in agenda.numbers_by_id().items()
            if not agenda.records[number].result.earlier
        }
        return self.request.model_copy(update={"context": listing.context}), listing.planned_on, tasks

    async def _require_largest_tasks_fit(self, agenda: Agenda) -> None:
        """Refuse a context or a prompt that is too large now, and not when its task's turn comes."""
        by_members: dict[tuple[str, ...], dict[str, CampaignTask]] = {}
        request, base, to_do = self._to_do(agenda)
        for id, task in to_do.items():
            by_members.setdefault(task.members, {})[id] = task
        for tasks in by_members.values():
            largest_context = max(tasks, key=lambda id: len(tasks[id].context.encode("utf-16-le")))
            largest_prompt = max(tasks, key=lambda id: len((tasks[id].task + tasks[id].context).encode()))
            for id in dict.fromkeys([largest_context, largest_prompt]):
                await self._dry_run(arena_request(request, tasks[id], base), f"Task {id}: ")

    async def _plan_of(self, request: Request, whose: str) -> RunPlan:
        return cast(RunPlan, (await self._dry_run(request, whose)).plan)

    async def _dry_run(self, request: Request, whose: str) -> RunResult:
        try:
            result = await self._parts.dry_run(request, Attachments(must_examine=True))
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
        return result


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
