"""A daemon whose store goes away, answers late, or keeps another time."""

import contextlib
import shutil
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import apsw
import pytest

import jobd
from jobd.ops.fleet import members
from jobd.ops.requests import Status
from tests.harness import App, is_alive, until
from tests.proxy import Proxy
from tests.servers import durable_server

JOBS = """
@jobd.job
def hold(gate):
    note("started", gate)
    wait_for(gate)
    note("finished", gate)

@jobd.job(tries=1)
def stuck():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    note("stuck", os.getpid())
    time.sleep(60)

@jobd.job(tries=2, backoff=[0.3], retry_for=60)
def flaky():
    note("flaky", time.monotonic(), time.time())
    assert jobd.current().attempt > 1

@jobd.job
def quick():
    note("quick", time.monotonic())
"""
SHIFTED_CLOCK = """
import time
real = time.time_ns
time.time_ns = lambda: real() + {seconds} * 10**9
time.time = lambda: time.time_ns() / 1e9
"""
POLL_WITH_ROOM = 3  # a second, and two more for a loaded machine
# For slow tests of what the daemon does the same way with any store.
on_one_server = pytest.mark.parametrize("server", ["redis"], indirect=True)


@pytest.fixture(scope="module", params=["redis", "postgres"])
def server(request):
    with durable_server(request.param) as server:
        yield server


@pytest.fixture
def proxy(server):
    with Proxy(server) as proxy:
        yield proxy


@pytest.fixture
def app(tmp_path, proxy):
    with contextlib.closing(App(tmp_path, {"store": proxy.url, "name": f"t{uuid.uuid4().hex[:12]}"})) as app:
        app.write_jobs(JOBS)
        yield app


def seconds_to_refuse(app):
    began = time.monotonic()
    with pytest.raises(jobd.StoreUnavailable):
        app.dispatch("quick")
    return time.monotonic() - began


def test_a_stalled_store_holds_up_no_job_kill_status_or_dispatch(app, proxy):
    app.configure({"processes": 2, "timeout": 3}, retry_after="1h")
    app.start()
    held, stuck = app.dispatch("hold", "gate"), app.dispatch("stuck")
    app.wait_notes("started")
    [[pid]] = app.wait_notes("stuck")
    proxy.stall()
    with ThreadPoolExecutor() as threads:
        refusal = threads.submit(seconds_to_refuse, app)
        app.open("gate")
        app.wait_notes("finished")
        until(lambda: app.ask(Status())["store_error"])
        asked_at = time.monotonic()
        assert "127.0.0.1" in app.ask(Status())["store_error"]
        assert time.monotonic() - asked_at < 2
        until(lambda: not is_alive(pid))
        assert refusal.result() < 5
    proxy.restore()
    app.wait_succeeded(held)
    assert app.wait_failed(stuck)["reason"] == "timeout"
    assert app.notes("started") == [["gate"]]
    until(lambda: not app.ask(Status())["store_error"])


def test_an_outcome_and_a_claim_whose_reply_is_lost_each_count_once(app, proxy):
    app.configure({"processes": 1}, retry_after="1h")
    daemon = app.start()
    app.dispatch("hold", "gate")
    app.wait_notes("started")
    app.dispatch("quick")
    proxy.drop()
    app.open("gate")
    until(lambda: daemon.events("store_unavailable"))
    proxy.restore()
    app.wait_drained()
    assert (len(app.notes("started")), len(app.notes("quick"))) == (1, 1)
    assert not daemon.events("outcome_refused")


def test_work_goes_on_after_a_start_without_the_server_and_five_restarts(app, server):
    server.stop()
    try:
        daemon = app.start()
        assert app.ask(Status())["store_error"]
    finally:
        server.start()
    for _ in range(5):
        app.wait_succeeded(app.dispatch("quick"))
        server.stop()
        try:
            assert seconds_to_refuse(app) < 5
        finally:
            server.start()
    app.wait_succeeded(app.dispatch("quick"))
    assert len(app.notes("quick")) == 6
    assert daemon.process.poll() is None


