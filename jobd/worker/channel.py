"""A worker's side of the line, the slots and the report pipe."""

import mmap
import os
import socket

import msgspec

from jobd.worker.wire import HEADER, SEND, SLOT_SIZE, Delivery, Report, slot_headers

_decode = msgspec.msgpack.Decoder(Delivery).decode
_encode = msgspec.json.Encoder().encode


class Channel:
    def __init__(self, descriptors: dict[str, int], slot_count: int) -> None:
        # Wrapped before job code is imported: `socket.setdefaulttimeout` would make the line non-blocking.
        self._line = socket.socket(fileno=descriptors["line"])
        self._reports = descriptors["reports"]
        self._spool = descriptors["spool"]
        memory = memoryview(mmap.mmap(descriptors["slots"], 0))
        self._slots = [memory[n * SLOT_SIZE :][:SLOT_SIZE] for n in range(slot_count)]
        self.headers = slot_headers(memory, slot_count)

    def receive(self, slot: int, flags: int = 0) -> Delivery | None:
        """The next job, or None when this worker is to stop."""
        memory = self._slots[slot]
        size = self._line.recv_into(memory, 0, flags)
        if not size or self.headers[slot][SEND] < 0:
            return None
        delivery = _decode(memory[HEADER.size : size])
        if delivery.spooled:
            offset, size = delivery.spooled
            delivery.body = os.pread(self._spool, size, offset)
        return delivery

    def report(self, report: Report) -> None:
        data = _encode(report) + b"\n"
        while (written := os.write(self._reports, data)) < len(data):
            data = data[written:]
