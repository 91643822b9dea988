"""`jobd run --until-empty`: noticing that nothing is running and nothing is ready."""

import math
import time
from collections.abc import Callable

from jobd.daemon.census import Census
from jobd.daemon.feeder import Feeder
from jobd.daemon.releases import Releases

_BETWEEN_COUNTS = 0.02


class UntilEmpty:
    def __init__(
        self, census: Census, feeder: Feeder, releases: Releases, on_empty: Callable[[], object]
    ) -> None:
        self._census = census
        self._feeder = feeder
        self._releases = releases
        self._on_empty = on_empty
        self._count_at = 0.0

    def tick(self, now: float) -> float:
        if self._releases.running_count():
            return math.inf
        if now >= self._count_at:
            self._count_at = math.inf
            self._census.take(self._on_counts)
        return self._count_at

    def _on_counts(self) -> None:
        census = self._census
        self._count_at = time.monotonic() + _BETWEEN_COUNTS
        quiet = self._feeder.is_settled() and not self._releases.running_count()
        fresh = not census.error and (census.taken_at or 0) > self._feeder.worked_at
        waiting = any(census.ready(pool.plan.queues) for pool in self._releases.current.pools)
        release = self._releases.current  # a job that must run alone is briefly delayed, not ready
        waiting |= any(pool.crew.size for pool in release.every_pool if pool not in release.pools)
        if quiet and fresh and not waiting:
            self._on_empty()
