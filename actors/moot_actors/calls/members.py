"""Who takes part in a run."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal

from moot_actors.calls.model import Model

DEFAULT_OUTPUT_TOKENS = 8_192
# Reasoning is paid for out of the same cap as the answer.
REASONING_OUTPUT_TOKENS = 32_768


@dataclass(frozen=True)
class Limits:
    """In tokens; None is unknown."""

    context: int | None = None
    input: int | None = None
    output: int | None = None


@dataclass(frozen=True)
class Price:
    """In USD a million tokens. A cache price that is None is the input price."""

    input: Decimal
    output: Decimal
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None
    tiers: tuple[tuple[int, Price], ...] = ()
    """In rising order: from a prompt of so many tokens on, the whole call has that price."""

    def __post_init__(self) -> None:
        for name, usd in vars(self).items():
            if name != "tiers" and usd is not None:  # A caller may give floats.
                object.__setattr__(self, name, Decimal(str(usd)))

    def at(self, input_tokens: int) -> Price:
        """Return the price of a call whose prompt has this many tokens."""
        return next((price for least, price in reversed(self.tiers) if input_tokens >= least), self)


@dataclass(frozen=True, kw_only=True)
class Member:
    """A model, with what is known about it."""

    model: Model
    family: str
    host: str
    """Who receives the text, as shown for approval: `host[:port]`, or a program's name."""
    local: bool = False
    reasoning: bool = False
    streams_calls: bool = True
    """False if its server is silent until a tool call is whole."""
    limits: Limits = Limits()
    price: Price | None = None
    max_concurrent: int = 64
    """Its provider's limit."""
    command: tuple[str, ...] = ()
    """The program that is run for it, if it is not reached over HTTP."""

    @property
    def id(self) -> str:
        return self.model.id

    @property
    def provider(self) -> str:
        return self.id.partition("/")[0]

    @property
    def output_tokens(self) -> int:
        """How much output a call asks for."""
        wanted = REASONING_OUTPUT_TOKENS if self.reasoning else DEFAULT_OUTPUT_TOKENS
        if self.limits.output is not None:
            wanted = min(wanted, self.limits.output)
        if self.limits.context is not None:
            # Some models declare their whole window as output, which would leave no room for a prompt.
            wanted = min(wanted, self.limits.context // (2 if self.limits.output else 4))
        return wanted


@dataclass(frozen=True)
class Timeout:
    ms: int
    key: str
    """The config key that would raise it, if there is one."""

    def describe_expiry(self) -> str:
        remedy = f"raise {self.key} to allow longer" if self.key else "check the service and the network"
        return f"timed out after {self.ms / 1000:g} s; {remedy}"


@dataclass(frozen=True)
class Seat:
    """A member's place in one run."""

    id: str
    """The member's id, with `#2` and so on for further attempts by one model."""
    member: Member
    timeout: Timeout
