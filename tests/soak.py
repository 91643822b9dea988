"""Steady mixed work. Exits 1 unless memory, descriptors and the store's size are flat after warming up."""

import argparse
import contextlib
import io
import itertools
import sys
import tempfile
import time
from pathlib import Path

import psutil

import jobd
from tests.conftest import STORES
from tests.harness import App
from tests.servers import Postgres, Redis

JOBS = """
@jobd.job
def plain(value):
    pass

@jobd.job(keep_result=2)
async def echo(value):
    return value

@jobd.job(tries=2)
def flaky(hopeless):
    if hopeless or jobd.current().attempt == 1:
        raise OSError("flaky")
"""
ROUNDS_A_SECOND = 5
WARM_UP = 0.4
"""As a share of the run."""
SLACK = {"memory": (1.02, 2**20), "descriptors": (1, 2), "size": (1.1, 2**20)}
"""A later peak may be an earlier one times the first, plus the second."""


def dispatch_round(app, number):
    def call(function, value, **options):
        return app.call(function, value, options={"client": app.client} | options)

    app.client.dispatch_many(
        [
            *(call("plain", "x" * size) for size in [100] * 80 + [10_000] * 2),
            *(call("plain", n, delay=0.5) for n in range(5)),
            *(call("plain", n, lane=f"tenant-{number}") for n in range(5)),
            call("plain", number, unique=True),
            call("echo", number),
            call("flaky", number % 5 == 0),
        ]
    )
    jobd.chain(call("plain", 1), call("plain", 2)).dispatch()
    if number % ROUNDS_A_SECOND == 0:
        jobd.batch([call("plain", n) for n in range(5)], then=call("plain", "then")).dispatch()


def measure(app, daemon, workers):
    sample = {("store", "size"): app.client.store.vitals().size}
    for name, processes in (("daemon", [daemon]), ("workers", workers)):
        sample[name, "memory"] = max(process.memory_info().rss for process in processes)
        sample[name, "descriptors"] = max(process.num_fds() for process in processes)
    return sample


def soak(app, seconds):
    """The samples after warming up. A worker's death is an error, since it would hide a leak."""
    app.write_jobs(JOBS)
    app.configure({"processes": 2}, retention={"completed": 5, "failed": 5})
    started = app.start()
    daemon, workers = psutil.Process(started.pid), list(map(psutil.Process, started.worker_pids()))
    began, samples = time.monotonic(), []
    for number in itertools.count():
        if (elapsed := time.monotonic() - began) >= seconds:
            break
        time.sleep(max(0, number / ROUNDS_A_SECOND - elapsed))
        dispatch_round(app, number)
        if elapsed >= seconds * WARM_UP:
            samples.append(measure(app, daemon, workers))
    app.wait_drained()
    return samples


def peaks(samples):
    """For each figure: its peak in each half of the samples, and whether that is flat."""
    halves = samples[: len(samples) // 2], samples[len(samples) // 2 :]
    for owner, figure in samples[0]:
        early, late = (max(sample[owner, figure] for sample in half) for half in halves)
        factor, extra = SLACK[figure]
        yield f"{owner} {figure}", early, late, late <= early * factor + extra


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--store", choices=STORES, default="sqlite")
    options = parser.parse_args()
    if not options.minutes >= 0.1:
        parser.error("--minutes must be at least 0.1")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jobd-soak-")))
        server = {"redis": Redis, "postgres": Postgres}.get(options.store)
        keys = {"store": stack.enter_context(server()).url, "name": "soak"} if server else {}
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))  # the harness prints the log's end
        samples = soak(stack.enter_context(contextlib.closing(App(folder, keys))), options.minutes * 60)
    figures = list(peaks(samples))
    for name, early, late, flat in figures:
        print(f"{name:20} {early:>12,} -> {late:>12,}  {'flat' if flat else 'GREW'}")
    sys.exit(not all(flat for *_, flat in figures))


if __name__ == "__main__":
    main()
