"""A supervisor: its pools, and their sizes."""

import math
import time

from jobd.core import balance
from jobd.core.settings import Settings, SupervisorSettings
from jobd.daemon.isolation import Isolation
from jobd.daemon.pool import Pool
from jobd.daemon.services import Services
from jobd.worker.wire import Plan

_SHORTEST_COOLDOWN = 0.05


class Supervisor:
    def __init__(self, services: Services, settings: Settings, own: SupervisorSettings) -> None:
        self._services = services
        self._own = own
        self._scales = balance.scales(own)
        self._balance_at = 0.0
        self.pools = [
            Pool(services, Plan(settings, own, queues, services.daemon_id), size)
            for queues, size in balance.layout(own)
        ]
        self.isolation = Isolation(services, settings, own) if own.concurrency > 1 else None
        for pool in self.pools:
            pool.isolate = self.isolation.accept if self.isolation else None

    def take_over_from(self, old: list[Pool]) -> None:
        """Start as large as the pools that these replace, so that a reload costs no capacity."""
        for pool in self.pools:
            for before in old:
                if (before.supervisor.name, before.plan.queues) == (self._own.name, pool.plan.queues):
                    pool.appetite.pace.mean = before.appetite.pace.mean
                    spare = self._own.max_processes - sum(each.crew.size for each in self.pools)
                    pool.crew.size += max(0, min(before.crew.size - pool.crew.size, spare))

    def tick(self, now: float) -> float:
        wake_at = self.isolation.tick(now) if self.isolation else math.inf
        place_is_wanted = self._scales and any(pool.crew.staff() < pool.crew.size for pool in self.pools)
        for pool in self.pools:
            pool.shed(now, place_is_wanted)
            wake_at = min(wake_at, pool.tick(now))
            staff = pool.crew.staff()
            # A pool that is to grow waits for the one that is to shrink, whose workers may still be busy.
            if staff < pool.crew.size and (staff < self._own.min_processes or self._has_a_place()):
                wake_at = min(wake_at, pool.crew.add_worker(now))
        if self._scales and any(map(self._may_change, self.pools)):
            if now >= self._balance_at:
                self._balance_at = math.inf
                self._services.census.take(self._rebalance)
            wake_at = min(wake_at, self._balance_at)
        return wake_at

    def _has_a_place(self) -> bool:
        workers = [worker for pool in self.pools for worker in pool.crew.workers]
        return sum(worker.leaving in (None, "retired") for worker in workers) < self._own.max_processes

    def _may_change(self, pool: Pool) -> bool:
        return not pool.closed and (bool(pool.ledger.jobs) or pool.crew.size > self._own.min_processes)

    def _rebalance(self) -> None:
        census, now = self._services.census, time.monotonic()
        self._balance_at = now + max(self._own.balance_cooldown, _SHORTEST_COOLDOWN)
        if census.error or self.pools[0].closed:
            return
        loads = [
            balance.Load(
                pool.crew.size, census.ready(pool.plan.queues) + len(pool.ledger.jobs), pool.run_time(now)
            )
            for pool in self.pools
        ]
        for pool, load, size in zip(self.pools, loads, balance.rebalance(loads, self._own), strict=True):
            if size != load.size:
                pool.crew.size = size
                about = {"supervisor": self._own.name, "queues": ",".join(pool.plan.queues)}
                self._services.log.info("pool_resized", **about, was=load.size, workers=size, jobs=load.jobs)
