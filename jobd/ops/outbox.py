"""How each outbox is doing, as its relay last told the store."""

from typing import Any

from msgspec import Struct, json, structs

from jobd.core.records import to_json
from jobd.ops import views
from jobd.ops.requests import StoreRequest
from jobd.store.contract import Cell, Store

_REPORTS = "outbox/"
_FORGOTTEN_AFTER_MS = 7 * 86_400_000  # long enough that a dead relay keeps its alert firing


class OutboxReport(Struct):
    """Times are milliseconds on the store's clock."""

    database: str
    seen_at: int
    backlog: int | None = None
    """None when the database can't be read."""
    set_aside: int | None = None
    oldest_at: int | None = None
    error: str | None = None

    def age(self, now: int) -> float | None:
        """Seconds since the oldest waiting row was written."""
        return None if self.oldest_at is None else max(0, now - self.oldest_at) / 1000


def report_cell(key: str, report: OutboxReport | None) -> Cell:
    return Cell(_REPORTS + key, None if report is None else to_json(report), _FORGOTTEN_AFTER_MS)


def outbox_reports(store: Store) -> list[OutboxReport]:
    reports = (json.decode(text, type=OutboxReport) for text in store.cells(_REPORTS).values())
    return sorted(reports, key=lambda report: report.database)


class Outboxes(StoreRequest):
    def perform(self, store: Store) -> list[dict[str, Any]]:
        now = store.now()
        return [
            {key: value for key, value in structs.asdict(report).items() if key != "oldest_at"}
            | {"oldest_age": report.age(now), "seen_at": views.timestamp(report.seen_at)}
            | {"seen_ago": max(0, now - report.seen_at) / 1000}
            for report in outbox_reports(store)
        ]
