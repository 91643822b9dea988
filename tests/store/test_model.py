"""Any sequence of verbs leaves a store as it leaves the model."""

import itertools

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine

from jobd.core.lanes import Rules
from jobd.core.records import Move
from jobd.store.contract import Change, Conflict
from jobd.store.rounds import Limits
from tests.store.model import Job, Model
from tests.store.verbs import LEASE_MS, fetch_round, finish, ids, in_lane, leases, new_job

WINDOW = 1000
QUEUES = ["limited", "default"]
LIMITS = Limits({"limited": Rules(max_running=3, window=WINDOW, rate=4)})
LANES = {
    "": None,
    "free": None,
    "pair": Rules(max_running=2),
    "ordered": Rules(max_running=1, ordered=True),
    "rated": Rules(window=WINDOW, rate=2),
}
OUTCOMES = {
    "done": None,
    "retry": {"delay": 300, "progress": "{}"},
    "release": {"delay": 0, "progress": "{}"},
    "release lane": {"delay": 700, "progress": "{}", "hold_lane": True},
    "hand back": {},
    "fail": {"reason": "exception", "error": "boom", "progress": "{}"},
}

holders = st.sampled_from(["a", "b", "c"])
picks = st.integers(0, 20)
batches = st.lists(
    st.tuples(
        st.sampled_from(["default", *QUEUES]),
        st.sampled_from(list(LANES)),
        st.sampled_from([(None, False), (None, False), ("k", False), ("s", True), ("k", True)]),
        st.sampled_from([0, 0, 400]),
        st.integers(1, 3),
    ),
    min_size=1,
    max_size=4,
)


