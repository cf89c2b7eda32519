"""Whether a prompt fits the configured size and each member's window."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from moot_actors.calls.members import Member
from moot_actors.kernel.results import PromptBudget

FRAMING_TOKENS = 2_048


@dataclass(frozen=True)
class PromptLimits:
    max_bytes: int = 128_000
    bytes_per_token: float = 1

    def tokens(self, prompt_bytes: int) -> int:
        """An upper bound, with room for the schema and the framing."""
        return math.ceil(prompt_bytes / self.bytes_per_token) + FRAMING_TOKENS

    def largest_prompt(self, members: Iterable[Member]) -> int:
        """The bytes of the largest prompt that all these members can take."""
        windows = (window for member in members if (window := input_window(member)) is not None)
        return min([self.max_bytes, *(int((w - FRAMING_TOKENS) * self.bytes_per_token) for w in windows)])


def input_window(member: Member) -> int | None:
    """The tokens that a member can read beside the output asked of it, if known."""
    limits = member.limits
    beside_output = None if limits.context is None else limits.context - member.output_tokens
    return min((limit for limit in (limits.input, beside_output) if limit is not None), default=None)


def fitting(texts: Iterable[str], max_bytes: float) -> list[str]:
    """Return as many of the texts as fit together, each whole, preferring the earlier ones."""
    kept = []
    for text in texts:
        if (size := len(text.encode())) <= max_bytes:
            kept.append(text)
            max_bytes -= size
    return kept


def check_prompt(prompt_bytes: int, members: Iterable[Member], limits: PromptLimits) -> PromptBudget:
    problems = []
    if prompt_bytes > limits.max_bytes:
        problems.append(
            f"the prompt is {prompt_bytes:,} bytes and modes.maxPromptBytes is {limits.max_bytes:,}"
        )
    tokens = limits.tokens(prompt_bytes)
    windows = {member.id: input_window(member) for member in members}
    too_small = [
        f"{member_id} has room for {window:,}"
        for member_id, window in windows.items()
        if window is not None and tokens > window
    ]
    if too_small:
        problems.append(
            f"the prompt counts as {tokens:,} tokens (modes.bytesPerToken is {limits.bytes_per_token:g}) "
            f"and {', '.join(too_small)}"
        )
    return PromptBudget(
        ok=not problems,
        unknown_limit_members=[member_id for member_id, window in windows.items() if window is None],
        prompt_bytes=prompt_bytes,
        problems=problems,
    )


@dataclass
class PromptGate:
    """Checks each prompt of a run, and keeps the summary that the result shows."""

    limits: PromptLimits = PromptLimits()
    record: PromptBudget | None = None

    def problem(self, prompt_bytes: int, members: Iterable[Member]) -> str | None:
        """Why the prompt must not be sent to these members, if it must not."""
        checked = check_prompt(prompt_bytes, members, self.limits)
        before = self.record or PromptBudget(ok=True)
        self.record = PromptBudget(
            ok=before.ok and checked.ok,
            unknown_limit_members=list(
                dict.fromkeys(before.unknown_limit_members + checked.unknown_limit_members)
            ),
            prompt_bytes=max(before.prompt_bytes, prompt_bytes),
            problems=list(dict.fromkeys(before.problems + checked.problems)),
        )
        return "; ".join(checked.problems) or None
