"""Where alerts are kept between firing and the announcement of their end."""

import contextlib
import threading
import time
from collections.abc import Callable

from jobd.core.records import to_json
from jobd.ops.alerts import ALERTS, Alert, decode_alert
from jobd.store.contract import Cell, Conflict, Store

Edit = Callable[[Alert | None], Alert | None]
"""From the alert as it is to how it should be, without changing its argument. None is no alert."""

_FORGOTTEN_AFTER_MS = 86_400_000


class FleetBoard:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.now = store.now

    def read(self) -> list[Alert]:
        return [decode_alert(text) for text in self._store.cells(ALERTS).values()]

    def edit(self, key: str, edit: Edit) -> Alert | None:
        """Atomically. Returns the alert as written, or None if that deleted it or changed nothing."""
        while True:
            text = self._store.cell(ALERTS + key) or ""
            before = decode_alert(text) if text else None
            if (after := edit(before)) == before:
                return None
            with contextlib.suppress(Conflict):
                value = to_json(after) if after else None
                self._store.write(Cell(ALERTS + key, value, _FORGOTTEN_AFTER_MS, expected=text))
                return after


class OwnBoard:
    """The same in memory, for the alert that the store is away."""

    def __init__(self) -> None:
        self._alerts: dict[str, Alert | None] = {}
        self._lock = threading.Lock()

    def now(self) -> int:
        return time.time_ns() // 10**6

    def read(self) -> list[Alert]:
        with self._lock:
            return [alert for alert in self._alerts.values() if alert]

    def edit(self, key: str, edit: Edit) -> Alert | None:
        with self._lock:
            before = self._alerts.get(key)
            after = self._alerts[key] = edit(before)
        return None if after == before else after


Board = FleetBoard | OwnBoard
