"""Huey on SQLite, with worker processes, no results and no log line for each job."""

import os

from huey import SqliteHuey

from benchmarks.probe import record

# Left unset, `fsync` takes whatever this build of SQLite does, so it is always given.
app = SqliteHuey(
    filename=os.environ["BENCH_STORE"].removeprefix("sqlite://"),
    fsync=os.environ["BENCH_FSYNC"] == "on",
    results=False,
)


@app.task()
def job(number: int) -> None:
    record(number)


def worker_commands(count: int) -> list[list[str]]:
    return [["huey_consumer", f"{__name__}.app", "--worker-type=process", f"--workers={count}", "--quiet"]]


def enqueue(number: int) -> None:
    job(number)
