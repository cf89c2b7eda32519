"""What a generation may cost and what it did cost. Pure, and in decimal arithmetic."""

import json
from decimal import Decimal

from moot.state.spending import Charge
from moot_actors.members import Member, Price
from moot_actors.metering import Generation
from moot_actors.model import ModelRequest, Reply, Usage
from moot_actors.prompt_budget import PromptLimits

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


def worst_input_usd(price: Price, request: ModelRequest) -> Decimal:
    """At a token a byte, whatever `bytesPerToken` says, and at the dearest input price."""
    # Hidden reasoning is replayed and billed again, and its size shows only in the usage of its turn.
    replayed = sum(m.usage.output_tokens for m in request.messages if isinstance(m, Reply) and m.usage)
    tokens = PromptLimits().tokens(len(prompt_bytes(request))) + replayed
    dearest = max(price.input, price.cache_read or price.input, price.cache_write or price.input)
    return tokens * dearest / MILLION


def worst_case_usd(price: Price, request: ModelRequest) -> Decimal:
    return worst_input_usd(price, request) + request.max_output_tokens * price.output / MILLION


def reported_usage(generation: Generation) -> Usage | None:
    """None also for figures that cannot be true, such as the zeros of a server that does not count."""
    usage = generation.reply and generation.reply.usage
    if not isinstance(usage, Usage):
        return None
    counts = (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens)
    if not all(isinstance(count, int) and 0 <= count <= MAX_REPORTED_TOKENS for count in counts):
        return None
    if usage.usd is not None:
        return usage if usage.usd.is_finite() and 0 <= usage.usd <= MAX_REPORTED_USD else None
    return usage if any(counts) else None


def usage_usd(usage: Usage, price: Price | None) -> Decimal | None:
    if usage.usd is not None or price is None:
        return usage.usd
    uncached = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
    return (
        uncached * price.input
        + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    ) / MILLION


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
        )
    unknown = Decimal(0) if is_free(member) else None
    if generation.began or generation.reply:
        worst = worst_case_usd(price, request) if price else Decimal(0)
        return Charge(member=member.id, usd=unknown, counted_usd=worst)
    if interrupted:
        # The provider may have read the prompt before Moot hung up.
        worst = worst_input_usd(price, request) if price else Decimal(0)
        return Charge(member=member.id, usd=unknown, counted_usd=worst, calls=0)
    return None
