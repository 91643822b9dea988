"""What must not reach from one worker, instance or process to another."""

import contextlib
import signal

import redis

import jobd
from jobd.core.leases import ItemLease
from jobd.store.contract import Change, Claim
from tests.conftest import fresh_store
from tests.harness import App, is_alive, until

JOBS = """
imported_by = os.getpid()

@jobd.job(tries=1)
def hold():
    note("held", os.getpid(), imported_by)
    wait_for("gate")

@jobd.job(tries=1)
def nap():
    import ctypes
    note("napping")
    note("woke", ctypes.CDLL(None).usleep(500_000))  # unlike time.sleep, it doesn't resume after a signal
"""


def test_each_worker_imports_for_itself_and_outlives_another_instances_daemon(local_app, tmp_path_factory):
    with contextlib.closing(App(tmp_path_factory.mktemp("other"), {})) as other:
        other.state_dir.mkdir()
        for app in (local_app, other):
            app.write_jobs(JOBS)
            app.configure({"processes": 2})
            app.dispatch("hold")
            app.dispatch("hold")
            app.spawn()
        spared, doomed = local_app.wait_notes("held", 2), other.wait_notes("held", 2)
        other.daemons[0].kill()
        until(lambda: not any(is_alive(worker) for worker, _ in doomed))
    assert all(worker == importer and is_alive(worker) for worker, importer in spared)
    local_app.open("gate")
    local_app.wait_drained()
    assert (local_app.notes("held"), local_app.count("failed")) == (spared, 0)


def test_a_stop_does_not_wake_a_sleeping_job(local_app):
    local_app.write_jobs(JOBS)
    local_app.dispatch("nap")
    daemon = local_app.spawn()
    local_app.wait_notes("napping")
    daemon.signal(signal.SIGTERM)
    assert daemon.wait() == 0
    assert local_app.notes() == [["napping"], ["woke", 0]]


def test_redis_has_no_live_key_that_a_volatile_policy_could_evict(request, tmp_path):
    keys = fresh_store(request, "redis", tmp_path)
    with contextlib.closing(App(tmp_path, keys)) as app, redis.Redis.from_url(keys["store"]) as server:
        for options in ({}, {}, {"delay": 60}, {"unique": True}):
            app.dispatch("hold", options=options)
        app.client.store.exchange(
            Change(), [Claim(ItemLease.new("default", "host"), {"default": 60_000}, 1, 1)]
        )
        app.dispatch("hold", options={"lane": "tenant"})
        jobd.batch([app.call("hold", options={"client": app.client})]).dispatch()
        assert app.count("running") == 1
        assert {server.ttl(key) for key in server.keys(f"*{keys['name']}*")} == {-1}
