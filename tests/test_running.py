"""Jobs as a daemon runs them."""

import resource
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from jobd.core.ids import new_id
from jobd.core.masking import MASK
from jobd.core.records import NewJob
from jobd.ops.jobs import Retry
from jobd.ops.requests import Status
from tests.harness import running_app, until

JOBS = r"""
import contextvars, decimal, logging, multiprocessing, socket

socket.setdefaulttimeout(0.01)
tenant = contextvars.ContextVar("tenant", default=None)

@jobd.job(aliases=["jobs.old_record"])
def record(kind, value=None):
    note(kind, value)

@jobd.job
def hold(gate):
    note(gate)
    wait_for(gate)

@jobd.job
def clock():
    note("clock", time.time())

@jobd.job(tries=3, backoff=[0.05, 0.1])
def flaky():
    run = jobd.current()
    note(run.id, run.attempt, run.queue, time.time())
    raise KeyError(f"attempt {run.attempt}")

@jobd.job(tries=5, fail_on=LookupError)
def hopeless(how):
    raise {"fail": jobd.Fail, "subclass": KeyError}[how]("no such invoice")

@jobd.job(tries=1)
def patient(gate):
    note("patient", jobd.current().attempt)
    if not os.path.exists(gate):
        raise jobd.Release(delay=0.01)

@jobd.job(retry_for=0.1)
def impatient():
    raise jobd.Release(delay=0.03)

@jobd.job(tries=1)
def charge(amount: decimal.Decimal, password: str):
    raise ValueError(f"{password} was refused")

@charge.failed
def charge_failed(failure, amount: decimal.Decimal, password: str):
    note("hook " + failure.id, failure.reason, failure.args, repr(amount), password)

@jobd.on_failure
async def any_failed(failure):
    note("global " + failure.id, failure.job, failure.reason, failure.attempts)

@jobd.job
async def parent(value):
    await asyncio.sleep(0.001)
    await record.adispatch("child", [value, jobd.current().id])

@jobd.job(tries=2)
async def fan_out():
    attempt = jobd.current().attempt

    async def write():
        while True:
            note("fan_out", attempt)
            await asyncio.sleep(0.001)

    async def fail():
        await asyncio.sleep(0.02)
        raise OSError

    await asyncio.gather(write(), fail())

@jobd.job
def set_tenant():
    note("tenant", tenant.get())
    tenant.set("acme")

@jobd.job(tries=1)
def use_processes(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        note(method, pool.map(abs, [-1, -2]))

@jobd.job
def measure(text):
    note("measured", text[0], len(text), len(set(text)))

@jobd.job
def talk():
    print("printed é \x1b[2J")
    print("to stderr", file=sys.stderr)
    logging.getLogger("shop").info("logged")
    subprocess.run(["echo", "from a subprocess"])

@jobd.job
def shout(lines):
    for _ in range(lines):
        print("x" * 10_000)

class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError

def recurse():
    recurse()

@jobd.job(tries=1)
def odd(kind):
    if kind == "RecursionError":
        recurse()
    raise {
        "ValueError": lambda: ValueError("x" * 10**7),
        "OSError": lambda: OSError("\x1b[2J\0\ud800\r\nforged"),
        "Unprintable": Unprintable,
        "ExceptionGroup": lambda: ExceptionGroup("many", [KeyError(n) for n in range(5000)]),
        "SystemExit": lambda: SystemExit(0),
        "KeyboardInterrupt": KeyboardInterrupt,
        "StopIteration": StopIteration,
        "CancelledError": asyncio.CancelledError,
    }[kind]()
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with running_app(tmp_path_factory, JOBS, {"queue": ["high", "default"]}) as app:
        yield app
        assert not app.daemons[0].events("worker_crashed"), "a job cost the worker its life"


@pytest.fixture(scope="module")
def any_shop(tmp_path_factory, shared_store_keys):
    """On each kind of store."""
    with running_app(tmp_path_factory, JOBS, {"queue": ["high", "default"]}, **shared_store_keys) as app:
        yield app


def logged(app, event, job_id):
    return [line for line in app.daemons[-1].events(event) if line["id"] == job_id]


def test_a_job_runs_under_its_alias_and_is_logged(shop):
    job_id = shop.dispatch("old_record", "alias", value={"a": [1]})
    [line] = until(lambda: logged(shop, "job_succeeded", job_id))
    assert (line["queue"], line["attempt"]) == ("default", 1)
    assert shop.notes("alias") == [[{"a": [1]}]]


def test_a_delayed_job_runs_once_and_never_early(any_shop):
    at = datetime.now(UTC) + timedelta(seconds=0.15)
    any_shop.wait_succeeded(any_shop.dispatch("clock", options={"at": at}))
    [[ran_at]] = any_shop.notes("clock")
    assert ran_at >= at.timestamp()


def test_tries_backoff_and_an_operators_retry(any_shop):
    job_id = any_shop.dispatch("flaky", options={"queue": "high"})
    job = any_shop.wait_failed(job_id)
    attempts, queues, times = zip(*any_shop.notes(job_id), strict=True)
    assert (attempts, set(queues)) == ((1, 2, 3), {"high"})
    assert times[1] - times[0] >= 0.049
    assert times[2] - times[1] >= 0.099
    assert [entry["error"] for entry in job["history"]] == [f"KeyError: 'attempt {n}'" for n in attempts]
    assert "in flaky" in job["history"][0]["traceback"]
    assert until(lambda: logged(any_shop, "job_failed", job_id))[0]["attempt"] == 3
    assert len(logged(any_shop, "job_will_retry", job_id)) == 2
    any_shop.ask(Retry([job_id]))
    assert len(any_shop.wait_failed(job_id)["history"]) == 6


@pytest.mark.parametrize("how", ["fail", "subclass"])
def test_fail_and_fail_on_end_a_job_at_once_and_call_the_global_hook(shop, how):
    job_id = shop.dispatch("hopeless", how)
    assert "no such invoice" in shop.wait_failed(job_id)["error"]
    assert shop.wait_notes(f"global {job_id}") == [["jobs.hopeless", "exception", 1]]


def test_release_spends_no_try_but_retry_for_bounds_it(any_shop):
    job_id = any_shop.dispatch("patient", str(any_shop.root / "patience"))
    assert any_shop.wait_notes("patient", 3)[:3] == [[1]] * 3
    any_shop.open("patience")
    any_shop.wait_succeeded(job_id)
    assert any_shop.wait_failed(any_shop.dispatch("impatient"))["reason"] == "expired"


def test_a_hook_gets_the_real_arguments_and_nobody_else_sees_secrets(shop):
    job_id = shop.dispatch("charge", "1.50", "hunter22")
    assert shop.wait_notes(f"hook {job_id}") == [["exception", ["1.50", MASK], "Decimal('1.50')", "hunter22"]]
    until(lambda: logged(shop, "job_failed", job_id))
    assert "hunter22" not in f"{shop.show(job_id)}{shop.daemons[0].output()}"
    assert shop.notes(f"global {job_id}") == []


def test_an_async_job_can_dispatch(shop):
    job_id = shop.dispatch("parent", 7)
    assert shop.wait_notes("child") == [[[7, job_id]]]


def test_the_tasks_of_a_failed_async_attempt_do_not_meet_the_next(shop):
    shop.wait_failed(shop.dispatch("fan_out"))
    writers = shop.notes("fan_out")
    assert writers == sorted(writers)


def test_context_variables_are_fresh(shop):
    shop.client.dispatch_many([shop.call("set_tenant")] * 2)
    assert shop.wait_notes("tenant", 2) == [[None], [None]]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_job_can_have_a_process_pool(shop, method):
    shop.wait_succeeded(shop.dispatch("use_processes", method))
    assert shop.notes(method) == [[[1, 2]]]


def test_queues_are_worked_in_strict_order(shop):
    shop.dispatch("hold", "order gate")
    shop.wait_notes("order gate")
    shop.client.dispatch_many(
        shop.call("record", "order", [queue, n], options={"queue": queue})
        for queue in ("default", "high")
        for n in range(20)
    )
    shop.open("order gate")
    assert shop.wait_notes("order", 40) == [[[queue, n]] for queue in ("high", "default") for n in range(20)]


def test_bodies_of_every_size_arrive_whole(shop):
    sizes = [1, *range(14_000, 17_000, 300), 65_536, 250_000, *[2**20 - 100] * 6, 2]
    shop.dispatch_each("measure", (chr(65 + n) * size for n, size in enumerate(sizes)))
    expected = [[chr(65 + n), size, 1] for n, size in enumerate(sizes)]
    assert sorted(shop.wait_notes("measured", len(sizes))) == expected


@pytest.mark.parametrize(
    "kind",
    [
        *("ValueError", "OSError", "Unprintable", "ExceptionGroup", "RecursionError"),
        *("SystemExit", "KeyboardInterrupt", "StopIteration", "CancelledError"),
    ],
)
def test_any_exception_gives_one_short_readable_record(shop, kind):
    job = shop.wait_failed(shop.dispatch("odd", kind))
    [attempt] = job["history"]
    assert job["reason"] == "exception"
    assert job["error"].startswith("KeyError" if kind == "ExceptionGroup" else kind)
    assert job["error"].isprintable()
    assert attempt["traceback"].replace("\n", "").isprintable()
    assert len(job["error"]) + len(attempt["traceback"]) < 10_000


@pytest.mark.parametrize(
    "body",
    ["", "{broken", "[1]", '{"args": 5}', '{"args": ["\\ud800"]}', '{"args":' + "[" * 100_000],
    ids=["empty", "syntax", "array", "shape", "surrogate", "deep"],
)
def test_a_payload_that_will_not_decode_fails_alone(shop, body):
    bad = NewJob(new_id(), "default", "jobs.record", body)
    good = shop.call("record", "neighbour").record(shop.client)
    shop.client.store.push([bad, good], {})
    assert shop.wait_failed(bad.id)["reason"] == "invalid"
    assert shop.client.store.get([bad.id])[0].body == body.encode()
    assert shop.wait_notes(f"global {bad.id}")[0][1] == "invalid"
    shop.wait_succeeded(good.id)


def test_what_jobs_print_and_log_reaches_the_output_as_text(shop):
    shop.dispatch("talk")
    expected = {"printed é \\x1b[2J", "to stderr", "INFO shop: logged", "from a subprocess"}
    until(lambda: expected <= {line["text"] for line in shop.daemons[0].events("output")})


def test_a_stuck_log_reader_stops_neither_work_nor_status_nor_exit(local_app):
    local_app.write_jobs(JOBS)
    local_app.dispatch("shout", 1500)
    local_app.dispatch("record", "after")
    daemon = local_app.spawn(stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    with daemon.process.stdout:
        local_app.wait_notes("after")
        assert local_app.ask(Status())["state"] == "running"
        daemon.signal(signal.SIGTERM)
        assert daemon.wait() == 0


def test_a_full_disk_is_a_clear_error_at_dispatch(local_app):
    local_app.write_jobs(JOBS)
    local_app.dispatch("record", "before")
    done = local_app.python("""
        import resource
        jobs.record.dispatch("connected")
        room = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, room[1]))
        try:
            jobs.record.dispatch("refused")
        except jobd.StoreUnavailable as error:
            print(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, room)
        jobs.record.dispatch("after")
    """)
    assert str(local_app.state_dir) in done.stdout
    assert "disk" in done.stdout
    assert local_app.count("ready") == 3


def test_the_daemon_carries_on_when_the_disk_has_room_again(local_app):
    local_app.write_jobs(JOBS)
    local_app.dispatch("hold", "gate")
    daemon = psutil.Process(local_app.start().pid)
    local_app.wait_notes("gate")
    room = daemon.rlimit(resource.RLIMIT_FSIZE)
    daemon.rlimit(resource.RLIMIT_FSIZE, (0, room[1]))
    local_app.open("gate")
    until(lambda: local_app.ask(Status())["store_error"])
    local_app.dispatch("record", "after")
    daemon.rlimit(resource.RLIMIT_FSIZE, room)
    local_app.wait_drained()
    assert local_app.notes() == [["gate"], ["after", None]]
