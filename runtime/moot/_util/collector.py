"""Tune Python's garbage collector, which otherwise takes a quarter of a busy runtime's CPU."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Hundreds of calls in flight outlive the default first threshold many times over, and are walked each time.
THRESHOLDS = (20_000, 3, 3)
START_UP_THRESHOLD = 300_000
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


def collect_less_often_from_now_on() -> None:
    """For Moot's own process. Start-up makes many objects and no garbage, so it is not collected."""

    def after_first_collection(phase: str, info: object) -> None:
        if phase == "stop":
            gc.set_threshold(*THRESHOLDS)
            gc.callbacks.remove(after_first_collection)

    gc.set_threshold(START_UP_THRESHOLD)
    gc.callbacks.append(after_first_collection)
