"""Several jobs at a time in one worker."""

import os
import signal

import pytest

from jobd.ops.requests import Status
from tests.harness import is_alive, until

JOBS = """
    import contextvars, threading

    carried = contextvars.ContextVar("carried", default=None)

    def describe(label):
        on_main = threading.current_thread() is threading.main_thread()
        note("ended", label, jobd.current().id, carried.get(), on_main)

    @jobd.job(tries=1)
    def plain(gate):
        note("began", carried.get(), os.getpid())
        carried.set(jobd.current().id)
        wait_for(gate)
        describe("plain")

    @jobd.job(tries=1)
    async def awaits(gate):
        note("began", carried.get(), os.getpid())
        carried.set(jobd.current().id)
        await asyncio.to_thread(wait_for, gate)
        describe("awaits")

    @jobd.job(tries=1, timeout=0.2)
    async def sleeps():
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            note("cancelled")
            raise

    @jobd.job(tries=1, timeout=0.2)
    def spins():
        wait_for("never")

    @jobd.job(tries=1, timeout=0.2)
    def blocks():
        note("blocked", os.getpid())
        os.read(os.open("fifo", os.O_RDWR), 1)

    @jobd.job(tries=1, timeout=1.9)
    def blocks_for_longer():
        blocks()

    @jobd.job(tries=1)
    def exits():
        sys.exit(3)

    present = set()

    @jobd.job(tries=1)
    def shares(guilty):
        present.add(jobd.current().id)
        note("shares", len(present))
        wait_for("crash")
        if guilty:
            os._exit(9)
        wait_for("crashed")
        present.remove(jobd.current().id)

    def write(attempt):
        while True:
            note("wrote", attempt)
            time.sleep(0.005)

    @jobd.job(tries=2)
    def leaves(what):
        attempt = jobd.current().attempt
        if what == "thread":
            threading.Thread(target=write, args=[attempt]).start()
        else:
            script = 'while :; do echo "$0"; sleep 0.01; done >> notes'
            subprocess.Popen(["sh", "-c", script, json.dumps(["wrote", attempt])])
        while f'["wrote", {attempt}]' not in open(NOTES).read():
            time.sleep(0.005)
        note("raised")
        raise ValueError("left it")
"""


def start(app, **main):
    app.write_jobs(JOBS)
    app.configure({"concurrency": 4} | main)
    return app.start()


def wait_running_for(app, seconds):
    until(lambda: app.ask(Status())["workers"][0]["jobs"][0]["seconds"] > seconds)


def test_jobs_overlap_up_to_the_limit_each_with_its_own_context(local_app):
    app = local_app
    start(app)
    sent = {app.dispatch(name, "go"): name for name in ["plain", "awaits"] * 5}
    app.wait_notes("began", 4)
    [worker] = app.ask(Status())["workers"]
    assert len(worker["jobs"]) == len(app.notes("began")) == 4
    app.open("go")
    app.wait_drained()
    assert app.notes("began") == [[None, worker["pid"]]] * 10
    assert sorted(app.notes("ended")) == sorted([name, id, id, name == "awaits"] for id, name in sent.items())


def test_a_timeout_or_an_exit_ends_only_its_own_job(local_app):
    app = local_app
    daemon = start(app)
    neighbour = app.dispatch("awaits", "go")
    failed = [app.wait_failed(id) for id in [app.dispatch(name) for name in ("sleeps", "spins", "exits")]]
    assert [job["reason"] for job in failed] == ["timeout", "timeout", "exception"]
    assert failed[0]["error"] == failed[1]["error"]
    assert app.notes("cancelled") == [[]]
    app.open("go")
    app.wait_succeeded(neighbour)
    assert len(daemon.events("worker_started")) == len(app.notes("began")) == 1


