"""Daemons on one store, under load, with a seeded series of faults."""

import contextlib
import itertools
import os
import random
import signal
import time
from collections import Counter
from dataclasses import dataclass

from tests.chaos.ledger import JOBS, audit
from tests.harness import App, until
from tests.proxy import Proxy
from tests.servers import durable_server

PROCESS_FAULTS = ["kill_worker", "kill_daemon", "freeze_worker", "freeze_daemon"]
STORE_FAULTS = ["crash_server", "drop_replies", "stall", "refuse"]
TIMEOUT, RETRY_AFTER = 1.5, 2


@dataclass
class Plan:
    store: str
    jobs: int = 100_000
    faults: int = 24
    seed: int = 1
    daemons: int = 3
    workers: int = 2
    longest_fault: float = 4.0
    """Seconds. By default some faults outlast the timeout, and some the lease."""


@dataclass
class Report:
    faults: dict[str, int]
    faults_under_load: int
    resumed_after: list[tuple[str, float]]
    """For each outage: seconds from the store's return to the start of a job dispatched after that."""
    events: dict[str, int]
    exit_codes: list[int]
    """Of daemons that ended by themselves."""
    seconds: float
    lost: list[int]
    overlapping: list[int]
    failed: dict[int, str]
    repeated: int

    def breaches(self, resume_within=2.0):
        found = {
            "lost": self.lost,
            "overlapping": self.overlapping,
            "failed": [number for number, reason in self.failed.items() if reason not in ("crash", "lost")],
            "slow to resume": [each for each in self.resumed_after if each[1] > resume_within],
            "daemons exited": self.exit_codes,
        }
        return {what: which for what, which in found.items() if which}


def run(plan, folder):
    with contextlib.ExitStack() as stack:
        return _Fleet(plan, folder, stack).run()


class _Fleet:
    def __init__(self, plan, folder, stack):
        self.plan = plan
        self.chance = random.Random(plan.seed)
        self.kinds = PROCESS_FAULTS
        self.resumed_after = []
        direct = proxied = f"sqlite://{folder}/store.db"
        if plan.store != "sqlite":
            self.server = stack.enter_context(durable_server(plan.store))
            self.proxy = stack.enter_context(Proxy(self.server))
            direct, proxied = self.server.url, self.proxy.url
            self.kinds = PROCESS_FAULTS + STORE_FAULTS

        def host(root, url):
            root.mkdir(exist_ok=True)
            app = stack.enter_context(contextlib.closing(App(root, {"store": url, "name": "chaos"})))
            main = {"processes": plan.workers, "queue": ["probes", "default"], "timeout": TIMEOUT}
            app.configure(main, retry_after=RETRY_AFTER)
            return app

        self.producer = host(folder, direct)
        self.producer.write_jobs(JOBS)
        self.hosts = [host(folder / f"host-{number}", proxied) for number in range(plan.daemons)]
        for each in self.hosts:
            (each.root / "jobs.py").write_text((folder / "jobs.py").read_text())

    def run(self):
        plan, began = self.plan, time.monotonic()
        faults = list(itertools.islice(itertools.cycle(self.kinds), plan.faults))
        self.chance.shuffle(faults)
        for daemon in [host.spawn() for host in self.hosts]:
            daemon.wait_running()
        under_load = 0
        for turn, fault in enumerate(faults):
            host = self.chance.choice(self.hosts)
            # Reading the log takes time, in which the burst could be over.
            workers = until(host.daemons[-1].wait_running().worker_pids)
            worker = workers[self.chance.randrange(plan.workers) % len(workers)]
            burst = range(plan.jobs * turn // plan.faults, plan.jobs * (turn + 1) // plan.faults)
            slow = burst[-2 * plan.daemons * plan.workers :]  # so that the fault finds the workers busy
            self.producer.client.dispatch_many(self.producer.call("work", n, n in slow) for n in burst)
            time.sleep(self.chance.uniform(0, 0.02))
            under_load += bool(self.producer.count("ready", "running"))
            self._inflict(fault, host, worker, self.chance.uniform(0, plan.longest_fault))
        self.producer.wait_drained(60 + plan.jobs / 1000)
        daemons = [daemon for host in self.hosts for daemon in host.daemons]
        watched = ("store_unavailable", "jobs_recovered", "outcome_refused", "job_will_retry")
        return Report(
            dict(Counter(faults)),
            under_load,
            self.resumed_after,
            {name: sum(len(daemon.events(name)) for daemon in daemons) for name in watched},
            [code for daemon in daemons if (code := daemon.process.poll()) not in (None, -signal.SIGKILL)],
            round(time.monotonic() - began, 1),
            **audit(self.producer, plan.jobs),
        )

    def _inflict(self, fault, host, worker, seconds):
        if fault in STORE_FAULTS:
            return self._interrupt_store(fault, seconds)
        daemon = host.daemons[-1]
        pid = daemon.pid if fault.endswith("daemon") else worker
        with contextlib.suppress(ProcessLookupError):
            if fault == "kill_daemon":
                daemon.kill()
                host.spawn()
            elif fault == "kill_worker":
                os.kill(pid, signal.SIGKILL)
            else:
                os.kill(pid, signal.SIGSTOP)
                time.sleep(seconds)
                os.kill(pid, signal.SIGCONT)

    def _interrupt_store(self, fault, seconds):
        begin, end = {
            "crash_server": (self.server.stop, self.server.start),
            "drop_replies": (self.proxy.drop, self.proxy.restore),
            "stall": (self.proxy.stall, self.proxy.restore),
            "refuse": (self.proxy.refuse, self.proxy.restore),
        }[fault]
        begin()
        time.sleep(seconds)
        end()
        back_at, outage = time.monotonic(), len(self.resumed_after)

        def probe():
            self.producer.dispatch("probe", outage, options={"queue": "probes"})
            time.sleep(0.04)
            return self.producer.notes(f"probe {outage}")

        [first_start] = min(until(probe))
        self.resumed_after.append((fault, round(first_start - back_at, 3)))
