"""Writing this daemon's figures and completed jobs to the store, and pruning what is old."""

import math
import os
from collections import Counter, defaultdict, deque
from functools import partial

from jobd.core.metrics import Figures
from jobd.core.records import to_json
from jobd.core.units import to_ms
from jobd.daemon.feeder import Feeder
from jobd.daemon.loop import Errands
from jobd.daemon.releases import Releases
from jobd.daemon.services import Services
from jobd.ops.completed import MOST_COMPLETED, chunk_cell
from jobd.ops.fleet import Inspect
from jobd.ops.metrics import HOUR, MINUTE, MINUTES_KEPT, TOTALS, period_cell
from jobd.ops.protocol import Reply, answer
from jobd.ops.pruning import Prune
from jobd.store import open_store
from jobd.store.contract import Cell

_WRITE_EVERY = 2
_SAMPLE_EVERY = 30
_TOTALS_KEPT = 5 * MINUTE


class Chronicle:
    def __init__(self, services: Services, releases: Releases, feeder: Feeder) -> None:
        self._services = services
        self._recorder = services.recorder
        self._releases = releases
        self._feeder = feeder
        self._store = open_store(releases.current.settings.client.store)
        self._errands = Errands(services.loop, "upkeep")
        self._writer = (
            f"{services.daemon_id}.{os.urandom(3).hex()}"  # a successor must not overwrite our minute
        )
        self._levels = Figures()
        self._total = Figures()
        self._periods: dict[int, tuple[str, Figures]] = {}
        self._exits_written: Counter[str] = Counter()
        self._chunks: defaultdict[str, deque[tuple[str, int]]] = defaultdict(deque)
        self._chunk_at = 0
        self._write_at = self._sample_at = 0.0

    def tick(self, now: float) -> float:
        if not self._feeder.connected:
            return math.inf
        if now >= self._sample_at:
            self._sample_at = now + _SAMPLE_EVERY
            self._services.census.take(self._sample)
        if now >= self._write_at:
            self._write_at = now + _WRITE_EVERY
            self.write()
        return self._write_at

    def write(self) -> None:
        if self._feeder.connected and not self._feeder.store_error:
            self._write_figures()
            self._write_completed()

    def _sample(self) -> None:
        census, levels = self._services.census, self._levels
        if census.error:
            return
        levels.ready = {name: counts["ready"] for name, counts in census.queues.items()}
        levels.oldest_age = {name: counts["oldest_age"] or 0 for name, counts in census.queues.items()}
        for pool in self._releases.pools():
            largest = max((worker.memory() for worker in pool.crew.workers), default=0)
            levels.add(Figures(worker_memory={pool.supervisor.name: largest}))
        self._errands.run(partial(answer, Inspect(), self._store), self._on_vitals)
        self._prune()

    def _on_vitals(self, reply: Reply) -> None:
        self._levels.store_size = 0 if reply.error else reply.result["size"]

    def _prune(self, last: Reply | None = None) -> None:
        if last is None or (not last.error and any(last.result.values())):
            step = Prune(self._releases.current.settings.retention)
            self._errands.run(partial(answer, step, self._store), self._prune)

    def _write_figures(self) -> None:
        news, exits = self._recorder.meter.take_figures(), self._services.worker_exits
        news.worker_exits, self._exits_written = dict(exits - self._exits_written), exits.copy()
        news.add(self._levels)
        self._levels = Figures()
        kept, now = to_ms(self._releases.current.settings.retention.metrics), self._recorder.store_time()
        if news == Figures():
            return
        news.since = now - _WRITE_EVERY * 1000
        self._total.add(news)
        self._recorder.write(Cell(TOTALS + self._services.daemon_id, to_json(self._total), _TOTALS_KEPT))
        for length, ttl in ((MINUTE, min(kept, MINUTES_KEPT)), (HOUR, kept)) if kept else ():
            name = period_cell(length, now, self._writer)
            if self._periods.get(length, ("",))[0] != name:
                self._periods[length] = name, Figures()
            self._periods[length][1].add(news)
            self._recorder.write(Cell(name, to_json(self._periods[length][1]), ttl))

    def _write_completed(self) -> None:
        kept = to_ms(self._releases.current.settings.retention.completed)
        for queue, chunk in self._recorder.meter.take_completed().items() if kept else ():
            self._chunk_at = max(self._chunk_at + 1, self._recorder.store_time())  # so each name is new
            name, written = chunk_cell(queue, self._chunk_at, self._writer), self._chunks[queue]
            self._recorder.write(Cell(name, to_json(chunk), kept))
            written.append((name, len(chunk)))
            while sum(count for _, count in written) - written[0][1] >= MOST_COMPLETED:
                self._recorder.write(Cell(written.popleft()[0], None))
