"""What the daemon's log lines look like."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal

from jobd.core.records import Finished, progress_of, to_json
from jobd.core.text import one_line, printable

Level = Literal["info", "warning", "error"]
Worth = Literal["success", "output", "event"]
"""The kinds of line, in the order in which they can be spared."""

_PLAIN = re.compile(r"[\w.:/,+@-]+", re.ASCII)


class Log(ABC):
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._about = lru_cache(4096)(self._render_about)

    @abstractmethod
    def emit(self, text: str, worth: Worth) -> None:
        """`text` is one or more whole lines."""

    def info(self, event: str, **fields: object) -> None:
        self.write("info", event, **fields)

    def warning(self, event: str, **fields: object) -> None:
        self.write("warning", event, **fields)

    def write(self, level: Level, event: str, **fields: object) -> None:
        self.emit(self._line(level, event, fields), "event")

    def output(self, lines: Iterable[str], **fields: object) -> None:
        """What a worker printed."""
        text = "".join(self._line("info", "output", fields | {"text": line}) for line in lines)
        self.emit(text, "output")

    def successes(self, finished: list[Finished], worker: int) -> None:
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
        self.emit("".join(lines), "success")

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


def _as_text(value: str) -> str:
    return value if _PLAIN.fullmatch(value) else '"' + one_line(value).replace('"', '\\"') + '"'
