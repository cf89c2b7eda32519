"""Published prices and windows, from the table that ships with genai-prices. Nothing is fetched."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from moot_actors.members import Price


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

    def rate(name: str) -> Decimal | None:
        rates = (getattr(prices, name) for prices in through_the_day)
        return max(
            (r.base if isinstance(r, TieredPrices) else r for r in rates if r is not None), default=None
        )

    input_rate, output_rate = rate("input_mtok"), rate("output_mtok")
    if input_rate is None or output_rate is None:
        return Published(None, model.context_window)
    price = Price(input_rate, output_rate, rate("cache_read_mtok"), rate("cache_write_mtok"))
    return Published(price, model.context_window)
