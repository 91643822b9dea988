"""systemd's notify protocol. Without `$NOTIFY_SOCKET` it does nothing."""

import math
import os
import socket
from collections import deque

_EXTENSION_USEC = 30_000_000
_RETRY = 0.05


class Systemd:
    def __init__(self) -> None:
        # Taken out of the environment, so that workers and their subprocesses can't speak for the daemon.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        watchdog = int(os.environ.pop("WATCHDOG_USEC", None) or 0)
        if os.environ.pop("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()):
            watchdog = 0
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._beat = ["WATCHDOG=1"] if watchdog else []
        self._interval = min(watchdog / 3e6 or 5, 5)
        self._next_beat = 0.0 if address else math.inf
        self._unsent: deque[bytes] = deque(maxlen=1000)
        """What systemd's queue had no room for, as can happen during a boot."""

    def notify(self, *lines: str) -> None:
        if self._address and lines:
            self._unsent.append("\n".join(lines).encode())
            self._flush()

    def stopping(self) -> None:
        """From now on each beat also puts off systemd's stop timeout."""
        self._beat.append(f"EXTEND_TIMEOUT_USEC={_EXTENSION_USEC}")
        self.notify("STOPPING=1", "STATUS=Waiting for running jobs", *self._beat)

    def tick(self, now: float) -> float:
        """Called by the main loop, so that the watchdog vouches for the loop itself."""
        if now >= self._next_beat:
            self._next_beat = now + self._interval
            self.notify(*self._beat)
        self._flush()
        return now + _RETRY if self._unsent else self._next_beat

    def _flush(self) -> None:
        try:
            while self._unsent:
                self._socket.sendto(self._unsent[0], self._address)
                self._unsent.popleft()
        except BlockingIOError:
            pass
        except OSError:  # nobody is listening
            self._unsent.clear()
