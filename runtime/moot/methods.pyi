# `scripts/schemas` writes this file from moot/operations. Do not edit it.

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping, Sequence
from inspect import Signature
from moot.modes.arena.clean import Cleaning
from moot.operations import AnyOperation
from moot.operations.diff import RunDiff
from moot.operations.show import Transcript, UnfinishedRun
from moot.own_code import Patch, Tool
from moot.requests.arena import AcceptanceFile
from moot.requests.campaign import CampaignTask
from moot.runs.conversation import Conversation
from moot.state.ledger_summary import LedgerSummary
from moot.state.tables import RunEntry
from moot_actors.agent.results import AgentResult, UndoResult
from moot_actors.arena.results import ApplyResult, ArenaResult, CheckResult
from moot_actors.calls.members import Member
from moot_actors.calls.model import Model
from moot_actors.campaign.results import BranchChange, CampaignResult
from moot_actors.council.results import CouncilResult, Finding
from moot_actors.council.tiers import Thresholds
from moot_actors.kernel.events import OnEvent
from moot_actors.kernel.results import RunResult
from os import PathLike
from pydantic import BaseModel
from typing import Any, Generic, Literal, TypeVar, overload

Handle = TypeVar("Handle")
Value = TypeVar("Value", bound=BaseModel)

def signature_of(operation: AnyOperation) -> Signature: ...
def docstring_of(operation: AnyOperation) -> str: ...

