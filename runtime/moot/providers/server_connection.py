"""The members of a provider that is reached over HTTP."""

import math
import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import product
from typing import NamedTuple

import trio

from moot.config.schema import ModelConfig, ProviderConfig
from moot.config.values import MODEL_ID
from moot.providers.connection import (
    FREE,
    NotConnected,
    concurrency,
    declared_limits,
    declared_price,
    not_local,
)
from moot.providers.http.clients import ClientPool
from moot.providers.http.endpoint import Endpoint
from moot.providers.http.listing import ListedModel, list_models
from moot.providers.http.models import http_model
from moot.providers.http.presets import preset_at
from moot.providers.model_names import can_chat, family_of, looks_like_reasoning, shortlist
from moot_actors.calls.members import Member, Price
from moot_actors.calls.model import ModelError

LOCAL_TIMEOUT_SECONDS = 3
HOSTED_TIMEOUT_SECONDS = 10
# Local servers and failures come and go, while a vendor's list hardly changes.
SHORT_CACHE_SECONDS = 10
LONG_CACHE_SECONDS = 600

_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
_CLOUD_SUFFIXES = (":cloud", "-cloud")
_CLOSED_WEIGHTS = re.compile(r"(?:^|/)(?:claude-|gemini-|gpt-[3-9]|grok-[3-9]|o[1-9]\b)", re.IGNORECASE)


@dataclass(frozen=True)
class _Listing:
    expires: float = -math.inf
    models: dict[str, ListedModel] = field(default_factory=dict)
    chosen: list[str] = field(default_factory=list)
    failure: ModelError | None = None

    def find(self, model_id: str) -> ListedModel | None:
        # Ollama takes a name without its tag, and in any case.
        name = model_id.lower()
        return self.models.get(name) or self.models.get(f"{name}:latest")


