"""Huey on SQLite or Redis, with worker processes, no results and no log line for each job."""

import os

from huey import RedisHuey, SqliteHuey

from benchmarks.probe import record

STORE = os.environ["BENCH_STORE"]

if STORE.startswith("redis"):
    app = RedisHuey(url=STORE, results=False)
else:
    # Left unset, `fsync` takes whatever this build of SQLite does, so it is always given.
    app = SqliteHuey(
        filename=STORE.removeprefix("sqlite://"), fsync=os.environ["BENCH_FSYNC"] == "on", results=False
    )


@app.task()
def job(number: int) -> None:
    record(number)


def worker_commands(count: int) -> list[list[str]]:
    return [["huey_consumer", f"{__name__}.app", "--worker-type=process", f"--workers={count}", "--quiet"]]


def enqueue(number: int) -> None:
    job(number)
