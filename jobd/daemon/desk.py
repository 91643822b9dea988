"""Answering operators. Their store work has its own thread and connection, apart from the jobs'."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from jobd.core.settings import StoreAddress
from jobd.daemon.census import Census
from jobd.daemon.control import Caller
from jobd.daemon.loop import Errands, Loop
from jobd.ops.protocol import Reply, answer
from jobd.ops.requests import StoreRequest
from jobd.store import open_store

_WAIT_FOR_COUNTS = 0.75


class Desk:
    def __init__(
        self, loop: Loop, address: StoreAddress, census: Census, describe: Callable[[], dict[str, Any]]
    ) -> None:
        self._census = census
        self._describe = describe
        self._store = open_store(address)
        self._errands = Errands(loop, "operators")
        self._waiting: dict[Caller, float] = {}
        self.store_label = self._store.label

    def perform(self, request: StoreRequest, then: Callable[[Reply], object]) -> None:
        self._errands.run(partial(answer, request, self._store), then)

    def status(self, caller: Caller) -> None:
        """Answers with fresh counts if they come soon, and else with the last ones and their age."""
        self._waiting[caller] = time.monotonic() + _WAIT_FOR_COUNTS
        self._census.take(partial(self._answer, caller))

    def tick(self, now: float) -> float:
        for caller in [caller for caller, deadline in self._waiting.items() if deadline <= now]:
            self._answer(caller)
        return min(self._waiting.values(), default=math.inf)

    def _answer(self, caller: Caller) -> None:
        if self._waiting.pop(caller, None):
            caller.reply(Reply(self.store_label, self._status()))

    def _status(self) -> dict[str, Any]:
        status, census = self._describe(), self._census
        served = status.pop("served")
        return status | {
            "store": self.store_label,
            "store_error": status["store_error"] or census.error,
            "queues": {
                name: counts | {"served": counts["served"] or name in served}
                for name, counts in census.queues.items()
            },
            "counts_age": census.taken_at and round(time.monotonic() - census.taken_at, 3),
        }
