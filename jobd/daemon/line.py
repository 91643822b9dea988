"""A pool's line: one pipe on which all its workers wait, so the kernel gives each ticket to an idle one."""

import contextlib
import fcntl
import os
import sys
import termios
from collections import deque

from jobd.core.records import MAX_PAYLOAD
from jobd.daemon import kernel
from jobd.worker.wire import TICKET_SIZE, reopen_without_blocking

_ROOM = 2048 * TICKET_SIZE
LARGEST_DELIVERY = 2 * MAX_PAYLOAD


class Line:
    def __init__(self) -> None:
        self.theirs, self._writer = os.pipe()
        self._reader = reopen_without_blocking(self.theirs)
        os.set_blocking(self._writer, False)
        self._widened = False
        self.overflow = bytearray()
        """Tickets that the pipe has no room for yet."""
        self._total = 0
        self._batches: deque[tuple[int, float]] = deque()
        """Where each ends in the bytes ever sent, and when it was sent."""

    def send(self, tickets: bytes, now: float) -> None:
        self.overflow += tickets
        self._total += len(tickets)
        self._batches.append((self._total, now))
        self.flush()
        if self.overflow and not self._widened:  # only when needed: a user's pipes share a quota
            self._widened = True
            with contextlib.suppress(OSError):
                fcntl.fcntl(self._writer, fcntl.F_SETPIPE_SZ, _ROOM)

    def flush(self) -> None:
        # A pipe takes part of a write only in whole pages, so a ticket is never split.
        with contextlib.suppress(BlockingIOError):
            del self.overflow[: os.write(self._writer, self.overflow)]

    def waiting(self) -> int:
        in_pipe = int.from_bytes(fcntl.ioctl(self._reader, termios.FIONREAD, bytes(4)), sys.byteorder)
        return (in_pipe + len(self.overflow)) // TICKET_SIZE

    def oldest(self) -> float | None:
        """When the ticket at the front was sent."""
        taken = self._total - self.waiting() * TICKET_SIZE
        while self._batches and self._batches[0][0] <= taken:
            self._batches.popleft()
        return self._batches[0][1] if self._batches else None

    def take_back(self) -> list[bytes]:
        """Empty the line, and return its tickets in order."""
        tickets = b""
        with contextlib.suppress(BlockingIOError):
            while more := os.read(self._reader, _ROOM):
                tickets += more
        tickets, self.overflow = tickets + self.overflow, bytearray()
        return [tickets[at : at + TICKET_SIZE] for at in range(0, len(tickets), TICKET_SIZE)]

    def hang_up(self) -> None:
        """Every worker stops when it next asks for a job."""
        os.close(self._writer)

    def close(self) -> None:
        os.close(self._reader)
        os.close(self.theirs)


class Spool:
    """Deliveries too large for a ticket, each in its own part of a sparse file in memory."""

    def __init__(self) -> None:
        self.descriptor = kernel.memfd_create("jobd-spool")
        self.size = 0
        self.held: dict[int, tuple[int, int]] = {}
        """Offset and size, by send number."""
        self._free: list[int] = []

    def put(self, send: int, delivery: bytes) -> int:
        offset = self._free.pop() if self._free else len(self.held) * LARGEST_DELIVERY
        os.pwrite(self.descriptor, delivery, offset)
        self.held[send] = offset, len(delivery)
        self.size += len(delivery)
        return offset

    def drop(self, send: int) -> None:
        if place := self.held.pop(send, None):
            self._free.append(place[0])
            self.size -= place[1]
            if not self.held:
                self._free.clear()
                os.ftruncate(self.descriptor, 0)
