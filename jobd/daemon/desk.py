"""Answering operators. Their store work has its own threads and connections, apart from the jobs'."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from jobd.core.errors import EXIT_FAILED
from jobd.core.settings import StoreAddress
from jobd.daemon.control import Caller
from jobd.daemon.loop import Errands, Loop
from jobd.ops.protocol import Reply, answer
from jobd.ops.queues import Queues
from jobd.ops.requests import StoreRequest
from jobd.store import open_store
from jobd.store.contract import Store

_WAIT_FOR_COUNTS = 0.75


class Desk:
    def __init__(self, loop: Loop, address: StoreAddress, describe: Callable[[], dict[str, Any]]) -> None:
        self._describe = describe
        self._store, self._errands = open_store(address), Errands(loop, "operators")
        self._counts_store, self._counts_errands = open_store(address), Errands(loop, "counts")
        self.store_label = self._store.label
        self._counts: dict[str, dict[str, Any]] = {}
        self._counted_at: float | None = None
        self._counts_error: str | None = None
        self._counting_since: float | None = None
        self._waiting: dict[Caller, float] = {}

    def perform(self, request: StoreRequest, caller: Caller) -> None:
        self._errands.run(partial(_answer, request, self._store), caller.reply)

    def status(self, caller: Caller) -> None:
        """Answers with fresh counts if they come soon, and else with the last ones and their age."""
        self._waiting[caller] = time.monotonic()
        self._count()

    def tick(self, now: float) -> float:
        if not self._waiting:
            return math.inf
        self._answer_those_before(now - _WAIT_FOR_COUNTS)
        return min(self._waiting.values(), default=math.inf) + _WAIT_FOR_COUNTS

    def _count(self) -> None:
        if self._waiting and self._counting_since is None:
            self._counting_since = time.monotonic()
            self._counts_errands.run(partial(_answer, Queues(), self._counts_store), self._on_counts)

    def _on_counts(self, reply: Reply) -> None:
        since, self._counting_since = self._counting_since or 0, None
        self._counts_error = reply.error
        if reply.error is None:
            self._counts, self._counted_at = reply.result, since
        self._answer_those_before(since)
        self._count()

    def _answer_those_before(self, moment: float) -> None:
        for caller in [caller for caller, asked_at in self._waiting.items() if asked_at <= moment]:
            del self._waiting[caller]
            caller.reply(Reply(self.store_label, self._status()))

    def _status(self) -> dict[str, Any]:
        status = self._describe()
        served = status.pop("served")
        return status | {
            "store": self.store_label,
            "store_error": status["store_error"] or self._counts_error,
            "queues": {name: counts | {"served": name in served} for name, counts in self._counts.items()},
            "counts_age": self._counted_at and round(time.monotonic() - self._counted_at, 3),
        }


def _answer(request: StoreRequest, store: Store) -> Reply:
    try:
        return answer(request, store)
    except Exception as error:  # such as a made-up cursor: no request may end the daemon
        return Reply(store.label, error=f"{type(error).__name__}: {error}", exit_code=EXIT_FAILED)
