"""Dramatiq on Redis, with its default middleware and prefetch, and no results."""

import os

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from benchmarks import bodies

dramatiq.set_broker(RedisBroker(url=os.environ["BENCH_STORE"]))
job = dramatiq.actor(bodies.chosen(), actor_name="job")


def worker_commands(count: int) -> list[list[str]]:
    return [["dramatiq", __name__, f"--processes={count}", f"--threads={bodies.concurrency(8)}"]]


def enqueue(number: int) -> None:
    job.send(number)
