"""Figures and completed jobs, from a worker's report to the command line."""

import json
import random
import signal
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from jobd.cli.metrics import sparkline
from jobd.core.errors import JobdError
from jobd.core.masking import MASK
from jobd.core.records import Claimed, NewJob, to_json
from jobd.core.settings import QueueLimits
from jobd.core.workflows import member_id
from jobd.daemon.meter import Meter
from jobd.ops.completed import Completed, Completion, chunk_cell
from jobd.ops.jobs import Show
from jobd.ops.metrics import MINUTE, TOTALS, Metrics, period_cell
from jobd.ops.prometheus import prometheus_text
from jobd.store.contract import Cell
from tests.harness import JOBD, running_app, until

JOBS = """
@jobd.job(tags=["customer:{customer}"])
def greet(customer, password):
    pass

@jobd.job(silenced=True)
def nap(seconds):
    time.sleep(seconds)

@jobd.job(tries=2, owner="billing", tags="urgent")
def broken():
    raise KeyError("gone")
"""


def samples(text):
    found = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert len({(each.name, *each.labels.items()) for each in found}) == len(found)
    return found


def total(found, sample, **labels):
    return sum(each.value for each in found if each.name == sample and labels.items() <= each.labels.items())


@pytest.mark.parametrize(
    ("store_keys", "batch"), [("sqlite", 1), ("redis", 200), ("postgres", 200)], indirect=["store_keys"]
)
def test_percentiles_merged_from_two_daemons_agree_with_the_workload(app, batch):
    store, draw = app.client.store, random.Random(1)
    now, durations = store.now(), []
    job = Claimed("id", "default", 'an "odd\\ name', b"{}", now - 60_000, 0, None, None, False, "lease")
    for writer, typical, count in (("fast", 0.01, 30_000), ("slow", 1, 10_000)):
        meter, own = Meter(), [typical * draw.uniform(0.5, 2) for _ in range(count)]
        for at in range(0, count, batch):
            meter.succeeded([(job, seconds) for seconds in own[at : at + batch]], now, {})
        text = to_json(meter.take_figures())
        store.write(Cell(period_cell(MINUTE, now, writer), text), Cell(TOTALS + writer, text))
        durations += own
    durations.sort()
    figures = Metrics().perform(store)["queues"]["default"]
    assert figures["succeeded"] == sum(figures["series"]["succeeded"]) == len(durations)
    for share in (50, 95, 99):
        at = len(durations) * share // 100
        assert figures["run"][f"p{share}"] == pytest.approx(durations[at], rel=0.05)
        assert figures["wait"][f"p{share}"] == pytest.approx(60 - durations[-at], rel=0.05)
    exported = total(samples(prometheus_text(store)), "jobd_run_seconds_sum", name=job.name)
    assert exported == pytest.approx(sum(durations), rel=0.05)


def test_two_daemons_add_up(app):
    app.write_jobs(JOBS)
    for index in range(2):
        app.configure(state_dir=str(app.root / f"state-{index}"))
        app.dispatch_each("nap", [0.02] * 3)
        app.dispatch("greet", index, "hunter22")
        app.dispatch("broken")
        app.run("run", "--until-empty")
    store = app.client.store
    report = Metrics().perform(store)
    queue, jobs = report["queues"]["default"], {job["job"]: job for job in report["jobs"]}
    assert (queue["succeeded"], queue["retried"], queue["failed"]) == (8, 2, 2)
    assert jobs["jobs.broken"]["errors"] == {"KeyError": 4}
    assert jobs["jobs.nap"]["run"]["p50"] >= 0.019
    assert [job["args"] for job in Completed().perform(store)] == [[1, MASK], [0, MASK]]

    found = samples(prometheus_text(store))
    assert len({each.labels["daemon"] for each in found if each.name == "jobd_attempts_total"}) == 2
    assert total(found, "jobd_attempts_total", outcome="succeeded") == 8
    assert total(found, "jobd_errors_total", type="KeyError") == 4
    assert total(found, "jobd_queue_jobs", state="failed") == 2
    assert total(found, "jobd_run_seconds_bucket", name="jobs.nap", le="0.005") == 0
    assert total(found, "jobd_run_seconds_bucket", name="jobs.nap", le="60.0") == 6
    assert total(found, "jobd_store_size_bytes") > 0


