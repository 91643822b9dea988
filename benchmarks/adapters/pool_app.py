"""A bare multiprocessing pool, which runs the numbers in a file: the cost of having no queue at all."""

import multiprocessing
import os
import signal
import sys
from pathlib import Path

from benchmarks import bodies

NUMBERS = Path(os.environ["BENCH_STORE"])


def worker_commands(count: int) -> list[list[str]]:
    return [[sys.executable, "-m", __name__, str(count)]]


def enqueue(number: int) -> None:
    with NUMBERS.open("a") as file:
        print(number, file=file)


if __name__ == "__main__":
    with multiprocessing.Pool(int(sys.argv[1])) as pool:
        pool.map(bodies.chosen(), map(int, NUMBERS.read_text().split()), chunksize=1)
        signal.pause()  # a program that exits counts as failed
