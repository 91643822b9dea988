"""How a supervisor shares its workers among its queues."""

import math
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from jobd.core.balance import Load, layout, rebalance, scales, shares
from jobd.core.settings import SupervisorSettings
from jobd.ops.requests import Status
from tests.harness import until

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


@st.composite
def situations(draw):
    """Loads whose sizes are within their supervisor's limits, and that supervisor."""
    least = draw(st.integers(1, 3))
    load = st.builds(
        Load, st.integers(least, 9), st.integers(0, 12) | st.integers(0, 10**6), st.floats(0, 600)
    )
    loads = draw(st.lists(load, min_size=1, max_size=5))
    return loads, SupervisorSettings(
        "main",
        tuple("abcde"[: len(loads)]),
        "auto",
        min_processes=least,
        max_processes=sum(each.size for each in loads) + draw(st.integers(0, 10)),
        auto_scaling_strategy=draw(st.sampled_from(["time", "size"])),
        balance_max_shift=draw(st.integers(1, 4)),
        concurrency=draw(st.sampled_from([1, 4])),
    )


@seeded
@given(situations())
def test_shares_serve_every_queue_and_use_just_the_workers_that_jobs_can_occupy(situation):
    loads, own = situation
    useful = [max(own.min_processes, math.ceil(load.jobs / own.concurrency)) for load in loads]
    sizes = shares(loads, own)
    assert all(own.min_processes <= size <= most for size, most in zip(sizes, useful, strict=True))
    assert sum(sizes) == min(own.max_processes, sum(useful))


@seeded
@given(situations(), st.integers(1, 1000))
def test_more_jobs_never_cost_a_pool_a_worker(situation, more):
    (first, *rest), own = situation
    assert shares([replace(first, jobs=first.jobs + more), *rest], own)[0] >= shares([first, *rest], own)[0]


@seeded
@given(situations())
def test_steps_stay_within_the_limits_and_settle_on_the_shares(situation):
    loads, own = situation
    wanted = shares(loads, own)
    for _ in range(own.max_processes):
        sizes = rebalance(loads, own)
        assert sum(sizes) <= own.max_processes
        for load, size, share in zip(loads, sizes, wanted, strict=True):
            assert abs(size - load.size) <= own.balance_max_shift
            assert min(load.size, share) <= size <= max(load.size, share)
        loads = [replace(load, size=size) for load, size in zip(loads, sizes, strict=True)]
    assert sizes == wanted


@pytest.mark.parametrize(("strategy", "expected"), [("time", [3, 9]), ("size", [9, 3])])
def test_shares_follow_the_strategy(strategy, expected):
    own = SupervisorSettings("main", ("a", "b"), "auto", 1, 12, strategy)
    assert shares([Load(1, 300, 1), Load(1, 100, 9)], own) == expected


@pytest.mark.parametrize(
    ("balance", "least", "pools", "scaling"),
    [
        ("off", 5, [(("a", "b"), 5)], False),
        ("off", 2, [(("a", "b"), 2)], True),
        ("simple", 1, [(("a",), 3), (("b",), 2)], False),
        ("auto", 2, [(("a",), 2), (("b",), 2)], True),
    ],
)
def test_pools_at_the_start(balance, least, pools, scaling):
    own = SupervisorSettings("main", ("a", "b"), balance, least, 5)
    assert (layout(own), scales(own)) == (pools, scaling)


JOBS = """
    @jobd.job(queue="a", tries=1)
    def held(gate):
        note("began", gate, os.getpid())
        wait_for(gate)
"""


def start(app, **main):
    app.write_jobs(JOBS)
    app.configure({"queue": ["a", "b"], "balance_cooldown": 0.05} | main)
    return app.start()


def pools(app):
    return Counter(",".join(worker["queues"]) for worker in app.ask(Status())["workers"])


def test_off_grows_by_steps_and_retires_only_idle_workers(local_app):
    app = local_app
    daemon = start(app, min_processes=1, max_processes=3)
    assert pools(app) == {"a,b": 1}
    long = app.dispatch("held", "long", options={"queue": "a"})
    [[_, busy]] = app.wait_notes("began")
    app.dispatch_each("held", ["short"] * 5, queue="b")
    app.wait_notes("began", 3)
    app.open("short")
    until(lambda: len(daemon.events("worker_stopped")) == 2)
    assert [event["workers"] for event in daemon.events("pool_resized")] == [2, 3, 2, 1]
    assert daemon.worker_pids() == [busy]
    app.open("long")
    app.wait_succeeded(long)
    assert len(app.notes("began")) == 6


def test_simple_keeps_each_queues_workers_for_it(local_app):
    app = local_app
    daemon = start(app, balance="simple", processes=3)
    app.dispatch_each("held", ["never"] * 5, queue="a")
    app.wait_notes("began", 2)
    app.open("open")
    app.wait_succeeded(app.dispatch("held", "open", options={"queue": "b"}))
    assert (pools(app), len(app.notes("began"))) == ({"a": 2, "b": 1}, 3)
    assert not daemon.events("pool_resized")


def test_auto_follows_the_load_and_serves_every_queue(local_app):
    app = local_app
    start(app, balance="auto", max_processes=3)
    assert pools(app) == {"a": 1, "b": 1}
    app.dispatch_each("held", ["first"] * 2, queue="a")  # one ready and one running make a load of two
    app.wait_notes("began", 2)
    app.open("open")
    app.wait_succeeded(app.dispatch("held", "open", options={"queue": "b"}))
    assert pools(app) == {"a": 2, "b": 1}
    app.open("first")
    app.dispatch_each("held", ["second"] * 20, queue="b")
    app.wait_notes("began", 5)
    assert pools(app) == {"a": 1, "b": 2}
    app.open("second")
    app.wait_drained()
    until(lambda: pools(app) == {"a": 1, "b": 1})
    assert (app.count("failed"), len(app.notes("began"))) == (0, 23)


def test_the_cooldown_holds_back_the_next_step(local_app):
    app = local_app
    app.configure({"queue": ["a", "b"]})
    app.dispatch_each("held", ["never"] * 9, queue="a")
    daemon = start(app, max_processes=9, balance_max_shift=2, balance_cooldown=600)
    app.wait_notes("began", 3)
    assert [(event["was"], event["workers"]) for event in daemon.events("pool_resized")] == [(1, 3)]


def test_scaling_down_waits_for_a_concurrent_worker_to_be_idle(local_app):
    app = local_app
    daemon = start(app, max_processes=2, concurrency=2)
    for count, gate in enumerate(["long", "short", "long"], 1):
        app.dispatch("held", gate, options={"queue": "a"})
        app.wait_notes("began", count)
    app.open("short")
    until(lambda: [event for event in daemon.events("pool_resized") if event["workers"] == 1])
    assert [worker["state"] for worker in app.ask(Status())["workers"]] == ["ready", "ready"]
    app.open("long")
    app.wait_drained()
    assert [event["cause"] for event in until(lambda: daemon.events("worker_stopped"))] == ["retired"]
    assert (app.count("failed"), len(app.notes("began"))) == (0, 3)
