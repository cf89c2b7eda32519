"""Names a process so that another can tell whether it still lives, even once its id is reused."""

import functools
import math
import os


def this_process() -> str:
    return _name(os.getpid())


@functools.cache
def _name(pid: int) -> str:
    import psutil

    created = psutil.Process(pid).create_time()
    return f"{pid}:{created:.2f}:{created - psutil.boot_time():.2f}"


def is_alive(owner: str | None) -> bool:
    import psutil

    if owner is None:
        return False
    pid, created, after_boot = owner.split(":")
    try:
        process = psutil.Process(int(pid))
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        seen = process.create_time()
    except psutil.Error:
        return False
    # Setting the system clock moves one of the two figures (which one depends on the system), never both.
    return _same(seen, float(created)) or _same(seen - psutil.boot_time(), float(after_boot))


def _same(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=0, abs_tol=0.02)
