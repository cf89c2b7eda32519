"""One turn of the single agent: rate the task, place it, do it, and fall back if a local server fails."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from moot.config.schema import ModesConfig
from moot.modes.agent.complexity import rate_complexity
from moot.modes.agent.ensembles import Ensembles, with_reports
from moot.modes.agent.guard import Guard
from moot.modes.agent.instructions import choose_specialist, system_prompt, working_style
from moot.modes.agent.placement import (
    OUTAGES,
    PlacementOptions,
    choose,
    describe,
    fail_fast_if_local,
    placement_of,
)
from moot.modes.agent.verifying import MAX_REPAIRS, call_functions, repair_prompt, run_checks
from moot.modes.agent.workspace import AgentWorkspace
from moot.own_code import CheckFunction
from moot.requests.agent import AgentRequest
from moot.runs.conversation import Conversation, Inbox
from moot.runs.members import implement_timeout
from moot_actors.agent.assignment import Agent, Assignment, TranscriptEntry, own_agent
from moot_actors.agent.builtin import CHANGING_TOOLS, BuiltinAgent
from moot_actors.agent.files import READING_TOOLS
from moot_actors.agent.results import AgentCheck, AgentResult, Complexity, Specialist
from moot_actors.agent.role import Answer
from moot_actors.agent.tool import AnyTool, ToolError
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Member
from moot_actors.calls.model import ModelError, Reply
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import MemberOutcome, MemberStatus, Status
from moot_records.wording import count
from moot_sandbox.check_records import CheckSpec
from moot_sandbox.confinement.sandbox import Sandbox


@dataclass(kw_only=True)
class AgentCoordinator:
    context: RunContext
    request: AgentRequest
    modes: ModesConfig
    options: PlacementOptions
    workspace: AgentWorkspace
    guard: Guard
    ensembles: Ensembles
    conversation: Conversation
    inbox: Inbox
    checks: Sequence[CheckSpec] = ()
    check_functions: Mapping[str, CheckFunction] = field(default_factory=dict)
    extra_tools: Sequence[AnyTool] = ()
    answer: Answer[BaseModel] | None = None
    _value: BaseModel | None = None
    _checked: list[AgentCheck] = field(default_factory=list)

    _reasons: list[str] = field(default_factory=list)
    _transcript: list[TranscriptEntry] = field(default_factory=list)
    _complexity: Complexity | None = None
    _specialist: Specialist | None = None
    _member: Member | None = None
    _outcome: MemberOutcome | None = None
    _text: str = ""

    async def run(self) -> None:
        try:
            await self._take_turn()
        finally:
            self.inbox.is_closed = True
            if self.inbox.unread:
                self.context.note(
                    f"The agent stopped before it read {count(len(self.inbox.unread), 'message')}."
                )
            await self.guard.recorder.finish()
            await self.conversation.keep(self.context)

    async def _take_turn(self) -> None:
        with (
            self.conversation.turn(private=self.options.private),
            tempfile.TemporaryDirectory(prefix="moot-agent-", ignore_cleanup_errors=True) as scratch,
        ):
            choice = choose(self.options, await self._classify_task())
            prompt = with_reports(self.request.text, self.conversation.take_unread(), self.context.secrets)
            assert choice.member, "preflight found a model for every complexity"
            self._reasons += choice.reasons
            if choice.shortfall:
                self.context.note(choice.shortfall)
            sandbox = self.workspace.sandbox(Path(scratch))
            outcome = await self._run_agent(choice.member, prompt, sandbox)
            if choice.fallback and outcome.error_kind in OUTAGES:
                reason = f"{outcome.id} failed, so the run fell back to {describe(choice.fallback)}."
                self._reasons.append(reason)
                self.context.note(f"{reason} The failure: {outcome.error}")
                await self._run_agent(choice.fallback, prompt, sandbox)
            await self._verify(sandbox)
            # A message that came during the last reply or the checks begins another turn.
            while self.inbox.unread and self._member and self._has_finished_turn:
                self._checked = []
                await self._run_agent(self._member, self.inbox.take_all(), sandbox)
                await self._verify(sandbox)

    @property
    def _has_finished_turn(self) -> bool:
        return bool(self._outcome and self._outcome.status == "ok" and not self.guard.blocked)

    async def _verify(self, sandbox: Sandbox) -> None:
        for repairs in range(MAX_REPAIRS + 1):
            if not (self._member and self._has_finished_turn and (self.checks or self.check_functions)):
                return
            assignment, self._checked = self._assignment(self._member, "", sandbox, "verify"), []
            try:
                timeout_ms = self.modes.arena.verify_timeout_ms
                # The functions come first, so that they do not see what the commands leave behind.
                called = await call_functions(self.check_functions, assignment, self.guard, timeout_ms)
                self._checked = [*await run_checks(self.checks, assignment, self.guard, timeout_ms), *called]
            except ModelError as error:
                self._end(assignment, "error", error)
                return
            failed = [check for check in self._checked if check.status in ("fail", "timeout")]
            self.context.report(assignment.step, "ok", detail=f"{len(failed)} of {len(self._checked)} failed")
            if not failed or repairs == MAX_REPAIRS:
                return
            await self._run_agent(self._member, repair_prompt(failed), sandbox)

    def result(self) -> AgentResult:
        status, message = self._verdict()
        return AgentResult(
            run_id=self.context.id,
            status=status,
            message=message,
            placement=self._member and placement_of(self._member),
            model=self._member and self._member.id,
            reasons=self._reasons,
            text=self._text,
            value=self._value,
            changed_files=self.guard.recorder.changed_files,
            diff=self.guard.recorder.diff,
            uncovered=self.guard.recorder.uncovered,
            checks=self._checked,
            complexity=self._complexity,
            effort=self.request.effort,
            specialist=self._specialist,
            isolation=self.workspace.report(),
            nested_runs=self.ensembles.runs,
            transcript=self._transcript,
        )

    def _verdict(self) -> tuple[Status, str]:
        outcome, has_changed = self._outcome, bool(self.guard.recorder.changed_files)
        left = "Its changes so far are still in the workspace." if has_changed else "It changed no files."
        if outcome is None or outcome.status == "cancelled":
            return "cancelled", f"The agent did not finish. {left}"
        if self.guard.blocked:
            return "approval_required", self.guard.blocked
        if outcome.status == "ok" and not (self._text.strip() or has_changed):
            return "failed", f"{outcome.id} gave an empty reply and changed no files."
        if outcome.status == "ok" and (self.checks or self.check_functions):
            if not self._checked:
                return "checks_unavailable", "The agent finished its turn, but no check was run."
            if failed := next((check for check in self._checked if check.status != "pass"), None):
                status: Status = "checks_unavailable" if failed.status == "unavailable" else "failed"
                return status, f"`{failed.command}` does not pass: {failed.detail.rstrip('.')}. {left}"
            return "ok", "The agent finished its turn, and the project's checks pass."
        if outcome.status == "ok":
            return "ok", "The agent finished its turn. Moot has not verified its work."
        failure = f"{outcome.id} did not finish: {(outcome.error or '').rstrip('.')}."
        if has_changed:
            failure += f" {left}"
        if self.options.private and outcome.error_kind in OUTAGES:
            why = 'modes.default is "local"' if self.modes.default == "local" else "The run is local-only"
            return "local_unavailable", f"{failure} {why}, so nothing went to the cloud."
        return "spend_exhausted" if outcome.error_kind == "spend_exhausted" else "failed", failure

    async def _classify_task(self) -> Complexity:
        request = self.request
        self._specialist = request.specialist
        if not request.specialist and (found := choose_specialist(request.text)):
            self._specialist = found[0]
            self._reasons.append(f'The {found[0]} specialist was chosen by the word "{found[1]}".')
        complexity, why = request.complexity, "it was set in the request"
        if complexity is None:
            small = self.options.small and fail_fast_if_local(self.options.small)
            complexity, why = await rate_complexity(self.context, request.text, small)
        self._complexity = complexity
        self._reasons.append(f"Complexity is {complexity}: {why}.")
        return complexity

    def _assignment(self, member: Member, prompt: str, sandbox: Sandbox, phase: str) -> Assignment:
        return Assignment(
            prompt=prompt,
            member=fail_fast_if_local(member),
            step=Step(member.id, phase),
            sandbox=sandbox,
            deadline=Deadline(implement_timeout(member, self.modes).ms),
            run=self.context,
            transcript=self._transcript,
            inbox=self.inbox.unread,
        )

    async def _run_agent(self, member: Member, prompt: str, sandbox: Sandbox) -> MemberOutcome:
        return await self.context.traced(
            Step(member.id, "agent"), partial(self._work, member, prompt, sandbox)
        )

    async def _work(self, member: Member, prompt: str, sandbox: Sandbox) -> MemberOutcome:
        timeout, assignment = (
            implement_timeout(member, self.modes),
            self._assignment(member, prompt, sandbox, "agent"),
        )
        self._member, self._value = member, None
        try:
            with assignment.deadline:
                program = own_agent(member)
                work = self._run_program(program, assignment) if program else self._run_built_in(assignment)
                self._text = await work
                if self.answer:
                    self._value = self.answer.parse(self._text)
                if not self._text.strip():
                    self.context.note(f"{member.id} ended its turn with an empty reply.")
                return self._end(assignment, "ok")
        except ModelError as error:
            return self._end(assignment, "invalid" if error.kind == "invalid" else "error", error)
        except BaseException:  # a cancel, which comes alone or in a group
            self._end(assignment, "cancelled")
            raise
        return self._end(assignment, "timeout", ModelError("failed", timeout.describe_expiry()))

    def _end(
        self, assignment: Assignment, status: MemberStatus, error: ModelError | None = None
    ) -> MemberOutcome:
        self._outcome = MemberOutcome(
            id=assignment.member.id,
            status=status,
            error=str(error) if error else None,
            error_kind=error.kind if error else None,
            timeout_ms=assignment.deadline.timeout_ms,
            duration_ms=assignment.deadline.elapsed_ms,
        )
        self.context.report_end(assignment.step, self._outcome)
        return self._outcome

    async def _run_built_in(self, assignment: Assignment) -> str:
        isolation = self.workspace.isolation
        changing = [tool for tool in CHANGING_TOOLS if isolation.mode != "read-only" or tool.name == "bash"]
        agent = BuiltinAgent(
            instructions=system_prompt(self._specialist, self.request.effort, isolation),
            tools=[
                *READING_TOOLS,
                *map(self.guard.guarded, changing),
                *self.ensembles.tools,
                *self.extra_tools,
            ],
            answer=self.answer,
        )
        text = await agent.work(assignment, self.conversation.history)
        for tool in sorted(self.ensembles.requested):
            self.context.note(f"The task seems to ask for the {tool}, and the agent did not call it.")
        return text

    async def _run_program(self, program: Agent, assignment: Assignment) -> str:
        """An agent program brings its own loop and tools, and remembers nothing between turns."""
        member, history = assignment.member, self.conversation.history
        self.context.note(
            f"{member.id} is an agent program: it has the network, and no council, arena or task_parallel."
        )
        action = f"let {member.host} write and run commands without asking again"
        try:
            await self.guard.permit(assignment, action, [])
        except ToolError:
            raise ModelError("failed", "autonomous is off, and it cannot ask before each step") from None
        history.begin_turn(None, assignment.prompt)
        prompt = "\n\n".join(
            [*working_style(self._specialist, self.request.effort), history.messages[0].text]
        )
        if self.answer:
            schema = json.dumps(self.answer.spec.parameters)
            prompt += (
                f"\n\nEnd with a message that is one JSON object and nothing else. Its schema:\n{schema}"
            )
        async with self.guard.changing(assignment, self.context.note) as guarded:
            text = await program.work(replace(guarded, prompt=prompt))
        history.messages.append(Reply(text))
        return text
