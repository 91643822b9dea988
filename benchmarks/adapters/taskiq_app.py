"""Taskiq's stream broker on uvloop, with no results, no parsing of arguments and no log line for a job."""

import asyncio
import os
from inspect import iscoroutinefunction

import uvloop
from taskiq_redis import RedisStreamBroker

from benchmarks import bodies

CONCURRENCY = bodies.concurrency(100)

# redis-py's default of 100 connections is too few: every job in flight may want one.
broker = RedisStreamBroker(os.environ["BENCH_STORE"], xread_count=CONCURRENCY, max_connection_pool_size=1000)
_body = bodies.chosen()
_runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)


async def _empty(number: int) -> None:
    bodies.empty(number)


# A plain function would pay for a trip to a thread, which an empty one doesn't need.
job = broker.register_task(_empty if _body is bodies.empty else _body, task_name="job")


def prepare(count: int) -> None:
    _runner.run(broker.startup())  # the consumer group sees only the jobs sent after it is made


def worker_commands(count: int) -> list[list[str]]:
    limits = [f"--workers={count}", f"--max-async-tasks={CONCURRENCY}", f"--max-prefetch={CONCURRENCY}"]
    if not iscoroutinefunction(job.original_func):
        limits.append(f"--max-threadpool-threads={CONCURRENCY}")
    return [["taskiq", "worker", f"{__name__}:broker", "--no-parse", "--log-level=WARNING", *limits]]


def enqueue(number: int) -> None:
    _runner.get_loop().run_until_complete(job.kiq(number))
