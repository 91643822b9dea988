"""The order in which jobs start, though the daemon claims ahead of its workers."""

import pytest

from jobd.ops.queues import Pause
from jobd.ops.requests import Status
from tests.conftest import STORES
from tests.harness import until

JOBS = """
    @jobd.job(tries=1)
    def step(label):
        if label == "long":
            note("began")
            wait_for("go")
        note("ended", label)

    @jobd.job(tries=1)
    def uneven(number):
        if number % 500 == 499:
            time.sleep(0.06)  # what waits behind it goes back
        note("ended", number)
"""


@pytest.mark.parametrize(  # after quick jobs, the pool claims far ahead
    ("store_keys", "quick_before"),
    [("sqlite", 0), *((store, 300) for store in STORES)],
    indirect=["store_keys"],
)
def test_short_jobs_do_not_wait_behind_a_long_one(app, quick_before):
    app.write_jobs(JOBS)
    app.configure({"processes": 2})
    app.dispatch_each("step", ["quick"] * quick_before + ["long"] + ["short"] * 200)
    app.start()
    app.wait_notes("ended", quick_before + 200)
    app.open("go")
    app.wait_drained()
    assert app.notes("ended")[quick_before + 200 :] == [["long"]]


def test_a_high_job_starts_next_whatever_was_claimed_before_it(local_app):
    app = local_app
    app.write_jobs(JOBS)
    app.configure({"queue": ["high", "default"]})
    labels = [*range(500), "long", *range(500, 2500)]
    app.dispatch_each("step", labels)
    app.start()
    app.wait_notes("began")
    app.dispatch("step", "urgent", options={"queue": "high"})

    def daemon_has_reacted():
        """It has claimed the high job, or given back all that waited ready."""
        counts = app.client.store.counts()
        return counts["high"].running or counts["default"].running == 1

    until(daemon_has_reacted)
    app.ask(Status())
    app.open("go")
    app.wait_drained()
    assert [label for [label] in app.notes("ended")] == [*labels[:501], "urgent", *labels[501:]]


def test_one_worker_keeps_a_queues_order_though_jobs_are_handed_back(app):
    app.write_jobs(JOBS)
    app.configure({"queue": ["default", "other"]})
    app.dispatch_each("uneven", range(5000))
    app.start()
    while len(app.notes("ended")) < 4000:
        for paused in (True, False):  # each new order empties the line, just as more jobs arrive
            app.ask(Pause(["other"], paused=paused))
    app.wait_drained()
    assert [number for [number] in app.notes("ended")] == list(range(5000))
