"""Figures that can be merged across minutes and daemons."""

import math
from collections.abc import Iterable

from msgspec import Struct

Histogram = dict[int, int]
"""How many durations fell into each bucket."""

_GROWTH = 1.08
"""From one bucket's edge to the next, so that its middle is within 4 % of anything in it."""
_SHORTEST = 1e-6
_SCALE = 1 / math.log(_GROWTH)
_MOST_ERROR_TYPES = 50


def observe(histogram: Histogram, durations: Iterable[float], weight: int = 1) -> None:
    for seconds in durations:
        bucket = int(math.log(seconds / _SHORTEST) * _SCALE) if seconds > _SHORTEST else 0
        histogram[bucket] = histogram.get(bucket, 0) + weight


def middle(bucket: int) -> float:
    return float(_SHORTEST * _GROWTH ** (bucket + 0.5))


def percentile(histogram: Histogram, share: float) -> float | None:
    """In seconds; None if nothing was observed."""
    left = share * sum(histogram.values())
    for bucket in sorted(histogram):
        if (left := left - histogram[bucket]) <= 0:
            return middle(bucket)
    return None


def add_counts(into: dict, other: dict) -> None:  # type: ignore[type-arg]
    for key, count in other.items():
        into[key] = into.get(key, 0) + count


class JobFigures(Struct, omit_defaults=True):
    succeeded: int = 0
    retried: int = 0
    failed: int = 0
    errors: dict[str, int] = {}
    """Attempts that went wrong, by the exception's type or else the reason."""
    run: Histogram = {}
    wait: Histogram = {}
    """From falling due to starting."""

    def count_error(self, kind: str) -> None:
        kind = kind if kind in self.errors or len(self.errors) < _MOST_ERROR_TYPES else "other"
        self.errors[kind] = self.errors.get(kind, 0) + 1

    def add(self, other: "JobFigures") -> None:
        self.succeeded += other.succeeded
        self.retried += other.retried
        self.failed += other.failed
        add_counts(self.errors, other.errors)
        add_counts(self.run, other.run)
        add_counts(self.wait, other.wait)


class Figures(Struct, omit_defaults=True):
    """One daemon's, over a period. A level is the highest that was seen."""

    jobs: dict[str, dict[str, JobFigures]] = {}
    """By queue, then by name."""
    worker_exits: dict[str, int] = {}
    ready: dict[str, int] = {}
    oldest_age: dict[str, float] = {}
    worker_memory: dict[str, int] = {}
    """The largest worker's bytes, by supervisor."""
    store_size: int = 0
    since: int = 0
    """When the first of this was seen."""

    def of(self, queue: str, job: str) -> JobFigures:
        by_name = self.jobs.setdefault(queue, {})
        return by_name.get(job) or by_name.setdefault(job, JobFigures())

    def add(self, other: "Figures") -> None:
        for queue, by_name in other.jobs.items():
            for job, figures in by_name.items():
                self.of(queue, job).add(figures)
        add_counts(self.worker_exits, other.worker_exits)
        for level in ("ready", "oldest_age", "worker_memory"):
            mine = getattr(self, level)
            mine.update({key: max(value, mine.get(key, 0)) for key, value in getattr(other, level).items()})
        self.since = min(self.since or other.since, other.since or self.since)
        self.store_size = max(self.store_size, other.store_size)
