"""One extra worker, for as long as it is needed, in which the jobs of a shared crash each run alone."""

import random
import time

from msgspec import structs

from jobd.core.records import Claimed
from jobd.core.settings import Settings, SupervisorSettings
from jobd.daemon.pool import Pool
from jobd.daemon.services import Services
from jobd.worker.wire import Plan

_KEPT_FOR = 5
_COME_BACK_MS = (100, 600)


class Isolation:
    def __init__(self, services: Services, settings: Settings, own: SupervisorSettings) -> None:
        self._recorder = services.recorder
        self._needed_until = 0.0
        self.pool = Pool(
            services, Plan(settings, structs.replace(own, concurrency=1), own.queues, services.daemon_id), 0
        )

    def accept(self, suspects: list[Claimed], asked_at: float) -> None:
        self._needed_until = time.monotonic() + _KEPT_FOR
        idle = max(0, self.pool.appetite.idle())
        self.pool.accept(suspects[:idle], asked_at)
        for job in suspects[idle:]:
            self._recorder.hand_back(job, random.randint(*_COME_BACK_MS))  # out of the other jobs' way

    def tick(self, now: float) -> float:
        pool = self.pool
        pool.crew.size = int(not pool.closed and (now < self._needed_until or bool(pool.ledger.jobs)))
        pool.shed(now, place_is_wanted=False)
        wake_at = pool.tick(now)
        return min(wake_at, pool.crew.add_worker(now)) if pool.crew.staff() < pool.crew.size else wake_at
