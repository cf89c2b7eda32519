"""Push a campaign's work and open its pull requests. Nothing leaves the machine before the approval."""

import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self, cast

import trio

from moot.errors import Refused, UsageError
from moot.modes.campaign.github import GitHubError, Repository
from moot.modes.campaign.stacking import Stacker
from moot.reports.text import inert, one_line
from moot.reports.views.pull_request import description, with_description
from moot.runs.approval import ApprovalRequest, ask, shown_project
from moot.runs.services import Services
from moot.state.results import parse_result
from moot_actors.campaign.results import CampaignResult, PublishResult, PullRequest, TaskResult
from moot_records.wording import count
from moot_sandbox.errors import SandboxError
from moot_sandbox.git.program import GitError, git, git_text, resolve
from moot_sandbox.git.user_checkout import CheckoutRefused, UserCheckout, inspect_checkout

MAX_TITLE = 200
MAX_BRANCH_SUFFIX = 40
MAX_LISTED_COMMITS = 5

_HOSTED = re.compile(r"(?:(?:https?|ssh|git)://[^/]+/|[^/:]+:(?!//))(?P<name>[\w.-]+/[\w.-]+?)(?:\.git)?/?")


async def publish(
    services: Services, run_id: str, *, each: bool, base: str | None, remote: str | None, dry_run: bool
) -> PublishResult:
    if (stored := await services.state.store.result(run_id)) is None:
        raise UsageError(f"Run {run_id} has no result yet, so it cannot be published.")
    campaign = cast(CampaignResult, parse_result("campaign", stored))
    notes: list[str] = []
    done: list[PullRequest] = []
    report = partial(PublishResult, run_id=run_id, dry_run=dry_run)
    outcome = "Nothing was pushed."
    try:
        checkout = await inspect_checkout(services.project, require_clean=False)
        target = await _Target.find(checkout, base, remote)
        publisher = _Publisher(services, checkout, campaign, target, notes)
        pulls = await publisher.plan(each)
        if dry_run or not pulls:
            message = f"Would publish {count(len(pulls), 'pull request')}." if pulls else "Nothing is new."
            return report(status="ok", message=f"{message} {outcome}", notes=notes, pull_requests=pulls)
        await publisher.require_approval(pulls)
        await publisher.push(pulls)
        outcome = "The commits were pushed. Publish again to finish."
        for pull in pulls:
            done.append(await publisher.post(pull))
    except (Refused, CheckoutRefused) as error:
        return report(status=error.status, message=f"{error} {outcome}", notes=notes)
    except (GitHubError, SandboxError) as error:
        return report(status="failed", message=f"{error} {outcome}", notes=notes, pull_requests=done)
    message = f"Published {count(len(done), 'pull request')} on {target.repository.name}."
    return report(status="ok", message=message, notes=notes, pull_requests=done)


@dataclass(frozen=True)
class _Target:
    """Where the commits go, and where the pull requests go. The two differ if the remote is a fork."""

    repository: Repository
    base: str
    base_commit: str
    remote: str
    remote_repository: str
    remote_branches: Mapping[str, str]

    @classmethod
    async def find(cls, checkout: UserCheckout, base: str | None, remote: str | None) -> Self:
        root = checkout.root
        remotes = (await git_text(root, "remote")).split()
        remote = remote or await git_text(root, "config", "remote.pushDefault", ok=(0, 1))
        remote = remote or (remotes[0] if len(remotes) == 1 else "origin")
        if remote not in remotes:
            raise UsageError(f"This repository has no remote {remote!r}. Name one with --remote.")
        repository = await trio.to_thread.run_sync(Repository.of, root)
        hosted = {name: await _hosted_name(checkout, name) or repository.name for name in (remote, *remotes)}
        upstream = next((name for name in hosted if hosted[name].lower() == repository.name.lower()), remote)
        base = base or repository.default_branch
        branches = await _branches_of(checkout, remote)
        base_commit = (branches if upstream == remote else await _branches_of(checkout, upstream)).get(base)
        if base_commit is None:
            raise UsageError(f"{upstream} has no branch {base!r}. Push it, or name another with --base.")
        if not await resolve(root, f"{base_commit}^{{commit}}"):
            only_objects = ("--no-tags", "--no-write-fetch-head", "--refmap=", "--recurse-submodules=no")
            await _users_git(checkout, "fetch", *only_objects, "--", upstream, f"refs/heads/{base}")
        return cls(repository, base, base_commit, remote, hosted[remote], branches)

    @property
    def is_fork(self) -> bool:
        return self.remote_repository.lower() != self.repository.name.lower()

    def head(self, branch: str) -> str:
        return f"{self.remote_repository.partition('/')[0]}:{branch}"

    def record_of(self, branch: str) -> str:
        """The ref that remembers what Moot last pushed. Only that is ever overwritten."""
        return f"refs/moot/published/{self.remote}/{branch}"


