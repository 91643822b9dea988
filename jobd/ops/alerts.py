"""The fleet's alerts. Each has a cell from when it fires until its end has been announced."""

from typing import Any, Literal

from msgspec import Struct, json

from jobd.ops import views
from jobd.ops.requests import StoreRequest
from jobd.store.contract import Store

ALERTS = "alert/"

Kind = Literal["wait", "failing", "crashing", "unserved", "outbox", "store"]


class Alert(Struct):
    """Times are milliseconds on the store's clock."""

    kind: Kind
    subject: str
    """The queue, job, daemon or database."""
    message: str
    owner: str | None = None
    limit: float | None = None
    limit_from: str = ""
    """The `wait_alert` that was passed, and the daemon whose setting it is."""
    since: int = 0
    cleared_at: int | None = None
    told: dict[str, int] = {}
    """When each receiver last heard that it is firing; 0 if it has yet to."""
    busy_until: dict[str, int] = {}
    """Until then, a daemon is delivering it to that receiver, or has just failed to."""

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.subject}"


decode_alert = json.Decoder(Alert).decode


class Alerts(StoreRequest):
    """Those that are firing now, oldest first."""

    def perform(self, store: Store) -> list[dict[str, Any]]:
        alerts = sorted(map(decode_alert, store.cells(ALERTS).values()), key=lambda alert: alert.since)
        return [alert_view(alert) for alert in alerts if alert.cleared_at is None]


def alert_view(alert: Alert) -> dict[str, Any]:
    return {
        "key": alert.key,
        "kind": alert.kind,
        "subject": alert.subject,
        "message": alert.message,
        "owner": alert.owner,
        "since": views.timestamp(alert.since),
    }
