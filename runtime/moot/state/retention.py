"""How long runs and charges are kept."""

import time

RETENTION_DAYS = 30
SWEEP_EVERY_SECONDS = 3_600


class Retention:
    def __init__(self) -> None:
        self._next_sweep = 0.0

    def cutoff_if_due(self) -> float | None:
        """The Unix time before which things expire: on the first call, and then once an hour."""
        now = time.time()
        if now < self._next_sweep:
            return None
        self._next_sweep = now + SWEEP_EVERY_SECONDS
        return now - RETENTION_DAYS * 86_400
