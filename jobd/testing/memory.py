"""A client whose store is in memory, runs on a virtual clock, and remembers every job that it was given."""

import time
from collections.abc import Iterable, Mapping, Sequence

from jobd.client.client import Client
from jobd.core.records import NewJob
from jobd.core.settings import ClientSettings, QueueLimits, Settings, StoreAddress
from jobd.store.contract import Cell, Change, Claim, Exchanged
from jobd.store.sql.sqlite import InMemory
from jobd.store.sql.store import SQLStore


class MemoryStore(SQLStore):
    def __init__(self) -> None:
        self.time = time.time_ns() // 1_000_000
        self.received: list[tuple[NewJob, int]] = []
        """Each job, and when it was stored."""
        super().__init__(InMemory(lambda: self.time))

    def push(
        self, jobs: Sequence[NewJob], limits: Mapping[str, QueueLimits], cells: Sequence[Cell] = ()
    ) -> dict[str, str]:
        twins = super().push(jobs, limits, cells)
        self._note(job for job in jobs if not job.unique_key or twins.get(job.unique_key, job.id) == job.id)
        return twins

    def exchange(self, change: Change, claims: Sequence[Claim] = (), durable: bool = False) -> Exchanged:
        exchanged = super().exchange(change, claims, durable)
        self._note(change.jobs)
        return exchanged

    def _note(self, jobs: Iterable[NewJob]) -> None:
        self.received += [(job, self.time) for job in jobs]


class MemoryClient(Client):
    def __init__(self, store: MemoryStore, settings: Settings | None) -> None:
        super().__init__(
            ClientSettings(StoreAddress(store.label), settings.client.queues if settings else {})
        )
        self.store = store
        self._knows_queues = settings is not None

    def _limits(self, jobs: Iterable[NewJob]) -> dict[str, QueueLimits]:
        return super()._limits(jobs) if self._knows_queues else {}