def test_an_overdue_thread_has_no_outcome_and_its_worker_no_new_job_until_it_ends(local_app):
    app = local_app
    os.mkfifo(app.root / "fifo")
    daemon = start(app)
    app.open("go")
    blocked = app.dispatch("blocks")
    app.wait_notes("blocked")
    wait_running_for(app, 0.5)
    later = app.dispatch("plain", "go")
    wait_running_for(app, 0.7)
    assert (app.show(blocked)["state"], app.notes("began")) == ("running", [])
    (app.root / "fifo").write_text("x")
    assert app.wait_failed(blocked)["reason"] == "timeout"
    app.wait_succeeded(later)
    assert len(daemon.events("worker_started")) == 1


def test_a_stuck_thread_is_killed_at_the_supervisor_timeout_and_costs_its_neighbour_no_try(local_app):
    app = local_app
    os.mkfifo(app.root / "fifo")
    start(app, timeout=2)
    blocked = app.dispatch("blocks_for_longer")
    [[pid]] = app.wait_notes("blocked")
    wait_running_for(app, 0.4)
    neighbour = app.dispatch("awaits", "go")
    assert "supervisor timeout" in app.wait_failed(blocked)["error"]
    assert (is_alive(pid), app.notes("began")[0]) == (False, [None, pid])
    app.open("go")
    app.wait_succeeded(neighbour)


@pytest.mark.parametrize("processes", [1, 2])
def test_jobs_of_a_shared_crash_run_alone_and_only_the_guilty_one_fails(local_app, processes):
    app = local_app
    daemon = start(app, processes=processes)
    ids = app.dispatch_each("shares", [False, True] + [False] * (4 * processes - 2))
    app.wait_notes("shares", len(ids))
    app.open("crash")
    until(lambda: daemon.events("worker_crashed"))
    app.open("crashed")
    app.wait_drained()
    guilty = app.show(ids[1])
    assert (guilty["reason"], guilty["attempts"], app.count("failed")) == ("crash", 1, 1)
    assert app.notes("shares")[len(ids) :] == [[1]] * 4


@pytest.mark.parametrize("what", ["thread", "subprocess"])
def test_what_a_failed_attempt_left_is_gone_before_its_retry_and_spares_its_neighbour(local_app, what):
    app = local_app
    daemon = start(app)
    neighbour = app.dispatch("plain", "go")
    app.wait_notes("began")
    leaver = app.dispatch("leaves", what)
    app.wait_notes("raised")
    app.open("go")
    assert app.wait_failed(leaver)["error"] == "ValueError: left it"
    app.wait_succeeded(neighbour)
    writers = app.notes("wrote")
    assert (writers, writers[-1], len(app.notes("began"))) == (sorted(writers), [2], 1)
    assert until(lambda: daemon.events("worker_recycled"))[0]["cause"] == "leftovers"


def test_a_failure_does_not_wait_for_a_subprocess_that_its_neighbour_started(local_app):
    local_app.write_jobs("""
        @jobd.job(tries=1)
        def fails():
            wait_for("spawned")
            raise ValueError

        @jobd.job
        def spawns():
            with subprocess.Popen(["cat"], stdin=subprocess.PIPE):
                open("spawned", "w").close()
                wait_for("end")
    """)
    local_app.configure({"concurrency": 2})
    failing, neighbour = local_app.dispatch("fails"), local_app.dispatch("spawns")
    local_app.start()
    assert local_app.wait_failed(failing)["reason"] == "exception"
    assert local_app.show(neighbour)["state"] == "running"


def test_other_jobs_go_on_while_a_suspect_runs_alone(local_app):
    local_app.write_jobs("""
        @jobd.job
        def long():
            note("long")
            wait_for("end")

        @jobd.job
        def quick(): ...
    """)
    local_app.configure({"concurrency": 5})
    for _ in range(3):
        local_app.dispatch("long")
    daemon = local_app.start()
    until(lambda: len(local_app.notes("long")) == 3)
    os.kill(daemon.worker_pids()[0], signal.SIGKILL)
    until(lambda: len(local_app.notes("long")) == 4)
    local_app.wait_succeeded(local_app.dispatch("quick"))
    assert len(local_app.notes("long")) == 4
