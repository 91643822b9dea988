"""Daemons on one store, under load, with a seeded series of faults."""

import contextlib
import itertools
import os
import random
import signal
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from jobd.ops.requests import Status
from tests.chaos.ledger import JOBS, audit, audit_witnesses
from tests.harness import App, is_alive, until
from tests.proxy import Proxy
from tests.servers import durable_server

PROCESS_FAULTS = ["kill_worker", "kill_daemon", "freeze_worker", "freeze_daemon"]
STORE_FAULTS = ["crash_server", "drop_replies", "stall", "refuse"]
SLOW_FAULTS = ["outlast_lease", "stuck_job", "slow_job", "terminate", "reload"]
"""These come last, so that a short plan leaves them out."""
TIMEOUT, RETRY_AFTER = 1.5, 2
BROKEN_LEASE = {"PYTHONPATH": str(Path(__file__).parent / "broken_lease")}


@dataclass
class Plan:
    store: str
    jobs: int = 1_000_000
    faults: int = 200
    seed: int = 1
    daemons: int = 3
    workers: int = 2
    longest_fault: float = 4.0
    """Seconds. By default some faults outlast the timeout, and some the lease."""
    break_lease: bool = False
    """Take the lease check out of the daemons, to see that the ledger notices."""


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
    kills_that_hit: int
    """Worker kills that ended a running job."""
    unfinished: list[int]
    held_up: list[int]
    cut_short: list[int]
    stale_outcomes: list[int]
    """These four list turns."""
    slowest_status: float
    latest_kill: float
    """Seconds past the supervisor timeout."""

    def breaches(self, resume_within=2.0):
        found = {
            "lost": self.lost + [f"witness {turn}" for turn in self.unfinished],
            "overlapping": self.overlapping,
            "outcome recorded without the lease": self.stale_outcomes,
            "waited behind a slow job": self.held_up,
            "status was delayed": self.slowest_status > 2,
            "a kill was delayed": self.latest_kill > 1,
            "cut short by a stop or reload": self.cut_short,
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
        self.slowest_status = self.latest_kill = 0
        self.terminated = []
        self.proxy = None
        self.env = BROKEN_LEASE if plan.break_lease else {}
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
        faults = list(itertools.islice(itertools.cycle(self.kinds + SLOW_FAULTS), plan.faults))
        self.chance.shuffle(faults)
        for daemon in [host.spawn(env=self.env) for host in self.hosts]:
            daemon.wait_running()
        under_load = 0
        for turn, fault in enumerate(faults):
            burst = range(plan.jobs * turn // plan.faults, plan.jobs * (turn + 1) // plan.faults)
            self.producer.dispatch_each("work", burst)
            time.sleep(self.chance.uniform(0, 0.02))
            under_load += bool(self.producer.count("ready", "running"))
            self._inflict(fault, turn, self.chance.uniform(0, plan.longest_fault))
        self.producer.wait_drained(60 + plan.jobs / 1000)
        daemons = [daemon for host in self.hosts for daemon in host.daemons]
        watched = ("store_unavailable", "jobs_recovered", "outcome_refused", "job_will_retry")
        return Report(
            dict(Counter(faults)),
            under_load,
            self.resumed_after,
            {name: sum(len(daemon.events(name)) for daemon in daemons) for name in watched},
            [
                code
                for daemon in daemons
                if (code := daemon.process.poll())
                not in (None, 0 if daemon in self.terminated else -signal.SIGKILL)
            ],
            round(time.monotonic() - began, 1),
            **audit(self.producer, plan.jobs),
            **audit_witnesses(self.producer, faults),
            slowest_status=round(self.slowest_status, 3),
            latest_kill=round(self.latest_kill, 3),
        )

    def _inflict(self, fault, turn, seconds):
        if fault in STORE_FAULTS:
            return self._interrupt_store(fault, seconds)
        app = self.producer
        calls = [("contested" if fault == "outlast_lease" else "witness", turn)]
        if fault == "slow_job":
            calls += [("probe", f"behind {turn}")] * 20
        app.client.dispatch_many(app.call(*call, options={"queue": "probes"}) for call in calls)
        worker, parent = app.wait_notes(f"start {turn}")[0]
        [host] = [host for host in self.hosts if host.daemons[-1].pid == parent]
        daemon = host.daemons[-1]
        with contextlib.suppress(ProcessLookupError):
            if fault == "kill_daemon":
                daemon.kill()
            elif fault == "kill_worker":
                os.kill(worker, signal.SIGKILL)
            elif fault.startswith("freeze"):
                pid = parent if fault == "freeze_daemon" else worker
                os.kill(pid, signal.SIGSTOP)
                app.open(f"gate-{turn}")
                time.sleep(seconds)
                os.kill(pid, signal.SIGCONT)
            elif fault == "stuck_job":
                self._time_kill(host, worker)
            elif fault == "slow_job":
                app.wait_notes(f"probe behind {turn}", 20)
            else:
                if fault == "outlast_lease":
                    app.wait_notes(f"start {turn}", 2)
                daemon.signal(
                    {"terminate": signal.SIGTERM, "reload": signal.SIGHUP}.get(fault, signal.SIGCONT)
                )
                time.sleep(TIMEOUT / 3)  # the daemon acts on it while the job is still running
        app.open(f"gate-{turn}")
        if fault in ("slow_job", "terminate", "reload"):
            app.wait_notes(f"end {turn}")  # before the next fault can hit it
        if fault == "terminate":
            self.terminated.append(daemon)
            daemon.wait()
        if fault in ("terminate", "kill_daemon"):
            host.spawn(env=self.env)

    def _time_kill(self, host, worker):
        """With the worker frozen and, where there is a server, the store stalled."""
        os.kill(worker, signal.SIGSTOP)
        due = time.monotonic() + TIMEOUT
        if self.proxy:
            self.proxy.stall()
        self._time_status(host)
        until(lambda: not is_alive(worker))
        self.latest_kill = max(self.latest_kill, time.monotonic() - due)
        if self.proxy:
            self.proxy.restore()

    def _time_status(self, host):
        asked = time.monotonic()
        host.ask(Status())
        self.slowest_status = max(self.slowest_status, time.monotonic() - asked)

    def _interrupt_store(self, fault, seconds):
        begin, end = {
            "crash_server": (self.server.stop, self.server.start),
            "drop_replies": (self.proxy.drop, self.proxy.restore),
            "stall": (self.proxy.stall, self.proxy.restore),
            "refuse": (self.proxy.refuse, self.proxy.restore),
        }[fault]
        # Only a long outage has room for a `status`, which waits a while for fresh counts.
        asked = self.hosts[len(self.resumed_after) % len(self.hosts)] if seconds > 1 else None
        if asked:
            asked.daemons[-1].wait_running()
        begin()
        ends_at = time.monotonic() + seconds
        if asked:
            self._time_status(asked)
        time.sleep(max(0, ends_at - time.monotonic()))
        end()
        back_at, outage = time.monotonic(), len(self.resumed_after)

        def probe():
            self.producer.dispatch("probe", outage, options={"queue": "probes"})
            time.sleep(0.04)
            return self.producer.notes(f"probe {outage}")

        [first_start] = min(until(probe))
        self.resumed_after.append((fault, round(first_start - back_at, 3)))
