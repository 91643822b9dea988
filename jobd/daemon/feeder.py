"""When to go to the store, and with what. While one batch is on its way, the next gathers."""

import itertools
import math
import time
from collections.abc import Callable
from functools import partial

from jobd.core.errors import ConfigError, StoreUnavailable
from jobd.core.leases import ItemLease
from jobd.core.records import Claimed
from jobd.core.settings import ClientSettings
from jobd.daemon.courier import Batch, Courier
from jobd.daemon.loop import Errands
from jobd.daemon.pool import Pool, Services
from jobd.store import open_store
from jobd.store.contract import Claim, Exchanged

POLL = 1.0
_RECONNECT = 0.25


class Feeder:
    def __init__(self, services: Services, settings: ClientSettings, pools: Callable[[], list[Pool]]) -> None:
        self._loop = services.loop
        self._log = services.log
        self._recorder = services.recorder
        self._daemon_id = services.daemon_id
        self._pools = pools
        self._store = open_store(settings.store)
        self._courier = Courier(self._store, services.log, services.daemon_id, settings.queues)
        self._errands = Errands(services.loop, "store")
        self._claims = itertools.count()
        self._busy = False
        self._poll_at = 0.0
        self._retry_at = 0.0
        self.claiming = False
        self.connected = False
        """Whether the store has ever answered."""
        self.store_error: str | None = None

    def is_settled(self) -> bool:
        return not self._busy and not self._recorder.pending

    def tick(self, now: float) -> float:
        """Returns when it next has something to do."""
        if self._busy:
            return math.inf
        if now < self._retry_at:
            return self._retry_at
        poll = now >= self._poll_at
        if poll:
            self._poll_at = now + POLL
        wake_at = self._poll_at
        asking: list[Pool] = []
        claims: list[Claim] = []
        for pool in self._pools() if self.claiming else ():
            if poll:
                pool.claim_at = 0
            if now < pool.claim_at:
                wake_at = min(wake_at, pool.claim_at)
            elif claim := self._claim_for(pool, now):
                pool.claim_at = math.inf  # unless the bell rings meanwhile, the answer says when
                asking.append(pool)
                claims.append(claim)
        if not (claims or poll or self._recorder.pending or self.store_error):
            return wake_at
        self._busy = True
        batch = Batch(self._recorder.take(), claims, poll, now)
        self._errands.run(partial(self._courier.deliver, batch), partial(self._on_answer, batch, asking))
        return math.inf

    def _claim_for(self, pool: Pool, now: float) -> Claim | None:
        limit, idle = pool.room()
        if not limit:
            return None
        holder = f"{self._daemon_id}.{next(self._claims):x}"
        lease = ItemLease.new(pool.plan.queues[0], holder, max(pool.lease_ms.values()), int(now * 1000))
        return Claim(lease, pool.lease_ms, limit, idle)

    def _on_answer(
        self, batch: Batch, asking: list[Pool], answer: tuple[Exchanged, float] | StoreUnavailable
    ) -> None:
        self._busy = False
        if isinstance(answer, StoreUnavailable):
            return self._on_outage(batch, answer)
        exchanged, answered_at = answer
        if not self.connected:
            self.connected = True
            self._loop.start_thread("bell", self._listen)
        if self.store_error:
            self.store_error = None
            self._log.info("store_back", store=self._store.label)
        offset = self._recorder.clock_offset = exchanged.now / 1000 - answered_at
        for pool, jobs in zip(asking, exchanged.claimed, strict=True):
            due = [exchanged.next_due[queue] for queue in pool.lease_ms if queue in exchanged.next_due]
            pool.claim_at = min(pool.claim_at, min(due, default=math.inf) / 1000 - offset)
            pool.accept(self._without_running(jobs), batch.asked_at)
        self._hear_of(batch.outcomes.queues)

    def _without_running(self, jobs: list[Claimed]) -> list[Claimed]:
        """If the store's clock jumps, a job that we still run can come back. Its run takes the new lease."""
        if not any(job.lost for job in jobs):
            return jobs
        running = {job.id: job for pool in self._pools() for job in pool.ledger.jobs.values()}
        for job in jobs:
            if job.id in running:
                running[job.id].lease = job.lease
            else:
                self._recorder.pending.drop(job.id)  # an outcome under the old lease
        return [job for job in jobs if job.id not in running]

    def _on_outage(self, batch: Batch, error: StoreUnavailable) -> None:
        if not self.store_error:
            self._log.write("error", "store_unavailable", error=str(error))
        self.store_error = str(error)
        self._recorder.pending.merge(batch.outcomes)
        self._retry_at = self._poll_at = time.monotonic() + _RECONNECT

    def _hear_of(self, queues: set[str]) -> None:
        if queues:
            for pool in self._pools():
                pool.hear_of(queues)

    def _listen(self) -> None:
        while True:
            try:
                for queues in self._store.listen(self._daemon_id):
                    self._loop.post(partial(self._hear_of, queues))
                    time.sleep(0.001)  # let a busy producer's rings gather
            except (StoreUnavailable, ConfigError, OSError):
                time.sleep(POLL)  # polling covers for the bell meanwhile
