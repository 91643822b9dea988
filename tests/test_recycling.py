"""Replacing workers at their limits, and how workers appear from outside."""

import os
from collections import Counter

import psutil
import pytest

from jobd.ops.requests import Status
from tests.harness import until

JOBS = """
    if os.path.exists("broken"):
        raise RuntimeError("broken import")
    hoard = []

    @jobd.job(tries=1)
    def grows(megabytes):
        hoard.append(b"x" * megabytes * 2**20)
        note("ran", os.getpid())

    @jobd.job(tries=1)
    def held():
        note("began", os.getpid())
        wait_for("go")

    @jobd.job(tries=1)
    def crashes():
        os._exit(7)
"""
both_runners = pytest.mark.parametrize("concurrency", [1, 3])


def start(app, **main):
    app.write_jobs(JOBS)
    app.configure(main)
    return app.start()


def recycled_for(daemon):
    return {event["cause"] for event in until(lambda: daemon.events("worker_recycled"))}


@both_runners
def test_max_jobs_is_exact_and_loses_nothing(local_app, concurrency):
    daemon = start(local_app, max_jobs=4, concurrency=concurrency)
    local_app.dispatch_each("grows", [0] * 10)
    local_app.wait_drained()
    assert sorted(Counter(pid for [pid] in local_app.notes("ran")).values()) == [2, 4, 4]
    assert recycled_for(daemon) == {"max_jobs"}


@both_runners
def test_the_job_that_passes_the_memory_limit_succeeds_and_is_its_workers_last(local_app, concurrency):
    daemon = start(local_app, memory=100, concurrency=concurrency)
    for megabytes in (0, 100):
        local_app.wait_succeeded(local_app.dispatch("grows", megabytes))
    assert recycled_for(daemon) == {"memory"}
    local_app.wait_succeeded(local_app.dispatch("grows", 0))
    first, second, third = local_app.notes("ran")
    assert first == second != third


@both_runners
def test_max_time_replaces_an_idle_worker_and_waits_for_a_busy_one(local_app, concurrency):
    daemon = start(local_app, max_time=0.3, processes=2, concurrency=concurrency)
    job = local_app.dispatch("held")
    [[busy]] = local_app.wait_notes("began")

    def recycled():
        return {event["worker"] for event in daemon.events("worker_recycled")}

    until(lambda: len(recycled()) >= 2)
    assert busy not in recycled()
    local_app.open("go")
    local_app.wait_succeeded(job)
    until(lambda: busy in recycled())
    assert (recycled_for(daemon), local_app.notes("began")) == ({"max_time"}, [[busy]])


def test_recycling_a_crash_and_a_boot_failure_are_told_apart(local_app):
    app = local_app
    daemon = start(app, max_jobs=1)
    app.wait_failed(app.dispatch("crashes"))
    held = app.dispatch("held")
    app.wait_notes("began")
    app.open("broken")
    app.open("go")
    app.wait_succeeded(held)
    waiting = app.dispatch("grows", 0)
    until(lambda: len(daemon.events("worker_boot_failed")) >= 2)
    (app.root / "broken").unlink()
    app.wait_succeeded(waiting)  # on its only try
    until(lambda: len(daemon.events("worker_recycled")) == 2)
    failures, [crash] = daemon.events("worker_boot_failed"), daemon.events("worker_crashed")
    assert "broken import" in failures[0]["error"]
    assert failures[0]["retry_in"] < failures[1]["retry_in"]
    assert "code 7" in crash["error"]
    exits = app.ask(Status())["worker_exits"]
    assert exits == {"crash": 1, "max_jobs": 2, "boot_failure": len(failures)}


def test_workers_take_their_priority_and_title_from_the_supervisor(local_app):
    daemon = start(local_app, nice=19, queue=["high", "default"])
    [worker] = map(psutil.Process, daemon.worker_pids())
    assert (worker.nice(), psutil.Process(daemon.pid).nice()) == (19, os.nice(0))
    assert " ".join(worker.cmdline()).strip() == "jobd worker main [high,default]"


@pytest.mark.parametrize("limit", [{"max_jobs": 1}, {"memory": "1MB"}], ids=str)
def test_no_start_of_a_rate_is_claimed_for_a_worker_that_is_leaving(local_app, limit):
    local_app.write_jobs(JOBS + "\n    time.sleep(0.8)  # a claim would expire during the next boot")
    local_app.configure(limit, queues={"default": {"rate": "3/h"}})
    local_app.dispatch_each("grows", [0] * 5)
    local_app.start()
    assert len(local_app.wait_notes("ran", 3)) == 3
