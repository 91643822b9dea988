"""What a store should hold, kept in the plainest way. It says what may be claimed, not what will be."""

from collections import defaultdict
from dataclasses import dataclass

from jobd.core.lanes import Rules
from jobd.core.records import Counts


@dataclass
class Job:
    id: str
    queue: str
    lane: str
    rules: Rules
    key: str | None
    until_started: bool
    due_at: int
    state: str = "waiting"
    lease: str | None = None
    lease_until: int = 0
    lost: int = 0
    started: bool = False
    has_progress: bool = False
    parked: bool = False


class Model:
    def __init__(self, clock, queue_rules):
        self.clock, self.queue_rules = clock, queue_rules
        self.jobs = {}
        self.held_until = defaultdict(int)
        self.starts = defaultdict(list)

    def having(self, **fields):
        return [job for job in self.jobs.values() if fields.items() <= vars(job).items()]

    def twins(self, key):
        return [job for job in self.having(key=key) if key and job.state != "failed"]

    def holders(self, key):
        return [job.id for job in self.twins(key) if not (job.until_started and job.started)]

    def add(self, job):
        if not self.holders(job.key):
            job.parked = bool(self.twins(job.key))
            self.jobs[job.id] = job

    def is_due(self, job):
        return job.state == "waiting" and not job.parked and job.due_at <= self.clock.now

    def obstacle(self, job, slack=0.0):
        """Why the job may not start now. A rate may be cautious by `slack` of its window."""
        if not self.is_due(job):
            return "not due"
        due = filter(self.is_due, self.having(queue=job.queue, lane=job.lane))
        if job is not min(due, key=lambda other: (other.due_at, other.id)):
            return "out of order"
        if self.held_until[job.queue, job.lane] > self.clock.now:
            return "lane held"
        if any(twin.state == "running" for twin in self.twins(job.key)):
            return "twin running"
        for rules, scope in self._limits(job):
            if rules.max_running and len(self.having(state="running", **scope)) >= rules.max_running:
                return "max_running"
            if rules.rate:
                since = self.clock.now - rules.window * (1 + slack)
                if sum(at >= since for at in self.starts[*scope.values()]) >= rules.rate:
                    return "rate"
        return None

    def _limits(self, job):
        yield job.rules, {"queue": job.queue, "lane": job.lane}
        yield self.queue_rules.get(job.queue, Rules()), {"queue": job.queue}

    def start(self, job, lease, duration):
        job.state, job.started, job.lease, job.lease_until = "running", True, lease, self.clock.now + duration
        for _, scope in self._limits(job):
            self.starts[*scope.values()].append(self.clock.now)

    def move(self, job, move):
        job.has_progress |= move.progress is not None
        job.state, job.lease, job.started = "waiting", None, job.has_progress
        if move.reason:
            self._unpark_twins(job)
            job.state = "failed"
        elif move.delay is not None and job.lane and (move.hold_lane or job.rules.ordered):
            lane = job.queue, job.lane
            self.held_until[lane] = max(self.held_until[lane], self.clock.now + move.delay)
        elif move.delay is not None:
            job.due_at = self.clock.now + move.delay

    def delete(self, job):
        if job.state != "failed":
            self._unpark_twins(job)
        del self.jobs[job.id]

    def _unpark_twins(self, job):
        for twin in self.twins(job.key):
            twin.parked = False

    def recover(self, jobs):
        for job in jobs:
            job.state, job.lost = "waiting", job.lost + 1

    def revive(self, job):
        job.state, job.due_at, job.lost = "waiting", self.clock.now, 0
        job.started = job.has_progress = False

    def counts(self):
        counts = defaultdict(Counts)
        for job in self.jobs.values():
            own = counts[job.queue]
            kind = job.state if job.state != "waiting" else "ready" if self.is_due(job) else "delayed"
            setattr(own, kind, getattr(own, kind) + 1)
            if kind == "ready":
                own.oldest_age = max(own.oldest_age or 0, (self.clock.now - job.due_at) / 1000)
        return counts
