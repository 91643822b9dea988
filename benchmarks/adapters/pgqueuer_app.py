"""PgQueuer on asyncpg and uvloop, taking 100 jobs at a time."""

import asyncio
import os
import sys

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager

from benchmarks.probe import record


async def _connect() -> Queries:
    return Queries(AsyncpgDriver(await asyncpg.connect(os.environ["BENCH_STORE"])))


_loop = uvloop.new_event_loop()
asyncio.set_event_loop(_loop)
_run = _loop.run_until_complete
_queries = _run(_connect())


async def job(stored: Job) -> None:
    record(int(stored.payload))


def prepare(count: int) -> None:
    _run(_queries.install())


def worker_commands(count: int) -> list[list[str]]:
    return [[sys.executable, "-m", __name__]] * count


def enqueue(number: int) -> None:
    _run(_queries.enqueue("job", b"%d" % number))


def enqueue_many(numbers: range) -> None:
    _run(_queries.enqueue(["job"] * len(numbers), [b"%d" % n for n in numbers], [0] * len(numbers)))


async def _work() -> None:
    manager = QueueManager(_queries)
    manager.entrypoint("job")(job)
    await manager.run(batch_size=100)


if __name__ == "__main__":
    _run(_work())
