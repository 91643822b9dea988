"""How many jobs to claim beyond those that can start at once, and how long they will last."""

SLOW = 0.05
"""Seconds. Jobs this long gain nothing from waiting ready, and a job that waits this long goes back."""

_WORK_AHEAD = 0.008
_OVERHEAD = 0.000005
_MOST = 2048
_SUREST = 0.001
"""Quick jobs' run times are too unsteady to count on for longer."""


def lookahead(places: int, workers: int, run_time: float) -> int:
    """A few milliseconds of work for a pool that runs `places` jobs at a time."""
    by_rate = int(places * _WORK_AHEAD / (run_time + _OVERHEAD))
    return min(_MOST, max(by_rate, workers if run_time < SLOW else 0))


class Pace:
    """How long a pool's jobs run, in seconds."""

    def __init__(self) -> None:
        self.mean = SLOW
        """A moving mean, in which each new job weighs a quarter."""
        self._latest = 0.0

    def note(self, total: float, count: int) -> None:
        self._latest, kept = total / count, 0.75**count
        self.mean = self.mean * kept + self._latest * (1 - kept)

    def work_ahead(self, jobs: int, places: int) -> float:
        """For how long those of `jobs` that wait ready should keep every place busy."""
        run_time = min(self.mean, self._latest)  # the mean lags when quick jobs follow slow ones
        rounds = max(0, jobs // max(1, places) - 1)
        return min(rounds * run_time, max(run_time, _SUREST))
