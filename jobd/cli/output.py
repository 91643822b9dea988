"""Everything that commands print. No text is read as markup or reaches the terminal as a control code."""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from jobd.core.errors import JobdError
from jobd.core.text import one_line, printable

_stream = sys.stdout


class ReaderGone(Exception):
    """Standard output is a pipe whose reader has left, as `head` does."""


def reserve_stdout() -> None:
    """From now on, all else that is written to standard output, even at exit, goes to standard error."""
    global _stream
    _stream = open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(2, 1)


def say(text: str = "", style: str = "") -> None:
    if style and _stream.isatty():
        from rich.text import Text

        _render(Text(printable(text), style), soft_wrap=True)
    else:
        _write(printable(text) + "\n")


def note(text: str) -> None:
    """For the person, apart from the command's result."""
    print(printable(text), file=sys.stderr, flush=True)


def confirm(question: str) -> None:
    print(one_line(question), "[y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise JobdError("nothing was changed")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A terminal folds long cells, but never the first column's. A pipe gets one whole line for each row."""
    cells = [["-" if cell is None else one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
    if not _stream.isatty():
        for row in (headings, *cells):
            say("  ".join(map(str.ljust, row, widths)).rstrip())
        return
    from rich.table import Column, Table
    from rich.text import Text

    first = Column(headings[0], no_wrap=True, min_width=widths[0], style="cyan")
    grid = Table(first, *(Column(name, overflow="fold") for name in headings[1:]), box=None, pad_edge=False)
    for row in cells:
        grid.add_row(*map(Text, row))
    _render(grid, crop=False)


def as_json(value: Any) -> None:
    _write(json.dumps(value) + "\n")


def as_json_array(items: Iterable[Any]) -> None:
    """An error part-way leaves the array open, so that no script takes it for the whole."""
    started = False
    for item in items:
        _write((",\n" if started else "[\n") + json.dumps(item))
        started = True
    _write("\n]\n" if started else "[]\n")


@contextlib.contextmanager
def progress(label: str, total: Callable[[], int | None]) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances a bar on standard error. Only a terminal gets one."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    bar = Progress(label, BarColumn(), MofNCompleteColumn(), console=Console(stderr=True), transient=True)
    task = bar.add_task(label, total=total())
    with bar:
        yield lambda count: bar.advance(task, count)


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def age(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:.0f}s"


def tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def start_frame() -> None:
    """What follows replaces a terminal's screen. In a pipe, it comes after a blank line."""
    _write("\x1b[H\x1b[J" if _stream.isatty() else "\n")


def _render(renderable: Any, **options: Any) -> None:
    from rich.console import Console

    console = Console(file=_stream)
    with console.capture() as captured:
        console.print(renderable, **options)
    _write(captured.get())


def _write(text: str) -> None:
    try:
        _stream.buffer.write(text.encode(_stream.encoding, "backslashreplace"))
        _stream.buffer.flush()
    except BrokenPipeError:
        raise ReaderGone from None
    except OSError as error:
        raise JobdError(f"can't write to standard output: {error.strerror}") from None
