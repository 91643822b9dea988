"""The daemon's output. A reader that has stopped reading costs log lines, never time."""

import os
import re
import threading
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal

from jobd.core.records import Claimed, progress_of, to_json
from jobd.core.text import one_line, printable

Level = Literal["info", "warning", "error"]

_ROOM_FOR_SUCCESSES = 4 * 2**20
_ROOM = 8 * 2**20
_PLAIN = re.compile(r"[\w.:/,+@-]+", re.ASCII)


class Log:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._pending: list[str] = []
        self._size = 0
        self._dropped = 0
        self._changed = threading.Condition()
        self._about = lru_cache(4096)(self._render_about)
        self._start_writing()

    def _start_writing(self) -> None:
        threading.Thread(target=self._write_for_ever, name="log", daemon=True).start()

    def info(self, event: str, **fields: object) -> None:
        self.write("info", event, **fields)

    def warning(self, event: str, **fields: object) -> None:
        self.write("warning", event, **fields)

    def write(self, level: Level, event: str, **fields: object) -> None:
        self._add(self._line(level, event, fields), _ROOM)

    def output(self, lines: Iterable[str], **fields: object) -> None:
        """What a worker printed."""
        text = "".join(self._line("info", "output", fields | {"text": line}) for line in lines)
        self._add(text, (_ROOM_FOR_SUCCESSES + _ROOM) // 2)

    def successes(self, finished: list[tuple[Claimed, float]], worker: int) -> None:
        """The same lines as `info` would write, at a fraction of its cost."""
        start, about = self._start("info", "job_succeeded"), self._about
        if self._as_json:
            id_key, attempt_key, ms_key, end = ',"id":"', '","attempt":', ',"ms":', f',"worker":{worker}}}\n'
        else:
            id_key, attempt_key, ms_key, end = " id=", " attempt=", " ms=", f" worker={worker}\n"
        lines = [
            f"{start}{about(job.name, job.queue)}{id_key}{job.id}{attempt_key}"
            f"{progress_of(job).attempts + 1 if job.progress else 1}{ms_key}{int(seconds * 1000)}{end}"
            for job, seconds in finished
        ]
        self._add("".join(lines), _ROOM_FOR_SUCCESSES)

    def close(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._size, timeout=2)

    def _line(self, level: Level, event: str, fields: dict[str, object]) -> str:
        return self._start(level, event) + self._render(fields) + ("}\n" if self._as_json else "\n")

    def _start(self, level: Level, event: str) -> str:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")[:-6]
        if self._as_json:
            return f'{{"time":"{now}Z","level":"{level}","event":"{event}"'
        return f"{now}Z {level:<7} {event}"

    def _render_about(self, job: str, queue: str) -> str:
        return self._render({"job": job, "queue": queue})

    def _render(self, fields: dict[str, object]) -> str:
        given = [(key, value) for key, value in fields.items() if value is not None]
        if self._as_json:
            return "".join(f',"{k}":{to_json(printable(v) if isinstance(v, str) else v)}' for k, v in given)
        return "".join(f" {key}={_as_text(str(value))}" for key, value in given)

    def _add(self, text: str, room: int) -> None:
        with self._changed:
            if self._size > room:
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


def _as_text(value: str) -> str:
    return value if _PLAIN.fullmatch(value) else '"' + one_line(value).replace('"', '\\"') + '"'
