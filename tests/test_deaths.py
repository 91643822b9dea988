"""What becomes of a job when its worker, its daemon or its host dies."""

import contextlib
import os
import signal

import pytest

from jobd.core.retry import MAX_LOSSES
from jobd.ops.requests import Health
from tests.harness import App, is_alive, running_app, until
from tests.store.verbs import claim

JOBS = """
@jobd.job(tries=2)
def resilient():
    note("resilient", jobd.current().attempt, os.getpid())
    wait_for("killed")

@jobd.job(tries=3, timeout=1)
def unlucky():
    attempt = jobd.current().attempt
    if attempt == 1:
        raise KeyError
    if attempt == 2:
        time.sleep(60)
    os.kill(os.getpid(), signal.SIGKILL)

@unlucky.failed
def unlucky_failed(failure):
    note("hook", failure.reason)

@jobd.job(tries=0)
def poison():
    os._exit(3)

@jobd.job(tries=1)
def abandon(own_session):
    if not (child := os.fork()):
        time.sleep(60)
        os._exit(0)
    helper = subprocess.Popen(["sleep", "60"], start_new_session=own_session)
    note(jobd.current().id, child, helper.pid)
    os._exit(0)

@jobd.job(tries=1)
def hold(gate):
    child = subprocess.Popen(["sleep", "60"])
    note(gate, jobd.current().attempt, os.getpid(), child.pid)
    wait_for(gate)
    child.kill()

@jobd.job(tries=1)
def record(value):
    note("ran", value)
"""


@pytest.fixture(scope="module")
def mortal(tmp_path_factory, shared_store_keys):
    with running_app(tmp_path_factory, JOBS, {"processes": 2}, retry_after="1h", **shared_store_keys) as app:
        yield app


def test_a_killed_workers_job_runs_again_long_before_its_lease_ends(mortal):
    job_id = mortal.dispatch("resilient")
    [[_, worker]] = mortal.wait_notes("resilient")
    os.kill(worker, signal.SIGKILL)
    mortal.open("killed")
    mortal.wait_succeeded(job_id)
    assert [attempt for attempt, _ in mortal.notes("resilient")] == [1, 2]


def test_an_exception_a_timeout_and_a_kill_are_three_reasons_and_the_hook_runs(mortal):
    job = mortal.wait_failed(mortal.dispatch("unlucky"))
    assert [attempt["reason"] for attempt in job["history"]] == ["exception", "timeout", "crash"]
    assert "SIGKILL" in job["error"]
    assert mortal.wait_notes("hook") == [["crash"]]


def test_five_crashes_end_a_job_with_unlimited_tries_and_cost_its_neighbours_nothing(mortal):
    neighbours = [mortal.call("record", value) for value in range(100)]
    ids = mortal.client.dispatch_many([*neighbours[:50], mortal.call("poison"), *neighbours[50:]])
    job = mortal.wait_failed(ids[50])
    assert (job["reason"], job["attempts"]) == ("crash", 5)
    assert "code 3" in job["error"]
    mortal.wait_drained()
    assert sorted(mortal.notes("ran")) == [[value] for value in range(100)]


@pytest.mark.parametrize("shared_store_keys", ["sqlite"], indirect=True)
@pytest.mark.parametrize("own_session", [False, True])
def test_a_dead_workers_children_die_too(mortal, own_session):
    job = mortal.wait_failed(mortal.dispatch("abandon", own_session))
    [pids] = mortal.notes(job["id"])
    try:
        until(lambda: not any(map(is_alive, pids)))
    finally:
        for pid in filter(is_alive, pids):
            os.kill(pid, signal.SIGKILL)


def test_a_killed_daemon_takes_its_workers_along_and_its_jobs_are_back_at_once(app):
    app.write_jobs(JOBS)
    app.configure(retry_after="1h")
    job_id = app.dispatch("hold", "gate")
    daemon = app.start()
    [[_, *pids]] = app.wait_notes("gate")
    daemon.kill()
    until(lambda: not any(map(is_alive, pids)))
    app.open("gate")
    app.start()
    app.wait_succeeded(job_id)
    assert [attempt for attempt, *_ in app.notes("gate")] == [1, 1]


