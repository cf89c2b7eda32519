"""Find out whether members work: one tiny structured call and one tool call each."""

from collections.abc import Sequence
from typing import Literal

import trio

from moot_actors.calls.call import failed, generate, structured_call
from moot_actors.calls.context import RunContext
from moot_actors.calls.members import Seat
from moot_actors.calls.model import ModelError, ModelRequest, ToolSpec, UserMessage
from moot_actors.calls.prompts import Prompt
from moot_actors.kernel.deadline import Deadline
from moot_actors.kernel.journal import Step
from moot_actors.kernel.results import Cost, MemberOutcome, RunResult
from moot_records import Record

_FINAL_ERRORS = ("auth", "no_credit", "unknown_model", "unavailable", "spend_exhausted")


class Ready(Record):
    ok: bool


PROMPT = Prompt(name="probe", reply=Ready, instructions="This is a connection test.", text="Set ok to true.")
_PING = ToolSpec(
    "ping",
    "Confirm the connection.",
    {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
)


class ProbedMember(Record):
    id: str
    structured: MemberOutcome
    tools: MemberOutcome | None = None
    """Null for an agent program, which brings its own, and after a failure that this call would repeat."""
    cost: Cost = Cost.model_construct()

    @property
    def works(self) -> bool:
        return all(call.status == "ok" for call in (self.structured, self.tools) if call)


class ProbeResult(RunResult):
    tool: Literal["probe"] = "probe"
    members: list[ProbedMember] = []


class Probe:
    def __init__(self, run: RunContext, seats: Sequence[Seat]) -> None:
        self._run = run
        self._seats = seats
        self._probed: dict[str, ProbedMember] = {}

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for seat in self._seats:
                nursery.start_soon(self._probe, seat)

    def result(self) -> ProbeResult:
        members = [self._probed[seat.id] for seat in self._seats if seat.id in self._probed]
        working = sum(member.works for member in members)
        return ProbeResult(
            run_id=self._run.id,
            status="ok" if working == len(self._seats) else "incomplete",
            message=f"{working} of {len(self._seats)} members work.",
            members=members,
        )

    async def _probe(self, seat: Seat) -> None:
        # The call asks for as much output as a real one, since some accounts are refused for just that.
        first = await structured_call(self._run, seat, Step(seat.id, "probe"), PROMPT)
        probed = ProbedMember(id=seat.id, structured=MemberOutcome(**first.model_dump(exclude={"value"})))
        if not (seat.member.command or first.error_kind in _FINAL_ERRORS or first.status == "timeout"):
            probed = probed.model_copy(update={"tools": await self._call_tool(seat)})
        self._probed[seat.id] = probed

    async def _call_tool(self, seat: Seat) -> MemberOutcome:
        step, deadline = Step(seat.id, "tool probe"), Deadline(seat.timeout.ms)
        request = ModelRequest(
            system="This is a connection test.",
            messages=(UserMessage("Call the ping tool with the word moot."),),
            max_output_tokens=seat.member.output_tokens,
            tools=(_PING,),
        )
        ending: dict[str, object] = {"status": "timeout", "error": seat.timeout.describe_expiry()}
        try:
            with deadline:
                reply = await generate(self._run, seat.member, request, step, deadline)
                if not any(call.name == _PING.name for call in reply.tool_calls):
                    raise ModelError(
                        "invalid", "it called no tool; it can review, but choose another model for agents"
                    )
                ending = {"status": "ok"}
        except Exception as error:
            ending = failed(seat, PROMPT, deadline, error).model_dump(
                include={"status", "error", "error_kind"}
            )
        times = {"timeout_ms": seat.timeout.ms, "duration_ms": deadline.elapsed_ms}
        outcome = MemberOutcome.model_validate({"id": seat.id, **times, **ending})
        self._run.report_end(step, outcome)
        return outcome
