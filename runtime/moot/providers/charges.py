"""What a generation may cost and what it did cost. Pure, and in decimal arithmetic."""

import json
from dataclasses import replace
from decimal import Decimal

from moot.state.spending import Charge
from moot_actors.calls.members import Member, Price
from moot_actors.calls.metering import Generation
from moot_actors.calls.model import ModelRequest, Reply, Usage
from moot_actors.calls.prompt_budget import PromptLimits

MILLION = 1_000_000
# Anything beyond these is a provider's mistake, not a measurement.
MAX_REPORTED_TOKENS = 10**9
MAX_REPORTED_USD = 10**5


def is_free(member: Member) -> bool:
    price = member.price
    return price is not None and not (price.input or price.output or price.cache_read or price.cache_write)


def cost_is_bounded(member: Member) -> bool:
    """A program decides for itself how many calls to make, so a price alone does not bound it."""
    return is_free(member) or (member.price is not None and not member.command)


def prompt_bytes(request: ModelRequest) -> bytes:
    """All that the model is given to read."""
    parts = [request.system]
    for message in request.messages:
        parts.append(message.text)
        if isinstance(message, Reply):
            parts += [call.name + call.arguments for call in message.tool_calls]
    parts += [tool.name + tool.description + json.dumps(dict(tool.parameters)) for tool in request.tools]
    return "\n".join(parts).encode(errors="replace")


def worst_case_usd(price: Price, request: ModelRequest, *, output: bool = True) -> Decimal:
    """Assume one token per byte, whatever `bytesPerToken` says, and at the highest input price."""
    # Hidden reasoning is replayed and billed again, and its size shows only in the usage of its turn.
    replayed = sum(m.usage.output_tokens for m in request.messages if isinstance(m, Reply) and m.usage)
    tokens = PromptLimits().tokens(len(prompt_bytes(request))) + replayed
    price = price.at(tokens)
    highest = max(price.input, price.cache_read or price.input, price.cache_write or price.input)
    return (tokens * highest + (request.max_output_tokens * price.output if output else 0)) / MILLION


def reported_usage(generation: Generation) -> Usage | None:
    """Return the usage, or None if it is incomplete, as with the zeros of a server that does not count."""
    reply, usage = generation.reply, _plausible_usage(generation)
    if reply is None or usage is None:
        return None
    # Some servers count only one side of a call.
    is_whole = usage.input_tokens and (usage.output_tokens or not (reply.text or reply.tool_calls))
    return usage if usage.usd or is_whole else None


def _plausible_usage(generation: Generation) -> Usage | None:
    reply = generation.reply
    if reply is None or not isinstance(usage := reply.usage, Usage):
        return None
    counts = (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens)
    if not all(isinstance(count, int) and 0 <= count <= MAX_REPORTED_TOKENS for count in counts):
        return None
    if usage.usd is not None and not (usage.usd.is_finite() and 0 <= usage.usd <= MAX_REPORTED_USD):
        return None
    return usage


def usage_usd(usage: Usage, price: Price | None) -> Decimal | None:
    """A gateway states 0 for a model whose price it lacks, so a known price takes precedence."""
    if usage.usd or price is None:
        return usage.usd
    price = price.at(usage.input_tokens)
    uncached = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
    return (
        uncached * price.input
        + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    ) / MILLION


def _saved_by_caching(usage: Usage, price: Price | None) -> Decimal:
    if not (price and (usage.cache_read_tokens or usage.cache_write_tokens)):
        return Decimal(0)
    cached = replace(usage, usd=None)
    uncached = replace(cached, cache_read_tokens=0, cache_write_tokens=0)
    return (usage_usd(uncached, price) or Decimal(0)) - (usage_usd(cached, price) or 0)


def charge_for(generation: Generation, *, interrupted: bool) -> Charge | None:
    """None if the generation failed before any output, which providers do not bill."""
    member, request, price = generation.member, generation.request, generation.member.price
    if usage := reported_usage(generation):
        usd = usage_usd(usage, price)
        return Charge(
            member=member.id,
            usd=usd,
            counted_usd=usd or Decimal(0),
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_tokens=usage.cache_read_tokens,
            saved_usd=_saved_by_caching(usage, price),
        )
    unknown = Decimal(0) if is_free(member) else None
    if generation.began or generation.reply:
        worst = worst_case_usd(price, request) if price else Decimal(0)
        part = _plausible_usage(generation)
        return Charge(
            member=member.id, usd=unknown, counted_usd=max(worst, (part and usage_usd(part, price)) or worst)
        )
    if interrupted or generation.dropped:
        # The provider may have read the prompt by then, and reasoning is billed though it is not seen.
        worst = worst_case_usd(price, request, output=member.reasoning) if price else Decimal(0)
        return Charge(member=member.id, usd=unknown, counted_usd=worst, calls=0)
    return None