class AsyncMethods(Generic[Handle]):
    async def _perform(self, operation: AnyOperation, given: dict[str, Any]) -> Any: ...
    async def council(
        self,
        question: str,
        *,
        kind: Literal['review', 'design'] = 'review',
        debate_rounds: int | None = None,
        split: bool = False,
        fact_check: bool | None = None,
        explore: bool = False,
        thorough: bool = False,
        since: str | None = None,
        members: Iterable[str | Model | Member] | None = (),
        context: str | None = '',
        files: Sequence[str] = (),
        diff: str | bool | None = None,
        exclude: Sequence[str] = (),
        max_context: int | None = None,
        dry_run: bool = False,
        local_only: bool = False,
        effort: Literal['fast', 'balanced', 'deep', 'max'] | None = None,
        sandbox: Literal['workspace-write', 'read-only', 'full-access'] | None = None,
        thresholds: Thresholds | None = None,
        on_event: OnEvent | None = None,
    ) -> CouncilResult:
        """Have several models review a question, and see where they agree.

        Members see only the question, and the context, files and diff that you give them.

        Args:
            question: What the members are to judge.
            kind: `review` looks for defects in code, and `design` weighs an approach.
            debate_rounds: Rounds of anonymous debate, if not the config's.
            split: Review in parts, each within the limit on the context, even if all of it would fit in one.
            fact_check: Check each finding against the repository. By default, as in the config.
            explore: Let the members read and search the repository.
            thorough: Also send narrow reviewers through the repository. What they find counts only once it is confirmed.
            since: An earlier council's id or saved .json result. Review only what is new, and follow up its findings.
            members: Who takes part, each as `provider/model`. By default, Moot chooses.
            context: Text that every member gets unchanged.
            files: Files to add to the context. On the command line, `-` is standard input.
            diff: Add the changes since the merge base with this revision. If it is empty, add the uncommitted ones.
            exclude: Files to leave out, written as in a .gitignore.
            max_context: The limit on the context in characters, if not the config's. A council counts only your own text.
            dry_run: Show the plan and its estimated cost, and call no model.
            local_only: Send text to local models only. False does not turn off the host's or the config's setting.
            effort: How hard models think.
            sandbox: What agents and checks may write, if not as in the config.
            thresholds: The shares of agreement at which expansion and debate stop.
        """
    async def arena(
        self,
        task: str,
        *,
        mode: Literal['plan', 'implement'] = 'plan',
        from_run: str | None = None,
        include_uncommitted: bool = False,
        verify: Iterable[str | Callable[[Patch], Awaitable[str | None] | str | None]] | None = None,
        base: str | None = None,
        acceptance: Sequence[str] = (),
        acceptance_files: Sequence[AcceptanceFile] = (),
        strategy: Literal['verify_first', 'diversity', 'hybrid_score'] | None = None,
        judges: Iterable[str | Model | Member] | None = (),
        attempts: int = 1,
        enable_if_disabled: bool = False,
        adaptive: bool | None = None,
        repair_rounds: int | None = None,
        allow_check_changes: bool | None = None,
        allow_known_failures: bool | None = None,
        require_fix: bool | None = None,
        install_dependencies: bool | None = None,
        members: Iterable[str | Model | Member] | None = (),
        context: str | None = '',
        files: Sequence[str] = (),
        diff: str | bool | None = None,
        exclude: Sequence[str] = (),
        max_context: int | None = None,
        dry_run: bool = False,
        local_only: bool = False,
        effort: Literal['fast', 'balanced', 'deep', 'max'] | None = None,
        sandbox: Literal['workspace-write', 'read-only', 'full-access'] | None = None,
        tools: Iterable[Tool | Callable[..., Any]] | None = None,
        on_event: OnEvent | None = None,
    ) -> ArenaResult:
        """Have several models plan or implement a task, and rank them.

        In `implement` mode, each works in a sandboxed git worktree of its own, and the project's checks rank the
        patches. Nothing is merged until `moot apply`.

        Args:
            task: What the contestants are to achieve.
            mode: Propose plans, or write code.
            from_run: The id of a council, whose confirmed findings are added to the task.
            include_uncommitted: Start from the working tree as it is, untracked files included.
            verify: Shell commands to run as the checks, in place of those that Moot detects. In Python, functions in this list are further checks.
            base: Start from this commit, whatever state the checkout is in.
            acceptance: Files or folders of tests that a patch must pass, and that no contestant sees.
            acceptance_files: More hidden tests, given by their text.
            strategy: How to order contestants that verified equally well, if not as in the config.
            judges: Who ranks and examines the patches, if not as in the config.
            attempts: How many contestants each model provides.
            enable_if_disabled: Turn arenas on in the config, once the run is approved.
            adaptive: Start one contestant. The others join only if its patch is not accepted. By default, a campaign does this, and a single arena does not.
            repair_rounds: Rounds in which contestants fix what the checks or the examiner found.
            allow_check_changes: The task is to change the tests, so a patch's own version counts.
            allow_known_failures: Tests that fail on the base may still fail, with no ruling by the examiner.
            require_fix: A winner must fix a failing test, or add one that fails without it.
            install_dependencies: Update the lock file of a patch that changes a manifest, and install its packages.
            members: Who takes part, each as `provider/model`. By default, Moot chooses.
            context: Text that every member gets unchanged.
            files: Files to add to the context. On the command line, `-` is standard input.
            diff: Add the changes since the merge base with this revision. If it is empty, add the uncommitted ones.
            exclude: Files to leave out, written as in a .gitignore.
            max_context: The limit on the context in characters, if not the config's. A council counts only your own text.
            dry_run: Show the plan and its estimated cost, and call no model.
            local_only: Send text to local models only. False does not turn off the host's or the config's setting.
            effort: How hard models think.
            sandbox: What agents and checks may write, if not as in the config.
            tools: Your own functions for the built-in agent to call. Their signatures and docstrings are the schemas.
        """
    async def campaign(
        self,
        tasks: str | PathLike[str] | Iterable[str | Mapping[str, Any] | CampaignTask] | AsyncIterable[str | Mapping[str, Any] | CampaignTask] = (),
        *,
        issues: str | None = None,
        name: str = '',
        branch: str | None = None,
        until: str | None = None,
        parallel: int = 1,
        review: bool = False,
        verify: Iterable[str | Callable[[Patch], Awaitable[str | None] | str | None]] | None = None,
        base: str | None = None,
        strategy: Literal['verify_first', 'diversity', 'hybrid_score'] | None = None,
        judges: Iterable[str | Model | Member] | None = (),
        attempts: int = 1,
        enable_if_disabled: bool = False,
        adaptive: bool | None = None,
        repair_rounds: int | None = None,
        allow_check_changes: bool | None = None,
        allow_known_failures: bool | None = None,
        require_fix: bool | None = None,
        install_dependencies: bool | None = None,
        members: Iterable[str | Model | Member] | None = (),
        context: str | None = '',
        files: Sequence[str] = (),
        diff: str | bool | None = None,
        exclude: Sequence[str] = (),
        max_context: int | None = None,
        dry_run: bool = False,
        local_only: bool = False,
        effort: Literal['fast', 'balanced', 'deep', 'max'] | None = None,
        sandbox: Literal['workspace-write', 'read-only', 'full-access'] | None = None,
        tools: Iterable[Tool | Callable[..., Any]] | None = None,
        on_event: OnEvent | None = None,
    ) -> CampaignResult:
        """Work through a list of tasks, and land each on a new branch.

        Each task is an implement arena. Your checkout is not touched, and `moot resume` continues after an
        interruption.

        Args:
            tasks: The tasks. On the command line and in Python, this may be a task file. In Python, it may be an async iterable, which is read while the campaign runs.
            issues: Take the tasks from the open GitHub issues with this label, through `gh`.
            name: What to call the campaign, if not as its task file does.
            branch: The branch to land on. A campaign's branch is continued. By default, it is the one that this task file was last run on, or else a new one.
            until: Start no task, and wait for no outage, after this: a local time such as 07:00, or a span such as 8h.
            parallel: How many tasks are worked on at once.
            review: Have a council review each winner, and send its confirmed findings back for repair.
            verify: Shell commands to run as the checks, in place of those that Moot detects. In Python, functions in this list are further checks.
            base: Start from this commit, whatever state the checkout is in.
            strategy: How to order contestants that verified equally well, if not as in the config.
            judges: Who ranks and examines the patches, if not as in the config.
            attempts: How many contestants each model provides.
            enable_if_disabled: Turn arenas on in the config, once the run is approved.
            adaptive: Start one contestant. The others join only if its patch is not accepted. By default, a campaign does this, and a single arena does not.
            repair_rounds: Rounds in which contestants fix what the checks or the examiner found.
            allow_check_changes: The task is to change the tests, so a patch's own version counts.
            allow_known_failures: Tests that fail on the base may still fail, with no ruling by the examiner.
            require_fix: A winner must fix a failing test, or add one that fails without it.
            install_dependencies: Update the lock file of a patch that changes a manifest, and install its packages.
            members: Who takes part, each as `provider/model`. By default, Moot chooses.
            context: Text that every member gets unchanged.
            files: Files to add to the context. On the command line, `-` is standard input.
            diff: Add the changes since the merge base with this revision. If it is empty, add the uncommitted ones.
            exclude: Files to leave out, written as in a .gitignore.
            max_context: The limit on the context in characters, if not the config's. A council counts only your own text.
            dry_run: Show the plan and its estimated cost, and call no model.
            local_only: Send text to local models only. False does not turn off the host's or the config's setting.
            effort: How hard models think.
            sandbox: What agents and checks may write, if not as in the config.
            tools: Your own functions for the built-in agent to call. Their signatures and docstrings are the schemas.
        """
    async def accept(
        self,
        run_id: str,
        task: str,
        *,
        verify: bool | Iterable[Callable[[Patch], Awaitable[str | None] | str | None]] = False,
    ) -> BranchChange:
        """Land a patch that a campaign held for your review.

        It is checked on the tip of the campaign's branch first. No model is called.

        Args:
            run_id: A campaign's id. On the command line and in Python, also the start of one, or `last`.
            task: The task's id in that run's report.
            verify: The check functions that the campaign was given, if any.
        """
    async def drop(
        self,
        run_id: str,
        task: str,
        *,
        verify: bool | Iterable[Callable[[Patch], Awaitable[str | None] | str | None]] = False,
    ) -> BranchChange:
        """Rebuild a campaign's branch without one task.

        The later commits are checked again, and tasks that no longer hold are left out. A ref keeps the old tip.

        Args:
            run_id: A campaign's id. On the command line and in Python, also the start of one, or `last`.
            task: The task's id in that run's report.
            verify: The check functions that the campaign was given, if any.
        """
    async def rebase(
        self,
        run_id: str,
        onto: str | None = None,
        *,
        verify: bool | Iterable[Callable[[Patch], Awaitable[str | None] | str | None]] = False,
    ) -> BranchChange:
        """Rebuild a campaign's branch on a newer commit.

        Every commit is checked again, and tasks that no longer hold are left out. A ref keeps the old tip.

        Args:
            run_id: A campaign's id. On the command line and in Python, also the start of one, or `last`.
            onto: A branch or commit. By default, the branch that the campaign started from.
            verify: The check functions that the campaign was given, if any.
        """
    async def check(
        self,
        *,
        verify: Sequence[str] | None = None,
        effort: Literal['fast', 'balanced', 'deep', 'max'] | None = None,
        dry_run: bool = False,
        include_uncommitted: bool = False,
        base: str | None = None,
        local_only: bool = False,
        sandbox: Literal['workspace-write', 'read-only', 'full-access'] | None = None,
        on_event: OnEvent | None = None,
    ) -> CheckResult:
        """Run an arena's checks on the base commit, with no model.

        It shows what was detected and what ran. For a failure that the sandbox caused, it names the setting that
        fixes it.

        Args:
            verify: Shell commands to run as the checks, in place of those that Moot detects.
            effort: It has no effect, since no model is called.
            dry_run: Show the commands, and run none of them.
            include_uncommitted: Start from the working tree as it is, untracked files included.
            base: Start from this commit, whatever state the checkout is in.
            local_only: Send text to local models only. False does not turn off the host's or the config's setting.
            sandbox: What agents and checks may write, if not as in the config.
        """
    @overload
    async def run(
        self,
        text: str,
        *,
        model: str | Model | Member | None = None,
        complexity: Literal['low', 'medium', 'high'] | None = None,
        specialist: Literal['architect', 'security', 'debug', 'performance', 'devops', 'test'] | None = None,
        verify: bool | Iterable[str | Callable[[Patch], Awaitable[str | None] | str | None]] | None = False,
        local_only: bool = False,
        effort: Literal['fast', 'balanced', 'deep', 'max'] | None = None,
        sandbox: Literal['workspace-write', 'read-only', 'full-access'] | None = None,
        schema: type[Value],
        conversation: Conversation | None = None,
        tools: Iterable[Tool | Callable[..., Any]] | None = None,
        on_event: OnEvent | None = None,
    ) -> AgentResult[Value]:
        """Have one agent work here, on a local or a cloud model.

        It changes your files in place, inside a sandbox, and `moot undo` puts them back. In the `read-only`
        sandbox it changes none. If `modes.default` is `council` or `arena` and no model is named, that mode gets
        the text instead.

        Args:
            text: The task.
            model: Use this `provider/model`, whatever the placement rules say.
            complexity: How demanding the task is.
            specialist: The role for the agent to take.
            verify: Run the project's checks afterwards, and give the agent its failures. In Python, this may be a list of commands and functions to run instead.
            local_only: Send text to local models only. False does not turn off the host's or the config's setting.
            effort: How hard models think.
            sandbox: What agents and checks may write, if not as in the config.
            schema: A pydantic model for the agent's answer, which becomes the result's `value`.
            conversation: Runs that share a conversation each continue from the last.
            tools: Your own functions for the built-in agent to call. Their signatures and docstrings are the schemas.
        """
    @overload
    async def run(
        self,
        text: str,
        *,
        model: str | Model | Member | None = None,
        complexity: Literal['low', 'medium', 'high'] | None = None,
        specialist: Literal['architect', 'security', 'debug', 'performance', 'devops', 'test'] | None = None,
        verify: bool | Iterable[str | Callable[[Patch], Awaitable[str | None] | str | None]] | None = False,
        local_only: bool = False,
        effort: Literal['fast', 'balanced', 'deep', 'max'] | None = None,
        sandbox: Literal['workspace-write', 'read-only', 'full-access'] | None = None,
        schema: None = None,
        conversation: Conversation | None = None,
        tools: Iterable[Tool | Callable[..., Any]] | None = None,
        on_event: OnEvent | None = None,
    ) -> AgentResult | CouncilResult | ArenaResult:
        """Have one agent work here, on a local or a cloud model.

        It changes your files in place, inside a sandbox, and `moot undo` puts them back. In the `read-only`
        sandbox it changes none. If `modes.default` is `council` or `arena` and no model is named, that mode gets
        the text instead.

        Args:
            text: The task.
            model: Use this `provider/model`, whatever the placement rules say.
            complexity: How demanding the task is.
            specialist: The role for the agent to take.
            verify: Run the project's checks afterwards, and give the agent its failures. In Python, this may be a list of commands and functions to run instead.
            local_only: Send text to local models only. False does not turn off the host's or the config's setting.
            effort: How hard models think.
            sandbox: What agents and checks may write, if not as in the config.
            schema: A pydantic model for the agent's answer, which becomes the result's `value`.
            conversation: Runs that share a conversation each continue from the last.
            tools: Your own functions for the built-in agent to call. Their signatures and docstrings are the schemas.
        """
    async def resume(
        self,
        run_id: str,
        *,
        members: Iterable[str | Model | Member] | None = None,
        judges: Iterable[str | Model | Member] | None = None,
        verify: Iterable[str | Callable[[Patch], Awaitable[str | None] | str | None]] | None = None,
        tasks: AsyncIterable[str | Mapping[str, Any] | CampaignTask] | None = None,
        tools: Iterable[Tool | Callable[..., Any]] | None = None,
        on_event: OnEvent | None = None,
    ) -> Handle:
        """Finish a run that crashed, was cancelled or stopped early.

        It runs in its own project, and repeats only the steps that had not finished.

        Args:
            run_id: A run's id. On the command line and in Python, also the start of one, or `last`.
            members: Your own models among the run's members.
            judges: Your own models among its judges.
            verify: Its check functions.
            tasks: More tasks for a campaign that serves a queue.
            tools: Your own functions for the built-in agent to call. Their signatures and docstrings are the schemas.
        """
    async def apply(
        self,
        run_id: str,
        *,
        contestant: str | None = None,
        commit: bool = False,
        verify: bool | Iterable[Callable[[Patch], Awaitable[str | None] | str | None]] = False,
    ) -> ApplyResult:
        """Bring the winner of an implement arena into this checkout.

        If there is no winner, or there is a conflict or a failed check, nothing changes.

        Args:
            run_id: An arena's id, the start of one, or `last`.
            contestant: Apply this contestant's patch, whether or not it won.
            commit: Commit the patch. Otherwise it is staged.
            verify: First run the arena's checks on the combined tree. If some were functions, give a list of them.
        """
    async def undo(
        self,
        run_id: str = 'last',
        *,
        force: bool = False,
    ) -> UndoResult:
        """Put back the files that an agent's run changed.

        If that would overwrite a later edit, nothing changes.

        Args:
            run_id: A run's id, or the start of one. By default, this project's last agent run.
            force: Overwrite later edits too. They are kept in the state folder.
        """
    async def dismiss(
        self,
        run_id: str,
        finding: str,
        *,
        undo: bool = False,
    ) -> Finding:
        """Stop later reviews from counting a finding.

        Args:
            run_id: A council's id, the start of one, or `last`.
            finding: A finding's id, such as I2, or its fingerprint.
            undo: Count it again.
        """
    async def clean(
        self,
        run_id: str | None = None,
        *,
        dry_run: bool = False,
        branches: bool = False,
        force: bool = False,
    ) -> Cleaning:
        """Free the worktrees of one run, or of all runs that have ended.

        Branches stay. Work that a killed run left unsaved is committed to its branch first.

        Args:
            run_id: A run's id, the start of one, or `last`.
            dry_run: Show what would be freed, and change nothing.
            branches: Also delete the runs' branches in this repository.
            force: Remove a worktree even if its work cannot be saved.
        """
    async def runs(
        self,
        limit: int | None = 100,
    ) -> list[RunEntry]:
        """List the stored runs, newest first.

        The command lists the runs of all projects. The other faces list those of their own project.

        Args:
            limit: How many to list.
        """
    async def show(
        self,
        run_id: str,
        *,
        transcript: str | None = None,
    ) -> RunResult | Transcript | UnfinishedRun:
        """Show a stored run's report.

        Args:
            run_id: A run's id, the start of one, or `last`.
            transcript: Show what this agent said and did. Give its id or its rank.
        """
    async def diff(
        self,
        run_id: str,
        contestant: str | None = None,
        other: str | None = None,
        *,
        task: str | None = None,
    ) -> RunDiff:
        """Show a run's patch, or two patches against each other.

        For an arena it is the winner's patch by default. For an agent or a campaign, it is all that changed.

        Args:
            run_id: A run's id. On the command line and in Python, also the start of one, or `last`.
            contestant: A contestant's id or rank.
            other: A second contestant, to compare with the first.
            task: A campaign's task: its commit if it has landed, and otherwise its best attempt.
        """
    async def ledger(
        self,
    ) -> LedgerSummary:
        """Show each member's reliability, cost and accepted patches.
        """