@pytest.fixture(scope="module")
def worked(tmp_path_factory):
    with running_app(tmp_path_factory, JOBS) as app:
        app.dispatch("nap", 0)
        app.python("""
            jobs.greet.dispatch("ann", "hunter22")
            jobs.greet.dispatch("bob" * 1000, password="hunter22")
            jobs.broken.dispatch()
        """)
        until(lambda: len(app.ask(Completed())) == 2)
        until(lambda: any(job["errors"] == {"KeyError": 2} for job in app.ask(Metrics())["jobs"]))
        yield app


def test_completed_jobs_are_listed_searched_and_shown(worked):
    listed = worked.json("jobs", "--state", "completed")
    assert [job["job"] for job in listed] == ["jobs.greet"] * 2
    assert max(len(json.dumps(job["args"])) for job in listed) < 1100
    assert "hunter22" not in json.dumps(worked.client.store.cells("completed/"))
    assert worked.ask(Completed(search="hunter22")) == []
    [ann] = [job for job in listed if job["args"] == ["ann", MASK]]
    [_, row, _] = worked.run("jobs", "--state", "completed", "--search", "CUSTOMER:ann").stdout.splitlines()
    assert {ann["id"], "customer:ann"} <= set(row.split())
    shown = [line.split() for line in worked.run("show", ann["id"][:-1]).stdout.splitlines()]
    assert ["state:", "completed"] in shown
    assert ["completed_at:", ann["completed_at"]] in shown


def test_show_refuses_a_prefix_that_fits_a_completed_job_and_a_stored_one(app):
    done, waiting, batch = "a" * 23 + "1", "a" * 23 + "2", "b" * 24
    store = app.client.store
    store.prepare({"default": QueueLimits()})
    store.push([NewJob(waiting, "default", "jobs.any", "{}")], {})
    chunk = [Completion(each, "jobs.any", 1, 0, 0, [], {}, ()) for each in (done, member_id(batch, 0))]
    store.write(Cell(chunk_cell("default", 0, "writer"), to_json(chunk)))

    assert [Show(each).perform(store)["state"] for each in (done, waiting)] == ["completed", "waiting"]
    with pytest.raises(JobdError, match="more than one"):
        Show(done[:-1]).perform(store)
    with pytest.raises(JobdError, match="there is no job"):
        Show(batch).perform(store)


def test_a_failed_job_is_listed_with_its_tags_and_owner(worked):
    [_, row, _] = worked.run("jobs", "--state", "failed", "--search", "urgent").stdout.splitlines()
    assert {"jobs.broken", "urgent", "billing"} <= set(row.split())


def test_metrics_as_a_table_as_json_and_for_prometheus(worked):
    text = worked.run("metrics").stdout
    assert "█" in text
    assert "KeyError 2" in text
    assert (
        worked.json("metrics", "--window", "2d", "--queue", "default")["queues"]["default"]["succeeded"] == 3
    )
    found = samples(worked.run("metrics", "--prometheus").stdout)
    assert total(found, "jobd_daemon_up") == 1


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("metrics --queue defalt", 1, "there is no queue"),
        ("jobs --state completed --queue defalt", 1, "there is no queue"),
        ("metrics --window 0", 2, "more than 0"),
        ("prune --socket .jobd/jobd.sock", 2, "--config"),
    ],
)
def test_bad_input_is_refused(worked, arguments, code, message):
    assert message in worked.run(*arguments.split(), code=code).stderr


def test_watching_status_shows_changes_until_interrupted(worked):
    # A suite that a script starts in the background inherits an ignored SIGINT.
    command = ["env", "--default-signal=INT", *JOBD, "status", "--watch"]
    with subprocess.Popen(command, cwd=worked.root, env=worked.env, stdout=subprocess.PIPE) as watcher:
        try:
            next(line for line in watcher.stdout if line.startswith(b"default"))
            worked.dispatch("nap", 0, options={"delay": "1h"})
            next(line for line in watcher.stdout if line.split()[:3] == [b"default", b"0", b"1"])
            watcher.send_signal(signal.SIGINT)
            assert watcher.wait(30) == 0
        finally:
            watcher.kill()


def test_a_sparkline_is_scaled_to_its_peak():
    assert sparkline([None, 0, 1, 40, 80]) == "··▁▄█"
    assert sparkline([0] * 59 + [3]) == "·" * 14 + "█"
