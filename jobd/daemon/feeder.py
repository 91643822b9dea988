"""When to go to the store, and with what. While one batch is on its way, the next gathers."""

import itertools
import math
import time
from functools import partial

from jobd.core.errors import ConfigError, StoreUnavailable
from jobd.core.leases import ItemLease
from jobd.core.records import Claimed
from jobd.daemon.courier import Answer, Batch, Courier
from jobd.daemon.loop import Errands
from jobd.daemon.pool import Pool
from jobd.daemon.releases import Releases
from jobd.daemon.services import Services
from jobd.daemon.state_dir import Succession
from jobd.store import open_store
from jobd.store.contract import ATTENTION, Claim

POLL = 1.0
_RECONNECT = 0.25
_PATIENCE = 1.5
"""Jobs from a slower answer could no longer start, and a lost answer must not stop the work for long."""


class Feeder:
    def __init__(self, services: Services, releases: Releases) -> None:
        settings = releases.current.settings.client
        self._loop = services.loop
        self._log = services.log
        self._recorder = services.recorder
        self._daemon_id = services.daemon_id
        self._releases = releases
        self._store = open_store(settings.store, patience=_PATIENCE)
        self._succession = Succession(services.lock, services.daemon_id)
        self._courier = Courier(
            self._store, services.log, services.daemon_id, self._succession, releases.current.settings
        )
        self._errands = Errands(services.loop, "store")
        self._claims = itertools.count()
        self._busy = False
        self._poll_at = 0.0
        self._retry_at = 0.0
        self.claiming = False
        self.worked_at = 0.0
        """When jobs last came from the store or went to it."""
        self.connected = False
        """Whether the store has ever answered."""
        self.store_error: str | None = None

    def is_settled(self) -> bool:
        return not self._busy and not self._recorder.pending

    def poll_soon(self) -> None:
        self._poll_at = 0

    def on_new_release(self) -> None:
        settings = self._releases.current.settings
        self._errands.run(partial(self._courier.publish, settings), lambda _: self.poll_soon())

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
        self._hear_of(
            self._recorder.pending.queues
        )  # outcomes are stored before the claims that go with them
        asking: list[Pool] = []
        claims: list[Claim] = []
        for pool in self._releases.current.pools if self.claiming else ():
            if poll:
                pool.appetite.expect(dict.fromkeys(pool.plan.queues, 0))
            if now >= pool.appetite.claim_at and (claim := self._claim_for(pool, now)):
                asking.append(pool)
                claims.append(claim)
            elif now < pool.appetite.claim_at:
                wake_at = min(wake_at, pool.appetite.claim_at)
        if not (claims or poll or self._recorder.pending or self.store_error):
            return wake_at
        self._busy = True
        batch = Batch(self._recorder.take(), claims, poll, now)
        self._errands.run(partial(self._courier.deliver, batch), partial(self._on_answer, batch, asking))
        return math.inf

    def _claim_for(self, pool: Pool, now: float) -> Claim | None:
        if pool.closed or not (wanted := pool.appetite.ask(now)):
            return None
        queues, limit, idle = wanted
        holder = f"{self._succession.own}{next(self._claims):x}"
        lease = ItemLease.new(pool.plan.queues[0], holder, max(queues.values()), int(now * 1000))
        return Claim(lease, queues, limit, idle)

    def _on_answer(self, batch: Batch, asking: list[Pool], answer: Answer | StoreUnavailable) -> None:
        self._busy = False
        if isinstance(answer, StoreUnavailable):
            return self._on_outage(batch, answer)
        exchanged = answer.exchanged
        if not self.connected:
            self.connected = True
            self._loop.start_thread("bell", self._listen)
        if self.store_error:
            self.store_error = None
            self._log.info("store_back", store=self._store.label)
        offset = self._recorder.clock_offset = exchanged.now / 1000 - answer.at
        if batch.outcomes.done or batch.outcomes.moves or any(exchanged.claimed):
            self.worked_at = answer.at
        for pool in self._releases.pools() if batch.poll else asking:
            pool.obey(answer.orders)
        due = {queue: ms / 1000 - offset for queue, ms in exchanged.next_due.items()}
        for pool, jobs, needs_idle in zip(asking, exchanged.claimed, exchanged.needs_idle, strict=True):
            pool.appetite.met_limits = needs_idle
            pool.appetite.expect(due)
            pool.accept(self._without_running(jobs), batch.asked_at)

    def _without_running(self, jobs: list[Claimed]) -> list[Claimed]:
        """If the store's clock jumps, a job that we still run can come back. Its run takes the new lease."""
        if not any(job.lost for job in jobs):
            return jobs
        running = {job.id: job for pool in self._releases.pools() for job in pool.ledger.jobs.values()}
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
        self._retry_at = self._poll_at = batch.asked_at + _RECONNECT

    def _hear_of(self, queues: set[str]) -> None:
        if ATTENTION in queues:
            self.poll_soon()
        if due := dict.fromkeys(queues, 0.0):
            for pool in self._releases.current.pools:
                pool.appetite.expect(due)

    def _listen(self) -> None:
        while True:
            try:
                for queues in self._store.listen(self._daemon_id):
                    self._loop.post(partial(self._hear_of, queues))
                    time.sleep(0.001)  # let a busy producer's rings gather
            except (StoreUnavailable, ConfigError, OSError):
                time.sleep(POLL)  # polling covers for the bell meanwhile
