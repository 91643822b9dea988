from concurrent.futures import ThreadPoolExecutor

import pytest

from jobd.core.records import Counts, Move
from jobd.store.contract import CLAIM_BYTES, Cell, Change, Conflict
from tests.store.verbs import LEASE_MS, claim, claim_of, finish, ids, leases, move, new_job, push


def test_jobs_are_claimed_in_the_order_that_they_fell_due(store, clock):
    late = push(store, delay=10)
    prompt = push(store, 5)
    overdue = push(store, at=clock.now - 10)
    clock.now += 10
    assert ids(claim(store, 3)) + ids(claim(store)) == overdue + prompt + late


def test_a_delayed_job_is_never_early(store, clock):
    pushed = push(store, delay=500) + push(store, at=clock.now + 500)
    clock.now += 499
    answer = store.exchange(Change(), [claim_of(queues=["default", "empty"])])
    assert (answer.claimed, answer.next_due) == ([[]], {"default": clock.now + 1})
    assert answer.now == store.now() == clock.now
    clock.now += 1
    assert ids(claim(store)) == pushed


def test_queues_are_served_in_strict_order(store, clock):
    low = push(store, 3, queue="a-low")
    push(store, queue="unserved")
    clock.now += 1
    high = push(store, 2, queue="z-high")
    assert set(ids(claim(store, 3, ["z-high", "a-low"]))) == {*high, low[0]}
    assert ids(claim(store, 9, ["z-high", "a-low"])) == low[1:]


def test_claims_in_one_exchange_share_no_job(store):
    pushed = push(store, 3)
    first, second = store.exchange(Change(), [claim_of(2), claim_of(2)]).claimed
    assert (ids(first), ids(second)) == (pushed[:2], pushed[2:])


def test_racing_daemons_share_no_job(store, connect):
    def drain(own):
        return [job.id for jobs in iter(lambda: claim(own, 7), []) for job in jobs]

    pushed = push(store, 300)
    with ThreadPoolExecutor(4) as threads:
        shares = list(threads.map(drain, [connect() for _ in range(4)]))
    assert sorted(job_id for share in shares for job_id in share) == pushed


def test_look_ahead_is_bounded_in_bytes_but_idle_workers_are_fed(store):
    push(store, 12, body="x" * (CLAIM_BYTES // 4))
    assert 1 <= len(claim(store, 12, idle=1)) <= 4
    assert len(claim(store, 12, idle=6)) == 6


def test_a_job_handed_back_keeps_its_place_and_its_record(store, clock):
    pushed = push(store)
    move(store, claim(store), delay=0, progress="progress", history="history")
    clock.now += 5
    pushed += push(store)
    move(store, claim(store, 1))
    jobs = claim(store)
    assert ids(jobs) == pushed
    assert (jobs[0].progress, jobs[0].history, jobs[0].lost) == ("progress", "history", 0)


def test_a_backoff_counts_from_the_outcome(store, clock):
    pushed = push(store)
    jobs = claim(store)
    clock.now += 1000
    move(store, jobs, delay=200)
    clock.now += 199
    assert claim(store) == []
    clock.now += 1
    assert ids(claim(store)) == pushed


def test_an_exchange_can_claim_its_own_follow_up(store):
    push(store)
    follow_up = new_job()
    answer = store.exchange(Change(done=leases(claim(store)), jobs=[follow_up]), [claim_of()])
    assert ids(answer.claimed[0]) == [follow_up.id]
    finish(store, answer.claimed[0])
    assert store.counts() == {}


def test_each_queue_has_its_own_lease_length(store, clock):
    short, long = push(store, queue="short"), push(store, queue="long")
    wanted = claim_of()
    wanted.queues = {"short": 1000, "long": 2000}
    store.exchange(Change(), [wanted])
    for step, expected in ((999, []), (1, short), (999, []), (1, long)):
        clock.now += step
        store.sweep()
        assert [(job.id, job.lost) for job in claim(store, queues=["short", "long"])] == [
            (job_id, 1) for job_id in expected
        ]


def test_a_late_outcome_is_welcome_until_the_lease_is_replaced(store, clock):
    push(store, 2)
    replaced, late = claim(store)
    clock.now += LEASE_MS
    store.sweep()
    successor = claim(store, 1)
    assert store.held(leases([replaced, late])) == {late.id}
    with pytest.raises(Conflict):
        finish(store, [replaced])
    with pytest.raises(Conflict):
        move(store, [replaced], reason="exception", error="stale")
    finish(store, [late, *successor])
    assert store.counts() == {}


def test_a_refused_change_applies_nothing(store):
    push(store, 3)
    good, other = claim(store, 2)
    before = store.counts()
    change = Change(leases([good]), [Move(other.id, "stale")], [new_job()], [Cell("note", "text")])
    with pytest.raises(Conflict):
        store.exchange(change, [claim_of()])
    assert (store.counts(), store.cells("")) == (before, {})


def test_a_change_sent_twice_counts_once(store):
    push(store)
    [job] = claim(store)
    change = Change(moves=[Move(job.id, job.lease, reason="crash", error="died")], jobs=[new_job()])
    store.exchange(change)
    finish(store, claim(store))
    with pytest.raises(Conflict):
        store.exchange(change)
    assert store.counts() == {"default": Counts(failed=1)}


@pytest.mark.parametrize("lost", [True, False])
def test_recovery_takes_one_daemons_jobs_back_to_their_places(store, clock, lost):
    pushed = push(store, 2)
    claim(store, 1, holder="a_")
    claim(store, 1, holder="ab")
    clock.now += 5
    [newer] = push(store)
    assert [store.recover("a_.", lost), store.recover("a_.", lost)] == [1, 0]
    assert [(job.id, job.lost) for job in claim(store)] == [(pushed[0], lost), (newer, 0)]