@dataclass(kw_only=True)
class ServerConnection:
    id: str
    settings: ProviderConfig
    endpoint: Endpoint
    pool: ClientPool
    local_only: bool
    discovered: bool = False
    _listing: _Listing = field(default_factory=_Listing)
    _asking: trio.Lock = field(default_factory=trio.Lock)

    @property
    def kind(self) -> str:
        return self.endpoint.kind

    @property
    def address(self) -> str:
        """The same for every way of writing one server's host."""
        return re.sub(r"^(?:127\.0\.0\.1|\[::1\])(?=:|$)", "localhost", self.endpoint.host.lower())

    async def member(self, model_id: str) -> Member:
        return self._build(model_id, await self._listing_if_needed())

    async def offer(self) -> list[Member]:
        if self._is_forbidden:
            raise not_local(self.id)
        if self.settings.models:
            listing = await self._listing_if_needed()
            members = [self._build(model_id, listing) for model_id in self.settings.models]
        elif self._is_cloud:
            remedy = f"Name them under provider.{self.id}.models, or pass -m {self.id}/MODEL."
            raise NotConnected(self.id, "it does not list the models that your account can call", remedy)
        else:
            listing = await self._list()
            if listing.failure:
                raise self._unlisted(listing.failure)
            members = [self._build(model_id, listing) for model_id in listing.chosen]
        if offer := [member for member in members if member.local or not self.local_only]:
            return offer
        reason = "its models all run in a cloud" if members else "it lists no chat model"
        raise NotConnected(self.id, reason, f"Load a model, or name one under provider.{self.id}.models.")

    async def trouble(self) -> str | None:
        failure = (await self._list()).failure
        # Any other failure may only mean that the server has no list of models.
        return str(failure) if failure and failure.kind in ("auth", "no_credit", "unavailable") else None

    @property
    def _is_cloud(self) -> bool:
        return self.endpoint.preset is not None and self.endpoint.preset.is_cloud

    @property
    def _is_forbidden(self) -> bool:
        return self.local_only and not self.endpoint.local

    @property
    def _vendor(self) -> str:
        """Its id, unless a vendor's variable points elsewhere, which is often to other makers' models."""
        return "" if self.discovered and not preset_at(self.endpoint.base_url) else self.id

    async def _listing_if_needed(self) -> _Listing:
        """A configured provider is listed only to learn which of Ollama's models run in the cloud."""
        if self._is_forbidden or not (self.discovered or (self.local_only and self.kind == "ollama")):
            return _Listing()
        listing = await self._list()
        if listing.failure and self.endpoint.local and (self.discovered or listing.failure.transient):
            raise self._unlisted(listing.failure)
        return listing

    async def _list(self) -> _Listing:
        """Runs that ask at once share one request."""
        async with self._asking:
            if trio.current_time() >= self._listing.expires:
                self._listing = await self._ask()
            return self._listing

    async def _ask(self) -> _Listing:
        local = self.endpoint.local
        timeout = LOCAL_TIMEOUT_SECONDS if local else HOSTED_TIMEOUT_SECONDS
        try:
            if self.endpoint.key_command:  # It has its own, longer timeout.
                await self.endpoint.key_command.authorise(self.endpoint)
            with trio.move_on_after(timeout) as waiting:
                listed = await list_models(self.endpoint, self.pool)
            if waiting.cancelled_caught:
                raise ModelError("unavailable", f"{self.endpoint.host} did not answer in {timeout} s")
        except ModelError as failure:
            return _Listing(trio.current_time() + SHORT_CACHE_SECONDS, failure=failure)
        listed = [model for model in listed if re.fullmatch(MODEL_ID, model.id)]
        if local:
            # Offer every chat model that the user installed.
            chosen = [model.id for model in listed if can_chat(model.id)]
        else:
            chosen = shortlist({model.id: self._completed(model).price for model in listed}, self._vendor)
        expires = trio.current_time() + (SHORT_CACHE_SECONDS if local else LONG_CACHE_SECONDS)
        return _Listing(expires, {model.id.lower(): model for model in listed}, chosen)

    def _unlisted(self, failure: ModelError) -> NotConnected:
        if self.discovered and self.endpoint.local and failure.kind != "auth":
            reason = f"no model server answers at {self.endpoint.host}"
            return NotConnected(self.id, reason, "Start it, or define it in the config with its baseURL.")
        remedy = f"Fix that, or name its models under provider.{self.id}.models."
        return NotConnected(self.id, f"its models cannot be listed: {failure}", remedy)

    def _completed(self, model: ListedModel) -> ListedModel:
        """Add what the vendor publishes, if this is a vendor's own server."""
        if preset_at(self.endpoint.base_url) is None:
            return model
        model = replace(model, reasoning=model.reasoning or looks_like_reasoning(model.id))
        if model.price and model.limits.context:
            return model
        price, context = published(f"https://{self.endpoint.host}", model.id)
        limits = replace(model.limits, context=model.limits.context or context)
        return replace(model, price=model.price or price, limits=limits)

    def _is_relayed(self, model: ListedModel) -> bool:
        """Whether a local server forwards this model to a cloud. A discovered server may be a proxy."""
        suspect = self.discovered and bool(_CLOSED_WEIGHTS.search(model.id))
        return self.endpoint.local and (model.hosted or suspect or model.id.lower().endswith(_CLOUD_SUFFIXES))

    def _build(self, model_id: str, listing: _Listing) -> Member:
        declared = self.settings.models.get(model_id) or ModelConfig()
        listed = listing.find(model_id) or ListedModel(model_id)
        limits, price = declared_limits(declared, listed.limits), declared_price(declared) or listed.price
        known = self._completed(replace(listed, limits=limits, price=price))
        relayed = self._is_relayed(known)
        local = self.endpoint.local and not relayed
        return Member(
            model=http_model(self.endpoint, self.id, model_id, self.pool, known.limits.context),
            family=declared.family or family_of(self._vendor, model_id) or self.id,
            host=f"a cloud behind {self.endpoint.host}" if relayed else self.endpoint.host,
            local=local,
            reasoning=known.reasoning if declared.reasoning is None else declared.reasoning,
            streams_calls=self.kind != "ollama",
            limits=known.limits,
            price=known.price or (FREE if local else None),
            max_concurrent=concurrency(self.settings, self.endpoint.local),
        )


class Published(NamedTuple):
    price: Price | None = None
    context: int | None = None


def published(base_url: str, model_id: str) -> Published:
    """Look up a vendor's price and window in the table that ships with genai-prices. Nothing is fetched."""
    # The table takes 0.3 s to import, which only a run that needs it should pay.
    from genai_prices.data_snapshot import get_snapshot
    from genai_prices.types import TieredPrices

    try:
        _, model = get_snapshot().find_provider_model(model_id, None, None, base_url)
    except LookupError:
        return Published()
    # Some rates vary with the hour. The day's highest keeps a spend cap safe.
    now = datetime.now(UTC)
    through_the_day = [model.get_prices(now + timedelta(hours=hour)) for hour in range(24)]

    # For each rate, all its values, each with the size of prompt from which it holds.
    steps: dict[str, set[tuple[int, Decimal]]] = {name: set() for name in _RATES}
    for prices, name in product(through_the_day, _RATES):
        if isinstance(rate := getattr(prices, name), TieredPrices):
            steps[name] |= {(0, rate.base), *((tier.start + 1, tier.price) for tier in rate.tiers)}
        elif rate is not None:
            steps[name].add((0, rate))
    if not (steps["input_mtok"] and steps["output_mtok"]):
        return Published(None, model.context_window)

    def price_from(tokens: int) -> Price:
        read, written, *cache = ([usd for least, usd in steps[name] if least <= tokens] for name in _RATES)
        return Price(max(read), max(written), max(cache[0], default=None), max(cache[1], default=None))

    starts = sorted({least for values in steps.values() for least, _ in values if least})
    price = replace(price_from(0), tiers=tuple((least, price_from(least)) for least in starts))
    return Published(price, model.context_window)