@dataclass
class _Publisher:
    services: Services
    checkout: UserCheckout
    campaign: CampaignResult
    target: _Target
    notes: list[str]
    _open: dict[str, Any] = field(default_factory=dict)
    """By branch, the pull request that is open for it."""

    async def plan(self, each: bool) -> list[PullRequest]:
        branch, target = self.campaign.branch, self.target
        if not (branch and (tip := await resolve(self.checkout.root, f"refs/heads/{branch}"))):
            raise Refused("failed", f"This repository has no branch {branch or 'for that campaign'}.")
        landed = await self._landed_in_order(tip)
        if not landed:
            raise Refused("no_winner", f"No task has landed that {target.base} does not have already.")
        pulls = await self._one_for_each(landed) if each else [await self._whole(branch, tip, landed)]
        if target.is_fork and any(pull.base != target.base for pull in pulls):
            raise Refused("failed", "GitHub cannot stack pull requests from a fork. Publish without --each.")
        secrets = await self.services.secret_filter()
        planned = []
        for pull in await self._still_wanted(pulls, each):
            await self._require_nothing_is_lost(pull)
            hidden = {"title": secrets.hide_output(pull.title), "body": secrets.hide_output(pull.body)}
            url = self._open.get(pull.branch, {}).get("html_url")
            planned.append(pull.model_copy(update={**hidden, "url": url, "is_new": url is None}))
        return planned

    async def require_approval(self, pulls: list[PullRequest]) -> None:
        """It is asked for every time, and never stored."""
        target, details = self.target, list(self.notes)
        for pull in pulls:
            action = "open" if pull.is_new else f"update {pull.url}"
            details.append(f"Push {pull.branch}, and {action}: {pull.title} (into {pull.base})")
        where = f"{target.repository.host}/{target.repository.name}"
        request = ApprovalRequest(
            kind="publish",
            tool="campaign",
            project=shown_project(self.services.project),
            question=f"Push to {target.remote}, and post {count(len(pulls), 'pull request')} on {where}?",
            details=details,
        )
        if self.services.approver is None:
            raise Refused(
                "approval_required", "Publishing needs approval. Run it in a terminal, or add --yes."
            )
        if not await ask(self.services.approver, request):
            raise Refused("approval_required", "Publishing was not approved.")

    async def push(self, pulls: list[PullRequest]) -> None:
        """The leases keep a commit that someone pushed while the user was being asked."""
        target = self.target
        leases = [
            f"--force-with-lease=refs/heads/{pull.branch}:{target.remote_branches.get(pull.branch, '')}"
            for pull in pulls
        ]
        refspecs = [f"{pull.commit}:refs/heads/{pull.branch}" for pull in pulls]
        only_these = ("--atomic", "--no-follow-tags", "--recurse-submodules=no")
        await _users_git(self.checkout, "push", *only_these, *leases, "--", target.remote, *refspecs)
        with trio.CancelScope(shield=True):
            for pull in pulls:
                await git(self.checkout.root, "update-ref", target.record_of(pull.branch), pull.commit)

    async def post(self, pull: PullRequest) -> PullRequest:
        """An update keeps the title, and whatever people wrote around the report."""
        if existing := self._open.get(pull.branch):
            method, path = "PATCH", f"pulls/{existing['number']}"
            fields = {"body": with_description(existing["body"] or "", pull.body)}
            if existing["base"]["ref"] != pull.base:
                fields["base"] = pull.base
        else:
            method, path = "POST", "pulls"
            fields = {"title": pull.title, "head": self.target.head(pull.branch), "base": pull.base}
            fields["body"] = with_description("", pull.body)
        posted = await trio.to_thread.run_sync(self.target.repository.call, method, path, fields)
        return pull.model_copy(update={"url": posted["html_url"]})

    async def _landed_in_order(self, tip: str) -> list[TaskResult]:
        """Leave out the tasks that have been merged. The report must be true of the branch that is pushed."""
        unmerged = await self._unmerged(tip)
        landed = [task for task in self.campaign.tasks if task.status == "landed" and task.commit]
        for task in landed:
            if not await self._contains(tip, cast(str, task.commit)):
                again = self.campaign.continue_command or "moot campaign"
                raise Refused(
                    "conflict",
                    f"The branch has changed since this report: the commit of task {task.id} is not on it. "
                    f"Run `{again}` for a new report, and publish that run.",
                )
        places = {commit: place for place, commit in enumerate(unmerged)}
        return sorted(
            (task for task in landed if task.commit in places), key=lambda t: places[t.commit or ""]
        )

    async def _whole(self, branch: str, tip: str, landed: list[TaskResult]) -> PullRequest:
        others = await self._note_other_commits(tip, landed)
        return PullRequest(
            branch=branch,
            commit=tip,
            base=self.target.base,
            tasks=[task.id for task in landed],
            title=one_line(inert(self.campaign.title), MAX_TITLE),
            body=description(self.campaign, self.campaign.tasks, other_commits=others),
        )

    async def _one_for_each(self, landed: list[TaskResult]) -> list[PullRequest]:
        root, target = self.checkout.root, self.target
        if len({task.commit for task in landed}) < len(landed):
            raise Refused("conflict", "Some tasks were squashed into one commit. Publish without --each.")
        branches = _branch_names(self.campaign.branch or "", landed)
        records = {id: await resolve(root, target.record_of(branch)) for id, branch in branches.items()}
        stacker = Stacker(self.services, self.checkout, landed, {id: at for id, at in records.items() if at})
        others = await self._note_other_commits(cast(str, landed[0].commit), landed)
        pulls = []
        for placed in await stacker.stack():
            task = placed.task
            subject = await git_text(root, "rev-list", "--max-count=1", "--format=%s", placed.commit, "--")
            pulls.append(
                PullRequest(
                    branch=branches[task.id],
                    commit=placed.commit,
                    base=branches[placed.below.task.id] if placed.below else target.base,
                    tasks=[task.id],
                    title=one_line(inert(subject.partition("\n")[2]), MAX_TITLE),
                    body=description(self.campaign, [task], other_commits=0 if placed.below else others),
                )
            )
        self.notes += dict.fromkeys(stacker.notes)
        return pulls

    async def _note_other_commits(self, tip: str, landed: list[TaskResult]) -> int:
        """The campaign may have started from commits that the user has not pushed."""
        own = {task.commit for task in landed}
        if others := [commit for commit in await self._unmerged(tip) if commit not in own]:
            options = ("--no-walk", "--no-show-signature", "--format=%h %s")
            shown = await git_text(self.checkout.root, "log", *options, *others[-MAX_LISTED_COMMITS:], "--")
            self.notes.append(
                f"This also publishes {count(len(others), 'commit')} that the report does not cover: "
                + one_line(shown.replace("\n", "; "))
            )
        return len(others)

    async def _require_nothing_is_lost(self, pull: PullRequest) -> None:
        target = self.target
        if pull.branch in (target.base, target.repository.default_branch):
            raise Refused(
                "failed", f"Moot does not push to {pull.branch}, which pull requests are merged into."
            )
        theirs = target.remote_branches.get(pull.branch)
        if theirs is None or await self._contains(pull.commit, theirs):
            return
        if theirs != await resolve(self.checkout.root, target.record_of(pull.branch)):
            raise Refused(
                "conflict",
                f"{pull.branch} on {target.remote} has commits that Moot did not push. "
                "Merge them into the campaign's branch, or delete that branch there.",
            )
        self.notes.append(f"{pull.branch} was rebuilt, so this replaces what Moot pushed there before.")

    async def _still_wanted(self, pulls: list[PullRequest], each: bool) -> list[PullRequest]:
        """Find the open pull requests, and leave out what was merged or closed on GitHub."""
        wanted, turned_down = [], set()
        merged_into: dict[str, str] = {}
        for pull in pulls:
            listing = self.target.repository.items("pulls", head=self.target.head(pull.branch), state="all")
            earlier: list[Any] = await trio.to_thread.run_sync(list, listing)
            if is_open := next((found for found in earlier if found["state"] == "open"), None):
                self._open[pull.branch] = is_open
            closed = {} if is_open else {found["head"]["sha"]: found for found in earlier}
            # A task's commit is recreated when those below it are merged, but it is still the same task.
            pushed = await resolve(self.checkout.root, self.target.record_of(pull.branch)) if each else None
            base = merged_into.get(pull.base, pull.base)
            if any(closed.get(commit, {}).get("merged_at") for commit in (pull.commit, pushed)):
                merged_into[pull.branch] = base
                self.notes.append(f"{pull.branch} is left out, since it was merged.")
            elif pull.commit in closed or base in turned_down:
                turned_down.add(pull.branch)
                self.notes.append(f"{pull.branch} is left out, since it or a task that it needs was closed.")
            else:
                wanted.append(pull.model_copy(update={"base": base}))
        return wanted

    async def _unmerged(self, tip: str) -> list[str]:
        commits = f"{self.target.base_commit}..{tip}"
        return (await git_text(self.checkout.root, "rev-list", "--reverse", commits, "--")).split()

    async def _contains(self, tip: str, commit: str) -> bool:
        return await git_text(self.checkout.root, "merge-base", tip, commit, ok=(0, 1, 128)) == commit


