"""Stopping cuts no job short, unless the operator asks for that."""

import os
import signal

import psutil
import pytest

from jobd.ops.requests import Terminate
from tests.harness import is_alive, until

JOBS = """
@jobd.job(tries=1)
def hold():
    note("started", os.getpid())
    wait_for("gate")
    note("finished")

@jobd.job
def quick(value):
    note("quick", value)
"""


@pytest.fixture
def busy(local_app):
    local_app.write_jobs(JOBS)
    return local_app


def signal_every_process(daemon):
    for process in psutil.Process(daemon.pid).children(recursive=True):
        process.terminate()
    daemon.signal(signal.SIGTERM)


@pytest.mark.parametrize(
    "stop",
    [
        pytest.param(lambda daemon: daemon.app.ask(Terminate()), id="terminate"),
        pytest.param(lambda daemon: os.killpg(daemon.pid, signal.SIGINT), id="ctrl-c"),
        pytest.param(signal_every_process, id="sigterm-to-all"),
    ],
)
def test_a_running_job_finishes_and_no_other_starts(busy, stop):
    # Quick jobs first, so that the daemon is claiming ahead by the time it is stopped.
    quick = [busy.call("quick", value) for value in range(200)]
    busy.client.dispatch_many([*quick[:100], busy.call("hold"), *quick[100:]])
    daemon = busy.spawn()
    [[worker]] = busy.wait_notes("started")
    stop(daemon)
    until(lambda: daemon.events("daemon_stopping"))
    ran = len(busy.notes("quick"))
    busy.open("gate")
    assert daemon.wait() == 0
    assert busy.notes()[ran:] == [["started", worker], ["finished"]]
    assert (busy.count("ready"), busy.count("running", "delayed", "failed")) == (200 - ran, 0)
    assert not is_alive(worker)


@pytest.mark.parametrize(
    ("arguments", "interrupts"), [([], 2), (["--drain-timeout", "0.1"], 1)], ids=["twice", "drain-timeout"]
)
def test_a_forced_stop_puts_running_jobs_back_unspent(busy, arguments, interrupts):
    job_id = busy.dispatch("hold")
    daemon = busy.spawn(*arguments)
    [[worker]] = busy.wait_notes("started")
    for _ in range(interrupts):
        daemon.signal(signal.SIGINT)
        until(lambda: daemon.events("daemon_stopping"))
    assert daemon.wait(10) == 0
    job = busy.show(job_id)
    assert (job["state"], job["attempts"], job["history"]) == ("waiting", 0, [])
    assert not is_alive(worker)


def test_a_stop_under_load_runs_no_job_twice(app):
    app.write_jobs(JOBS)
    app.configure({"processes": 2})
    app.dispatch_each("quick", range(5000))
    daemon = app.spawn()
    app.wait_notes("quick")
    daemon.signal(signal.SIGTERM)
    assert daemon.wait() == 0
    ran = [value for [value] in app.notes("quick")]
    assert len(ran) == len(set(ran)) == 5000 - app.count("ready")


def test_a_stop_does_not_wait_for_a_slow_import(local_app):
    local_app.write_jobs("note('importing', os.getpid())\nwait_for('never')")
    daemon = local_app.spawn()
    [[worker]] = local_app.wait_notes("importing")
    daemon.signal(signal.SIGTERM)
    assert daemon.wait() == 0
    assert not is_alive(worker)
