"""Short forms of the store's verbs."""

from jobd.core.ids import new_id
from jobd.core.lanes import lane_id
from jobd.core.leases import ItemLease
from jobd.core.records import Move, NewJob, to_json
from jobd.store import rounds
from jobd.store.contract import Change, Claim, Selection

LEASE_MS = 30_000


class Clock:
    now = 1_800_000_000_000

    def __call__(self):
        return self.now


def new_job(queue="default", name="job", body="{}", **when):
    return NewJob(new_id(), queue, name, body, **when)


def push(store, count=1, **fields):
    jobs = [new_job(**fields) for _ in range(count)]
    store.push(jobs, {})
    return ids(jobs)


def claim_of(limit=100, queues=("default",), holder="daemon", idle=None):
    lease = ItemLease.new(queues[0], f"{holder}.{new_id()}")
    return Claim(lease, dict.fromkeys(queues, LEASE_MS), limit, limit if idle is None else idle)


def claim(store, *args, **kwargs):
    return store.exchange(Change(), [claim_of(*args, **kwargs)]).claimed[0]


def in_lane(name, rules=None, template="{tenant}"):
    """The fields that put a new job in a lane."""
    return {"lane": lane_id(name, template), "rules": rules and to_json(rules)}


def fetch_round(store, *args, limits=None, holder="daemon", **kwargs):
    claims = [claim_of(*args, holder=holder, **kwargs)]
    return rounds.fetch(store, holder, Change(), claims, limits or rounds.Limits())


def fetch(store, *args, **kwargs):
    return fetch_round(store, *args, **kwargs).claimed[0]


def finish(store, done, **more):
    store.exchange(Change(done=leases(done), **more))


def move(store, jobs, **fields):
    store.exchange(Change(moves=[Move(job.id, job.lease, **fields) for job in jobs]))


def push_failed(store, count=1, queue="default", **fields):
    push(store, count, queue=queue, **fields)
    jobs = claim(store, count, [queue])
    move(store, jobs, reason="exception", error="boom", progress='{"attempts":3}', history="[]")
    return ids(jobs)


def walk(store, state, limit=3, **selection):
    cursor = None
    while True:
        page = store.page(state, Selection(**selection), cursor, limit)
        assert len(page.jobs) <= limit
        yield from page.jobs
        if (cursor := page.cursor) is None:
            return


def ids(jobs):
    return [job.id for job in jobs]


def leases(jobs):
    return {job.id: job.lease for job in jobs}
