"""What a job can do. A workload chooses one by name, and the adapters register it."""

import os
import time
from collections.abc import Callable
from typing import Any

from benchmarks.probe import record

WAIT = 0.05
COMPUTE = 0.01


def empty(number: int) -> None:
    record(number)


def blocking_wait(number: int) -> None:
    time.sleep(WAIT)
    record(number)


async def async_wait(number: int) -> None:
    import asyncio  # here, or it would count towards every system's idle memory

    await asyncio.sleep(WAIT)
    record(number)


def compute(number: int) -> None:
    # On the CPU clock, so that time lost to a system's other processes makes the job last longer.
    end = time.thread_time() + COMPUTE
    while time.thread_time() < end:
        sum(range(1000))
    record(number)


def chosen() -> Callable[[int], Any]:
    return globals()[os.environ["BENCH_BODY"]]


def concurrency(default: int) -> int:
    """Jobs at a time in each worker. `default` is what suits the library for empty jobs."""
    return int(os.environ.get("BENCH_CONCURRENCY", default))
