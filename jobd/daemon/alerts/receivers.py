"""Delivery. Each receiver has a thread, so that a slow one holds up nothing else."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable
from functools import partial

from jobd.core.errors import JobdError
from jobd.core.settings import AlertSettings, Settings
from jobd.core.units import to_ms
from jobd.daemon.alerts import life
from jobd.daemon.alerts.boards import Board
from jobd.daemon.alerts.sending import call_url, failure_of, notice, run_command
from jobd.daemon.services import Services
from jobd.ops.alerts import Alert

_CHECKS_BETWEEN_TRIES = 3
_TIME_TO_RECORD = 10


class _Sender:
    def __init__(self, services: Services, name: str) -> None:
        self.name = name
        self._services = services
        self._error: str | None = None
        self._work: Callable[[], None] = lambda: None
        self._woken = threading.Event()
        services.loop.start_thread(name, self._run)

    def _do_next(self, work: Callable[[], None]) -> None:
        """In place of any that has not begun, so nothing piles up."""
        self._work = work
        self._woken.set()

    def _run(self) -> None:
        while self._woken.wait():
            self._woken.clear()
            with contextlib.suppress(JobdError):  # the next check finds out about the store
                self._work()

    def _send(self, send: Callable[[], None]) -> bool:
        error = failure_of(send)
        if error and error != self._error:
            warn = self._services.log.warning
            self._services.loop.post(partial(warn, "alert_receiver_failing", receiver=self.name, error=error))
        self._error = error
        return error is None


class Pinger(_Sender):
    _pinged_at = -math.inf

    def ping_if_due(self, alerts: AlertSettings) -> None:
        self._do_next(partial(self._ping, alerts))

    def _ping(self, alerts: AlertSettings) -> None:
        now = time.monotonic()
        is_due = now + alerts.check_every / 2 >= self._pinged_at + alerts.heartbeat_every
        if alerts.heartbeat and is_due and self._send(partial(call_url, alerts.heartbeat, alerts.timeout)):
            self._pinged_at = now


class Receiver(_Sender):
    def catch_up(self, boards: list[Board], settings: Settings, alerts: AlertSettings) -> None:
        self._do_next(partial(self._deliver_all, boards, settings, alerts))

    def _deliver_all(self, boards: list[Board], settings: Settings, alerts: AlertSettings) -> None:
        repeat_every, busy_for = to_ms(alerts.repeat_every), to_ms(alerts.timeout + _TIME_TO_RECORD)
        for board in boards:
            for key in [alert.key for alert in sorted(board.read(), key=self._last_try)]:
                now = board.now()
                if alert := board.edit(key, partial(life.take, self.name, now, repeat_every, now + busy_for)):
                    self._deliver(alert, board, settings, alerts)

    def _last_try(self, alert: Alert) -> tuple[int, int]:
        return alert.busy_until.get(self.name, 0), alert.since

    def _deliver(self, alert: Alert, board: Board, settings: Settings, alerts: AlertSettings) -> None:
        body = notice(alert, self.name, settings)
        if self.name == "webhook":
            send = partial(call_url, alerts.webhook, alerts.timeout, body)
        else:
            folder = os.path.dirname(settings.release.config_path)
            send = partial(run_command, alerts.command, folder, alerts.timeout, body)
        if self._send(send):
            board.edit(alert.key, partial(life.delivered, alert, self.name, board.now()))
        else:
            again_at = board.now() + to_ms(alerts.check_every * _CHECKS_BETWEEN_TRIES)
            board.edit(alert.key, partial(life.postpone, self.name, again_at))
