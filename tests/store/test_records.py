from concurrent.futures import ThreadPoolExecutor

from jobd.core.records import Counts
from tests.store.verbs import LEASE_MS, claim, ids, move, push, push_failed, walk


def test_counts_tell_the_states_apart(store, clock):
    push_failed(store, 4)
    push(store, 4)
    push(store, 2, delay=60_000)
    claim(store, 3)
    clock.now += 1500
    assert store.counts() == {"default": Counts(ready=1, delayed=2, running=3, failed=4, oldest_age=1.5)}


def test_a_failed_job_stays_put(store, clock):
    failed, failed_at = push_failed(store), clock.now
    clock.now += 2 * LEASE_MS
    store.sweep()
    assert (store.recover("daemon"), claim(store)) == (0, [])
    [job] = store.get(failed)
    assert (job.state, job.reason, job.error, job.due_at) == ("failed", "exception", "boom", failed_at)


def test_failed_jobs_are_listed_newest_first_and_narrowed(store, clock):
    old = push_failed(store, 7)
    clock.now += 1
    mail = push_failed(store, queue="mail")
    clock.now += 1
    named = push_failed(store, name="rare")
    listed = ids(walk(store, "failed"))
    assert (listed[:2], sorted(listed[2:])) == (named + mail, old)
    assert ids(walk(store, "failed", queue="mail")) == mail
    assert ids(walk(store, "failed", job="rare")) == named
    assert ids(walk(store, "failed", since=clock.now - 1)) == named + mail


def test_live_jobs_are_listed_once_each(store):
    default, mail, named = push(store, 8), push(store, 4, queue="mail"), push(store, name="rare", delay=5)
    running = ids(claim(store, 1))
    assert sorted(ids(walk(store, "waiting"))) == default[1:] + mail + named
    assert ids(walk(store, "waiting", queue="mail")) == mail
    assert ids(walk(store, "waiting", job="rare")) == named
    assert ids(walk(store, "running")) == running


def test_a_walk_never_meets_a_job_that_has_failed_again(store, clock):
    failed, met = push_failed(store, 8), []
    for job in walk(store, "failed"):
        met += store.revive([job.id])
        clock.now += 1
        move(store, claim(store), reason="exception", error="again")
    assert sorted(met) == failed


def test_revive_gives_fresh_tries_and_keeps_the_history(store):
    push(store)
    claim(store)
    store.recover("daemon")
    [job] = claim(store)
    move(store, [job], reason="lost", error="gone", progress="spent", history="history")
    waiting = push(store, delay=1000)
    assert store.revive([job.id, *waiting, "absent"]) == [job.id]
    [again] = claim(store)
    assert (again.id, again.lost, again.progress, again.history) == (job.id, 0, None, "history")
    assert store.counts() == {"default": Counts(delayed=1, running=1)}


def test_two_operators_revive_each_job_once(store, connect):
    failed = push_failed(store, 50)
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda own: own.revive(failed), [connect(), connect()])
    assert sorted(first + second) == failed


def test_remove_touches_only_the_given_state(store):
    failed, (running, waiting) = push_failed(store), push(store, 2)
    claim(store, 1)
    everything = [*failed, running, waiting]
    assert store.remove(everything, "failed") == failed
    assert store.remove(everything, "waiting") == [waiting]
    assert store.counts() == {"default": Counts(running=1)}


def test_find_takes_a_plain_prefix(store):
    pushed = push(store, 3)
    assert store.find(pushed[1], 5) == [pushed[1]]
    assert len(store.find(pushed[0][:3], 2)) == 2
    assert store.find("%", 5) == store.find("*", 5) == []
