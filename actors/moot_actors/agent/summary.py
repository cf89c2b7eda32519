"""Making room in a conversation that has outgrown its model's window."""

from dataclasses import replace

from moot_actors.agent.assignment import TurnContext
from moot_actors.agent.history import History
from moot_actors.agent.replay import reply_to
from moot_actors.agent.tool import clip
from moot_actors.agent.window import BYTES_PER_TOKEN, result_limit, window_tokens
from moot_actors.calls.model import ModelError, ModelRequest, UserMessage
from moot_actors.calls.prompts import DATA_RULE, fenced
from moot_actors.kernel.journal import Step

_INSTRUCTIONS = (
    "Summarise this record of a coding agent's work, so that it can carry on from your summary alone. Keep "
    "what the user asked for and ruled out, what was learnt, which files were changed and how, what failed, "
    f"and what is left to do. Give paths and names exactly. Use at most 500 words. {DATA_RULE}"
)
_SHORTEST_ACCOUNT = 2_000


async def continue_from_summary(history: History, assignment: TurnContext) -> None:
    """Raises `ModelError`, and then leaves the history as it was."""
    run, step = assignment.run, replace(assignment.step, phase="summary")
    summary = await _summarise(history.account(), assignment, step)
    history.begin_again(clip(summary, result_limit(assignment.member)), assignment.prompt)
    run.note(f"{step.seat} ran short of room and went on from a summary of its work.")
    run.report(step, "ok")
    run.report(assignment.step, "running", timeout_ms=assignment.deadline.timeout_ms, detail="from a summary")


async def _summarise(account: str, assignment: TurnContext, step: Step) -> str:
    member = assignment.member
    room = min(len(account), window_tokens(member) * BYTES_PER_TOKEN // 2)
    while True:
        request = ModelRequest(
            system=_INSTRUCTIONS,
            messages=(UserMessage(fenced("RECORD", clip(account, room))),),
            max_output_tokens=member.output_tokens,
        )
        try:
            reply = await reply_to(request, assignment, step)
        except ModelError as error:
            if error.kind != "too_large" or room <= _SHORTEST_ACCOUNT:
                raise
            room //= 2
        else:
            return reply.text.strip() or clip(account, _SHORTEST_ACCOUNT)
