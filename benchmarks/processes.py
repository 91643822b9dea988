"""Starting, watching and ending the programs under measurement."""

import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

PATIENCE = 120  # seconds, for any one step


class TrialError(Exception):
    """A system did not do the work, so it gets no figure."""


class Program:
    """A running command whose output goes to a file."""

    def __init__(self, process: psutil.Popen, log: Path) -> None:
        self.process = process
        self.log = log

    def tree(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def cpu_seconds(self) -> float:
        """Of its own threads. psutil counts in ticks of 10 ms, too coarse for an idle process."""
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(path.read_text().split()[0]) for path in threads) / 1e9

    def output(self) -> str:
        return self.log.read_text(errors="replace")


@contextmanager
def running(
    command: Sequence[str], log: Path, env: Mapping[str, str] | None = None, user: str | None = None
) -> Iterator[Program]:
    """Run `command` in its log's directory; on leaving, end it and all that it started."""
    with log.open("ab") as output:
        process = psutil.Popen(
            command,
            cwd=log.parent,
            env=env,
            user=user,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    program = Program(process, log)
    try:
        yield program
    finally:
        # The store is thrown away, so there is nothing that a graceful stop would save.
        for member in program.tree() if process.poll() is None else []:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def wait_until(done: Callable[[], bool], what: str, programs: Sequence[Program]) -> None:
    """Wait for `done`, giving up at once if one of `programs` exits."""
    deadline = time.monotonic() + PATIENCE
    while not done():
        exited = [program for program in programs if program.process.poll() is not None]
        if exited or time.monotonic() > deadline:
            cause = "a program exited" if exited else f"{PATIENCE} s passed"
            tails = "\n".join(program.output()[-2000:] for program in exited or programs)
            raise TrialError(f"{cause} while waiting for {what}. Last output:\n{tails}")
        time.sleep(0.02)
