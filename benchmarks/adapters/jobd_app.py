"""jobd, with default settings."""

import os

import jobd
from benchmarks.probe import record


@jobd.job
def job(number: int) -> None:
    record(number)


def prepare(count: int) -> None:
    import subprocess

    import yaml

    config = {
        "imports": [__name__],
        "store": os.environ["BENCH_STORE"],
        "supervisors": {"bench": {"processes": count}},
    }
    with open("jobd.yaml", "w") as file:
        yaml.safe_dump(config, file)
    subprocess.run(["jobd", "migrate", "-c", "jobd.yaml"], check=True, stdout=subprocess.DEVNULL)


def worker_commands(count: int) -> list[list[str]]:
    return [["jobd", "run", "-c", "jobd.yaml"]]


def enqueue(number: int) -> None:
    job.dispatch(number)


def enqueue_many(numbers: range) -> None:
    jobd.dispatch_many(job.bind(number) for number in numbers)
