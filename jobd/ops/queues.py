"""Queues as a whole."""

from typing import Any

from msgspec import json, structs

from jobd.core.errors import UnknownQueue
from jobd.core.records import Counts
from jobd.core.text import suggest
from jobd.ops.orders import PAUSE, give_orders, read_orders
from jobd.ops.requests import StoreRequest
from jobd.store.contract import QUEUES_CELL, Cell, Store


class Queues(StoreRequest):
    """The `queues` part of `status`."""

    def perform(self, store: Store) -> dict[str, dict[str, Any]]:
        counts, paused = store.counts(), read_orders(store).paused
        return {
            name: structs.asdict(counts.get(name, Counts())) | {"paused": name in paused}
            for name in sorted({*configured_queues(store), *counts, *paused})
        }


class Pause(StoreRequest):
    queues: list[str] = []
    """If empty, all."""
    paused: bool = True

    def perform(self, store: Store) -> dict[str, list[str]]:
        known = Queues().perform(store)
        queues = [checked_queue(queue, store) for queue in dict.fromkeys(self.queues or known)]
        give_orders(store, *(Cell(PAUSE + queue, "1" if self.paused else None) for queue in queues))
        changed = [queue for queue in queues if known[queue]["paused"] != self.paused]
        return {"changed": changed, "unchanged": [queue for queue in queues if queue not in changed]}


def checked_queue(queue: str, store: Store) -> str:
    if queue not in configured_queues(store) and queue not in (known := Queues().perform(store)):
        raise UnknownQueue(f"there is no queue {queue!r} in {store.label}{suggest(queue, known)}")
    return queue


def configured_queues(store: Store) -> list[str]:
    return list(json.decode(store.cells(QUEUES_CELL).get(QUEUES_CELL, "{}")))
