"""From an application into the store."""

import asyncio
import contextlib
import functools
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import apsw
import pytest

import jobd
from jobd.core.settings import QueueLimits
from tests.harness import App

RECORD = """
@jobd.job
def record(value):
    note("ran", value)
"""


@jobd.job
def add(left: int, right: int = 1):
    return left + right, jobd.current().attempt


def test_a_plain_call_runs_here_and_now():
    assert add(1, right=2) == (3, 1)
    with pytest.raises(jobd.JobdError, match="inside a job"):
        jobd.current()


@pytest.mark.parametrize(
    "options",
    [
        {"tries": -1},
        {"tries": "3"},
        {"timeout": 0},
        {"backoff": [1, "soon"]},
        {"fail_on": "KeyError"},
        {"trys": 1},
    ],
    ids=str,
)
def test_a_bad_option_is_named_with_its_place(options):
    with pytest.raises(jobd.ConfigError, match=rf"test_dispatch.py:\d+: .*{next(iter(options))}"):
        jobd.job(**options)(lambda: None)


def test_a_name_is_taken_once():
    with pytest.raises(jobd.ConfigError, match="is taken"):
        jobd.job(name=add.name)(lambda: None)


def test_a_partial_can_be_a_job_if_it_is_given_a_name():
    assert jobd.job(name="tests.double")(functools.partial(pow, exp=2))(3) == 9


def test_options_choose_the_queue_and_the_time(local_app):
    local_app.configure(queues={"mail": {}})
    sender, at = add.options(client=local_app.client), datetime(2100, 1, 1, tzinfo=UTC)
    assert local_app.show(sender.options(at=at).dispatch(1))["due_at"] == "2100-01-01T00:00:00.000Z"
    delayed = local_app.show(asyncio.run(sender.options(queue="mail", delay="1h").adispatch(1, right=2)))
    assert (delayed["queue"], delayed["args"], delayed["kwargs"]) == ("mail", [1], {"right": 2})
    wait = datetime.fromisoformat(delayed["due_at"]) - datetime.now(UTC)
    assert timedelta(minutes=55) < wait <= timedelta(hours=1)


@pytest.mark.parametrize(
    "options",
    [
        {"at": datetime(2100, 1, 1)},
        {"at": datetime(2100, 1, 1, tzinfo=UTC), "delay": 1},
        {"at": ""},
        {"delay": -1},
    ],
    ids=["naive", "both", "empty", "negative"],
)
def test_an_unclear_time_is_refused(options):
    with pytest.raises(ValueError, match=r"`at`|seconds"):
        add.options(**options)


def test_an_unknown_queue_is_refused_with_the_nearest(local_app):
    with pytest.raises(jobd.UnknownQueue, match="did you mean 'default'"):
        local_app.dispatch("record", options={"queue": "defualt"})
    assert local_app.count("ready") == 0


def test_dispatch_creates_no_store(local_app):
    with pytest.raises(jobd.ConfigError, match=str(local_app.state_dir)):
        jobd.Client(local_app.config_path).dispatch(add.bind(1))
    assert list(local_app.state_dir.iterdir()) == []


def test_no_job_goes_into_a_store_that_was_deleted(local_app):
    local_app.dispatch("record", 1)
    shutil.rmtree(local_app.state_dir)
    with pytest.raises((jobd.ConfigError, jobd.StoreUnavailable)):
        local_app.dispatch("record", 2)


def test_clients_are_independent_and_need_no_file(app, tmp_path_factory):
    app.client.store.prepare({"mail": QueueLimits(1)})
    with (
        contextlib.closing(jobd.Client(**app.store)) as direct,
        contextlib.closing(App(tmp_path_factory.mktemp("other"), {})) as other,
    ):
        other.state_dir.mkdir()
        sender = jobd.ref("shop.send", queue="mail", client=direct)
        assert app.show(sender.dispatch(1))["job"] == "shop.send"
        with pytest.raises(jobd.QueueFull):
            sender.dispatch(2)
        with pytest.raises(jobd.UnknownQueue):
            direct.dispatch(add.bind(1))
        other.client.dispatch(add.bind(1))
        assert (app.count("ready"), other.count("ready")) == (1, 1)


