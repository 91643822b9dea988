"""Workers that share a line: what to claim for them, and what became of each job."""

import math
import time
from typing import Any

from msgspec import Struct

from jobd.core.catalog import Catalog
from jobd.core.leases import START_ALLOWANCE_MS
from jobd.core.lookahead import SLOW, lookahead, updated_run_time
from jobd.core.records import Claimed
from jobd.core.retry import MAX_LOSSES, Setback
from jobd.core.units import show_seconds, to_ms
from jobd.daemon.crew import Crew
from jobd.daemon.ledger import Ledger
from jobd.daemon.log import Log
from jobd.daemon.loop import Loop
from jobd.daemon.outcomes import Recorder
from jobd.daemon.worker import Worker
from jobd.store.contract import CLAIM_BYTES
from jobd.worker.wire import KILL_GRACE, TIMER_SLACK, BootFailed, Hello, Leaving, Plan, Report

# The worker's own kill timer is a little late, and even so the run must be over before its lease is.
_TIME_TO_START = START_ALLOWANCE_MS / 1000 - KILL_GRACE - 10 * TIMER_SLACK


class Services(Struct):
    """What all pools share."""

    loop: Loop
    log: Log
    recorder: Recorder
    lock: int
    daemon_id: str


class Pool:
    def __init__(self, services: Services, plan: Plan, size: int) -> None:
        self._services = services
        self._recorder = services.recorder
        self.plan = plan
        self.supervisor = plan.supervisor
        self.lease_ms = {
            queue: to_ms(plan.settings.queues[queue].retry_after) + START_ALLOWANCE_MS
            for queue in plan.queues
        }
        self.ledger = Ledger(services.recorder)
        self.crew = Crew(services.log, plan.supervisor.name, size, self._spawn)
        self.catalog: Catalog = {}
        self.closed = False
        self.claim_at = 0.0
        """When its queues may next have a job ready."""
        self.run_time = SLOW
        self._careful = False
        self._deadline = math.inf

    def _spawn(self) -> Worker:
        services, ledger = self._services, self.ledger
        shared = {
            "line": ledger.line.theirs,
            "spool": ledger.spool.descriptor,
            "lock": services.lock,
        }
        return Worker(self, services.loop, services.log, self.plan, shared)

    def room(self) -> tuple[int, int]:
        """How many more jobs it can take, and how many of those would start at once."""
        workers = 0 if self.closed else len(self.crew.available())
        places = workers * self.supervisor.concurrency
        free = places - len(self.ledger.jobs)
        if not self._careful and self.ledger.spool.size < CLAIM_BYTES:
            return max(0, free + lookahead(places, workers, self.run_time)), max(0, free)
        return max(0, free), max(0, free)

    def has_work_for(self, seconds: float) -> bool:
        """Whether jobs are so quick, and so many wait ready, that the workers won't need us for so long."""
        places = len(self.crew.workers) * self.supervisor.concurrency
        return self.run_time < seconds and len(self.ledger.jobs) > 32 * places

    def accept(self, jobs: list[Claimed], asked_at: float) -> None:
        if not jobs:
            return
        if len(self.lease_ms) > 1:
            ranks = {queue: rank for rank, queue in enumerate(self.lease_ms)}
            jobs.sort(key=lambda job: ranks[job.queue])
        self._careful = any(job.lost for job in jobs)
        if self._careful:
            jobs = [job for job in jobs if not self._gave_up_on(job)]
        if self._careful or self.closed:
            # A recovered job isn't kept waiting ready, or the next lost daemon would count against it too.
            _, idle = self.room()
            for job in jobs[idle:]:
                self._recorder.hand_back(job)
            jobs = jobs[:idle]
        if jobs:
            now = time.monotonic()
            self.ledger.send(jobs, asked_at + _TIME_TO_START, now)
            self._deadline = min(self._deadline, now + self.supervisor.timeout)

    def _gave_up_on(self, job: Claimed) -> bool:
        if job.lost >= MAX_LOSSES:
            setback = Setback("lost", f"{job.lost} daemons died or went silent while they held it")
            self._recorder.setback(job, setback, self.catalog, self.supervisor)
        return job.lost >= MAX_LOSSES

    def hear_of(self, queues: set[str]) -> None:
        """New jobs may be waiting in these queues."""
        if not queues.isdisjoint(self.lease_ms):
            self.claim_at = 0

    def tick(self, now: float) -> float:
        """Returns when it next has something to do."""
        ledger = self.ledger
        if ledger.line.overflow:
            ledger.line.flush()
        if ledger.is_stale(now):
            ledger.take_back()
            self.run_time = max(self.run_time, SLOW)
        if now >= self._deadline:
            self._enforce_timeout(now)
        return min(ledger.next_look(now), self._deadline, self.crew.fill(now))

    def _enforce_timeout(self, now: float) -> None:
        timeout = self.supervisor.timeout
        self._deadline = now + timeout if self.ledger.jobs else math.inf
        for worker in self.crew.workers:
            worker.read_reports()
            for started in self.running_on(worker).values():
                if started and now < started + timeout:
                    self._deadline = min(self._deadline, started + timeout)
                elif started and not worker.killed_for:
                    worker.kill("timeout")
            if not worker.killed_for and any(
                send in self.ledger.jobs and now > start_by + timeout for send, start_by in worker.unstarted()
            ):
                worker.kill("timeout")  # frozen between taking a job and starting it

    def running_on(self, worker: Worker) -> dict[int, float]:
        """Send numbers, each with when its job started, or 0 if it hasn't."""
        return {send: started for send, started in worker.slots().items() if send in self.ledger.jobs}

    def describe_workers(self) -> list[dict[str, Any]]:
        now, jobs = time.monotonic(), self.ledger.jobs
        return [
            {
                "pid": worker.pid,
                "supervisor": self.supervisor.name,
                "queues": self.plan.queues,
                "release": self.plan.settings.release.directory,
                "state": "booting" if worker.catalog is None else "ready" if worker.available else "leaving",
                "jobs": [
                    {"id": jobs[send].id, "job": jobs[send].name, "seconds": round(now - (started or now), 3)}
                    for send, started in self.running_on(worker).items()
                ],
            }
            for worker in self.crew.workers
        ]

    def close(self) -> None:
        """Start nothing more. Workers finish what they are running, and exit."""
        if self.closed:
            return
        self.closed = True
        self.crew.size = 0
        self.ledger.take_back()
        self.ledger.line.hang_up()
        for worker in self.crew.workers:
            worker.leaving = worker.leaving or "stop"
            if worker.catalog is None:
                worker.kill("stop")

    def on_reports(self, worker: Worker, reports: list[Report]) -> None:
        ledger = self.ledger
        settle = ledger.settle if ledger.spool.held else ledger.jobs.pop
        finished = []
        total = 0.0
        for report in reports:
            if report.news is not None:
                self._on_news(worker, report.news)
                if report.send:
                    worker.last_report = report
                continue
            job = settle(report.send)
            total += report.seconds
            if job is None:
                continue
            if report.setback is None:
                finished.append((job, report.seconds))
            else:
                catalog = worker.catalog or {}
                self._recorder.setback(
                    job, report.setback, catalog, self.supervisor, report.seconds, worker.pid
                )
        if finished:
            self._recorder.succeeded(finished, worker.pid)
        if total:
            self.run_time = updated_run_time(self.run_time, total, len(reports))

    def _on_news(self, worker: Worker, news: Hello | BootFailed | Leaving) -> None:
        if isinstance(news, Hello):
            self.catalog = worker.catalog = news.catalog
            self.crew.on_boot(worker)
        elif isinstance(news, BootFailed):
            worker.boot_failure = news
        else:
            worker.leaving = news.cause

    def on_exit(self, worker: Worker) -> None:
        now, timeout = time.monotonic(), self.supervisor.timeout
        taken = self.running_on(worker)
        overdue = {send for send, started in taken.items() if started and now >= started + timeout}
        if overdue:
            worker.killed_for = "timeout"  # perhaps by its own timer
        for send, started in taken.items():
            job = self.ledger.settle(send)
            assert job is not None
            seconds = now - started
            if (last := worker.last_report) and last.send == send and last.setback:
                setback, seconds = last.setback, last.seconds
            elif send in overdue:
                setback = Setback("timeout", f"killed at the supervisor timeout of {show_seconds(timeout)}")
            elif worker.killed_for or not started:
                setback = Setback("stopped", "its worker was stopped") if started else Setback("unstarted")
            else:
                setback = Setback("crash", f"its worker {worker.describe_exit()}")
            self._recorder.setback(job, setback, worker.catalog or {}, self.supervisor, seconds, worker.pid)
        self.crew.on_exit(worker, had_jobs=bool(taken))
