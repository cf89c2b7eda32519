"""Tune Python's garbage collector, which otherwise takes a quarter of a busy runtime's CPU."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Hundreds of calls in flight outlive the default first threshold many times over, and are walked each time.
THRESHOLDS = (20_000, 3, 3)
PYTHONS_OWN = (700, 2_000)


@contextmanager
def collecting_less_often() -> Iterator[None]:
    """A program that has tuned the collector itself is left alone."""
    before = gc.get_threshold()
    if before[0] in PYTHONS_OWN:
        gc.set_threshold(*THRESHOLDS)
    try:
        yield
    finally:
        if before[0] in PYTHONS_OWN and gc.get_threshold()[0] == THRESHOLDS[0]:
            gc.set_threshold(*before)
