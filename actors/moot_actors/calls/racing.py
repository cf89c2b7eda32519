"""When to race a second request against one that has given no output."""

from collections.abc import Sequence

FEWEST_SAMPLES = 5
_MANY_SAMPLES = 20
_SHARE_OF_DEADLINE = 1 / 3


def earliest_race(timeout: float) -> float:
    """Return the seconds of silence before which no request is raced, however quick its model has been."""
    return max(timeout / 20, min(1.0, timeout / 4))


def race_moment(past: Sequence[float], timeout: float, remaining: float) -> float:
    """Return the seconds of silence after which to race a request that began with `remaining` to go.

    `past` holds the model's times to first output. The moment is well past the usual ones, so that a model
    that is thinking is seldom paid for twice, and comes forward where the rival would else be too late.
    """
    if len(past) < FEWEST_SAMPLES:
        return max(timeout * _SHARE_OF_DEADLINE, 1.5 * max(past, default=0))
    times = sorted(past)
    median, slow, slowest = (times[int(share * len(times))] for share in (0.5, 0.95, 0.99))
    cautious = (2 if len(times) >= _MANY_SAMPLES else 3) * slow
    return max(earliest_race(timeout), slowest, min(cautious, remaining - 3 * median))
