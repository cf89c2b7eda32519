"""One provider as the catalog sees it, whether it is a server or a program."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Protocol

from moot.config.schema import ModelConfig, ProviderConfig
from moot.errors import UsageError
from moot_actors.calls.members import Limits, Member, Price

FREE = Price(Decimal(0), Decimal(0))
_HOSTED_CONCURRENCY = 64


class NotConnected(UsageError):
    """A provider is known, but cannot be called with the current settings."""

    def __init__(self, provider_id: str, reason: str, remedy: str) -> None:
        super().__init__(f"Provider {provider_id} is not connected: {reason}. {remedy}")
        self.reason = reason
        self.remedy = remedy


class Connection(Protocol):
    @property
    def kind(self) -> str | None: ...

    async def member(self, model_id: str) -> Member:
        """Return any model of the provider, listed or not. Raises `NotConnected`."""

    async def offer(self) -> list[Member]:
        """Return at least one member to select from, the best first. Raises `NotConnected`."""

    async def trouble(self) -> str | None:
        """Return a problem with a connected provider, from a check that costs nothing."""


@dataclass(frozen=True)
class Missing:
    """A provider that cannot be used because a setting is missing."""

    id: str
    kind: str | None
    reason: str
    remedy: str

    async def member(self, model_id: str) -> Member:
        raise NotConnected(self.id, self.reason, self.remedy)

    async def offer(self) -> list[Member]:
        raise NotConnected(self.id, self.reason, self.remedy)

    async def trouble(self) -> None:
        return None


def not_local(provider_id: str) -> NotConnected:
    return NotConnected(
        provider_id,
        "it is not local, and only local members are allowed",
        f"If it runs on your own machines, set provider.{provider_id}.local to true.",
    )


def concurrency(provider: ProviderConfig, local: bool) -> int:
    return provider.max_concurrent or (1 if local else _HOSTED_CONCURRENCY)


def declared_limits(model: ModelConfig, otherwise: Limits) -> Limits:
    limit = model.limit
    return Limits(
        limit.context or otherwise.context, limit.input or otherwise.input, limit.output or otherwise.output
    )


def declared_price(model: ModelConfig) -> Price | None:
    cost = model.cost
    return Price(cost.input, cost.output, cost.cache_read, cost.cache_write) if cost else None