def test_a_job_recovered_from_five_daemons_fails_as_lost(app):
    app.write_jobs(JOBS)
    store = app.client.store
    lost, spared = app.dispatch_each("record", ["lost", "spared"])
    for limit in [1] + [2] * (MAX_LOSSES - 1):
        claim(store, limit, holder="gone")
        store.recover("gone")
    app.start()
    assert app.wait_failed(lost)["reason"] == "lost"
    app.wait_succeeded(spared)
    assert app.notes("ran") == [["spared"]]


def test_a_silent_hosts_job_moves_on_and_its_late_outcome_is_refused(app, tmp_path_factory):
    app.write_jobs("""
        @jobd.job(tries=1)
        def travel():
            note("ran", jobd.current().attempt, time.time())
            if "SILENT" in os.environ:
                os.kill(os.getppid(), signal.SIGSTOP)
                raise OSError("too late")
    """)
    with contextlib.closing(App(tmp_path_factory.mktemp("other"), app.store)) as other:
        for host in (app, other):
            host.configure({"timeout": 1}, retry_after=1.1, path=[str(app.root)])
        job_id = app.dispatch("travel")
        silent = app.spawn(env={"SILENT": "1"})
        app.wait_notes("ran")
        other.start()
        until(lambda: app.notes("ran")[1:], timeout=15)
        app.wait_succeeded(job_id)
    silent.signal(signal.SIGCONT)
    assert until(lambda: silent.events("outcome_refused"))[0]["id"] == job_id
    (_, first), (attempt, second) = app.notes("ran")
    assert (attempt, app.count("ready", "running", "failed")) == (1, 0)
    assert second - first >= 1.1


def test_jobs_from_newer_code_wait_unspent_for_it(app):
    app.write_jobs(JOBS)
    ids = [app.dispatch("new_kind", 1), app.dispatch("record", 2, extra=3)]
    daemon = app.start()
    until(lambda: {line["id"] for line in daemon.events("job_released")} == set(ids))
    app.write_jobs("""
        @jobd.job(tries=1, aliases=["jobs.new_kind"])
        def record(value, extra=0):
            note("ran", value, extra, jobd.current().attempt)
    """)
    os.kill(daemon.worker_pids()[0], signal.SIGKILL)
    assert sorted(app.wait_notes("ran", 2)) == [[1, 0, 1], [2, 3, 1]]


@pytest.mark.parametrize(
    ("source", "shown"),
    [("import no_such_module", "no_such_module"), ("print('last words'); os._exit(7)", "last words")],
    ids=["raises", "exits"],
)
def test_workers_that_cannot_boot_back_off_and_cost_no_try(local_app, source, shown):
    local_app.write_jobs(source)
    job_id = local_app.dispatch("record", 1)
    daemon = local_app.spawn()
    first, second, *_ = until(lambda: (lines := daemon.events("worker_boot_failed"))[1:] and lines)
    assert shown in first["error"]
    assert 0 < first["retry_in"] < second["retry_in"]
    health = local_app.ask(Health())
    assert not health["healthy"]
    assert shown in health["boot_error"]
    local_app.write_jobs(JOBS)
    local_app.wait_succeeded(job_id)
    assert local_app.ask(Health())["healthy"]


def test_an_import_may_take_fifteen_seconds_whatever_the_timeouts(local_app):
    local_app.write_jobs("time.sleep(15)\n@jobd.job\ndef quick(): pass")
    local_app.configure({"timeout": 2}, retry_after=3)
    job_id = local_app.dispatch("quick")
    daemon = local_app.start()
    local_app.wait_succeeded(job_id)
    assert (len(daemon.events("worker_started")), daemon.events("worker_boot_failed")) == (1, [])
