"""Workers that share a line: what to claim for them, and what became of each job."""

import math
import time
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from jobd.core.catalog import Catalog
from jobd.core.lookahead import SLOW
from jobd.core.records import Claimed, Finished, NewJob, progress_of
from jobd.core.retry import MAX_LOSSES, Setback
from jobd.core.units import show_seconds
from jobd.daemon.appetite import Appetite
from jobd.daemon.crew import Crew
from jobd.daemon.ledger import Ledger
from jobd.daemon.services import Services
from jobd.daemon.worker import Worker
from jobd.ops.orders import Orders
from jobd.worker.wire import BootFailed, Hello, Holding, News, Plan, Report, Staying

_SECONDS = itemgetter(1)


class Pool:
    def __init__(self, services: Services, plan: Plan, size: int) -> None:
        self._services = services
        self._recorder = services.recorder
        self.plan = plan
        self.supervisor = plan.supervisor
        self.ledger = Ledger(services.recorder, plan.queues)
        self.crew = Crew(services.log, services.worker_exits, plan.supervisor.name, size, self._spawn)
        self.appetite = Appetite(plan, self.crew, self.ledger)
        self.catalog: Catalog = {}
        self.templates: dict[str, NewJob] = {}
        self.closed = False
        self.isolate: Callable[[list[Claimed], float], None] | None = None
        """Where jobs go that must run alone, if this pool's workers run several at a time."""
        self._orders = Orders()
        self._deadline = math.inf

    def _spawn(self) -> Worker:
        services, ledger = self._services, self.ledger
        shared = {"line": ledger.line.theirs, "spool": ledger.spool.descriptor, "lock": services.lock}
        return Worker(self, services.loop, services.log, self.plan, shared)

    def run_time(self, now: float) -> float:
        """Jobs that haven't ended count too, or a pool of long ones would look quick."""
        starts = [at for worker in self.crew.workers for at in self.ledger.running_on(worker).values() if at]
        return max(self.appetite.pace.mean, now - sum(starts) / len(starts) if starts else 0)

    def work_ahead(self) -> float:
        places = len(self.crew.workers) * self.supervisor.concurrency
        return self.appetite.pace.work_ahead(len(self.ledger.jobs), places)

    def accept(self, jobs: list[Claimed], asked_at: float) -> None:
        if not (jobs := self.ledger.without_overtakers(jobs)):
            return
        if len(self.plan.queues) > 1:
            jobs.sort(key=self.ledger.rank)
        appetite, seen_before = self.appetite, [job for job in jobs if job.lost or job.progress]
        appetite.met_recovered = any(job.lost for job in seen_before)
        if appetite.met_recovered or self._orders.cancelled or self._orders.cancelled_batches:
            jobs = [job for job in jobs if not self._ends_unstarted(job)]
        if appetite.met_recovered or self.closed:
            idle = 0 if self.closed else max(0, appetite.idle())
            for job in jobs[idle:]:
                self._recorder.hand_back(job)
            jobs = jobs[:idle]
        if self.isolate and (suspects := [job for job in jobs if job.progress and progress_of(job).suspect]):
            self.isolate(suspects, asked_at)
            jobs = [job for job in jobs if job not in suspects]
        if jobs:
            now = time.monotonic()
            self.ledger.send(jobs, asked_at, now)
            self._deadline = min(self._deadline, now + self.supervisor.timeout)

    def _ends_unstarted(self, job: Claimed) -> bool:
        if self._orders.forbid(job.id):
            self._recorder.cancelled(job)
        elif job.lost >= MAX_LOSSES:
            setback = Setback("lost", f"{job.lost} daemons died or went silent while they held it")
            self._recorder.setback(job, setback, self.catalog, self.supervisor)
        else:
            return False
        return True

    def obey(self, orders: Orders) -> None:
        if orders == self._orders:
            return
        self._orders = orders
        if not self.closed:
            self.ledger.take_back()
        for worker in self.crew.workers:
            if any(self.ledger.jobs[send].id in orders.cancelled for send in self.ledger.running_on(worker)):
                worker.kill("cancel")

    def tick(self, now: float) -> float:
        """Returns when it next has something to do."""
        ledger = self.ledger
        if ledger.line.overflow:
            ledger.line.flush()
        if now >= ledger.look_at:
            self._look_for_slow_jobs(now)
        if now >= self._deadline:
            self._enforce_timeout(now)
        if self.crew.boot_failure and self.crew.is_up():  # it has shrunk, and no longer needs that worker
            self.crew.boot_failure = None
        self.crew.end_hung_boots(now)
        return min(ledger.next_look(now), self._deadline)

    def _look_for_slow_jobs(self, now: float) -> None:
        """One holds up the jobs behind it on the line, and its worker's report of those before it."""
        were_waiting = self.ledger.is_stale(now) and self.ledger.take_back(now)
        for worker in self.crew.workers:
            worker.read_tally()
        if were_waiting:
            self.appetite.pace.mean = max(self.appetite.pace.mean, SLOW)

    def shed(self, now: float, place_is_wanted: bool) -> None:
        """Retire an idle worker, if there is one too many. A busy one drains only for another pool's sake."""
        if self.closed or self.crew.staff() - self.ledger.retirements <= self.crew.size:
            return
        if place_is_wanted or self.supervisor.concurrency == 1:
            self.ledger.retire_one(now, even_if_busy=True)
        elif not all(map(self.ledger.running_on, self.crew.available())):
            self.ledger.retire_one(now, even_if_busy=False)

    def _enforce_timeout(self, now: float) -> None:
        timeout = self.supervisor.timeout
        self._deadline = now + timeout if self.ledger.jobs else math.inf
        for worker in self.crew.workers:
            worker.read_reports()
            # One that is frozen between taking a job and starting it counts from when the job had to start.
            starts = [at for send, at in worker.slots(or_start_by=True).items() if send in self.ledger.jobs]
            deadline = min(starts, default=math.inf) + timeout
            if now < deadline:
                self._deadline = min(self._deadline, deadline)
            elif not worker.killed_for:
                worker.kill("timeout")

    def describe_workers(self) -> list[dict[str, Any]]:
        now, jobs = time.monotonic(), self.ledger.jobs
        return [
            {
                "pid": worker.pid,
                "supervisor": self.supervisor.name,
                "queues": self.plan.queues,
                "release": self.plan.settings.release.directory,
                "state": "booting"
                if worker.catalog is None
                else "ready"
                if not worker.leaving
                else "leaving",
                "jobs": [
                    {"id": jobs[send].id, "job": jobs[send].name, "seconds": round(now - (started or now), 3)}
                    for send, started in self.ledger.running_on(worker).items()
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
        finished: list[Finished] = []
        others: list[float] = []
        catalog = worker.catalog or {}
        for report in reports:
            if report.tally:
                finished += self.ledger.settle_tally(report.tally)
            elif report.news is not None:
                self._on_news(worker, report.news)
                catalog = worker.catalog or {}
                if report.send:
                    worker.last_reports[report.send] = report
            elif (job := self.ledger.settle(report.send)) is None:
                continue
            elif report.setback is None:
                finished.append((job, report.seconds))
                if report.result is not None:
                    self._recorder.keep(job, report.result, catalog)
            else:
                others.append(report.seconds)
                if report.setback.hold_lane and not self.closed:
                    self.ledger.take_back(time.monotonic())  # more of its lane may be waiting ready
                self._recorder.setback(
                    job, report.setback, catalog, self.supervisor, report.seconds, worker.pid
                )
        if finished:
            self._recorder.succeeded(finished, worker.pid, catalog)
        if total := sum(map(_SECONDS, finished), sum(others)):
            self.appetite.pace.note(total, len(finished) + len(others))

    def _on_news(self, worker: Worker, news: News) -> None:
        if isinstance(news, Hello):
            self.catalog = worker.catalog = news.catalog
            self.templates = news.templates
            self.crew.on_boot(worker)
        elif isinstance(news, BootFailed):
            worker.boot_failure = news
        elif isinstance(news, Holding):
            worker.holding = news.holding
        elif isinstance(news, Staying):
            self.ledger.retirements -= 1
        elif not worker.leaving:
            worker.leaving = news.cause
            self.ledger.retirements -= news.cause == "retired"

    def on_exit(self, worker: Worker) -> None:
        now, timeout = time.monotonic(), self.supervisor.timeout
        taken = self.ledger.running_on(worker)
        overdue = {send for send, started in taken.items() if started and now >= started + timeout}
        if overdue:
            worker.killed_for = "timeout"  # perhaps by its own timer
        if min(worker.slots()) < 0 and worker.leaving != "retired":  # it died with the request in hand
            self.ledger.retirements -= 1
        shared = sum(map(bool, taken.values())) > 1
        for send, started in taken.items():
            job = self.ledger.settle(send)
            assert job is not None
            if job.id in self._orders.cancelled:
                self._recorder.cancelled(job)
                continue
            seconds = now - started
            if (last := worker.last_reports.get(send)) and last.setback:
                setback, seconds = last.setback, last.seconds
            elif send in overdue:
                setback = Setback("timeout", f"killed at the supervisor timeout of {show_seconds(timeout)}")
            elif worker.killed_for or not started:
                setback = Setback("stopped", "its worker was stopped") if started else Setback("unstarted")
            else:
                setback = Setback(
                    "shared_crash" if shared else "crash", f"its worker {worker.describe_exit()}"
                )
            self._recorder.setback(job, setback, worker.catalog or {}, self.supervisor, seconds, worker.pid)
        self.crew.on_exit(worker, had_jobs=bool(taken))
