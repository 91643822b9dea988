"""The job timeout, the supervisor timeout, and their order."""

import signal

import pytest

from tests.harness import is_alive, running_app, until

POLITE = """
@jobd.job(timeout=0.3, tries=2)
def sleeper():
    try:
        time.sleep(60)
    except Exception:
        note("swallowed")
    finally:
        note("sleeper cleaned up", os.getpid())

@jobd.job(timeout=0.3, tries=5, fail_on_timeout=True)
async def waiter(blocking):
    try:
        time.sleep(60) if blocking else await asyncio.sleep(60)
    finally:
        note(jobd.current().id)

@jobd.job(timeout=1, tries=2)
def starter(own_session):
    child = subprocess.Popen(["sleep", "60"], start_new_session=own_session)
    note(jobd.current().id, child.pid)
    time.sleep(60)

@jobd.job(timeout=0.05)
def brief():
    pass

@jobd.job
def longer():
    time.sleep(0.15)
    note("longer", jobd.current().attempt)

@jobd.job(queue="slow", timeout=600)
def too_long():
    note("too long")
"""

STUCK = """
import ctypes

@jobd.job(tries=1)
def stuck(freeze_daemon):
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    child = subprocess.Popen(["sleep", "60"], start_new_session=not freeze_daemon)
    note("pids", os.getpid(), child.pid)
    if freeze_daemon:
        os.kill(os.getppid(), signal.SIGSTOP)
    ctypes.PyDLL(None).sleep(60)  # holds the interpreter's lock

@jobd.job(tries=1)
def sleeper():
    time.sleep(60)
"""


@pytest.fixture(scope="module")
def polite(tmp_path_factory):
    with running_app(tmp_path_factory, POLITE, queues={"slow": {}}) as app:
        yield app


def test_the_job_timeout_runs_finally_blocks_and_spares_the_worker(polite):
    job = polite.wait_failed(polite.dispatch("sleeper"))
    assert [attempt["reason"] for attempt in job["history"]] == ["timeout"] * 2
    assert "in sleeper" in job["history"][0]["traceback"]
    assert polite.notes("sleeper cleaned up") == [polite.daemons[0].worker_pids()] * 2
    assert polite.notes("swallowed") == []


@pytest.mark.parametrize("blocking", [False, True])
def test_an_async_job_times_out_and_fail_on_timeout_ends_it(polite, blocking):
    job = polite.wait_failed(polite.dispatch("waiter", blocking))
    assert (job["reason"], job["attempts"], polite.notes(job["id"])) == ("timeout", 1, [[]])


@pytest.mark.parametrize("own_session", [False, True])
def test_processes_that_a_timed_out_job_left_are_killed(polite, own_session):
    job_id = polite.dispatch("starter", own_session)
    assert not is_alive(polite.wait_notes(job_id, 2)[0][0])
    polite.wait_failed(job_id)
    assert not is_alive(polite.notes(job_id)[1][0])


def test_one_jobs_timeout_does_not_reach_the_next(polite):
    polite.client.dispatch_many([*[polite.call("brief")] * 30, polite.call("longer")])
    assert polite.wait_notes("longer") == [[1]]


def test_a_job_sent_to_a_queue_that_is_too_quick_for_it_is_invalid(polite):
    job = polite.wait_failed(polite.dispatch("too_long"))
    assert (job["reason"], polite.notes("too long")) == ("invalid", [])
    assert "(10m)" in job["error"]
    assert "(60s)" in job["error"]


def test_the_thread_of_a_timed_out_attempt_does_not_meet_the_next(local_app):
    local_app.write_jobs("""
        def write(attempt):
            while True:
                note("wrote", attempt)
                time.sleep(0.005)

        @jobd.job(timeout=0.2, tries=2)
        async def offload():
            await asyncio.to_thread(write, jobd.current().attempt)
    """)
    local_app.configure({"timeout": 0.6})
    job_id = local_app.dispatch("offload")
    local_app.start()
    local_app.wait_failed(job_id)
    writers = local_app.notes("wrote")
    assert writers == sorted(writers)


@pytest.mark.parametrize("freeze_daemon", [False, True])
def test_a_job_stuck_in_c_dies_with_its_children_and_the_next_runs(local_app, freeze_daemon):
    local_app.write_jobs(STUCK)
    local_app.configure({"timeout": 1.2})
    stuck = local_app.dispatch("stuck", freeze_daemon)
    daemon = local_app.spawn()
    [pids] = local_app.wait_notes("pids")
    until(lambda: not any(map(is_alive, pids)))
    daemon.signal(signal.SIGCONT)
    job = local_app.wait_failed(stuck)
    assert job["reason"] == "timeout"
    assert "supervisor timeout of 1.2s" in job["error"]
    if not freeze_daemon:
        assert local_app.wait_failed(local_app.dispatch("sleeper"))["reason"] == "timeout"


def test_a_job_timeout_equal_to_the_supervisors_stops_the_start(local_app):
    local_app.write_jobs("@jobd.job(timeout=60)\ndef report(): note('ran')")
    local_app.dispatch("report")
    error = local_app.run("run", code=78).stderr
    assert all(part in error for part in ("jobs.report", "main", "60s", "54s"))
    assert (local_app.count("ready"), local_app.notes()) == (1, [])