class BlockingMethods(Generic[Handle]):
    def _perform(self, operation: AnyOperation, given: dict[str, Any]) -> Any: ...
    def council(
        self,
        question: str,
        *,
        kind: Literal['review', 'design'] = 'review',
        debate_rounds: int | None = None,
        split: bool = False,
        fact_check: bool | None = None,
        explore: bool = False,
        thorough: bool = False,
        since: str | None = None,
        members: Iterable[str | Model | Member] | None = (),
        context: str | None = '',
        files: Sequence[str] = (),
        diff: str | bool | None = None,
        exclude: Sequence[str] = (),
        max_context: int | None = None,
        dry_run: bool = False,
        local_only: bool = False,
        effort: Literal['fast', 'balanced', 'deep', 'max'] | None = None,
        sandbox: Literal['workspace-write', 'read-only', 'full-access'] | None = None,
        thresholds: Thresholds | None = None,
        on_event: OnEvent | None = None,
    ) -> CouncilResult:
        """Have several models review a question, and see where they agree.

        Members see only the question, and the context, files and diff that you give them.

        Args:
            question: What the members are to judge.
            kind: `review` looks for defects in code, and `design` weighs an approach.
            debate_rounds: Rounds of anonymous debate, if not the config's.
            split: Review in parts, each within the limit on the context, even if all of it would fit in one.
            fact_check: Check each finding against the repository. By default, as in the config.
            explore: Let the members read and search the repository.
            thorough: Also send narrow reviewers through the repository. What they find counts only once it is confirmed.
            since: An earlier council's id or saved .json result. Review only what is new, and follow up its findings.
            members: Who takes part, each as `provider/model`. By default, Moot chooses.
            context: Text that every member gets unchanged.
            files: Files to add to the context. On the command line, `-` is standard input.
            diff: Add the changes since the merge base with this revision. If it is empty, add the uncommitted ones.
            exclude: Files to leave out, written as in a .gitignore.
            max_context: The limit on the context in characters, if not the config's. A council counts only your own text.
            dry_run: Show the plan and its estimated cost, and call no model.
            local_only: Send text to local models only. False does not turn off the host's or the config's setting.
            effort: How hard models think.
            sandbox: What agents and checks may write, if not as in the config.
            thresholds: The shares of agreement at which expansion and debate stop.
        """
    def arena(
        self,
        task: str,
        *,
        mode: Literal['plan', 'implement'] = 'plan',
        from_run: str | None = None,
        include_uncommitted: bool = False,
        verify: Iterable[str | Callable[[Patch], Awaitable[str | None] | str | None]] | None = None,
        base: str | None = None,
        acceptance: Sequence[str] = (),
        acceptance_files: Sequence[AcceptanceFile] = (),
        strategy: Literal['verify_first', 'diversity', 'hybrid_score'] | None = None,
        judges: Iterable[str | Model | Member] | None = (),
        attempts: int = 1,
        enable_if_disabled: bool = False,
        adaptive: bool | None = None,
        repair_rounds: int | None = None,
        allow_check_changes: bool | None = None,
        allow_known_failures: bool | None = None,
        require_fix: bool | None = None,
        install_dependencies: bool | None = None,
        members: Iterable[str | Model | Member] | None = (),
        context: str | None = '',
        files: Sequence[str] = (),
        diff: str | bool | None = None,
        exclude: Sequence[str] = (),
        max_context: int | None = None,
        dry_run: bool = False,
        local_only: bool = False,
        effort: Literal['fast', 'balanced', 'deep', 'max'] | None = None,
        sandbox: Literal['workspace-write', 'read-only', 'full-access'] | None = None,
        tools: Iterable[Tool | Callable[..., Any]] | None = None,
        on_event: OnEvent | None = None,
    ) -> ArenaResult:
        """Have several models plan or implement a task, and rank them.

        In `implement` mode, each works in a sandboxed git worktree of its own, and the project's checks rank the
        patches. Nothing is merged until `moot apply`.

        Args:
            task: What the contestants are to achieve.
            mode: Propose plans, or write code.
            from_run: The id of a council, whose confirmed findings are added to the task.
            include_uncommitted: Start from the working tree as it is, untracked files included.
            verify: Shell commands to run as the checks, in place of those that Moot detects. In Python, functions in this list are further checks.
            base: Start from this commit, whatever state the checkout is in.
            acceptance: Files or folders of tests that a patch must pass, and that no contestant sees.
            acceptance_files: More hidden tests, given by their text.
            strategy: How to order contestants that verified equally well, if not as in the config.
            judges: Who ranks and examines the patches, if not as in the config.
            attempts: How many contestants each model provides.
            enable_if_disabled: Turn arenas on in the config, once the run is approved.
            adaptive: Start one contestant. The others join only if its patch is not accepted. By default, a campaign does this, and a single arena does not.
            repair_rounds: Rounds in which contestants fix what the checks or the examiner found.
            allow_check_changes: The task is to change the tests, so a patch's own version counts.
            allow_known_failures: Tests that fail on the base may still fail, with no ruling by the examiner.
            require_fix: A winner must fix a failing test, or add one that fails without it.
            install_dependencies: Update the lock file of a patch that changes a manifest, and install its packages.
            members: Who takes part, each as `provider/model`. By default, Moot chooses.
            context: Text that every member gets unchanged.
            files: Files to add to the context. On the command line, `-` is standard input.
            diff: Add the changes since the merge base with this revision. If it is empty, add the uncommitted ones.
            exclude: Files to leave out, written as in a .gitignore.
            max_context: The limit on the context in characters, if not the config's. A council counts only your own text.
            dry_run: Show the plan and its estimated cost, and call no model.
            local_only: Send text to local models only. False does not turn off the host's or the config's setting.
            effort: How hard models think.
            sandbox: What agents and checks may write, if not as in the config.
            tools: Your own functions for the built-in agent to call. Their signatures and docstrings are the schemas.
        """
    def campaign(
        self,
        tasks: str | PathLike[str] | Iterable[str | Mapping[str, Any] | CampaignTask] | AsyncIterable[str | Mapping[str, Any] | CampaignTask] = (),
        *,
        issues: str | None = None,
        name: str = '',
        branch: str | None = None,
        until: str | None = None,
        parallel: int = 1,
        review: bool = False,
        verify: Iterable[str | Callable[[Patch], Awaitable[str | None] | str | None]] | None = None,
        base: str | None = None,
        strategy: Literal['verify_first', 'diversity', 'hybrid_score'] | None = None,
        judges: Iterable[str | Model | Member] | None = (),
        attempts: int = 1,
        enable_if_disabled: bool = False,
        adaptive: bool | None = None,
        repair_rounds: int | None = None,
        allow_check_changes: bool | None = None,
        allow_known_failures: bool | None = None,
        require_fix: bool | None = None,
        install_dependencies: bool | None = None,
        members: Iterable[str | Model | Member] | None = (),
        context: str | None = '',
        files: Sequence[str] = (),
        diff: str | bool | None = None,
        exclude: Sequence[str] = (),
        max_context: int | None = None,
        dry_run: bool = False,
        local_only: bool = False,
        effort: Literal['fast', 'balanced', 'deep', 'max'] | None = None,
        sandbox: Literal['workspace-write', 'read-only', 'full-access'] | None = None,
        tools: Iterable[Tool | Callable[..., Any]] | None = None,
        on_event: OnEvent | None = None,
    ) -> CampaignResult:
        """Work through a list of tasks, and land each on a new branch.

        Each task is an implement arena. Your checkout is not touched, and `moot resume` continues after an
        interruption.

        Args:
            tasks: The tasks. On the command line and in Python, this may be a task file. In Python, it may be an async iterable, which is read while the campaign runs.
            issues: Take the tasks from the open GitHub issues with this label, through `gh`.
            name: What to call the campaign, if not as its task file does.
            branch: The branch to land on. A campaign's branch is continued. By default, it is the one that this task file was last run on, or else a new one.
            until: Start no task, and wait for no outage, after this: a local time such as 07:00, or a span such as 8h.
            parallel: How many tasks are worked on at once.
            review: Have a council review each winner, and send its confirmed findings back for repair.
            verify: Shell commands to run as the checks, in place of those that Moot detects. In Python, functions in this list are further checks.
            base: Start from this commit, whatever state the checkout is in.
            strategy: How to order contestants that verified equally well, if not as in the config.
            judges: Who ranks and examines the patches, if not as in the config.
            attempts: How many contestants each model provides.
            enable_if_disabled: Turn arenas on in the config, once the run is approved.
            adaptive: Start one contestant. The others join only if its patch is not accepted. By default, a campaign does this, and a single arena does not.
            repair_rounds: Rounds in which contestants fix what the checks or the examiner found.
            allow_check_changes: The task is to change the tests, so a patch's own version counts.
            allow_known_failures: Tests that fail on the base may still fail, with no ruling by the examiner.
            require_fix: A winner must fix a failing test, or add one that fails without it.
            install_dependencies: Update the lock file of a patch that changes a manifest, and install its packages.
            members: Who takes part, each as `provider/model`. By default, Moot chooses.
            context: Text that every member gets unchanged.
            files: Files to add to the context. On the command line, `-` is standard input.
            diff: Add the changes since the merge base with this revision. If it is empty, add the uncommitted ones.
            exclude: Files to leave out, written as in a .gitignore.
            max_context: The limit on the context in characters, if not the config's. A council counts only your own text.
            dry_run: Show the plan and its estimated cost, and call no model.
            local_only: Send text to local models only. False does not turn off the host's or the config's setting.
            effort: How hard models think.
            sandbox: What agents and checks may write, if not as in the config.
            tools: Your own functions for the built-in agent to call. Their signatures and docstrings are the schemas.
        """
    def accept(
        self,
        run_id: str,
        task: str,
        *,
        verify: bool | Iterable[Callable[[Patch], Awaitable[str | None] | str | None]] = False,
    ) -> BranchChange:
        """Land a patch that a campaign held for your review.

        It is checked on the tip of the campaign's branch first. No model is called.

        Args:
            run_id: A campaign's id. On the command line and in Python, also the start of one, or `last`.
            task: The task's id in that run's report.
            verify: The check functions that the campaign was given, if any.
        """
    def drop(
        self,
        run_id: str,
        task: str,
        *,
        verify: bool | Iterable[Callable[[Patch], Awaitable[str | None] | str | None]] = False,
    ) -> BranchChange:
        """Rebuild a campaign's branch without one task.

        The later commits are checked again, and tasks that no longer hold are left out. A ref keeps the old tip.

        Args:
            run_id: A campaign's id. On the command line and in Python, also the start of one, or `last`.
            task: The task's id in that run's report.
            verify: The check functions that the campaign was given, if any.
        """
    def rebase(
        self,
        run_id: str,
        onto: str | None = None,
        *,
        verify: bool | Iterable[Callable[[Patch], Awaitable[str | None] | str | None]] = False,
    ) -> BranchChange:
        """Rebuild a campaign's branch on a newer commit.

        Every commit is checked again, and tasks that no longer hold are left out. A ref keeps the old tip.

        Args:
            run_id: A campaign's id. On the command line and in Python, also the start of one, or `last`.
            onto: A branch or commit. By default, the branch that the campaign started from.
            verify: The check functions that the campaign was given, if any.
        """
    def check(
        self,
        *,
        verify: Sequence[str] | None = None,
        effort: Literal['fast', 'balanced', 'deep', 'max'] | None = None,
        dry_run: bool = False,
        include_uncommitted: bool = False,
        base: str | None = None,
        local_only: bool = False,
        sandbox: Literal['workspace-write', 'read-only', 'full-access'] | None = None,
        on_event: OnEvent | None = None,
    ) -> CheckResult:
        """Run an arena's checks on the base commit, with no model.

        It shows what was detected and what ran. For a failure that the sandbox caused, it names the setting that
        fixes it.

        Args:
            verify: Shell commands to run as the checks, in place of those that Moot detects.
            effort: It has no effect, since no model is called.
            dry_run: Show the commands, and run none of them.
            include_uncommitted: Start from the working tree as it is, untracked files included.
            base: Start from this commit, whatever state the checkout is in.
            local_only: Send text to local models only. False does not turn off the host's or the config's setting.
            sandbox: What agents and checks may write, if not as in the config.
        """
    @overload
    def run(
        self,
        text: str,
        *,
        model: str | Model | Member | None = None,
        complexity: Literal['low', 'medium', 'high'] | None = None,
        specialist: Literal['architect', 'security', 'debug', 'performance', 'devops', 'test'] | None = None,
        verify: bool | Iterable[str | Callable[[Patch], Awaitable[str | None] | str | None]] | None = False,
        local_only: bool = False,
        effort: Literal['fast', 'balanced', 'deep', 'max'] | None = None,
        sandbox: Literal['workspace-write', 'read-only', 'full-access'] | None = None,
        schema: type[Value],
        conversation: Conversation | None = None,
        tools: Iterable[Tool | Callable[..., Any]] | None = None,
        on_event: OnEvent | None = None,
    ) -> AgentResult[Value]:
        """Have one agent work here, on a local or a cloud model.

        It changes your files in place, inside a sandbox, and `moot undo` puts them back. In the `read-only`
        sandbox it changes none. If `modes.default` is `council` or `arena` and no model is named, that mode gets
        the text instead.

        Args:
            text: The task.
            model: Use this `provider/model`, whatever the placement rules say.
            complexity: How demanding the task is.
            specialist: The role for the agent to take.
            verify: Run the project's checks afterwards, and give the agent its failures. In Python, this may be a list of commands and functions to run instead.
            local_only: Send text to local models only. False does not turn off the host's or the config's setting.
            effort: How hard models think.
            sandbox: What agents and checks may write, if not as in the config.
            schema: A pydantic model for the agent's answer, which becomes the result's `value`.
            conversation: Runs that share a conversation each continue from the last.
            tools: Your own functions for the built-in agent to call. Their signatures and docstrings are the schemas.
        """
    @overload
    def run(
        self,
        text: str,
        *,
        model: str | Model | Member | None = None,
        complexity: Literal['low', 'medium', 'high'] | None = None,
        specialist: Literal['architect', 'security', 'debug', 'performance', 'devops', 'test'] | None = None,
        verify: bool | Iterable[str | Callable[[Patch], Awaitable[str | None] | str | None]] | None = False,
        local_only: bool = False,
        effort: Literal['fast', 'balanced', 'deep', 'max'] | None = None,
        sandbox: Literal['workspace-write', 'read-only', 'full-access'] | None = None,
        schema: None = None,
        conversation: Conversation | None = None,
        tools: Iterable[Tool | Callable[..., Any]] | None = None,
        on_event: OnEvent | None = None,
    ) -> AgentResult | CouncilResult | ArenaResult:
        """Have one agent work here, on a local or a cloud model.

        It changes your files in place, inside a sandbox, and `moot undo` puts them back. In the `read-only`
        sandbox it changes none. If `modes.default` is `council` or `arena` and no model is named, that mode gets
        the text instead.

        Args:
            text: The task.
            model: Use this `provider/model`, whatever the placement rules say.
            complexity: How demanding the task is.
            specialist: The role for the agent to take.
            verify: Run the project's checks afterwards, and give the agent its failures. In Python, this may be a list of commands and functions to run instead.
            local_only: Send text to local models only. False does not turn off the host's or the config's setting.
            effort: How hard models think.
            sandbox: What agents and checks may write, if not as in the config.
            schema: A pydantic model for the agent's answer, which becomes the result's `value`.
            conversation: Runs that share a conversation each continue from the last.
            tools: Your own functions for the built-in agent to call. Their signatures and docstrings are the schemas.
        """
    def resume(
        self,
        run_id: str,
        *,
        members: Iterable[str | Model | Member] | None = None,
        judges: Iterable[str | Model | Member] | None = None,
        verify: Iterable[str | Callable[[Patch], Awaitable[str | None] | str | None]] | None = None,
        tasks: AsyncIterable[str | Mapping[str, Any] | CampaignTask] | None = None,
        tools: Iterable[Tool | Callable[..., Any]] | None = None,
        on_event: OnEvent | None = None,
    ) -> Handle:
        """Finish a run that crashed, was cancelled or stopped early.

        It runs in its own project, and repeats only the steps that had not finished.

        Args:
            run_id: A run's id. On the command line and in Python, also the start of one, or `last`.
            members: Your own models among the run's members.
            judges: Your own models among its judges.
            verify: Its check functions.
            tasks: More tasks for a campaign that serves a queue.
            tools: Your own functions for the built-in agent to call. Their signatures and docstrings are the schemas.
        """
    def apply(
        self,
        run_id: str,
        *,
        contestant: str | None = None,
        commit: bool = False,
        verify: bool | Iterable[Callable[[Patch], Awaitable[str | None] | str | None]] = False,
    ) -> ApplyResult:
        """Bring the winner of an implement arena into this checkout.

        If there is no winner, or there is a conflict or a failed check, nothing changes.

        Args:
            run_id: An arena's id, the start of one, or `last`.
            contestant: Apply this contestant's patch, whether or not it won.
            commit: Commit the patch. Otherwise it is staged.
            verify: First run the arena's checks on the combined tree. If some were functions, give a list of them.
        """
    def undo(
        self,
        run_id: str = 'last',
        *,
        force: bool = False,
    ) -> UndoResult:
        """Put back the files that an agent's run changed.

        If that would overwrite a later edit, nothing changes.

        Args:
            run_id: A run's id, or the start of one. By default, this project's last agent run.
            force: Overwrite later edits too. They are kept in the state folder.
        """
    def dismiss(
        self,
        run_id: str,
        finding: str,
        *,
        undo: bool = False,
    ) -> Finding:
        """Stop later reviews from counting a finding.

        Args:
            run_id: A council's id, the start of one, or `last`.
            finding: A finding's id, such as I2, or its fingerprint.
            undo: Count it again.
        """
    def clean(
        self,
        run_id: str | None = None,
        *,
        dry_run: bool = False,
        branches: bool = False,
        force: bool = False,
    ) -> Cleaning:
        """Free the worktrees of one run, or of all runs that have ended.

        Branches stay. Work that a killed run left unsaved is committed to its branch first.

        Args:
            run_id: A run's id, the start of one, or `last`.
            dry_run: Show what would be freed, and change nothing.
            branches: Also delete the runs' branches in this repository.
            force: Remove a worktree even if its work cannot be saved.
        """
    def runs(
        self,
        limit: int | None = 100,
    ) -> list[RunEntry]:
        """List the stored runs, newest first.

        The command lists the runs of all projects. The other faces list those of their own project.

        Args:
            limit: How many to list.
        """
    def show(
        self,
        run_id: str,
        *,
        transcript: str | None = None,
    ) -> RunResult | Transcript | UnfinishedRun:
        """Show a stored run's report.

        Args:
            run_id: A run's id, the start of one, or `last`.
            transcript: Show what this agent said and did. Give its id or its rank.
        """
    def diff(
        self,
        run_id: str,
        contestant: str | None = None,
        other: str | None = None,
        *,
        task: str | None = None,
    ) -> RunDiff:
        """Show a run's patch, or two patches against each other.

        For an arena it is the winner's patch by default. For an agent or a campaign, it is all that changed.

        Args:
            run_id: A run's id. On the command line and in Python, also the start of one, or `last`.
            contestant: A contestant's id or rank.
            other: A second contestant, to compare with the first.
            task: A campaign's task: its commit if it has landed, and otherwise its best attempt.
        """
    def ledger(
        self,
    ) -> LedgerSummary:
        """Show each member's reliability, cost and accepted patches.
        """
