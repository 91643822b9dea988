"""The log on standard output. A reader that has stopped reading costs log lines, never time."""

import os
import threading
import time

from jobd.daemon.log import Log, Worth

_ROOM: dict[Worth, int] = {"success": 4 * 2**20, "output": 6 * 2**20, "event": 8 * 2**20}
"""How many characters may be waiting before such lines are dropped."""


class StdoutLog(Log):
    def __init__(self, as_json: bool) -> None:
        super().__init__(as_json)
        self._pending: list[str] = []
        self._size = 0
        self._dropped = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._write_for_ever, name="log", daemon=True).start()

    def close(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._size, timeout=2)

    def emit(self, text: str, worth: Worth) -> None:
        with self._changed:
            if self._size > _ROOM[worth]:
                self._dropped += text.count("\n")
                return
            self._pending.append(text)
            self._size += len(text)
            self._changed.notify_all()

    def _write_for_ever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._pending)
                text, self._pending = "".join(self._pending), []
            try:
                data = memoryview(text.encode())
                while data:
                    data = data[os.write(1, data) :]
                failed = 0
            except OSError:
                failed = text.count("\n")
            with self._changed:
                self._size -= len(text)
                self._dropped += failed
                if self._dropped and not failed:
                    dropped, self._dropped = self._dropped, 0
                    self.warning("log_lines_dropped", count=dropped)
                self._changed.notify_all()
            time.sleep(0.01)  # let lines gather
