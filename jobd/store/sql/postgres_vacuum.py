"""Clearing away finished jobs' rows on PostgreSQL, in the background and on a connection of its own."""

import contextlib
import threading
import time
from collections.abc import Callable, Mapping

import psycopg

from jobd.store.contract import DEADLINE
from jobd.store.sql.database import Rows
from jobd.store.sql.postgres_link import Link

_DEAD_ROWS = 100_000
_WITHIN = 600
_SHRINK_AT = (1, 4, 16, 64)
"""In quiet seconds since a vacuum. Any lock or long transaction can make one try come to nothing."""


class Vacuum:
    def __init__(self, url: str, statements: Mapping[str, str]) -> None:
        self._url = url
        self._statements = statements
        self._dead_rows = 0
        self._quiet_seconds = _SHRINK_AT[-1]
        self._thread: threading.Thread | None = None

    def on_dead_rows(self, count: int) -> None:
        """Autovacuum comes by once a minute, and meanwhile every claim steps over the finished jobs."""
        self._dead_rows += count
        if self._dead_rows > _DEAD_ROWS and self._is_free():
            self._dead_rows = self._quiet_seconds = 0
            self._start(lambda link: self._send(link, "vacuum"))

    def on_quiet_second(self) -> None:
        if self._is_free():
            self._quiet_seconds += 1
            if self._quiet_seconds in _SHRINK_AT:
                self._start(self._shrink)

    def _shrink(self, link: Link) -> None:
        self._send(link, "cut_tails")
        for (table,) in self._send(link, "tables_to_rewrite"):
            self._send(link, "rewrite", table)

    def _send(self, link: Link, statement: str, table: str = "") -> Rows:
        return link.send(f"{self._statements[statement]} {table}".encode(), time.monotonic() + _WITHIN)[0]

    def _is_free(self) -> bool:
        return not (self._thread and self._thread.is_alive())

    def _start(self, work: Callable[[Link], object]) -> None:
        def run() -> None:
            with (
                contextlib.suppress(psycopg.Error, OSError),
                contextlib.closing(Link(self._url, DEADLINE)) as link,
            ):
                work(link)

        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()
