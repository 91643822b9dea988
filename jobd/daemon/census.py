"""Counting the store's jobs, on a thread and a connection of its own."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from jobd.core.settings import StoreAddress
from jobd.daemon.loop import Errands, Loop
from jobd.ops.protocol import Reply, answer
from jobd.ops.queues import Queues
from jobd.store import open_store


class Census:
    def __init__(self, loop: Loop, address: StoreAddress) -> None:
        self._store = open_store(address)
        self._errands = Errands(loop, "census")
        self._next: dict[Callable[[], object], None] = {}
        self._busy = False
        self.queues: dict[str, dict[str, Any]] = {}
        self.taken_at: float | None = None
        self.error: str | None = None

    def take(self, then: Callable[[], object]) -> None:
        """Calls back after a count that begins later than now, even one that fails."""
        self._next[then] = None
        self._begin()

    def ready(self, queues: tuple[str, ...]) -> int:
        """Jobs that a worker could start."""
        counts = [self.queues[queue] for queue in queues if queue in self.queues]
        return sum(
            max(0, each["ready"] - each["ready_in_paused_lanes"]) for each in counts if not each["paused"]
        )

    def _begin(self) -> None:
        if self._next and not self._busy:
            waiting, self._next, self._busy = list(self._next), {}, True
            count = partial(answer, Queues(), self._store)
            self._errands.run(count, partial(self._on_counts, time.monotonic(), waiting))

    def _on_counts(self, began_at: float, waiting: list[Callable[[], object]], reply: Reply) -> None:
        self._busy, self.error = False, reply.error
        if reply.error is None:
            self.queues, self.taken_at = reply.result, began_at
        for then in waiting:
            then()
        self._begin()
