"""Dispatches that could go wrong without a word: twins, stray values and long backlogs."""

import pytest

import jobd
from jobd.ops.jobs import every_job
from jobd.ops.schedule import Schedule
from tests.harness import until


def test_a_tick_that_meets_its_twin_records_the_twins_id(app):
    app.write_jobs('@jobd.job(queue="idle", unique=True)\ndef alone(): ...')
    app.configure(schedule={"alone": {"job": "jobs.alone", "every": "100ms"}}, queues={"idle": {}})
    daemon = app.start()
    until(lambda: len(daemon.events("schedule_fired")) >= 3)
    daemon.process.terminate()
    assert daemon.wait() == 0
    [job] = every_job(app.client.store, "waiting")
    assert {event["id"] for event in daemon.events("schedule_fired")} == {job.id}
    assert Schedule().perform(app.client.store)[0]["last_id"] == job.id


@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize("stray", [None, "an id"])
def test_dispatch_many_refuses_what_is_not_a_bound_job(fake_jobs, stray, place):
    calls = [jobd.ref("shop.sync").bind(number) for number in range(2)]
    calls.insert(place, stray)
    with pytest.raises(TypeError, match=r"job\.bind"):
        jobd.dispatch_many(calls)
    fake_jobs.assert_nothing_dispatched()


@pytest.mark.parametrize(("count", "size"), [(2001, 1), (20, 1_000_000)])
def test_every_job_goes_past_a_pages_count_and_bytes(local_app, count, size):
    ids = local_app.dispatch_each("work", ["x" * size] * count)
    assert [job.id for job in every_job(local_app.client.store, "waiting")] == ids


def test_a_transaction_is_no_decorator_since_it_could_not_hold_an_async_functions_dispatches():
    async def view(): ...

    with pytest.raises(TypeError):
        jobd.transaction()(view)


def test_a_queue_lane_or_limit_of_the_wrong_kind_is_named(local_app):
    with pytest.raises(jobd.UnknownQueue, match="no queue None"):
        local_app.dispatch("work", options={"queue": None})
    with pytest.raises(ValueError, match=r"for a lane.*found 42"):
        jobd.ref("jobs.work").options(lane=42)
    assert "--limit" in local_app.run("jobs", "--limit", "9" * 20, code=2).stderr
