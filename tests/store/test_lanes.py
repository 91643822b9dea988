import pytest

from jobd import QueueFull
from jobd.core.lanes import PLAIN, Grant, Rules, lane_id, lane_parts, lane_prefix
from jobd.core.leases import QueueLease
from jobd.core.settings import QueueLimits
from jobd.store.contract import CLAIM_BYTES, Conflict
from jobd.store.rounds import Limits
from tests.store.verbs import (
    claim_of,
    fetch,
    fetch_round,
    finish,
    ids,
    in_lane,
    move,
    new_job,
    push,
    walk,
)

ORDERED = Rules(max_running=1, ordered=True)
LARGE = "x" * (CLAIM_BYTES // 4)


def one_by_one(store, clock, count, limit=1, **more):
    order = []
    for _ in range(count):
        clock.now += 1
        order += ids(fetch(store, limit, **more))
    return order


def test_lanes_and_plain_jobs_take_turns(store, clock):
    pushed = []
    for place in (in_lane("z"), {}, in_lane("a")):
        pushed.append(push(store, 3, **place))
        clock.now += 1
    assert one_by_one(store, clock, 9) == [job for turn in zip(*pushed, strict=True) for job in turn]


def test_a_claim_is_shared_evenly(store):
    pushed = [push(store, 9, **place) for place in (in_lane("a"), in_lane("b"), {})]
    assert sorted(ids(fetch(store, 6))) == [job for lane in pushed for job in lane[:2]]


def test_queues_keep_their_strict_order(store, clock):
    low = push(store, queue="low") + push(store, queue="low", **in_lane("a"))
    clock.now += 1
    high = push(store, 5, queue="high", **in_lane("a")) + push(store, queue="high", **in_lane("b"))
    order = one_by_one(store, clock, 4, limit=4, queues=["high", "low"])
    assert (sorted(order[:6]), sorted(order[6:])) == (high, low)


def test_a_queues_max_running_covers_all_its_jobs_and_no_lower_queue(store):
    limits = Limits({"default": Rules(max_running=2)})
    push(store, 3)
    push(store, 3, **in_lane("a"))
    low = push(store, queue="low")
    first, second = fetch(store, limits=limits)
    assert (first.tied, second.tied) == (True, True)
    answer = fetch_round(store, queues=["default", "low"], limits=limits, holder="other")
    assert (ids(answer.claimed[0]), answer.next_due) == (low, {})
    finish(store, [first])
    assert len(fetch(store, limits=limits)) == 1


def test_a_queues_rate_says_when_it_lifts(store, clock):
    limits = Limits({"default": Rules(window=1000, rate=3)})
    push(store, 9)
    finish(store, fetch(store, limits=limits))
    clock.now += 1000
    answer = fetch_round(store, limits=limits)
    assert (answer.claimed, answer.next_due) == ([[]], {"default": clock.now + 1})
    clock.now += 1
    assert len(fetch(store, limits=limits)) == 3


def test_a_limited_lane_gets_no_look_ahead(store):
    push(store, 9, **in_lane("a", Rules(max_running=9)))
    answer = fetch_round(store, 9, idle=2)
    assert (len(answer.claimed[0]), answer.needs_idle) == (2, [True])


def test_a_paused_lane_waits_under_every_template(store, clock):
    paused = push(store, **in_lane("a")) + push(store, **in_lane("a", ORDERED, "{account}"))
    others = push(store, **in_lane("ab")) + push(store)
    answer = fetch_round(store, limits=Limits(paused_lanes={"default": {lane_prefix("a")}}))
    assert ids(answer.claimed[0]) == others
    assert answer.next_due["default"] > clock.now
    clock.now += 1000
    assert ids(fetch(store)) == paused


def test_an_overdue_job_never_overtakes_a_retry_in_an_ordered_lane(store, clock):
    first = push(store, **in_lane("a", ORDERED))
    move(store, fetch(store), delay=100, progress="{}")
    push(store, at=clock.now - 5000, **in_lane("a", ORDERED))
    clock.now += 100
    assert ids(fetch(store)) == first


def test_max_lane_size_counts_waiting_and_running_jobs_of_one_lane(store):
    limits = {"default": QueueLimits(max_lane_size=2)}
    full = in_lane("a b@c")
    store.push([new_job(**full), new_job(**full)], limits)
    running = fetch(store, 1)
    with pytest.raises(QueueFull, match=r"lane 'a b@c' of queue 'default'"):
        store.push([new_job(), new_job(**full)], limits)
    assert store.counts()["default"].ready == 1
    store.push([new_job(**in_lane("other")), new_job(), new_job(), new_job()], limits)
    move(store, running, reason="exception", error="boom")
    store.push([new_job(**full)], limits)
    assert store.counts()["default"].ready == 6


def test_the_busiest_lanes_come_first(store, clock):
    def busiest(prefix="", limit=9):
        found = store.lanes("default", prefix, limit)
        return [(lane_parts(it.offer.lane)[0], it.waiting, it.offer.running, it.first_due) for it in found]

    push(store, 3, **in_lane("running"))
    push(store, 2, **in_lane("held"))
    [held] = [job for job in fetch(store) if store.get([job.id])[0].lane == in_lane("held")["lane"]][-1:]
    move(store, [held], delay=500, hold_lane=True)
    push(store, 4, delay=7, **in_lane("run"))
    push(store, 9)
    push(store, 9, queue="other", **in_lane("run"))
    expected = [("run", 4, 0, clock.now + 7), ("running", 0, 3, None), ("held", 1, 1, clock.now)]
    assert busiest() == expected
    assert busiest(limit=1) == busiest(lane_prefix("run")) == expected[:1]
    assert store.lanes("default", lane_prefix("held"), 1)[0].not_before == clock.now + 500


def test_a_name_finds_its_lanes_under_every_template_and_no_empty_one(store):
    for name, template in [("a", "{x}"), ("a", "{y}"), ("b", "{z}"), ("ab", "{x}")]:
        push(store, **in_lane(name, template=template))
    found = store.lanes("default", lane_prefix("a"), 10)
    assert [lane.offer.lane for lane in found] == [lane_id("a", "{x}"), lane_id("a", "{y}")]


@pytest.mark.parametrize("queue", [None, "default"])
def test_jobs_are_listed_by_lane(store, queue):
    def listed(state):
        return sorted(ids(walk(store, state, queue=queue, lane="a%")))

    for place in ({}, in_lane("a"), in_lane("a%b"), in_lane("a%@")):
        push(store, 4, **place)
    own = push(store, 4, **in_lane("a%")) + push(store, 4, **in_lane("a%", template="{account}"))
    assert listed("waiting") == own
    jobs = fetch(store)
    assert listed("running") == own
    move(store, jobs, reason="exception", error="boom")
    assert (listed("failed"), listed("waiting")) == (own, [])


def test_look_ahead_is_bounded_in_bytes_however_the_shares_fall(store):
    for name in "ab":
        push(store, 6, body=LARGE, **in_lane(name))
    assert 1 <= len(fetch(store, 9, idle=1)) <= 4
    assert len(fetch(store, 7, idle=5)) == 5


def test_a_claim_cut_short_by_bytes_keeps_a_lanes_order(store, clock):
    push(store, 5, body=LARGE, delay=10, **in_lane("a"))
    first = push(store, body=LARGE, **in_lane("a"))
    clock.now += 10
    assert ids(fetch(store, 9, idle=1))[:1] == first


def test_a_frozen_holder_delays_only_its_queue_and_its_late_take_is_refused(store, clock):
    stuck = push(store, 2, **in_lane("a"))
    frozen = QueueLease.new("default", "frozen", now=clock.now)
    [offer] = store.peek(frozen, 9).lanes
    high, low = (push(store, queue=queue, **in_lane("a")) for queue in ("high", "low"))
    assert ids(fetch(store, queues=["high", "default"])) == high
    clock.now += 100  # until then it passes for a healthy holder, whose queue outranks the lower one
    assert ids(fetch(store, queues=["default", "low"])) == low
    clock.now = frozen.expires_at - 1
    assert fetch(store) == []
    clock.now += 1
    for job_id in stuck:  # before and after another has held the lease
        with pytest.raises(Conflict):
            store.take(frozen, claim_of(), Grant(PLAIN, 9), [Grant(offer.lane, 9)])
        assert ids(fetch(store, 1)) == [job_id]


def test_a_hold_that_arrives_during_a_round_is_obeyed(store, clock):
    pushed = push(store, 2, **in_lane("a"))
    running = fetch(store, 1)
    lease = QueueLease.new("default", "other", now=clock.now)
    [offer] = store.peek(lease, 9).lanes
    move(store, running, delay=500, hold_lane=True)
    taken = store.take(lease, claim_of(), Grant(PLAIN, 9), [Grant(offer.lane, 9)])
    assert (taken.claimed, taken.next_due) == ([[]], {"default": clock.now + 500})
    clock.now += 500
    assert ids(fetch(store)) == pushed


def test_a_push_during_a_round_is_not_stranded(store, clock):
    push(store, **in_lane("a"))
    lease = QueueLease.new("default", "other", now=clock.now)
    store.peek(lease, 9)
    late = push(store, **in_lane("a"))
    store.take(lease, claim_of(), Grant(PLAIN, 1), [Grant(lane_id("a", "{tenant}"), 1)])
    assert ids(fetch(store)) == late


def test_a_hold_ends_when_an_operator_lifts_it_or_removes_the_job_that_it_is_for(store):
    for name in ("lifted", "removed"):
        first, second = push(store, 2, **in_lane(name, Rules(1, True)))
        move(store, fetch(store), delay=3_600_000, progress='{"attempts":1}')
        assert not fetch(store)
        if name == "lifted":
            assert [store.lift_holds("default", lane_prefix(name)) for _ in range(2)] == [True, False]
            assert ids(fetch(store)) == [first]
        else:
            store.remove([first], "waiting")
            assert ids(fetch(store)) == [second]


def test_a_dropped_twin_leaves_its_lanes_rules_alone(store):
    push(store, unique_key="key", **in_lane("a", Rules(1)))
    push(store, **in_lane("a", Rules(1)))
    store.push([new_job(unique_key="key", **in_lane("a", Rules(5)))], {})
    assert len(fetch(store)) == 1
