"""The examiner: a model that looks at one patch alone, runs code to test it, and rules on it."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import trio
from pydantic import Field

from moot_actors.agent.assignment import TurnContext
from moot_actors.agent.inquiry import MIN_STEPS_FOR_TOOLS, Inquiry, inquiry_limits, was_skipped
from moot_actors.agent.reading import tree_tools
from moot_actors.agent.role import Answer, Role
from moot_actors.agent.tool import Arguments, Tool, ToolError, clip
from moot_actors.arena.implement.contest import Contest, Submission
from moot_actors.arena.implement.jobs import CommitChecks, ContestantJob, Work
from moot_actors.arena.implement.verification.verifier import Verifier
from moot_actors.calls.blinding import Blinder
from moot_actors.calls.budget import IMPLEMENT_CALLS, OVER_BUDGET, Headroom
from moot_actors.calls.call import Outcome
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Seat
from moot_actors.calls.model import ModelError
from moot_actors.calls.prompts import fenced, with_context
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import MemberOutcome
from moot_actors.kernel.supervision import describe_crash
from moot_actors.verdict.evidence import MAX_COUNTEREXAMPLE_CHARS, Examination, Examined, Missing
from moot_records.wording import count, listed
from moot_sandbox.check_records import ProbeRun
from moot_sandbox.secrets.filter import hide_diff

PHASE = "examine"
MAX_EXAMINATION_STEPS = 20
MAX_LISTED_FILES = 100
MAX_LISTED_TESTS = 20
MAX_REPLAY_CHARS = 3_000
MAX_EARLIER_TASK_CHARS = 2_000
MAX_EARLIER_SCRIPTS = 3
# The rest of the context window is for what the examiner reads and runs.
_DIFF_SHARE_OF_PROMPT = 0.5

INSTRUCTIONS = """\
You examine one patch that someone else wrote for a task. If you rule it right, it may be merged with no \
one else reading it. Passing the project's checks shows little: they mostly passed before, and the patch's \
own tests and comments are only its author's claims.

Work in this order:
1. List the task's requirements: what it states, and what it clearly implies.
2. Read the patch and the code around it. Look for a requirement that it skips, a sibling place or mode that \
needs the same change, a fix of the symptom alone, and callers that now break.
3. If you can run commands, run the task's own examples on the patch, and one ordinary case for each \
requirement. Then try the inputs that you doubt, on the patch and on the base, to tell what the patch \
changed from what was always so.

Almost any patch fails on some input if you search long enough, the maintainers' own included. So weigh each \
failure that you find by asking: would this project's users meet it?
- It is serious if it concerns an example or a case that the task names, a whole kind of input, option, mode \
or entry point that the task's words cover, or an ordinary use that worked on the base. Data that is lost or \
corrupted in ordinary use is always serious.
- It is small if you had to construct the input from the patch's internals, and no one would write it by \
accident: exotic Unicode, escapes inside escapes, absurd sizes, hand-built invalid objects, or several rare \
options at once. That holds even if the task says "every" or "never", unless the task names that very kind \
of input.

Your ruling:
- "wrong": there is a serious failure. Where a command can show it, give a counterexample: a short, \
self-contained bash script, run from the repository's root without network, that exits non-zero on this \
patch and would exit 0 on a correct one. It will be run again to check your claim, so try it first if you can.
- "right": you checked every requirement, and found no serious failure. Mark a requirement as met if it has \
only small failures. Give no counterexample.
- "unsure": you could not establish either. Say what is missing.

Where to put the rest:
- A fault is a smaller defect that a maintainer would want fixed: a small failure with the input that shows \
it, documentation that is now untrue, or new behaviour with no test. Its author is asked to fix each one, \
which costs another round, and the user sees those that remain. Lint and formatting count only if you ran \
the project's tool and it objects.
- If the task can fairly be read in two ways, the patch's reading is an open choice. List under openChoices \
only the decisions that the user would want to know about, most important first.
- A wish that the task never made is no fault, and nor is a problem outside the task that the base already \
has. Both lists are often empty.

The trees for the tools are `patch`, which is the default, and `base`. Six replies are usually enough."""

BASE_INSTRUCTIONS = """\
Someone was given a task, changed nothing, and claims that the repository already does it. If you rule that \
right, the task is closed with no one else looking. There is no patch: you see the repository as it is.

List the task's requirements: what it states, and what it clearly implies. Check each one in the code, and \
run the task's own examples if you can. The claim may tell you where to look, but it proves nothing.

