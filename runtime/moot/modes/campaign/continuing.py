"""Continue a branch that an earlier campaign began: find that campaign, and take over what it achieved.

The branch says what has landed. The earlier run, while it is stored, adds the reports of those tasks, their
acceptance tests, and the last attempt at each of the others.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from moot.errors import UsageError
from moot.modes.campaign.agenda import LISTING, Agenda, TaskRecord
from moot.modes.campaign.branch import CampaignBranch
from moot.modes.campaign.identity import asks_the_same, keeping_answers, keys_of, keys_of_commit, match_tasks
from moot.modes.campaign.tracking import Positions, find_positions
from moot.requests import Option
from moot.requests.campaign import CampaignRequest, CampaignTask
from moot.state.store import RunStore
from moot.state.tables import RunEntry
from moot_actors.campaign.results import TaskResult
from moot_actors.campaign.rules import FAILS_HIDDEN_CHECKS, LastAttempt, removed_by_user
from moot_actors.kernel.results import Cost
from moot_sandbox.git.program import git_text, resolve

_NOT_REPEATED = ("tool", "tasks", "name", "branch", "until", "enable_if_disabled")


@dataclass(frozen=True)
class EarlierRun:
    entry: RunEntry
    branch: str
    base: str
    request: CampaignRequest

    async def agenda(self, store: RunStore) -> Agenda:
        return Agenda.load(await store.steps(self.entry.run_id), self.request)


async def successor_of(store: RunStore, root: Path, branch: str, run_id: str) -> str | None:
    """Return the id of a later run on this run's branch. Only the latest may change the branch."""
    own = await store.entry(run_id)
    latest = await latest_on(store, root, branch, run_id)
    return latest.entry.run_id if own and latest and latest.entry.created_at > own.created_at else None


async def latest_on(store: RunStore, root: Path, branch: str, own_id: str) -> EarlierRun | None:
    runs = (run for run in await _campaigns(store, root) if run.entry.run_id != own_id)
    return next((run for run in runs if run.branch == branch), None)


async def find_earlier_run(
    store: RunStore, root: Path, request: CampaignRequest, own_id: str
) -> EarlierRun | None:
    """Return the run that this request continues. Raises `UsageError` if that one is still at work."""
    name = request.branch or await _branch_of_same_list(store, root, request, own_id)
    earlier = await latest_on(store, root, name, own_id) if name else None
    if earlier and earlier.entry.status == "running":
        raise UsageError(
            f"Run {earlier.entry.run_id} is still working on {name}, and picks up edits to its task file. "
            "To start a second campaign, name another branch with --branch."
        )
    return earlier


async def _branch_of_same_list(
    store: RunStore, root: Path, request: CampaignRequest, own_id: str
) -> str | None:
    """A file that now has none of its earlier tasks, not even ticked off, is a new list."""
    if not (request.task_file or request.issues):
        return None
    for run in await _campaigns(store, root):
        if run.entry.run_id == own_id or _source_of(run.request) != _source_of(request):
            continue
        if request.issues:
            return run.branch
        text = " ".join(task.title for task in request.tasks)
        with suppress(OSError):
            text += Path(request.task_file or "").read_text(errors="replace")
        known = (await run.agenda(store)).listing.tasks.values()
        return run.branch if any(task.title in text for task in known) else None
    return None


def _source_of(request: CampaignRequest) -> tuple[str | None, ...]:
    return request.task_file, request.issues, request.base


async def _campaigns(store: RunStore, root: Path) -> list[EarlierRun]:
    """Return this repository's campaigns that got as far as having a branch, newest first."""
    runs = []
    for entry in await store.entries():
        if entry.tool != "campaign" or not Path(entry.project).is_relative_to(root):
            continue
        result = json.loads(await store.result(entry.run_id) or "{}")
        branch, base = result.get("branch"), result.get("baseCommit")
        if not branch:
            listing = json.loads(await store.step(entry.run_id, LISTING) or "{}")
            branch, base = listing.get("branch"), listing.get("base")
        with suppress(ValueError):  # Its request is damaged, or a newer Moot wrote it.
            if branch and base and (request := await store.request(entry.run_id)):
                runs.append(EarlierRun(entry, branch, base, CampaignRequest.model_validate_json(request)))
    return runs


def command_line(request: CampaignRequest) -> list[str]:
    """Return the words of the command that runs this list again with the same options, if there is one."""
    if not (request.task_file or request.issues):
        return []
    words = ["moot", "campaign", *filter(None, [request.task_file])]
    values = dict(request)
    # What was read from the list and from files is read again.
    values["context"] = "" if request.evidence else request.context.removesuffix(request.list_context).strip()
    for name, field in CampaignRequest.model_fields.items():
        option = next((mark for mark in reversed(field.metadata) if isinstance(mark, Option)), Option())
        value = values[name]
        if name in _NOT_REPEATED or option.cli is False or value == field.default:
            continue
        flag = option.flags[-1] if option.flags else f"--{name.replace('_', '-')}"
        if isinstance(value, bool):
            words.append(flag if value else flag.replace("--", "--no-", 1))
        else:
            words += [f"{flag}={each}" for each in (value if isinstance(value, tuple) else [value])]
    return words