def _branch_names(branch: str, tasks: list[TaskResult]) -> dict[str, str]:
    """They follow the titles, since a task's number changes when the list is reordered."""
    names: dict[str, str] = {}
    for task in tasks:
        words = "-".join(re.findall(r"[^\W_]+", f"{task.issue or ''} {task.title}".lower()))
        name = f"{branch}-{words[:MAX_BRANCH_SUFFIX].rstrip('-') or 'task'}"
        names[task.id] = f"{name}-{len(names) + 1}" if name in names.values() else name
    return names


async def _hosted_name(checkout: UserCheckout, remote: str) -> str | None:
    """Return the `owner/name` in a remote's address, if it has one."""
    for key in ("pushurl", "url"):
        if url := await git_text(checkout.root, "config", "--get", f"remote.{remote}.{key}", ok=(0, 1)):
            return found["name"] if (found := _HOSTED.fullmatch(url)) else None
    return None


async def _branches_of(checkout: UserCheckout, remote: str) -> dict[str, str]:
    listed = await _users_git(checkout, "ls-remote", "--heads", "--", remote)
    return {name: commit for commit, name in re.findall(r"^(\w+)\trefs/heads/(.+)$", listed, re.M)}


async def _users_git(checkout: UserCheckout, *args: str) -> str:
    """Unlike Moot's other git commands, these run the user's pre-push hook and may ask for a login."""
    done = await trio.run_process(
        ["git", "-C", checkout.root, *args],
        stdin=subprocess.DEVNULL,
        capture_stdout=True,
        capture_stderr=True,
        check=False,
    )
    if done.returncode:
        said = one_line((done.stdout + done.stderr).decode(errors="replace"))[-600:]
        raise GitError(f"git {args[0]} failed: {said.rstrip('.')}.")
    return done.stdout.decode(errors="replace")
