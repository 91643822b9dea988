"""A PostgreSQL connection whose every call has a deadline, which psycopg's own calls don't."""

import contextlib
import re
import select
import threading
import time
from concurrent.futures import Future, InvalidStateError, wait
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer
from psycopg.conninfo import conninfo_to_dict

from jobd.store.sql.database import Rows

_JSON_ESCAPE = re.compile(r"\\(?:\\|u0000)")


def _check_url(url: str) -> None:
    """libpq quotes what it can't parse, and takes the rest of a password after @ or / for a host or path."""
    with contextlib.suppress(psycopg.ProgrammingError, UnicodeError):
        parts = conninfo_to_dict(url)
        if not any("@" in str(parts.get(key)) for key in ("host", "port", "dbname")):
            return
    raise psycopg.ProgrammingError(
        "the URL is malformed. Check its options, and percent-encode any of @ / ? % in its password"
    )


def _without_nul(text: str, is_json: bool) -> str:
    """Neither text nor jsonb can hold NUL. In text, such as a job's body, an escape for it is harmless."""
    if is_json and "\\u0000" in text:
        text = _JSON_ESCAPE.sub(lambda escape: escape[0].replace("u0000", "ufffd"), text)
    return text.replace("\0", "\ufffd")


def _connect(url: str, timeout: float) -> psycopg.Connection[Any]:
    """On a thread: psycopg waits at least 2 s for each host, and for ever to look up its name."""
    outcome: Future[psycopg.Connection[Any]] = Future()

    def connect() -> None:
        options = {"connect_timeout": 2, "client_encoding": "UTF8", "fallback_application_name": "jobd"}
        try:
            connection = psycopg.connect(url, autocommit=True, **options)  # type: ignore[arg-type]
        except Exception as error:
            with contextlib.suppress(InvalidStateError):
                outcome.set_exception(error)
            return
        try:
            outcome.set_result(connection)
        except InvalidStateError:
            connection.close()

    threading.Thread(target=connect, daemon=True).start()
    wait([outcome], timeout)
    if outcome.cancel():
        raise TimeoutError("connecting took too long")
    return outcome.result()


class Link:
    def __init__(self, url: str, timeout: float) -> None:
        _check_url(url)
        self._connection = _connect(url, timeout)
        self._pq = self._connection.pgconn
        self._escape = pq.Escaping(self._pq).escape_literal
        self.checked = self.reads_committed = False

    def literal(self, value: str | int | None, is_json: bool = False) -> bytes:
        if isinstance(value, str):
            return self._escape(_without_nul(value, is_json).encode())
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
            if failure.sqlstate != "JD001":  # not a guard of ours
                self.close()  # a failover may have made this server a standby
            raise failure
        return results

    def notifications(self, timeout: float) -> set[str]:
        """Those that came along with an answer have already left the socket."""
        if not (words := self._notified()) and self._ready(select.POLLIN, timeout):
            self._pq.consume_input()
        return words or self._notified()

    def is_direct(self, deadline: float) -> bool:
        """A pooler makes up the process id that it tells its clients."""
        return bool(self.send(b"SELECT pg_backend_pid()", deadline)[0][0][0] == self._pq.backend_pid)

    def is_usable(self) -> bool:
        """A server that has something to say unasked is saying goodbye."""
        return not self._connection.closed and not self._ready(select.POLLIN, 0)

    def close(self) -> None:
        self._connection.close()

    def _notified(self) -> set[str]:
        return {word for each in iter(self._pq.notifies, None) for word in each.extra.decode().split()}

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
