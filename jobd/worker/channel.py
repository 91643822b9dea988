"""A worker's side of the line, the slots and the report pipe."""

import io
import os

import msgspec

from jobd.worker.wire import (
    HEADER,
    INLINE,
    OFFSET,
    SEND,
    SIZE,
    TALLY_LENGTH,
    Delivery,
    Leaving,
    Report,
    SharedMemory,
    reopen_without_blocking,
)

_decode = msgspec.msgpack.Decoder(Delivery).decode
_encode = msgspec.json.Encoder().encode
_GATHER_FOR = 0.0005


class Channel:
    def __init__(self, descriptors: dict[str, int], slot_count: int) -> None:
        descriptors["line at once"] = reopen_without_blocking(descriptors["line"])
        self._wait = io.FileIO(descriptors["line"], closefd=False).readinto
        self._try = io.FileIO(descriptors["line at once"], closefd=False).readinto
        self.line = descriptors["line at once"]
        self._reports = descriptors["reports"]
        self._spool = descriptors["spool"]
        memory = SharedMemory(descriptors["slots"], slot_count)
        self._slots, self.headers, self.stop_flag = memory.slots, memory.headers, memory.stop_flag
        self._tally = memory.tally
        self._tallied = 0
        self._report_by = 0.0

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

    def tally(self, send: float, started: float, ended: float) -> None:
        """Note a success. Call `report_tally` before waiting for a job."""
        tally, at = self._tally, self._tallied
        if not at:
            self._report_by = started + _GATHER_FOR
        tally[at] = ended - started
        tally[at + 1] = send
        self._tallied = at = at + 2
        if at == TALLY_LENGTH or ended > self._report_by:
            self.report_tally()

    def report_tally(self) -> None:
        if tallied := self._tallied:
            self._tallied = 0
            self.report(Report(0, tally=self._tally[:tallied].tolist()))  # type: ignore[arg-type]

    def report(self, report: Report) -> None:
        """After the tally, which must not wait behind news that this worker is leaving."""
        self.report_tally()
        data = _encode(report) + b"\n"
        while (written := os.write(self._reports, data)) < len(data):
            data = data[written:]
