"""RQ's SimpleWorker, which doesn't fork for each job, with no results and no log line for a job."""

import os

from redis import Redis
from rq import Queue

from benchmarks.probe import record

STORE = os.environ["BENCH_STORE"]
queue = Queue(connection=Redis.from_url(STORE))
job = record


def worker_commands(count: int) -> list[list[str]]:
    return [["rq", "worker", f"--url={STORE}", "--worker-class=rq.worker.SimpleWorker", "--quiet"]] * count


def enqueue(number: int) -> None:
    queue.enqueue(job, number, result_ttl=0)
