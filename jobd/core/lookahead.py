"""How many jobs to claim beyond those that can start at once."""

SLOW = 0.05
"""Seconds. Jobs this long gain nothing from waiting ready, and a job that waits this long goes back."""

_WORK_AHEAD = 0.008
_OVERHEAD = 0.000005
_MOST = 2048


def lookahead(places: int, workers: int, run_time: float) -> int:
    """A few milliseconds of work for a pool that runs `places` jobs at a time."""
    by_rate = int(places * _WORK_AHEAD / (run_time + _OVERHEAD))
    return min(_MOST, max(by_rate, workers if run_time < SLOW else 0))


def updated_run_time(mean: float, total: float, count: int) -> float:
    """A moving mean in which each new job weighs a quarter."""
    kept = 0.75**count
    return mean * kept + total / count * (1 - kept)