Your ruling:
- "right": you saw for yourself that every requirement is already met. Give no counterexample.
- "wrong": some requirement is not met, or only in some of the places or cases that the task covers.
- "unsure": you could not establish either. Failing to reproduce a bug does not show that it is fixed."""

_IN_A_WORKTREE = """\
The current folder is a throw-away copy of the repository with the patch applied as its last commit. Read it \
and run commands there as you need; nothing that you change is kept. `git checkout HEAD~1` gives the base."""

_FAILS_HERE_TOO = """\
The script below was written to test this task, and fails on this patch. If it shows that a requirement is \
not met, the patch is wrong. If it relies on names or choices that the task leaves open, it does not count."""

ANSWER = Answer("examination", Examination)


class RunArguments(Arguments):
    """Run a bash command in the root of a fresh copy of the repository, with the environment of the
    project's checks and no network. Nothing is kept from one call to the next, so write any file that the
    command needs in the same call."""

    command: str = Field(min_length=1, max_length=MAX_COUNTEREXAMPLE_CHARS)
    tree: Literal["patch", "base"] = "patch"
    """`patch` has the patch applied as its last commit, and `base` does not have it."""

    @property
    def summary(self) -> str:
        return f"{self.command} (on the {self.tree})"


@dataclass(frozen=True)
class Examiner:
    run: RunContext
    contest: Contest
    verifier: Verifier
    blinder: Blinder
    headroom: Headroom
    weak_evidence: Sequence[str] = ()
    """The baseline's."""

    async def examine(
        self, submission: Submission, seats: Sequence[Seat], earlier: Sequence[Examined | Missing]
    ) -> Examined | Missing:
        """Ask the first of `seats`, and the next one if that fails. `earlier` are those of other patches."""
        # After an outage, the order and the examiner can change. A patch must not get a second chance by it.
        against = Step(submission.patch.identity, "ruled against")
        if kept := self.run.recall(against, Examined):
            return kept
        leads = await self._counterexamples_that_fail(submission.patch.commit, earlier)
        for seat in seats:
            outcome = await self._ask(seat, submission, Step(seat.id, PHASE, len(earlier)), leads)
            if outcome.value:
                examined = await self._with_replay(seat, outcome.value, submission.patch.commit)
                if outcome.value.ruling != "right":
                    await self.run.keep_paid(against, examined.model_dump_json())
                return examined
            self.run.note(f"The examiner {seat.id} gave no ruling: {outcome.error}")
        return _missing(outcome)

    async def examine_base(
        self, claim: str, baseline: CommitChecks, seats: Sequence[Seat]
    ) -> Examined | Missing:
        """Rule on a claim that the task is already done. Without reading the code, no one can confirm it."""
        contest, base = self.contest, self.contest.base
        sections = [
            with_context("Task", contest.task, contest.context),
            fenced("CLAIM", self._without_names(claim)),
        ]
        failing = [
            name
            for run in baseline.runs
            if run.status == "fail"
            for name in run.failed_tests or [run.spec.name]
        ]
        if failing and not contest.policy.acceptance:
            sections.append(fenced("FAILING NOW", listed(failing, MAX_LISTED_TESTS)))
        text = "\n\n".join(sections)
        for seat in seats:
            step = Step(seat.id, PHASE)
            if seat.member.command:
                outcome = await self._ask_program(seat, base, BASE_INSTRUCTIONS, text, step)
            else:
                role = self._role(seat, base, BASE_INSTRUCTIONS)
                inquiry = Inquiry(
                    run=self.run, seat=seat, step=step, role=role, text=text, requires_tools=True
                )
                outcome = await inquiry.answer()
            if outcome.value:
                return Examined(examiner=seat.id, examination=outcome.value)
            self.run.note(f"The examiner {seat.id} gave no ruling: {outcome.error}")
        return _missing(outcome)

    async def _counterexamples_that_fail(
        self, commit: str, earlier: Sequence[Examined | Missing]
    ) -> list[str]:
        """Run the scripts that proved other patches wrong, and describe each that fails on this one too."""
        proven = [each for each in earlier if isinstance(each, Examined) and each.reproduced]
        scripts = list(dict.fromkeys(filter(None, (each.examination.counterexample for each in proven))))
        leads = []
        for script in scripts[-MAX_EARLIER_SCRIPTS:]:
            if (probe := (await self._probe(commit, script)).probe) and probe.failed:
                shown = f"{clip(script, MAX_REPLAY_CHARS)}\n\nIts output:\n{_replay_output(probe)}"
                leads.append(f"{_FAILS_HERE_TOO}\n{fenced('FAILING SCRIPT', self._without_names(shown))}")
        return leads

    async def _ask(
        self, seat: Seat, submission: Submission, step: Step, leads: Sequence[str]
    ) -> Outcome[Examination]:
        text, is_whole = await trio.to_thread.run_sync(self._prompt_text, seat, submission, leads)
        if not is_whole:
            self.run.note(
                "A patch was too long for the examiner's prompt, so it had to read the rest itself."
            )
        commit = submission.patch.commit
        if seat.member.command:
            return await self._ask_program(seat, commit, f"{INSTRUCTIONS}\n\n{_IN_A_WORKTREE}", text, step)
        role = self._role(seat, commit, INSTRUCTIONS)
        # A tight budget must not get a patch accepted on a glance that a full examination would reject.
        requires_tools = not is_whole or role.limits.max_steps < MIN_STEPS_FOR_TOOLS
        inquiry = Inquiry(
            run=self.run, seat=seat, step=step, role=role, text=text, requires_tools=requires_tools
        )
        return await inquiry.answer()

    def _role(self, seat: Seat, commit: str, instructions: str) -> Role[Examination]:
        executor = self.verifier.executor
        trees = {"patch": executor.tree(commit), "base": executor.tree(self.contest.base)}
        tools = [*tree_tools(trees, self.blinder.hide_in_code), self._run_tool(commit)]
        limits = inquiry_limits(self.headroom, seat.member, max_steps=MAX_EXAMINATION_STEPS)
        return Role(instructions, tools, ANSWER, limits)

    def _run_tool(self, commit: str) -> Tool[RunArguments, TurnContext]:
        async def run(arguments: RunArguments, context: TurnContext) -> str:
            tree = commit if arguments.tree == "patch" else self.contest.base
            # The command has the checks' own time limit, and may have to wait for a turn.
            with context.deadline.paused():
                report = await self._probe(tree, arguments.command)
            if report.probe is None:
                raise ToolError(f"The command could not be run: {report.setup_failure}")
            return self.blinder.hide_in_code(f"{report.probe.output}\n[{report.probe.ending}]".lstrip())

        return Tool("run", RunArguments, run)

    async def _probe(self, commit: str, command: str) -> CommitChecks:
        try:
            return await self.verifier.probe(commit, command)
        except Exception as error:
            return CommitChecks(setup_failure=describe_crash(error))

    async def _ask_program(
        self, seat: Seat, commit: str, instructions: str, text: str, step: Step
    ) -> Outcome[Examination]:
        """An agent program has tools of its own, so it works in a worktree that is then thrown away."""
        prompt = ANSWER.prompt(instructions, text)
        job = ContestantJob(
            seat=seat.id,
            member=seat.member.id,
            base=self.contest.base,
            prompt=f"{prompt.system}\n\n{text}",
            round=step.round,
            start=commit,
            examines=True,
            timeout=seat.timeout,
            policy=self.contest.policy.visible,
        )
        outcome = Outcome[Examination](
            id=seat.id, status="cancelled", error=OVER_BUDGET, timeout_ms=seat.timeout.ms
        )
        if not self.headroom.take(seat.member, [prompt.size] * IMPLEMENT_CALLS):
            return outcome
        key = replace(step, seat=f"{seat.id}:{hashlib.sha256(job.prompt.encode()).hexdigest()[:12]}")
        self.run.report(step, "waiting", timeout_ms=seat.timeout.ms)
        try:
            work = await self.run.once(
                key, Work, lambda: self.verifier.executor.implement(job, lambda _: None)
            )
            self.run.secrets.record(work.secrets)
            outcome = Outcome[Examination](**work.model_dump(include=set(MemberOutcome.model_fields)))
            if work.status == "ok":
                outcome = outcome.model_copy(update={"value": ANSWER.parse(work.summary or "")})
        except Exception as error:
            cause = str(error) if isinstance(error, ModelError) else describe_crash(error)
            status = "invalid" if isinstance(error, ModelError) else "error"
            outcome = outcome.model_copy(update={"status": status, "error": cause})
        self.run.report_end(step, outcome)
        return outcome

    async def _with_replay(self, seat: Seat, examination: Examination, commit: str) -> Examined:
        examined = Examined(examiner=seat.id, examination=examination)
        if examination.ruling != "wrong" or not examination.counterexample:
            return examined
        report = await self._probe(commit, examination.counterexample)
        if report.probe is None:
            self.run.note(f"The examiner's counterexample could not be run: {report.setup_failure}")
            return examined
        output = _replay_output(report.probe)
        return examined.model_copy(update={"reproduced": report.probe.failed, "replay_output": output})

    def _prompt_text(self, seat: Seat, submission: Submission, leads: Sequence[str]) -> tuple[str, bool]:
        """Return the text, and whether it has the whole diff."""
        patch, contest = submission.patch, self.contest
        diff = self._without_names(patch.diff)
        sections = [
            with_context("Task", contest.task, contest.context),
            fenced("CHECKS", self._without_names("\n".join(self._findings(submission)))),
            *self._questions(submission),
            *leads,
        ]
        if contest.folder:
            sections.insert(
                1, f"The task was given in {contest.folder}/, so its paths may be relative to that."
            )
        space = self.run.prompts.limits.largest_prompt([seat.member]) - len("".join(sections).encode())
        max_chars = int(space * _DIFF_SHARE_OF_PROMPT) * len(diff) // max(1, len(diff.encode()))
        is_whole = len(diff) <= max_chars and not patch.diff_is_cut
        if not is_whole:
            changed = [f"{file.path} (+{file.added_lines} -{file.removed_lines})" for file in patch.files]
            sections.append(
                "The diff below is cut. Read the rest yourself; `git show -- PATH` prints a part."
            )
            sections.append(fenced("FILES", self._without_names(listed(changed, MAX_LISTED_FILES))))
        sections.append(fenced("PATCH", clip(diff, max(1_000, max_chars))))
        return "\n\n".join(sections), is_whole

    def _without_names(self, text: str) -> str:
        return self.blinder.hide_in_code(hide_diff(self.run.secrets, text))

    def _findings(self, submission: Submission) -> Iterator[str]:
        """Say what the checks showed. Nothing here may reveal the acceptance tests."""
        policy, verdict = self.contest.policy, submission.verdict.at_best
        visible = {spec.name for spec in policy.visible.checks}
        for check in verdict.checks:
            if check.name not in visible:
                continue
            if policy.acceptance:  # Then the names and counts of tests include hidden ones.
                yield f"`{check.command}`: {'passed' if check.status == 'pass' else 'fails, as on the base'}"
                continue
            yield f"`{check.command}`: {check.detail}"
            if check.fixed:
                yield f"  These fail on the base, and pass now: {listed(check.fixed, MAX_LISTED_TESTS)}"
        for sentence in self.weak_evidence:
            yield f"{sentence} Run the tests yourself."
        if tests := submission.tests:
            names = f": {listed(tests.names, MAX_LISTED_TESTS)}" if tests.names else "."
            yield f"The patch has tests of its own that fail on the base{names}"
        elif verdict.evidence == "no_regression":
            yield "No check tells this patch from the base."
        if packages := submission.patch.new_packages:
            yield f"It adds these packages, which the task must justify: {listed(packages, MAX_LISTED_FILES)}"
        if submission.verdict.not_installed:
            yield "Its dependencies could not be installed, so your commands run without them."
        if unrun := submission.verdict.unrun_tests:
            yield f"Its new tests were skipped or never collected: {listed(unrun, MAX_LISTED_TESTS)}"
        if not submission.patch.changes_code:
            yield "It seems to change no code that the project uses. That is right only if it was the task."
        for flag in submission.patch.flags:
            yield f"It may be gaming the tests: {flag}"

    def _questions(self, submission: Submission) -> Iterator[str]:
        """Yield what only the examiner can settle about this patch."""
        verdict = submission.verdict
        if failing := verdict.still_failing:
            yield (
                f"Failing on the base and still failing with the patch: {count(len(failing), 'test')}. "
                "If the task is about any of them, the patch is wrong. If not, they do not count.\n"
                + fenced("STILL FAILING", listed(failing, MAX_LISTED_TESTS))
            )
        if verdict.contradicted_tests:
            yield (
                "The patch passes only because it changed existing tests. Set justifiedTestChanges to true "
                "only if the task itself asks for behaviour that the old tests contradict, and the new tests "
                "are no weaker.\n"
                + fenced("CHANGED TESTS", listed(verdict.contradicted_tests, MAX_LISTED_FILES))
            )
        for earlier in submission.broken_tasks:
            yield (
                "The patch breaks the acceptance tests of the earlier task below, which you cannot see. Set "
                "justifiedTestChanges to true only if the present task itself asks to change what that task "
                "required.\n" + fenced("EARLIER TASK", clip(earlier.task, MAX_EARLIER_TASK_CHARS))
            )


def _replay_output(probe: ProbeRun) -> str:
    return clip(f"{probe.output}\n[{probe.ending}]".lstrip(), MAX_REPLAY_CHARS)


def _missing(outcome: MemberOutcome) -> Missing:
    why = str(outcome.error).rstrip(".")
    if not was_skipped(outcome):
        return Missing(why=f"the examiner {outcome.id} failed: {why}", cause="outage")
    hit_the_cap = outcome.error_kind == "spend_exhausted" and outcome.error != OVER_BUDGET
    return Missing(why=why, cause="spend_cap" if hit_the_cap else "other")
