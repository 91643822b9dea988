"""Running a plain job on a thread, with its timeout."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

from jobd.core.errors import JobTimeout


class ThreadCall:
    def __init__(self, call: Callable[[], Any]) -> None:
        self._call = call
        self._mutex = threading.Lock()
        self._thread: int | None = None
        self._interrupted = False

    def run(self) -> tuple[Any, BaseException | None]:
        """Errors are returned: a future can't carry StopIteration, nor a loop SystemExit."""
        try:
            try:
                self._thread = threading.get_ident()
                return self._call(), None
            finally:
                with self._mutex:
                    self._thread = None
                    if self._interrupted:  # it may still be on its way, and must not reach the next job
                        _raise_in(threading.get_ident(), None)
        except BaseException as error:
            return None, error

    def interrupt(self) -> None:
        """JobTimeout is raised when the thread next runs Python code, so not during a blocking call."""
        with self._mutex:
            if self._thread is not None:
                self._interrupted = True
                _raise_in(self._thread, ctypes.py_object(JobTimeout))


def _raise_in(thread: int, error: object) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error)