async def base_to_continue(root: Path, tip: str, start: str, earlier: EarlierRun | None) -> str:
    """Return where the campaign's own commits begin: after whatever the user has merged or rebased onto."""
    fork = await git_text(root, "merge-base", start, tip, ok=(0, 1))
    if earlier and await is_ancestor(root, earlier.base, tip):
        return fork if fork and await is_ancestor(root, earlier.base, fork) else earlier.base
    return fork or tip


async def is_ancestor(root: Path, commit: str, of: str) -> bool:
    return await git_text(root, "merge-base", commit, of, ok=(0, 1, 128)) == commit


async def inherit(agenda: Agenda, old: Agenda, old_run: str | None, branch: CampaignBranch) -> None:
    """Fill a new agenda with what `old` and the branch say of its tasks. Nothing is written.

    If the branch is gone, a task counts as landed only if its change was merged into the new base.
    """
    existing = await branch.current_commit()
    tip = existing or branch.checkout.commit
    keys = {number: keys_of(task) for number, task in old.listing.tasks.items()}
    for number, record in old.records.items():
        if record.result.commit and not record.landed_by:
            old.update(number, landed_by=(old_run, number))
    marked = set(old.marks().values())
    for found in reversed(await branch.task_commits(tip)):
        if found.mark in marked or found.run_id == branch.run_id:
            continue
        # Its run is no longer stored, or was killed before it could record the landing.
        number = found.number
        if found.run_id != old_run or number not in old.records:
            number = max(old.records, default=0) + 1
            old.update_listing(
                tasks={**old.listing.tasks, number: CampaignTask(task=found.subject or "Untitled")}
            )
            keys[number] = keys_of_commit(found.key, found.subject)
        landed = TaskResult(id="", title="", status="landed", commit=found.commit, reason=found.evidence)
        old.records[number] = TaskRecord(result=landed, landed_by=found.mark)
        old.forget_position(number)
    branch.marks = old.marks()
    old.positions = await find_positions(branch, old.landed_commits(), old.positions, tip)

    # Of two tasks with one text, the one that has landed is meant.
    by_preference = sorted(keys, key=lambda number: old.result_of(number).status != "landed")
    listed = [agenda.listing.tasks[number] for number in agenda.listing.order]
    matches = match_tasks(listed, {number: keys[number] for number in by_preference})
    numbers = {before: agenda.listing.order[place] for place, before in matches.items()}
    positions = {}
    for before, task in old.listing.tasks.items():
        result = old.result_of(before)
        if before not in numbers:
            if result.status != "landed":
                continue
            numbers[before] = _add_unlisted(agenda, task)
        number = numbers[before]
        now = agenda.listing.tasks[number]
        if (answered := keeping_answers(task, now)) is not now:
            now = answered
            agenda.update_listing(tasks={**agenda.listing.tasks, number: now})
        if result.status == "landed" or (result.is_done and existing and asks_the_same(task, now)):
            fresh = {"commit": result.commit, "earlier": True, "cost": Cost(), "duration_ms": 0}
            inherited = old.records[before].result.model_copy(update=fresh)
            agenda.records[number] = TaskRecord(result=inherited, landed_by=old.records[before].landed_by)
            if "text" in dict(keys[before]):  # A commit alone does not tell what its task's text was.
                agenda.note_edit(number, task, now)
            if position := old.positions.tasks.get(before):
                positions[number] = position
            binding = old.bindings.get(before)
            if binding and await resolve(branch.checkout.root, f"{binding.acceptance.source}^{{commit}}"):
                agenda.bindings[number] = binding.model_copy(update={"id": now.id})
        elif existing or not old.records[before].result.commit:
            agenda.update(number, last_attempt=_last_attempt(old, before))
    agenda.positions = Positions(tip=existing, tasks=positions)
    branch.marks = agenda.marks()


def _add_unlisted(agenda: Agenda, task: CampaignTask) -> int:
    """A landed task that was ticked off is not reported, but its acceptance tests still bind."""
    tasks = agenda.listing.tasks
    number = max(tasks, default=0) + 1
    agenda.update_listing(
        tasks={**tasks, number: task.model_copy(update={"id": f"“{task.title[:60]}”", "after": ()})}
    )
    return number


def _last_attempt(old: Agenda, number: int) -> LastAttempt | None:
    record = old.records[number]
    if record.result.commit:
        return removed_by_user(record.result.commit)
    if record.last_attempt or record.result.status not in ("held", "failed"):
        return record.last_attempt
    # Release 0.1.0 kept no findings.
    best = record.result.best_attempt
    findings = FAILS_HIDDEN_CHECKS if old.listing.tasks[number].has_acceptance_tests else record.result.reason
    return LastAttempt(commit=best.commit if best else None, findings=findings)