class StoreMachine(RuleBasedStateMachine):
    def __init__(self, store, clock):
        super().__init__()
        store.migrate()
        self.store, self.clock, self.model = store, clock, Model(clock, LIMITS.queues)
        self.pushed = []
        self.unanswered = []
        """Claimed jobs with no outcome yet, including those whose leases have been replaced."""

    @initialize(batch=batches)
    def begin(self, batch):
        self.push(batch)
        self.fetch("a", 4, 4)

    @rule(batch=batches)
    def push(self, batch):
        jobs = []
        for queue, lane, (key, until_started), delay, count in batch:
            rules, place = LANES[lane] or Rules(), in_lane(lane, LANES[lane]) if lane else {}
            for _ in range(count):
                job = new_job(queue, delay=delay, unique_key=key, until_started=until_started, **place)
                jobs.append(job)
                self.model.add(
                    Job(job.id, queue, job.lane, rules, key, until_started, self.clock.now + delay)
                )
        self.pushed += ids(jobs)
        answer = self.store.push(jobs, {})
        assert answer.keys() == {job.unique_key for job in jobs} - {None}
        assert all(holder in self.model.holders(key) for key, holder in answer.items())

    @rule(holder=holders, limit=st.integers(1, 6), idle=st.integers(0, 6))
    def fetch(self, holder, limit, idle):
        self._fetch(holder, limit, min(idle, limit))

    def _fetch(self, holder, limit, idle):
        """Returns whether a daemon would ask again at once."""
        fetched = fetch_round(self.store, limit, QUEUES, idle=idle, holder=holder, limits=LIMITS)
        assert len(fetched.claimed[0]) <= limit
        for claimed in fetched.claimed[0]:
            job = self.model.jobs[claimed.id]
            assert (self.model.obstacle(job), claimed.lost) == (None, job.lost)
            assert claimed.tied or (job.rules == Rules() and not job.key)
            self.model.start(job, claimed.lease, LEASE_MS)
            self.unanswered.append(claimed)
        return any(due <= self.clock.now for due in fetched.next_due.values())

    @rule(holder=holders)
    def fetch_all(self, holder):
        assert not all(self._fetch(holder, 8, 8) for _ in range(50)), "the daemon would spin"
        assert [job for job in self.model.jobs.values() if not self.model.obstacle(job, slack=0.05)] == []

    @precondition(lambda self: self.unanswered)
    @rule(outcomes=st.lists(st.tuples(picks, st.sampled_from(list(OUTCOMES))), min_size=1, max_size=3))
    def answer(self, outcomes):
        for pick, outcome in outcomes[: len(self.unanswered)]:
            self._answer(self.unanswered.pop(pick % len(self.unanswered)), OUTCOMES[outcome])

    def _answer(self, claimed, fields):
        if fields is None:
            change = Change(done=leases([claimed]), untied=not claimed.tied)
        else:
            change = Change(moves=[Move(claimed.id, claimed.lease, **fields)])
        if not self.model.having(id=claimed.id, lease=claimed.lease):
            with pytest.raises(Conflict):
                self.store.exchange(change)
            return
        self.store.exchange(change)
        job = self.model.jobs[claimed.id]
        if fields is None:
            self.model.delete(job)
        else:
            self.model.move(job, change.moves[0])

    @rule(holder=holders)
    def recover(self, holder):
        jobs = [job for job in self.model.having(state="running") if job.lease.startswith(f"{holder}.")]
        assert self.store.recover(f"{holder}.") == len(jobs)
        self.model.recover(jobs)

    @rule(
        step=st.sampled_from([1, 10, 300, 400, WINDOW - 1, WINDOW, WINDOW + 1, LEASE_MS]), sweep=st.booleans()
    )
    def wait(self, step, sweep):
        self.clock.now += step
        if sweep:
            self.store.sweep()
            running = self.model.having(state="running")
            self.model.recover([job for job in running if job.lease_until <= self.clock.now])

    @precondition(lambda self: self.model.having(state="failed"))
    @rule()
    def revive(self):
        failed = self.model.having(state="failed")
        revived = self.store.revive(ids(failed))
        for job in (self.model.jobs[job_id] for job_id in revived):
            assert (job.state, self.model.twins(job.key)) == ("failed", [])
            self.model.revive(job)
        assert all(self.model.twins(job.key) for job in failed if job.id not in revived)

    @precondition(lambda self: self.model.jobs)
    @rule(pick=picks, state=st.sampled_from(["waiting", "failed"]))
    def remove(self, pick, state):
        job = list(self.model.jobs.values())[pick % len(self.model.jobs)]
        assert self.store.remove([job.id], state) == [job.id] * (job.state == state)
        if job.state == state:
            self.model.delete(job)

    @invariant()
    def holds_the_same_jobs(self):
        stored = sorted((job.id, job.state, job.lane) for job in self.store.get(self.pushed))
        assert stored == sorted((job.id, job.state, job.lane) for job in self.model.jobs.values())
        assert self.store.counts() == self.model.counts()

    def teardown(self):
        """Whatever came before, everything drains and leaves nothing."""
        self.store.remove(ids(self.model.having(state="failed")), "failed")
        for job in self.model.having(state="failed"):
            self.model.delete(job)
        for _ in range(len(self.model.jobs) + 1):
            self.wait(2 * WINDOW, sweep=True)
            self.fetch_all("a")
            running = self.model.having(state="running")
            finish(self.store, running)
            for job in running:
                self.model.delete(job)
            if not self.model.jobs:
                break
        self.wait(2 * WINDOW, sweep=True)
        assert (self.model.jobs, self.store.counts()) == ({}, {})
        assert [self.store.lanes(queue, "", 10) for queue in QUEUES] == [[], []]
        assert fetch_round(self.store, 1, QUEUES).next_due == {}
        fresh = [new_job(unique_key=key) for key in ("k", "s")]
        assert self.store.push(fresh, {}) == {job.unique_key: job.id for job in fresh}
        assert self.store.counts()["default"].ready == 2
        self.store.close()


def test_a_store_behaves_as_the_model(connect, clock):
    numbers = itertools.count()
    run_machine(
        lambda: StoreMachine(connect(f"-{next(numbers)}"), clock),
        settings=settings(
            derandomize=True,
            database=None,
            deadline=None,
            max_examples=30,
            stateful_step_count=40,
            suppress_health_check=list(HealthCheck),
        ),
    )
