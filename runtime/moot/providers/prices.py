"""Published prices and windows, from the table that ships with genai-prices. Nothing is fetched."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import product
from typing import NamedTuple

from moot_actors.calls.members import Price

_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


class Published(NamedTuple):
    price: Price | None = None
    context: int | None = None


def published(base_url: str, model_id: str) -> Published:
    """What the vendor at `base_url` charges. A reseller's price for the same model is unknown."""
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
