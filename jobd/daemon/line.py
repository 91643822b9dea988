"""A pool's line: one socket on which all its workers wait, so the kernel gives each job to an idle one."""

import contextlib
import os
import socket
from collections import deque

from jobd.worker.wire import HEADER, QUEUED_AT, SEND

_SPOOL_STRIDE = 2**30


class Line:
    def __init__(self) -> None:
        self._ours, self.theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._ours.setblocking(False)
        self.overflow: deque[bytes] = deque()
        """Messages that the socket has no room for yet."""

    def flush(self) -> None:
        overflow, send = self.overflow, self._ours.send
        with contextlib.suppress(BlockingIOError):
            while overflow:
                send(overflow[0])
                overflow.popleft()

    def oldest(self) -> float | None:
        """When the message at the front was queued."""
        header = self._read(socket.MSG_PEEK)
        return header[QUEUED_AT] if header else None

    def take_back(self) -> list[int]:
        """Empty the line, and return the send numbers of what was on it."""
        headers = [*iter(self._read, None), *map(HEADER.unpack_from, self.overflow)]
        self.overflow.clear()
        return [int(header[SEND]) for header in headers]

    def hang_up(self) -> None:
        """Every worker stops when it next asks for a job."""
        self._ours.close()

    def _read(self, flags: int = 0) -> tuple[float, ...] | None:
        try:
            header = self.theirs.recv(HEADER.size, flags | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return None
        return HEADER.unpack(header) if header else None


class Spool:
    """Bodies too large for the line, each in its own part of a sparse file in memory."""

    def __init__(self) -> None:
        self.descriptor = os.memfd_create("jobd-spool")
        self.held: dict[int, tuple[int, int]] = {}
        """Offset and size, by send number."""
        self._free: list[int] = []

    def put(self, send: int, body: bytes) -> tuple[int, int]:
        offset = self._free.pop() if self._free else len(self.held) * _SPOOL_STRIDE
        os.pwrite(self.descriptor, body, offset)
        self.held[send] = offset, len(body)
        return self.held[send]

    def drop(self, send: int) -> None:
        if place := self.held.pop(send, None):
            self._free.append(place[0])
            if not self.held:
                self._free.clear()
                os.ftruncate(self.descriptor, 0)

    def size(self) -> int:
        return sum(size for _, size in self.held.values())