def test_dispatch_many_is_all_or_none_for_each_thousand(app):
    app.configure(queues={"default": {"max_size": 1500}})
    with pytest.raises(jobd.InvalidPayload) as invalid:
        app.client.dispatch_many(add.bind(value) for value in [*range(999), "text"])
    assert (invalid.value.stored_ids, app.count("ready")) == ((), 0)
    with pytest.raises(jobd.QueueFull) as full:
        app.dispatch_each("record", range(2000))
    stored = full.value.stored_ids
    assert len(stored) == app.count("ready") == 1000
    assert (list(stored), app.show(stored[-1])["args"]) == (sorted(stored), [999])
    assert jobd.dispatch_many([]) == []


@pytest.mark.parametrize("text", ["x" * 10**6, "é" * (10**6 // 2)], ids=["ascii", "accented"])
def test_dispatch_many_streams_past_four_mebibytes(local_app, text):
    local_app.configure(queues={"default": {"max_size": 4}})
    with pytest.raises(jobd.QueueFull) as full:
        local_app.dispatch_each("record", [text] * 5)
    assert len(full.value.stored_ids) == 4


def test_threads_share_a_client(app):
    client = app.client
    with ThreadPoolExecutor(8) as threads:
        ids = list(threads.map(lambda value: client.dispatch(add.bind(value)), range(100)))
    assert len(set(ids)) == app.count("ready") == 100


def test_web_workers_forked_from_a_busy_parent_outlive_it(app):
    app.write_jobs(RECORD)
    app.dispatch("record", 0)
    app.client.close()
    # The call returns when the children too have closed its pipes.
    app.python("""
        import os, threading, time
        busy = threading.Thread(target=lambda: [jobs.record.dispatch(n) for n in range(40)])
        jobs.record.dispatch(0)
        busy.start()
        parent = os.getpid()
        for _ in range(4):
            if not os.fork():
                jobs.record.dispatch(0)
                while os.getppid() == parent:
                    time.sleep(0.005)
                for n in range(10):
                    jobs.record.dispatch(n)
                os._exit(0)
        busy.join()
    """)
    assert app.count("ready") == 2 + 40 + 4 * 11


def test_a_child_forked_from_c_leaves_other_producers_jobs_alone(local_app):
    local_app.write_jobs(RECORD)
    local_app.dispatch("record", 0)
    local_app.client.close()
    local_app.python("""
        import ctypes, os, subprocess, sys
        client = jobd.configure()
        jobs.record.dispatch(1)
        wait, go = os.pipe()
        if not (child := ctypes.PyDLL(None).fork()):
            os.read(wait, 1)
            jobs.record.dispatch(3)
            os._exit(0)
        client.close()
        subprocess.run([sys.executable, "-c", "import jobs, os; jobs.record.dispatch(2); os._exit(0)"])
        os.write(go, b"!")
        os.waitpid(child, 0)
    """)
    assert local_app.count("ready") == 4


def test_eight_producers_and_a_daemon_start_together_on_a_new_store(app):
    app.write_jobs(RECORD)
    app.spawn()
    app.python("""
        import multiprocessing
        client = jobd.configure()

        def produce(first):
            client.store.migrate()
            for value in range(first, first + 25):
                jobs.record.dispatch(value)

        with multiprocessing.get_context("fork").Pool(8) as producers:
            producers.map(produce, range(0, 200, 25))
    """)
    app.wait_drained()
    assert sorted(app.notes("ran")) == [[value] for value in range(200)]


def test_a_restored_sqlite_backup_takes_jobs(local_app, tmp_path):
    local_app.dispatch("before")
    local_app.client.close()
    with contextlib.closing(apsw.Connection(str(local_app.state_dir / "jobd.db"))) as original:
        original.execute("VACUUM INTO ?", (str(tmp_path / "backup.db"),))
    (tmp_path / "backup.db").replace(local_app.state_dir / "jobd.db")
    local_app.dispatch("after")
    assert local_app.count("ready") == 2
