"""Queues as a whole."""

from typing import Any

from msgspec import json, structs

from jobd.core.records import Counts
from jobd.ops.requests import StoreRequest
from jobd.store.contract import QUEUES_CELL, Store


class Queues(StoreRequest):
    """The `queues` part of `status`."""

    def perform(self, store: Store) -> dict[str, dict[str, Any]]:
        counts = store.counts()
        return {
            name: structs.asdict(counts.get(name, Counts())) | {"paused": False}
            for name in sorted({*configured_queues(store), *counts})
        }


def configured_queues(store: Store) -> list[str]:
    return list(json.decode(store.cells(QUEUES_CELL).get(QUEUES_CELL, "{}")))
