from concurrent.futures import ThreadPoolExecutor

import pytest

from jobd import ConfigError, QueueFull
from jobd.core.records import Counts
from jobd.core.settings import QueueLimits
from jobd.store.contract import Cell
from tests.store.verbs import claim, fetch, finish, ids, in_lane, move, new_job, push, push_failed

ROOM_FOR_TWO = {"default": QueueLimits(2)}


def test_only_migrate_creates_a_store(connect):
    store = connect()
    for verb in (store.counts, lambda: push(store), lambda: claim(store)):
        with pytest.raises(ConfigError, match="jobd migrate") as caught:
            verb()
        assert store.label in str(caught.value)
    store.migrate()
    pushed = push(store)
    store.migrate()
    store.close()
    assert ids(claim(store)) == pushed


def test_a_name_covers_everything(store, connect):
    neighbour = connect("-other")
    with pytest.raises(ConfigError):
        neighbour.counts()
    neighbour.migrate()
    push(store, 2)
    claim(store, 1)
    store.write(Cell("note", "mine"))
    assert (neighbour.counts(), neighbour.cells(""), neighbour.find("0", 5)) == ({}, {}, [])
    assert (claim(neighbour), neighbour.recover("daemon")) == ([], 0)


@pytest.mark.parametrize(
    "body",
    ['{"args": [1.0, 1e400]}', "", "not json '; --", '{"args":["\\u0000 é 😀 \\\\"]}', "007", "x" * 2**20],
    ids=["spacing", "empty", "garbage", "escapes", "digits", "large"],
)
def test_a_job_comes_back_byte_for_byte(store, body):
    [job_id] = push(store, name='it\'s "é" %s', queue="1.5", body=body)
    [job] = claim(store, queues=["1.5"])
    assert (job.id, job.queue, job.name, job.body) == (job_id, "1.5", 'it\'s "é" %s', body.encode())
    [stored] = store.get([job_id, "absent"])
    assert (stored.state, stored.body, stored.size) == ("running", job.body, len(job.body))
    push(store, 2, body=body)  # several at once, and those in lanes, go in by other statements
    push(store, body=body, **in_lane("any"))
    assert [job.body for job in fetch(store)] == [body.encode()] * 3


def test_a_push_sent_twice_stores_once_even_at_the_limit(store):
    jobs = [new_job(), new_job()]
    store.push(jobs, ROOM_FOR_TWO)
    claim(store, 1)
    store.push(jobs, ROOM_FOR_TWO)
    assert store.counts() == {"default": Counts(ready=1, running=1, oldest_age=0)}


def test_a_push_past_the_limit_stores_nothing(store):
    push(store, delay=1000)
    with pytest.raises(QueueFull, match="default"):
        store.push([new_job("other"), new_job(), new_job()], ROOM_FOR_TWO)
    assert store.counts() == {"default": Counts(delayed=1)}


def test_failed_jobs_take_no_room(store):
    push_failed(store, 2)
    store.push([new_job(), new_job()], ROOM_FOR_TWO)
    assert store.counts()["default"].ready == 2


def test_a_full_queue_takes_retries_recovered_jobs_and_follow_ups(store):
    failed = push_failed(store)
    store.push([new_job(), new_job()], ROOM_FOR_TWO)
    assert store.revive(failed) == failed
    first, second, _ = claim(store)
    move(store, [first], delay=0)
    finish(store, [second], jobs=[new_job(), new_job()])
    store.recover("daemon")
    assert store.counts()["default"].ready == 4


def test_racing_producers_fill_a_queue_exactly(store, connect):
    def produce(own):
        try:
            own.push([new_job()], {"default": QueueLimits(10)})
        except QueueFull:
            return 0
        return 1

    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(produce, [connect() for _ in range(4)] * 8)) == 10
    assert store.counts()["default"].ready == 10


@pytest.mark.timeout(30)
def test_new_work_rings_the_bell(store, connect):
    failed = push_failed(store, queue="retried")
    bell = connect().listen("listener")
    assert next(bell) == set()
    push(store, queue="pushed")
    assert next(bell) == {"pushed"}
    finish(store, [], jobs=[new_job("followed")])
    assert any("followed" in rung for rung in bell)  # a bell may repeat itself
    store.revive(failed)
    assert any("retried" in rung for rung in bell)
    bell.close()
