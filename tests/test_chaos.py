"""SIGKILL at random moments, under load."""

import contextlib
import os
import random
import signal
import time

from jobd.ops.jobs import List
from tests.harness import until

JOBS = """
import fcntl

locks = open(NOTES + ".locks", "w")

@jobd.job(tries=0)
def work(number):
    try:  # the kernel holds the lock for as long as this run may be alive
        fcntl.lockf(locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
    except OSError:
        note("overlap", number)
    if number % 10 == 0:
        time.sleep(0.02 if number % 200 == 0 else 0.001)
    note("done", number)
    fcntl.lockf(locks, fcntl.LOCK_UN, 1, number)
"""
WORKERS = 3
BURST = 600


def test_no_job_is_lost_and_no_runs_overlap(app):
    chance = random.Random(1)
    victims = ["worker"] * 9 + ["daemon"] * 3
    chance.shuffle(victims)
    app.write_jobs(JOBS)
    app.configure({"processes": WORKERS}, retry_after="1h")
    daemon, ids = app.start(), []
    for victim in victims:
        workers = until(daemon.worker_pids)
        ids += app.dispatch_each("work", range(len(ids), len(ids) + BURST))
        time.sleep(chance.uniform(0, 0.03))
        if victim == "daemon":
            daemon.kill()
            daemon = app.start()
        else:
            with contextlib.suppress(ProcessLookupError):
                os.kill(chance.choice(workers), signal.SIGKILL)
    app.wait_drained()

    assert app.notes("overlap") == []
    failed = List("failed").perform(app.client.store)["jobs"]
    assert all((job["reason"], job["attempts"]) == ("crash", 5) for job in failed)
    accounted = {number for [number] in app.notes("done")} | {job["args"][0] for job in failed}
    assert accounted == set(range(len(ids)))
    logs = [daemon.output() for daemon in app.daemons]
    assert any('"reason":"crash"' in log or "jobs_recovered" in log for log in logs), "no kill hit a job"
