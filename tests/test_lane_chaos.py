"""Limits and unique keys across three daemons, with SIGKILL at random moments."""

import contextlib
import os
import random
import shutil
import signal
import time

from tests.harness import App, until
from tests.test_lanes import NOTE_CLAIM, most_claims_within

JOBS = (
    NOTE_CLAIM
    + """
import fcntl

def take_place(places):
    for place in range(places.most):
        try:
            return fcntl.lockf(places, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)
        except OSError:
            pass
    note("over", places.name)

@jobd.job(tries=0)
def work(group, most):
    run = jobd.current()
    note_claim(group)
    with open(NOTES + group, "w") as places:  # the kernel holds a place for as long as this run is alive
        places.most = most
        fcntl.lockf(places, fcntl.LOCK_EX, 1, most)  # one run looks at a time
        take_place(places)
        fcntl.lockf(places, fcntl.LOCK_UN, 1, most)
        time.sleep(0.02)
    note("done", run.id, run.attempt)
"""
)
RATE, WINDOW = 4, 100
GROUPS = {  # how many may run at once, and why
    "single": (1, {"lane": "{group}", "max_running": 1}),
    "pair": (2, {"lane": "{group}", "max_running": 2}),
    "ordered": (1, {"lane": "{group}", "ordered": True}),
    "rated": (99, {"lane": "{group}", "rate": f"{RATE}/{WINDOW}ms"}),
    "queue": (2, {"queue": "limited"}),
    "unique": (1, {"unique": True}),
    "twin": (1, {"unique": True, "unique_until": "started"}),
}


def test_limits_hold_and_nothing_sticks(app):
    def dispatch(count):
        return app.client.dispatch_many(
            app.call("work", group=group, most=most, options=options)
            for group, (most, options) in GROUPS.items()
            for _ in range(count)
        )

    chance = random.Random(1)
    victims = ["worker"] * 4 + ["daemon"] * 3  # too few for a job to fail for good
    chance.shuffle(victims)
    app.write_jobs(JOBS)
    with contextlib.ExitStack() as stack:
        hosts = [app]
        for name in ("second", "third"):
            (app.root / name).mkdir()
            shutil.copy(app.root / "jobs.py", app.root / name)
            hosts.append(stack.enter_context(contextlib.closing(App(app.root / name, app.store))))
        for host in hosts:
            limited = {"max_running": 2, "rate": f"{RATE}/{WINDOW}ms"}
            main = {"processes": 2, "queue": ["limited", "default"]}
            host.configure(main, retry_after="1h", queues={"limited": limited})
        for daemon in [host.spawn() for host in hosts]:
            daemon.wait_running()
        ids = set()
        for victim in victims:
            host = chance.choice(hosts)
            workers = until(host.daemons[-1].wait_running().worker_pids)
            for _ in range(3):
                ids.update(dispatch(2))
                time.sleep(chance.uniform(0, 0.03))
            if victim == "daemon":
                host.daemons[-1].kill()
                host.spawn()
            else:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(chance.choice(workers), signal.SIGKILL)
        app.wait_drained()
        fresh = set(dispatch(1))
        assert not fresh & ids, "a key was left held"
        app.wait_drained()
        until(lambda: not app.client.store.lanes("default", "", 10))

    assert app.notes("over") == []
    attempts = dict(app.notes("done"))
    assert attempts.keys() == ids | fresh
    assert sum(attempts.values()) - len(attempts) <= victims.count("worker")
    for group in ("rated", "queue"):
        assert most_claims_within(app, group, WINDOW) <= RATE, group
    logs = [daemon.output() for host in hosts for daemon in host.daemons]
    assert any('"reason":"crash"' in log or "jobs_recovered" in log for log in logs), "no kill hit a job"
