"""A PostgreSQL connection whose every call has a deadline, which psycopg's own calls don't."""

import select
import time
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer

Rows = list[tuple[Any, ...]]


class Link:
    def __init__(self, url: str) -> None:
        self._connection = psycopg.connect(
            url, autocommit=True, connect_timeout=2, client_encoding="UTF8", fallback_application_name="jobd"
        )
        self._pq = self._connection.pgconn
        self._escape = pq.Escaping(self._pq).escape_literal
        self.checked = False

    def literal(self, value: str | int | None) -> bytes:
        if isinstance(value, str):
            return self._escape(value.encode())
        return b"NULL" if value is None else b"(%d)" % value

    def send(self, message: bytes, deadline: float) -> list[Rows]:
        """The statements of one message are one transaction, which ends without another word from us."""
        results, failure = [], None
        try:
            self._pq.send_query(message)
            while self._pq.flush():
                self._wait(select.POLLOUT | select.POLLIN, deadline)
            while True:
                while self._pq.is_busy():
                    self._wait(select.POLLIN, deadline)
                if (result := self._pq.get_result()) is None:
                    break
                if result.status == pq.ExecStatus.FATAL_ERROR:
                    failure = failure or psycopg.errors.error_from_result(result)
                results.append(self._rows(result))
        except BaseException:
            self.close()
            raise
        if failure:
            raise failure
        return results

    def notifications(self, timeout: float) -> set[str]:
        if self._ready(select.POLLIN, timeout):
            self._pq.consume_input()
        return {word for each in iter(self._pq.notifies, None) for word in each.extra.decode().split()}

    def is_direct(self, deadline: float) -> bool:
        """A pooler makes up the process id that it tells its clients."""
        return bool(self.send(b"SELECT pg_backend_pid()", deadline)[0][0][0] == self._pq.backend_pid)

    def is_usable(self) -> bool:
        """A server that has something to say unasked is saying goodbye."""
        return not self._connection.closed and not self._ready(select.POLLIN, 0)

    def close(self) -> None:
        self._connection.close()

    def _ready(self, events: int, timeout: float) -> bool:
        poll = select.poll()
        poll.register(self._pq.socket, events)
        return bool(poll.poll(max(0, timeout) * 1000))

    def _wait(self, events: int, deadline: float) -> None:
        if not self._ready(events, deadline - time.monotonic()):
            raise TimeoutError("it did not answer in time")
        self._pq.consume_input()

    def _rows(self, result: pq.abc.PGresult) -> Rows:
        if not result.ntuples:
            return []
        transformer = Transformer(self._connection)
        transformer.set_pgresult(result)
        return transformer.load_rows(0, result.ntuples, tuple)