def seconds_to_start(app):
    app.dispatch("quick")
    dispatched_at = time.monotonic()
    [[started_at]] = app.wait_notes("quick")
    return started_at - dispatched_at


def test_a_lost_bell_costs_at_most_the_poll(app, proxy):
    proxy.loses_bells = True
    app.start()
    until(lambda: proxy.replies_lost)
    assert seconds_to_start(app) < POLL_WITH_ROOM


def test_a_lost_sqlite_bell_costs_at_most_the_poll(local_app):
    local_app.write_jobs(JOBS)
    local_app.start()
    bells = local_app.state_dir / "jobd.db-bells"
    until(lambda: list(bells.glob("*")))
    shutil.rmtree(bells)
    assert seconds_to_start(local_app) < POLL_WITH_ROOM


def test_a_sqlite_file_that_stays_locked_refuses_a_dispatch_in_time(local_app):
    local_app.dispatch("quick")
    with contextlib.closing(apsw.Connection(str(local_app.state_dir / "jobd.db"))) as other:
        other.execute("BEGIN IMMEDIATE")
        assert seconds_to_refuse(local_app) < 5
    local_app.dispatch("quick")
    assert local_app.count("ready") == 2


@on_one_server
def test_a_drained_daemon_gives_up_on_the_store_after_five_seconds(app, proxy):
    daemon = app.start()
    job = app.dispatch("hold", "gate")
    app.wait_notes("started")
    proxy.refuse()
    daemon.signal(signal.SIGTERM)
    drained_at = time.monotonic()
    app.open("gate")
    assert daemon.wait() == 0
    assert 5 <= time.monotonic() - drained_at < 8
    assert daemon.events("outcomes_not_stored")
    proxy.restore()
    assert app.show(job)["state"] == "running"


@on_one_server
def test_a_claim_that_arrives_after_it_was_given_up_does_not_strand_its_job(app, proxy):
    app.configure({"processes": 1}, retry_after="1h")
    proxy.hold("/default/7/")  # part of a lease's id
    daemon = app.start()
    until(lambda: daemon.events("store_back"))
    daemon.signal(signal.SIGSTOP)
    job = app.dispatch("quick")
    proxy.release()
    until(lambda: proxy.late_replies)
    daemon.signal(signal.SIGCONT)
    app.wait_succeeded(job)


@on_one_server
def test_a_recovery_that_arrives_late_takes_no_running_job(app, proxy):
    app.configure({"processes": 1}, retry_after="1h")
    daemon = app.start()
    job = app.dispatch("hold", "gate")
    app.wait_notes("started")
    daemon_id = app.ask(Status())["id"]
    daemon.kill()
    proxy.hold(f"{daemon_id}.")
    daemon = app.start()
    app.wait_notes("started", 2)
    assert daemon.events("store_unavailable")
    proxy.release()
    until(lambda: proxy.late_replies)
    assert app.show(job)["state"] == "running"


@pytest.mark.parametrize("seconds", [-600, 600])
def test_a_clock_that_is_ten_minutes_off_changes_nothing(app, seconds):
    (app.root / "clock").mkdir()
    (app.root / "clock/sitecustomize.py").write_text(SHIFTED_CLOCK.format(seconds=seconds))
    app.start(env={"PYTHONPATH": str(app.root / "clock")})
    later = app.dispatch("quick", options={"delay": 300})
    app.wait_succeeded(app.dispatch("flaky"))
    (first, wall_clock), (second, _) = app.notes("flaky")
    assert wall_clock - time.time() == pytest.approx(seconds, abs=60)
    assert second - first >= 0.29
    assert app.show(later)["state"] == "waiting"
    [member] = until(lambda: members(app.client.store))
    assert member.seen_at == pytest.approx(app.client.store.now(), abs=30_000)
