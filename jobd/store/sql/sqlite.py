"""The SQLite dialect."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NoReturn

import apsw

from jobd.core.errors import ConfigError, StoreUnavailable
from jobd.core.settings import StoreAddress
from jobd.store.connection import Shared
from jobd.store.contract import DEADLINE, Clock, Conflict, Vitals, check_format, refusal
from jobd.store.files import open_shared
from jobd.store.sql.bells import Bells
from jobd.store.sql.database import TABLES, Database, Mode, Rows, Step, load_statements

_WORDS = {
    "now": ":now",
    "rows": "jsonb_each",
    "texts": "json_each",
    "pairs": "json_each",
    "refuse": "refuse",
    "body": "CAST(body AS BLOB)",  # so that a damaged one fails its job, not the query
    "skip_locked": "",
    "and_unmarked": "",
    "json": "",
    "greatest": "max",
}
_SPARE_PAGES = 8192
"""32 MB stay for the next burst: a file that has to grow makes every sync dearer."""
_LONGEST_LOG = {"write": 3000, "durable": 600}
"""In pages. A checkpoint holds up all writers, but a log that grows makes every sync dearer."""
_sync = getattr(os, "fdatasync", os.fsync)


def _refuse(*what: object) -> NoReturn:
    raise refusal(str(what[0]))


class _File:
    """An open database, with the locks that make writers take turns.

    SQLite's own busy handler has no queue, so busy producers starve the daemon. A writer first takes the
    gate, then the write lock, then leaves the gate: whoever has just written can't overtake one who waits.
    """

    def __init__(self, path: str, timeout: float) -> None:
        self.sql = apsw.Connection(path, flags=apsw.SQLITE_OPEN_READWRITE)
        self.sql.set_busy_timeout(int(timeout * 1000))
        self.sql.create_scalar_function("refuse", _refuse, 1)
        # Only its opener may tidy up on closing: a forked child would delete a log that has been replaced.
        self.sql.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, True)
        self._pid = os.getpid()
        self._path = path
        self._inode = os.stat(path).st_ino
        self._gate, self._write = (open(open_shared(f"{path}-{lock}"), "rb", 0) for lock in ("gate", "write"))  # noqa: SIM115
        self._log: BinaryIO | None = None
        self.checked = False

    def is_in_place(self) -> bool:
        """Writes to a deleted file would succeed, and nobody would ever read them."""
        try:
            return os.stat(self._path).st_ino == self._inode
        except FileNotFoundError:
            return False

    def lock(self, deadline: float) -> None:
        try:
            for lock, pause in ((self._gate, 0.0003), (self._write, 0.00002)):
                while True:
                    try:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        break
                    except BlockingIOError:
                        if (left := deadline - time.monotonic()) <= 0:
                            raise TimeoutError("another process is holding its write lock") from None
                        time.sleep(pause if left > DEADLINE - 0.1 else 0.001)
        finally:
            fcntl.flock(self._gate, fcntl.LOCK_UN)

    def unlock(self) -> None:
        fcntl.flock(self._write, fcntl.LOCK_UN)

    def sync(self) -> None:
        """What `synchronous=FULL` adds to a commit, but outside the write lock, so nobody waits for it."""
        if self._log is None:
            self._log = open(self.sql.filename_wal, "rb", 0)  # noqa: SIM115
        _sync(self._log.fileno())

    def close(self) -> None:
        self.sql.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, self._pid != os.getpid())
        self.sql.close(force=True)
        for file in (self._gate, self._write, self._log):
            if file is not None:
                file.close()


class SQLite(Database):
    def __init__(self, address: StoreAddress, clock: Clock | None) -> None:
        self.label = address.url
        self._path = "/" + address.url.removeprefix("sqlite:").lstrip("/")
        self._name = address.name
        self._clock = clock or (lambda: time.time_ns() // 1_000_000)
        tables = {table: f'"{address.name}.{table}"' for table in TABLES}
        self._statements = load_statements("sqlite", _WORDS | tables | {"name": address.name})
        self._file: Shared[_File] = Shared(self._open, _File.is_in_place, self.label)
        self._bells = Bells(f"{self._path}-bells")

    def _open(self) -> _File:
        try:
            os.close(os.open(self._path + "-gate", os.O_RDWR))
            os.stat(self._path)
        except FileNotFoundError:
            if not os.path.exists(self._path):
                check_format(None, self.label, self._name)
        except PermissionError:
            raise ConfigError(
                f"this user may not write to {self.label}. Add it to the group that owns the folder"
            ) from None
        return _File(self._path, self._file.time_left())

    def _format(self, file: _File) -> int | None:
        if not file.sql.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", (f"{self._name}.format",)).get:
            return None
        return int(file.sql.execute(self._statements["format"]).get)

    def migrate(self) -> None:
        try:
            # Not opened here if it exists: closing any descriptor drops this process's locks on the file.
            if not os.path.exists(self._path):
                os.close(open_shared(self._path))
            with self._file as file:
                file.lock(self._file.deadline)
                try:
                    if self._format(file) is None:
                        file.sql.pragma("auto_vacuum", "incremental")
                        file.sql.pragma("journal_mode", "wal")
                        with file.sql:
                            file.sql.execute(self._statements["schema"])
                finally:
                    file.unlock()
                check_format(self._format(file), self.label, self._name)
        except (FileNotFoundError, PermissionError, IsADirectoryError, apsw.NotADBError) as error:
            raise ConfigError(f"can't make a store at {self.label}: {error}") from None
        except (apsw.Error, OSError) as error:
            raise StoreUnavailable(f"{self.label}: {error}") from error

    def vitals(self) -> Vitals:
        files = filter(os.path.exists, (self._path, f"{self._path}-wal"))
        return Vitals(sum(map(os.path.getsize, files)), [])

    def run(self, mode: Mode, steps: Sequence[Step], ring: Sequence[str] = ()) -> list[Rows]:
        try:
            with self._file as file:
                if not file.checked:
                    check_format(self._format(file), self.label, self._name)
                    file.sql.pragma("journal_mode", "wal")  # a backup made by VACUUM INTO has lost it
                    file.sql.execute("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY")
                    file.sql.pragma("journal_size_limit", 20 * 2**20)
                    file.checked = True
                if mode == "read":
                    return self._transaction(file.sql, "BEGIN", steps)
                file.sql.wal_autocheckpoint(_LONGEST_LOG[mode])
                try:
                    file.lock(self._file.deadline)
                    results = self._transaction(file.sql, "BEGIN IMMEDIATE", steps)
                finally:
                    file.unlock()
                self._bells.ring(ring)
                if mode == "durable":
                    file.sync()
                return results
        except (apsw.Error, OSError) as error:
            raise StoreUnavailable(f"{self.label}: {error}") from error

    def _transaction(self, sql: apsw.Connection, begin: str, steps: Sequence[Step]) -> list[Rows]:
        results = []
        try:
            if len(steps) > 1 or steps[0].touches is not None:
                sql.execute(begin)
            now = self._clock()
            for statement, parameters, touches in steps:
                results.append(sql.execute(self._statements[statement], parameters | {"now": now}).fetchall())
                if touches is not None and sql.changes() != touches:
                    raise Conflict
            if sql.in_transaction:
                sql.execute("COMMIT")
        except BaseException:
            if sql.in_transaction:
                sql.execute("ROLLBACK")
            raise
        return results

    def shrink(self) -> None:
        [[(free_pages,)]] = self.run("read", [Step("free_pages", {})])
        if free_pages > _SPARE_PAGES:
            self.run("write", [Step("shrink", {})])

    def ring(self, queues: Sequence[str]) -> None:
        self._bells.ring(queues)

    def listen(self, listener: str) -> Iterator[set[str]]:
        return self._bells.listen(listener)

    def close(self) -> None:
        self._file.close()


class InMemory(SQLite):
    """For tests: no file, lock file or bell. Its jobs last as long as this object."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(StoreAddress("sqlite::memory:"), clock)
        self._mutex = threading.Lock()
        self._sql = apsw.Connection(":memory:")
        self._sql.create_scalar_function("refuse", _refuse, 1)
        self._sql.pragma("temp_store", "memory")
        self._sql.execute(self._statements["schema"])

    def migrate(self) -> None:
        """It is made with its tables."""

    def vitals(self) -> Vitals:
        return Vitals(self._sql.pragma("page_count") * self._sql.pragma("page_size"), [])

    def run(self, mode: Mode, steps: Sequence[Step], ring: Sequence[str] = ()) -> list[Rows]:
        with self._mutex:
            return self._transaction(self._sql, "BEGIN", steps)

    def ring(self, queues: Sequence[str]) -> None:
        """No daemon can be listening."""

    def listen(self, listener: str) -> Iterator[set[str]]:
        yield set()
