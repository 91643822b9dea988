"""The main thread's event loop, and the threads that do its waiting for it."""

import contextlib
import os
import queue
import select
import signal
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TypeVar

T = TypeVar("T")
Callback = Callable[[], object]


class Loop:
    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._watchers: dict[int, Callback] = {}
        self._mail: deque[Callback] = deque()
        self._wakeups, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)
        self.watch(self._wakeups, self._read_mail)

    def watch(self, descriptor: int, callback: Callback, events: int = select.EPOLLIN) -> None:
        """The callback may be called when there is nothing to do."""
        self.forget(descriptor)
        self._epoll.register(descriptor, events)
        self._watchers[descriptor] = callback

    def forget(self, descriptor: int) -> None:
        if self._watchers.pop(descriptor, None):
            self._epoll.unregister(descriptor)

    def on_signal(self, number: int, callback: Callback) -> None:
        signal.signal(number, lambda *_: self.post(callback))

    def post(self, callback: Callback) -> None:
        """From any thread: have the main thread call this."""
        self._mail.append(callback)
        with contextlib.suppress(BlockingIOError):
            os.write(self._waker, b"\0")

    def nap(self, seconds: float) -> None:
        """Wait for nothing but mail."""
        select.select([self._wakeups], [], [], seconds)

    def run_once(self, timeout: float) -> None:
        for descriptor, _ in self._epoll.poll(max(timeout, 0)):
            if callback := self._watchers.get(descriptor):
                callback()

    def _read_mail(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(self._wakeups, 65536)
        for _ in range(len(self._mail)):
            self._mail.popleft()()

    def start_thread(self, name: str, body: Callback) -> None:
        """A fault in the thread ends the daemon, rather than leave it running without the thread."""

        def guarded() -> None:
            try:
                body()
            except BaseException as error:
                self.post(partial(_raise, error))

        threading.Thread(target=guarded, name=name, daemon=True).start()


def _raise(error: BaseException) -> None:
    raise error


class Errands:
    """A thread that runs blocking calls in order, and hands each result to the main thread."""

    def __init__(self, loop: Loop, name: str) -> None:
        self._loop = loop
        self._queue: queue.SimpleQueue[Callback] = queue.SimpleQueue()
        loop.start_thread(name, self._work)

    def run(self, call: Callable[[], T], then: Callable[[T], object]) -> None:
        self._queue.put(lambda: self._loop.post(partial(then, call())))

    def _work(self) -> None:
        while True:
            self._queue.get()()
