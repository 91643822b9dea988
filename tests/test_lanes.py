"""Lanes and their limits, with a real daemon."""

import pytest

import jobd
from jobd.ops.lanes import Lanes
from jobd.ops.queues import Pause
from tests.harness import until

NOTE_CLAIM = """
from jobd.client.client import default_client

def note_claim(group):
    # The claim fell between the time in its lease's id and now, both on the monotonic clock.
    [stored] = default_client().store.get([jobd.current().id])
    note("claim", group, int(stored.lease.rpartition("/")[2], 16), time.monotonic() * 1000)
"""
JOBS = (
    NOTE_CLAIM
    + """
@jobd.job(tries=2)
def step(tenant, number, first_time=None):
    note(tenant, number, jobd.current().attempt, time.time())
    note("step", f"{tenant}{number}")
    marker = NOTES + jobd.current().id
    if first_time == "always fail" or (first_time and not os.path.exists(marker)):
        open(marker, "w").close()
        time.sleep(0.06)  # too slow for more to be claimed ahead
        raise jobd.Release(0.4, lane=True) if first_time == "release" else OSError

@jobd.job(tries=2, backoff=0.2)
def patient(**arguments):
    step(**arguments)

@jobd.job(tries=1)
def gated(tenant, number):
    note("start", tenant)
    wait_for(tenant)

@jobd.job(tries=1)
def timed(tenant, number):
    note_claim(tenant)

@jobd.job
def down(tenant, number):
    raise jobd.Release("1h", lane=True)
"""
)


def calls(function, tenant, count, first_time=None, **options):
    """`first_time` is for the first job."""
    sender = jobd.ref(f"jobs.{function}", **{"lane": "{tenant}"} | options)
    first = {"first_time": first_time} if first_time else {}
    return [sender.bind(tenant=tenant, number=n, **({} if n else first)) for n in range(count)]


def send(app, *arguments, **options):
    return app.client.dispatch_many(calls(*arguments, **options))


def numbers(app, tenant):
    return [number for number, *_ in app.notes(tenant)]


def lanes(app, queue="default"):
    return {lane["lane"]: lane for lane in Lanes(queue).perform(app.client.store)}


def most_claims_within(app, group, window):
    claims = [times for its, *times in app.notes("claim") if its == group]
    return max(sum(start <= asked and seen < start + window for asked, seen in claims) for start, _ in claims)


def test_turns_and_order(app):
    app.write_jobs(JOBS)
    app.configure({"processes": 1})
    send(app, "step", "big", 300)
    send(app, "step", "small", 3)
    send(app, "step", "plain", 3, lane=None)
    app.start()
    app.wait_drained()
    steps = [step for [step] in app.notes("step")]
    assert max(steps.index("small2"), steps.index("plain2")) < 100
    assert (numbers(app, "big"), numbers(app, "small")) == (list(range(300)), [0, 1, 2])

    send(app, "step", "retry", 3, "fail")
    send(app, "patient", "ordered", 3, "fail", ordered=True)
    send(app, "patient", "doomed", 3, "always fail", ordered=True)
    app.wait_drained()
    assert numbers(app, "retry") == [0, 1, 2, 0]
    assert numbers(app, "ordered") == numbers(app, "doomed") == [0, 0, 1, 2]
    assert app.count("failed") == 1

    send(app, "step", "down", 3, "release", max_running=1)
    app.wait_drained()
    (_, _, released_at), *later = app.notes("down")
    assert [(number, attempt) for number, attempt, _ in later] == [(0, 1), (1, 1), (2, 1)]
    assert later[0][2] >= released_at + 0.4
    assert lanes(app) == {}


def test_a_lane_that_is_held_back_lets_the_others_go_on(app):
    app.write_jobs(JOBS)
    app.configure({"processes": 5, "queue": ["narrow", "default"]}, queues={"narrow": {"max_running": 1}})
    send(app, "step", "paused", 2)
    Pause(["default"], lane="paused").perform(app.client.store)
    send(app, "gated", "pair", 5, max_running=2)
    send(app, "gated", "queue", 2, queue="narrow")
    send(app, "gated", "queue", 2, queue="narrow", lane=None)
    send(app, "step", "hourly", 5, rate="2/h")
    send(app, "down", "down", 1)
    daemon = app.start()
    app.wait_notes("start", 3)
    until(lambda: daemon.events("job_released") and lanes(app)["down"]["held_by"] == "release")
    send(app, "step", "down", 2)
    for job_id in send(app, "step", "free", 20):
        app.wait_succeeded(job_id)

    assert sorted(app.notes("start")) == [["pair"], ["pair"], ["queue"]]
    assert [sorted(numbers(app, tenant)) for tenant in ("paused", "hourly", "down")] == [[], [0, 1], []]
    assert {name: lane["held_by"] for name, lane in lanes(app).items()} == {
        "paused": "paused",
        "pair": "max_running",
        "hourly": "rate",
        "down": "release",
    }
    app.open("pair")
    app.open("queue")
    Pause(["default"], paused=False, lane="paused").perform(app.client.store)
    app.wait_notes("start", 9)
    app.wait_notes("paused", 2)
    assert app.count("failed") == 0


def test_a_higher_rate_takes_effect_at_once(app):
    app.write_jobs(JOBS)
    app.configure({"processes": 1})
    send(app, "step", "hourly", 2, rate="1/h")
    app.start()
    until(
        lambda: any(
            lane.not_before > app.client.store.now() for lane in app.client.store.lanes("default", "", 1)
        )
    )
    send(app, "step", "hourly", 1, rate="100/s")
    app.wait_drained(timeout=10)


def test_a_rate_bounds_every_window(app):
    app.write_jobs(JOBS)
    app.configure({"processes": 2, "queue": ["slow", "default"]}, queues={"slow": {"rate": "3/200ms"}})
    send(app, "timed", "lane", 10, rate="3/200ms")
    send(app, "timed", "job", 10, rate="3/200ms", lane=None)
    send(app, "timed", "queue", 5, queue="slow")
    send(app, "timed", "queue", 5, queue="slow", lane=None)
    app.start()
    for _ in range(5):  # the lane is empty between these, and must remember
        app.wait_succeeded(*send(app, "timed", "trickle", 1, rate="3/200ms"))
    app.wait_drained()
    assert len(app.notes("claim")) == 35
    for tenant in ("lane", "job", "queue", "trickle"):
        assert most_claims_within(app, tenant, 200) <= 3, tenant
    until(lambda: not app.client.store.lanes("default", "", 10))


def test_one_tenant_cannot_fill_a_queue(app):
    app.configure(queues={"default": {"max_lane_size": 2}})
    send(app, "step", "greedy", 2)
    with pytest.raises(jobd.QueueFull, match=r"'greedy'.*max_lane_size"):
        send(app, "step", "greedy", 1)
    send(app, "step", "other", 2)
    assert app.count("ready") == 4
