"""One connection, shared by threads and never by processes."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

from jobd.core.errors import StoreUnavailable
from jobd.store.contract import DEADLINE


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)


class Shared(Generic[C]):
    """`with shared as connection:` opens it if need be, and keeps other threads out until `deadline`.

    An open SQLite connection that crosses `fork` loses rows, so every connection closes before one.
    """

    def __init__(
        self, connect: Callable[[], C], is_usable: Callable[[C], bool], label: str, patience: float = DEADLINE
    ) -> None:
        self._patience = patience
        self._connect = connect
        self._is_usable = is_usable
        self._label = label
        self._connection: C | None = None
        self._mutex = threading.RLock()
        self._pid = os.getpid()
        self.deadline = 0.0
        with _fork_mutex:
            _all.add(self)

    def __enter__(self) -> C:
        deadline = time.monotonic() + self._patience
        if self._pid != os.getpid():  # forked from C, which skips the hooks
            self._pid, self._mutex = os.getpid(), threading.RLock()
            self.close()
        if not self._mutex.acquire(timeout=self._patience):
            raise StoreUnavailable(f"{self._label} did not answer within {self._patience} s")
        self.deadline = deadline
        try:
            if self._connection is None or not self._is_usable(self._connection):
                self.close()
                self._connection = self._connect()
        except BaseException:
            self._mutex.release()
            raise
        return self._connection

    def __exit__(self, *_: object) -> None:
        self._mutex.release()

    def time_left(self) -> float:
        return max(0.001, self.deadline - time.monotonic())

    def close(self) -> None:
        with self._mutex:
            connection, self._connection = self._connection, None
            if connection is not None:
                connection.close()


_all: weakref.WeakSet[Shared[Any]] = weakref.WeakSet()
_fork_mutex = threading.RLock()
_held: list[Shared[Any]] = []


def _before_fork() -> None:
    _fork_mutex.acquire()
    for shared in list(_all):
        shared._mutex.acquire()
        _held.append(shared)
        shared.close()


def _after_fork() -> None:
    while _held:
        shared = _held.pop()
        shared._pid = os.getpid()
        shared._mutex.release()
    _fork_mutex.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
