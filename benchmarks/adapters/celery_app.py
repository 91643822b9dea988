"""Celery's prefork pool, with late acknowledgements, a deep prefetch and no results."""

import os

from celery import Celery

from benchmarks.probe import record

app = Celery(broker=os.environ["BENCH_STORE"])
app.conf.update(task_acks_late=True, task_ignore_result=True, worker_prefetch_multiplier=64)


@app.task
def job(number: int) -> None:
    record(number)


def worker_commands(count: int) -> list[list[str]]:
    no_chatter = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    return [
        ["celery", f"--app={__name__}", "worker", "--pool=prefork", f"--concurrency={count}", *no_chatter]
    ]


def enqueue(number: int) -> None:
    job.delay(number)
