"""The regular check. The main thread starts each, so a daemon that hangs stops its heartbeat."""

import math
import socket
import time
from functools import partial

from jobd.core.errors import JobdError
from jobd.core.settings import AlertSettings, Settings
from jobd.daemon.alerts import life
from jobd.daemon.alerts.boards import Board, FleetBoard, OwnBoard
from jobd.daemon.alerts.conditions import Finding, findings
from jobd.daemon.alerts.facts import gather
from jobd.daemon.alerts.receivers import Pinger, Receiver
from jobd.daemon.loop import Errands
from jobd.daemon.services import Services
from jobd.ops.alerts import Alert
from jobd.store import open_store


class Lookout:
    def __init__(self, services: Services, settings: Settings) -> None:
        self._services = services
        self._store = open_store(settings.client.store)
        self._fleet, self._own = FleetBoard(self._store), OwnBoard()
        self._errands = Errands(services.loop, "alerts")
        self._receivers = [Receiver(services, "webhook"), Receiver(services, "command")]
        self._pinger = Pinger(services, "heartbeat")
        self._first_seen: dict[Board, dict[str, float]] = {self._fleet: {}, self._own: {}}
        self._check_at = 0.0

    def tick(
        self, now: float, settings: Settings, alerts: AlertSettings, is_working: bool, has_store: bool
    ) -> float:
        if now >= self._check_at:
            self._check_at = math.inf
            check = partial(self._check, settings, alerts, is_working, has_store)
            self._errands.run(check, partial(self._on_checked, now + alerts.check_every))
        return self._check_at

    def _on_checked(self, next_at: float, _: None) -> None:
        self._check_at = next_at

    def _check(self, settings: Settings, alerts: AlertSettings, is_working: bool, has_store: bool) -> None:
        daemon, boards = self._services.daemon_id, list[Board]([self._own])
        try:
            firing = _firing(self._fleet.read())
            facts = gather(self._store, daemon, settings, alerts.failure_window, firing)
            self._post(self._fleet, firing, findings(facts, alerts.grace), alerts)
            boards.append(self._fleet)
        except JobdError:
            has_store = False
            self._first_seen[self._fleet] = {}
        message = f"The daemon on {socket.gethostname()} can't reach the store {self._store.label}"
        outage = [] if has_store else [Finding(Alert("store", daemon, message), must_last=True)]
        self._post(self._own, _firing(self._own.read()), outage, alerts)
        for receiver in self._configured(alerts):
            receiver.catch_up(boards, settings, alerts)
        if is_working and has_store:
            self._pinger.ping_if_due(alerts)

    def _configured(self, alerts: AlertSettings) -> list[Receiver]:
        return [receiver for receiver in self._receivers if getattr(alerts, receiver.name)]

    def _post(
        self, board: Board, firing: dict[str, Alert], found: list[Finding], alerts: AlertSettings
    ) -> None:
        clock, before = time.monotonic(), self._first_seen[board]
        seen = self._first_seen[board] = {each.alert.key: before.get(each.alert.key, clock) for each in found}
        now, receivers = board.now(), [receiver.name for receiver in self._configured(alerts)]
        for finding in found:
            key = finding.alert.key
            if key in firing:
                board.edit(key, partial(life.renew, finding.alert, receivers, now))
            elif not finding.must_last or clock - seen[key] >= alerts.grace:
                board.edit(key, partial(life.fire, finding.alert, receivers, now))
                self._log("alert_firing", finding.alert)
        for key in firing.keys() - seen:
            board.edit(key, partial(life.clear, now))
            self._log("alert_cleared", firing[key])

    def _log(self, event: str, alert: Alert) -> None:
        self._services.loop.post(
            partial(self._services.log.warning, event, key=alert.key, text=alert.message)
        )


def _firing(alerts: list[Alert]) -> dict[str, Alert]:
    return {alert.key: alert for alert in alerts if alert.cleared_at is None}
