"""Patches are described in several threads at once."""

import gc
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

from moot_records.python_source import parse_python


def test_threads_can_parse_at_once_and_leave_the_warning_filters_alone():
    def let_another_thread_run(phase, info):
        time.sleep(0.0001)

    def count_statements(depth):
        """The parser's shared counter goes wrong only if its callers are at different depths."""
        return count_statements(depth - 1) if depth else len(parse_python("x = ['\\d', 1]\n" * 500).body)

    filters, thresholds = list(warnings.filters), gc.get_threshold()
    gc.set_threshold(200, 1_000, 1_000)
    gc.callbacks.append(let_another_thread_run)
    try:
        with ThreadPoolExecutor(4) as pool:
            counts = list(pool.map(count_statements, range(12)))
    finally:
        gc.callbacks.remove(let_another_thread_run)
        gc.set_threshold(*thresholds)

    assert counts == [500] * 12
    assert warnings.filters == filters
