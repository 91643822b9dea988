"""Moving jobs from the application's outbox tables into the store."""

import contextlib
import math
import socket
import threading
import time
from functools import partial
from typing import Annotated

import msgspec

from jobd.client.client import Client
from jobd.core.errors import JobdError
from jobd.core.ids import made_at
from jobd.core.lanes import digest
from jobd.core.settings import Settings
from jobd.core.workflows import Step
from jobd.daemon.feeder import Feeder
from jobd.daemon.releases import Releases
from jobd.daemon.services import Services
from jobd.ops.outbox import OutboxReport, report_cell
from jobd.store.contract import Cell, Change, Conflict
from jobd.store.outbox import Outbox
from jobd.store.urls import without_password

_QUICKEST_POLL = 0.02
_SLOWEST_POLL = 0.5
_RENEW_EVERY = 3
_RETRY_AFTER = 1
_LEASE_MS = 15_000

_decode_steps = msgspec.json.Decoder(Annotated[list[Step], msgspec.Meta(min_length=1)]).decode


class Relay:
    """Keeps a thread for each outbox of the current release, so that a dead one holds up no other."""

    def __init__(self, services: Services, releases: Releases, feeder: Feeder) -> None:
        self._services = services
        self._releases = releases
        self._feeder = feeder
        self._carriers: dict[str, _Carrier] = {}

    def tick(self, now: float) -> float:
        settings = self._releases.current.settings
        if self._feeder.connected and (settings.outbox or self._carriers):
            for url in self._carriers.keys() - settings.outbox:
                self._carriers.pop(url).dismissed.set()
            for url in settings.outbox - self._carriers.keys():
                self._carriers[url] = _Carrier(self._services, settings, url)
                self._services.loop.start_thread("relay", self._carriers[url].run)
        return math.inf


class _Carrier:
    def __init__(self, services: Services, settings: Settings, url: str) -> None:
        self.dismissed = threading.Event()
        self._services = services
        self._client = Client(settings.client)
        self._outbox = Outbox(url, self._client.name)
        host = socket.gethostname()
        # The same path on another host is another file.
        self._key = digest(f"{host} {url}" if self._outbox.is_file else without_password(url, url))
        # Not the daemon's id: the lock on state_dir shows that our predecessor is gone, so we needn't wait.
        self._holder = f"{host} {settings.state_dir}"
        self._lease = f"relay/{self._key}"
        self._renew_at = 0.0
        self._stored: list[str] = []
        self._error: str | None = None

    def run(self) -> None:
        pause = 0.0
        while not self.dismissed.wait(pause):
            try:
                pause = self._step(pause)
            except Conflict:
                pause = _RENEW_EVERY
            except JobdError as error:
                self._on_error(str(error))
                pause = _RETRY_AFTER
        with contextlib.suppress(JobdError, Conflict):
            self._let_go(None)
        self._outbox.close()
        self._client.close()

    def _step(self, pause: float) -> float:
        """Returns how long to wait before the next."""
        now = time.monotonic()
        if (is_due := now >= self._renew_at) and not self._take_lease():
            return _RENEW_EVERY
        moved = self._move()
        if is_due:
            self._report()
            self._renew_at = now + _RENEW_EVERY
        return 0 if moved else min(_SLOWEST_POLL, max(_QUICKEST_POLL, pause * 1.5))

    def _take_lease(self) -> bool:
        holder = self._client.store.cell(self._lease) or ""
        if holder not in ("", self._holder):
            return False
        self._write(Cell(self._lease, self._holder, _LEASE_MS, expected=holder))
        return True

    def _let_go(self, report: OutboxReport | None) -> None:
        self._write(Cell(self._lease, None, expected=self._holder), report_cell(self._key, report))

    def _move(self) -> bool:
        self._delete_stored()  # first, or a table that we can only read would repeat its jobs without end
        rows = self._outbox.oldest()
        ids, dispatches = [], []
        for row_id, text in rows:
            try:
                dispatches.append(_read_row(row_id, text))
                ids.append(row_id)
            except (ValueError, TypeError, RecursionError, msgspec.DecodeError) as error:
                self._outbox.set_aside(row_id, str(error))
                self._log("outbox_row_set_aside", row=str(row_id), error=str(error))
        try:
            self._client.store_committed(dispatches)
        finally:
            self._stored = ids[: len(ids) - len(dispatches)]
        self._delete_stored()
        return bool(rows)

    def _delete_stored(self) -> None:
        if self._stored:
            self._outbox.delete(self._stored)
            self._stored = []

    def _report(self) -> None:
        waiting, set_aside, oldest = self._outbox.backlog()
        report = OutboxReport(self._outbox.label, self._client.store.now(), waiting, set_aside)
        with contextlib.suppress(ValueError):  # a bad row that is yet to be set aside
            report.oldest_at = made_at(oldest) if oldest else None
        self._write(report_cell(self._key, report))
        self._error = None

    def _on_error(self, error: str) -> None:
        if error != self._error:
            self._log("outbox_failing", error=error)
        self._error, self._renew_at = error, 0
        with contextlib.suppress(JobdError, Conflict):
            report = OutboxReport(self._outbox.label, self._client.store.now(), error=error)
            if self._stored:  # another daemon would store these again
                self._write(report_cell(self._key, report))
            else:  # another daemon may be able to reach it
                self._let_go(report)

    def _write(self, *cells: Cell) -> None:
        self._client.store.exchange(Change(cells=list(cells)))

    def _log(self, event: str, **fields: str) -> None:
        self._services.loop.post(
            partial(self._services.log.warning, event, outbox=self._outbox.label, **fields)
        )


def _read_row(row_id: str, text: str) -> list[Step]:
    steps: list[Step] = _decode_steps(text)
    if steps[0].id != row_id:
        raise ValueError("the row's id is not that of its first step")
    return steps
