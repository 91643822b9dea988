"""A worker's side of the line, the slots and the report pipe."""

import io
import mmap
import os

import msgspec

from jobd.worker.wire import (
    HEADER,
    INLINE,
    OFFSET,
    SEND,
    SIZE,
    TICKET_SIZE,
    Delivery,
    Leaving,
    Report,
    reopen_without_blocking,
    slot_headers,
    stop_flag_of,
)

_decode = msgspec.msgpack.Decoder(Delivery).decode
_encode = msgspec.json.Encoder().encode


class Channel:
    def __init__(self, descriptors: dict[str, int], slot_count: int) -> None:
        descriptors["line at once"] = reopen_without_blocking(descriptors["line"])
        self._wait = io.FileIO(descriptors["line"], closefd=False).readinto
        self._try = io.FileIO(descriptors["line at once"], closefd=False).readinto
        self.line = descriptors["line at once"]
        self._reports = descriptors["reports"]
        self._spool = descriptors["spool"]
        memory = memoryview(mmap.mmap(descriptors["slots"], 0))
        self._slots = [memory[n * TICKET_SIZE :][:TICKET_SIZE] for n in range(slot_count)]
        self.stop_flag = stop_flag_of(memory)
        self.headers = slot_headers(memory, slot_count)

    def receive(self, slot: int, wait: bool) -> Delivery | Leaving | None:
        """The next job, or why this worker is to stop. Without `wait`, None if the line is empty."""
        memory = self._slots[slot]
        if not (received := (self._wait if wait else self._try)(memory)):
            return None if received is None else Leaving("stop")
        header = self.headers[slot]
        size = int(header[SIZE])
        if not size:
            return Leaving("retired" if header[SEND] == -1 else "retired if idle")
        if size > INLINE:
            return _decode(os.pread(self._spool, size, int(header[OFFSET])))
        return _decode(memory[HEADER.size : HEADER.size + size])

    def report(self, report: Report) -> None:
        data = _encode(report) + b"\n"
        while (written := os.write(self._reports, data)) < len(data):
            data = data[written:]
