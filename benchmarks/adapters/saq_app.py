"""SAQ on uvloop, with no results and no log line for a job."""

import asyncio
import os

import uvloop
from redis.asyncio import Redis
from saq.queue.redis import RedisQueue

from benchmarks import bodies

asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())

# Every free slot blocks on a connection of its own, so redis-py's limits on their number and wait are lifted.
queue = RedisQueue(Redis.from_url(os.environ["BENCH_STORE"], max_connections=1000, socket_timeout=None))
_body = bodies.chosen()
_runner = asyncio.Runner()


async def job(context: object, *, number: int) -> None:
    if (waiting := _body(number)) is not None:
        await waiting


settings = {"queue": queue, "functions": [job], "concurrency": bodies.concurrency(32)}


def worker_commands(count: int) -> list[list[str]]:
    return [["saq", f"{__name__}.settings", "--quiet"]] * count


def enqueue(number: int) -> None:
    _runner.get_loop().run_until_complete(queue.enqueue("job", number=number, ttl=-1))
