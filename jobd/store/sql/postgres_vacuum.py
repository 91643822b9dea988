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
_LOOK_EVERY = 10
_LONGEST_PAUSE = 300


class Vacuum:
    def __init__(self, url: str, statements: Mapping[str, str]) -> None:
        self._url = url
        self._statements = statements
        self._dead_rows = 0
        self._shrink_at = 0.0
        self._pause = 1
        self._thread: threading.Thread | None = None

    def on_dead_rows(self, count: int) -> None:
        """Autovacuum comes by once a minute, and meanwhile every claim steps over the finished jobs."""
        self._dead_rows += count
        if self._dead_rows > _DEAD_ROWS and self._is_free():
            self._dead_rows = 0
            self._start(lambda link: self._send(link, "vacuum"))

    def shrink_if(self, is_swollen: Callable[[], bool]) -> None:
        """A lock, a long transaction or a job at a table's end can foil it, so it tries ever more rarely."""
        if (now := time.monotonic()) < self._shrink_at or not self._is_free():
            return
        if is_swollen():
            self._shrink_at, self._pause = now + self._pause, min(2 * self._pause, _LONGEST_PAUSE)
            self._start(self._shrink)
        else:
            self._shrink_at, self._pause = now + _LOOK_EVERY, 1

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
