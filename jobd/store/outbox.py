"""jobd's tables in the application's database, and the daemon's own way into them."""

import time
from typing import Any

from jobd.core.errors import StoreUnavailable
from jobd.store.contract import DEADLINE
from jobd.store.urls import label_of, without_password

TABLES = (
    "CREATE TABLE IF NOT EXISTS jobd_outbox"
    " (store TEXT NOT NULL, id TEXT NOT NULL, steps TEXT NOT NULL, error TEXT, PRIMARY KEY (store, id))",
    "CREATE TABLE IF NOT EXISTS jobd_once"
    " (key TEXT NOT NULL PRIMARY KEY, created_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP)",
)
ADD = "INSERT INTO jobd_outbox (store, id, steps) VALUES (?, ?, ?)"
WITHDRAW = "DELETE FROM jobd_outbox WHERE store = ? AND id = ?"
RECORD_KEY = "INSERT INTO jobd_once (key) VALUES (?) ON CONFLICT DO NOTHING"

_PAGE_ROWS = 500
_PAGE_BYTES = 4 * 2**20
_PAGE = f"""
    SELECT id, steps FROM (
        SELECT id, steps, sum(octet_length(steps)) OVER (ORDER BY id) - octet_length(steps) AS earlier
        FROM (
            SELECT id, steps FROM jobd_outbox WHERE store = ? AND error IS NULL ORDER BY id LIMIT {_PAGE_ROWS}
        ) AS oldest
    ) AS sized WHERE earlier < {_PAGE_BYTES} ORDER BY id
"""
_BACKLOG = """
    SELECT count(*) - count(error), count(error), min(CASE WHEN error IS NULL THEN id END)
    FROM jobd_outbox WHERE store = ?
"""


class Outbox:
    """The rows for one store. Each call is a transaction of its own, and may raise StoreUnavailable."""

    def __init__(self, url: str, store_name: str) -> None:
        self.label = label_of(url)
        self.is_file = url.startswith("sqlite")
        self._url = url
        self._name = store_name
        self._connection: Any = None

    def migrate(self) -> None:
        for statement in TABLES:
            self._run(statement, create=True)

    def oldest(self) -> list[tuple[str, str]]:
        """Ids with their steps. There is no cursor, since transactions commit out of order."""
        return self._run(_PAGE, self._name)

    def delete(self, ids: list[str]) -> None:
        marks = ", ".join("?" * len(ids))
        self._run(f"DELETE FROM jobd_outbox WHERE store = ? AND id IN ({marks})", self._name, *ids)

    def set_aside(self, row_id: str, error: str) -> None:
        self._run("UPDATE jobd_outbox SET error = ? WHERE store = ? AND id = ?", error, self._name, row_id)

    def backlog(self) -> tuple[int, int, str | None]:
        """Rows waiting, rows set aside, and the oldest waiting id."""
        waiting, set_aside, oldest = self._run(_BACKLOG, self._name)[0]
        return waiting, set_aside, oldest

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def _run(self, sql: str, *values: str, create: bool = False) -> list[Any]:
        try:
            return self._on_sqlite(sql, values, create) if self.is_file else self._on_postgres(sql, values)
        except Exception as error:  # either driver's, or that it isn't installed
            self.close()
            reason = without_password(str(error), self._url)
            if "no such table" in reason or getattr(error, "sqlstate", None) == "42P01":
                reason = "it has no table jobd_outbox. Run `jobd migrate`"
            raise StoreUnavailable(f"can't use the outbox at {self.label}: {reason}") from None

    def _on_sqlite(self, sql: str, values: tuple[str, ...], create: bool) -> list[Any]:
        import apsw

        if self._connection is None:
            flags = apsw.SQLITE_OPEN_READWRITE | (apsw.SQLITE_OPEN_CREATE if create else 0)
            self._connection = apsw.Connection(self._url.removeprefix("sqlite://"), flags)
            self._connection.set_busy_timeout(int(DEADLINE * 1000))
        return list(self._connection.execute(sql, values))

    def _on_postgres(self, sql: str, values: tuple[str, ...]) -> list[Any]:
        from jobd.store.sql.postgres_link import Link

        link = self._connection = self._connection or Link(self._url, DEADLINE)
        message = sql.replace("?", "%b").encode() % tuple(map(link.literal, values))
        return list(link.send(message, time.monotonic() + DEADLINE)[0])
