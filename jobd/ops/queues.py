"""Queues as a whole."""

from typing import Any

from msgspec import json, structs

from jobd.core.errors import UnknownQueue
from jobd.core.lanes import lane_parts, lane_prefix
from jobd.core.records import Counts
from jobd.core.text import suggest
from jobd.ops.fleet import served_queues
from jobd.ops.orders import PAUSE, Orders, give_orders, pause_cell, read_orders
from jobd.ops.requests import PAGE, StoreRequest
from jobd.store.contract import QUEUES_CELL, Cell, Store

COUNTS = ("ready", "delayed", "running", "failed")


class Queues(StoreRequest):
    """The `queues` part of `status`."""

    def perform(self, store: Store) -> dict[str, dict[str, Any]]:
        counts, orders, served = store.counts(), read_orders(store), served_queues(store)
        return {
            name: structs.asdict(counts.get(name, Counts()))
            | {
                "paused": name in orders.paused,
                "served": name in served,
                **_paused_lanes(store, name, orders),
            }
            for name in sorted({*configured_queues(store), *counts, *orders.paused, *orders.paused_lanes})
        }


def _paused_lanes(store: Store, queue: str, orders: Orders) -> dict[str, Any]:
    """How many jobs wait in each, and how many of the queue's ready jobs are among them."""
    prefixes = sorted(orders.paused_lanes.get(queue, ()))
    named = {lane_parts(prefix)[0]: store.lanes(queue, prefix, PAGE) for prefix in prefixes}
    return {
        "paused_lanes": {name: sum(lane.waiting for lane in lanes) for name, lanes in named.items()},
        "ready_in_paused_lanes": sum(lane.ready for lanes in named.values() for lane in lanes),
    }


class Pause(StoreRequest):
    queues: list[str] = []
    """If empty, all."""
    paused: bool = True
    lane: str | None = None
    """Only the lanes of this name, whether or not they exist yet."""

    def perform(self, store: Store) -> dict[str, list[str]]:
        known = Queues().perform(store)
        queues = [checked_queue(queue, store) for queue in dict.fromkeys(self.queues or known)]
        cells = {queue: pause_cell(queue, self.lane) for queue in queues}
        before = store.cells(PAUSE)
        give_orders(store, *(Cell(name, "1" if self.paused else None) for name in cells.values()))
        lane = None if self.paused else self.lane
        lifted = [
            queue for queue in queues if lane is not None and store.lift_holds(queue, lane_prefix(lane))
        ]
        changed = [
            queue for queue, name in cells.items() if (name in before) != self.paused or queue in lifted
        ]
        return {"changed": changed, "unchanged": [queue for queue in queues if queue not in changed]}


def checked_queue(queue: str, store: Store) -> str:
    if queue not in configured_queues(store) and queue not in (known := Queues().perform(store)):
        raise UnknownQueue(f"there is no queue {queue!r} in {store.label}{suggest(queue, known)}")
    return queue


def configured_queues(store: Store) -> list[str]:
    return list(json.decode(store.cell(QUEUES_CELL) or "{}"))
