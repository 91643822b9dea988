"""jobd, with default settings but for those that the workload asks for."""

import os
import time
from typing import Any

import jobd
from benchmarks import bodies
from benchmarks.probe import record

job = jobd.job(name="job")(bodies.chosen())


@jobd.job
def nap(number: int, seconds: float) -> None:
    record(number)
    time.sleep(seconds)


@jobd.job
def fail_until(number: int, path: str) -> None:
    if not os.path.exists(path):
        raise jobd.Fail("not mended yet")
    record(number)


@jobd.job(tries=1)
def fail_if_odd(number: int) -> None:
    record(number)
    if number % 2:
        raise ValueError(f"{number} is odd")


@jobd.job
def carry(number: int, text: str) -> None:
    record(number)


@jobd.job(lane="{number}")
def in_own_lane(number: int) -> None:
    record(number)


@jobd.job(lane=lambda number: "one", ordered=True)
def in_order(number: int) -> None:
    record(number)


def prepare(count: int) -> None:
    import json
    import subprocess

    import yaml

    supervisor = {"processes": count, "concurrency": bodies.concurrency(1)}
    config = {
        "imports": [__name__, *os.environ.get("BENCH_IMPORTS", "").split()],
        "store": os.environ["BENCH_STORE"],
        "supervisors": {"bench": supervisor | json.loads(os.environ["BENCH_SUPERVISOR"])},
    }
    with open("jobd.yaml", "w") as file:
        yaml.safe_dump(config, file)
    subprocess.run(["jobd", "migrate", "-c", "jobd.yaml"], check=True, stdout=subprocess.DEVNULL)


def worker_commands(count: int) -> list[list[str]]:
    return [["jobd", "run", "-c", "jobd.yaml"]]


def enqueue(number: int, name: str = "job", *args: Any, **options: Any) -> None:
    _job(name, options).dispatch(number, *args)


def enqueue_many(numbers: range, name: str = "job", *args: Any, **options: Any) -> None:
    bind = _job(name, options).bind
    jobd.dispatch_many(bind(number, *args) for number in numbers)


def enqueue_batch(numbers: range, then: int) -> None:
    jobd.batch(map(job.bind, numbers), then=job.bind(then)).dispatch()


def discard_startable() -> int:
    """Claim and finish all that may start, as a daemon with a thousand idle workers would. Says how many."""
    from jobd.core.leases import ItemLease
    from jobd.store.contract import Change, Claim
    from jobd.store.rounds import Limits, fetch

    client, done, count = jobd.Client("jobd.yaml"), {}, 0
    while True:
        lease = ItemLease.new("default", f"bench{count}")
        claim = Claim(lease, {"default": ItemLease.DEFAULT_MS}, 1000, 1000)
        fetched = fetch(client.store, "bench", Change(done), [claim], Limits())
        done = {job.id: job.lease for job in fetched.claimed[0]}
        count += len(done)
        if not done and fetched.next_due["default"] > fetched.now + 60_000:
            client.close()
            return count


def status() -> dict[str, Any]:
    from jobd.ops.requests import Status

    if error := (report := _ask(Status()))["store_error"]:
        raise jobd.JobdError(error)
    return report


def store_size() -> int:
    from jobd.ops.fleet import Inspect

    return _ask(Inspect())["size"]


def _ask(request: Any) -> Any:
    """Ask the daemon as a command does, without the cost of starting one."""
    import json
    import socket

    import msgspec

    from jobd.ops.protocol import SOCKET_NAME

    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.connect(f".jobd/{SOCKET_NAME}")
        connection.sendall(msgspec.json.encode(request) + b"\n")
        reply = json.loads(replies.readline())
    if error := reply["error"]:
        raise jobd.JobdError(error)
    return reply["result"]


def _job(name: str, options: dict[str, Any]) -> Any:
    return globals()[name].options(**options) if options else globals()[name]
