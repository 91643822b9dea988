"""The Redis store on servers as people really set them up."""

import contextlib
import re
import socket
import subprocess
from pathlib import Path

import psutil
import pytest
import redis

from jobd.config import parse_store_address
from jobd.core.errors import ConfigError, StoreUnavailable
from jobd.core.leases import ItemLease
from jobd.core.records import NewJob
from jobd.store import open_store
from jobd.store.contract import Cell, Change, Claim
from tests.harness import App, until
from tests.servers import Redis, free_port, program
from tests.store.verbs import Clock, claim, fetch, in_lane, new_job

MANUAL = Path(__file__).parent.parent / "docs" / "redis.md"
JOBS = """
@jobd.job
def plain(value):
    note("ran", value)

@jobd.job(lane="{value}", max_running=1, unique=True)
def laned(value):
    note("ran", value)

@jobd.job(tries=1)
def broken():
    raise ValueError("no")
"""


class Sentinel(Redis):
    ready_text = "+monitor"

    def command(self):
        (self.folder / "sentinel.conf").write_text("\n".join(self.options))
        return [program("redis-sentinel"), "sentinel.conf", "--bind", "127.0.0.1", "--port", str(self.port)]


def ask(server, *command, **options):
    connection = redis.Connection(host="127.0.0.1", port=server.port, protocol=2, **options)
    try:
        connection.send_command(*command)
        return connection.read_response()
    finally:
        connection.disconnect()


def store_at(url, *clock):
    return contextlib.closing(open_store(parse_store_address(url, "shop"), *clock))


@pytest.fixture
def app_at(tmp_path):
    with contextlib.ExitStack() as stack:

        def make(url):
            app = stack.enter_context(contextlib.closing(App(tmp_path, {"store": url, "name": "shop"})))
            app.write_jobs(JOBS)
            app.configure({"processes": 1})
            return app

        yield make


def assert_works(url):
    with store_at(url) as store, contextlib.closing(store.listen("test")) as bell:
        store.migrate()
        next(bell)
        store.push([NewJob("one", "mail", "send", "{}")], {})
        assert next(bell) == {"mail"}
        [job] = claim(store, 1, ["mail"])
        store.exchange(Change(done={job.id: job.lease}))
        assert store.counts() == {}


def test_a_password_is_needed_and_never_shown():
    with Redis("--requirepass", "hunter2/@") as server:
        assert_works(f"redis://:hunter2%2F%40@127.0.0.1:{server.port}/3")
        for credentials in ("", ":hunter2@", "nobody:hunter2@"):
            with store_at(f"redis://{credentials}127.0.0.1:{server.port}") as store:
                with pytest.raises(StoreUnavailable, match=r"(?i)password|authentication") as caught:
                    store.migrate()
                assert "hunter2" not in f"{caught.value!r} {store!r} {store.label}"


def test_a_server_that_echoes_a_password_is_not_quoted():
    with (
        Redis("--rename-command", "AUTH", "") as server,
        store_at(f"redis://:{'hunter2' * 30}@127.0.0.1:{server.port}") as store,
        pytest.raises(StoreUnavailable, match="unknown command") as caught,
    ):
        store.now()
    assert "hunter2" not in str(caught.value)


def test_the_manuals_acl_user_can_do_everything_and_its_password_stays_hidden(app_at):
    rule = re.search(r"ACL SETUSER[^`]*", MANUAL.read_text())[0].replace("PASSWORD", "hunter2")
    with Redis() as server:
        ask(server, *rule.split())
        app = app_at(f"redis://shop:hunter2@127.0.0.1:{server.port}/1")
        daemon = app.start()
        app.dispatch("plain", 0)
        app.dispatch_each("laned", [1, 2])
        failed = app.dispatch("broken")
        app.wait_notes("ran", 3)
        app.wait_failed(failed)
        assert app.client.store.revive([failed]) == [failed]
        assert app.client.store.lanes("default", "none@", 5) == []
        process = psutil.Process(daemon.pid)
        shown = [each.cmdline() for each in (process, *process.children())]
        shown += [app.run("status").stdout, repr(app.client)]
        # redis-py names itself with CLIENT SETINFO, and doesn't mind a refusal.
        assert [entry for entry in ask(server, "ACL", "LOG") if b"client|setinfo" not in entry] == []
        server.stop()
        until(lambda: daemon.events("store_unavailable"))
        assert "hunter2" not in f"{shown} {daemon.output()}"


def test_tls_checks_the_certificate(tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([program("openssl"), *request.split(), *names], check=True, capture_output=True)
    files = ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", certificate]
    with Redis("--tls-port", str(port), *files):
        url = f"rediss://127.0.0.1:{port}?ssl_certfile={certificate}&ssl_keyfile={key}"
        assert_works(f"{url}&ssl_ca_certs={certificate}")
        with store_at(url) as store, pytest.raises(StoreUnavailable, match="certificate verify failed"):
            store.migrate()


def test_a_unix_socket():
    with Redis("--unixsocket", "redis.sock", "--requirepass", "hunter2") as server:
        assert_works(f"redis+unix://:hunter2@{server.folder}/redis.sock?db=2")


@pytest.mark.parametrize("crash", [True, False], ids=["crash", "old master stays up"])
def test_a_sentinel_failover_is_followed(app_at, crash):
    with (
        Redis("--repl-diskless-sync-delay", "0") as master,
        Redis("--replicaof", "127.0.0.1", str(master.port)) as replica,
        socket.socket() as dead,
    ):
        dead.bind(("127.0.0.1", 0))
        until(lambda: b"master_link_status:up" in ask(replica, "INFO"))
        watch = (
            f"sentinel monitor main 127.0.0.1 {master.port} 1",
            "sentinel down-after-milliseconds main 1000",
        )
        with Sentinel(*watch, "requirepass other") as sentinel:
            hosts = f"127.0.0.1:{dead.getsockname()[1]},127.0.0.1:{sentinel.port}"
            app = app_at(f"redis+sentinel://{hosts}/main/2?sentinel_password=other")
            app.start()
            app.wait_succeeded(app.dispatch("plain", "before"))
            until(lambda: ask(replica, "EXISTS", "jobd:{shop}:format", db=2))
            until(lambda: b"ok" in ask(sentinel, "SENTINEL", "replicas", "main", password="other")[0])
            if crash:
                master.stop()
            else:
                ask(sentinel, "SENTINEL", "failover", "main", password="other")
            until(lambda: "+switch-master" in (sentinel.folder / "log").read_text())
            # Until it is told, the old master passes nothing on, so only a write to the new one shows there.
            store = app.client.store
            until(
                lambda: (
                    store.write(Cell("probe", "1"))
                    or ask(replica, "HGET", "jobd:{shop}:cells", "probe", db=2)
                ),
                5,
            )
            app.dispatch("plain", "after")
            until(lambda: ["after"] in app.notes("ran"), 5)


def test_a_cluster_is_entered_at_any_node():
    with contextlib.ExitStack() as stack:
        buses = [str(free_port()) for _ in range(3)]
        nodes = [
            stack.enter_context(Redis("--cluster-enabled", "yes", "--cluster-port", bus)) for bus in buses
        ]
        for place, node in enumerate(nodes):
            ask(node, "CLUSTER", "ADDSLOTSRANGE", place * 5462, min(place * 5462 + 5461, 16383))
            for other, bus in zip(nodes[:place], buses, strict=False):
                ask(node, "CLUSTER", "MEET", "127.0.0.1", other.port, bus)
        until(lambda: all(b"cluster_state:ok" in ask(node, "CLUSTER", "INFO") for node in nodes))
        for node in nodes:
            assert_works(node.url)
        [owner] = [node for node in nodes if ask(node, "DBSIZE")]
        ask(owner, "CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
        for node in nodes:
            with store_at(node.url) as store, pytest.raises(ConfigError, match="allkeys-lru"):
                store.vitals()


def test_a_daemon_refuses_a_policy_that_evicts_jobs(app_at):
    with Redis("--maxmemory-policy", "allkeys-lfu") as server:
        daemon = app_at(server.url).spawn()
        assert daemon.wait() == 78
        assert "maxmemory-policy noeviction" in daemon.output()


@pytest.mark.parametrize(
    ("options", "risks"),
    [
        ([], ["loses every job;"]),
        (["--save", "60 1"], ["since its last snapshot"]),
        (["--appendonly", "yes"], ["second or two"]),
        (["--appendonly", "yes", "--appendfsync", "no"], ["30 s"]),
        (["--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "volatile-lru"], []),
        (["--appendonly", "yes", "--no-appendfsync-on-rewrite", "yes"], ["during a snapshot"]),
        (["--appendonly", "yes", "--rename-command", "CONFIG", ""], ["hides its persistence"]),
        (["--rename-command", "INFO", ""], ["hides its persistence", "hides its eviction"]),
    ],
)
def test_vitals_say_what_can_be_lost(options, risks):
    with Redis(*options) as server, store_at(server.url) as store:
        for expected, found in zip(risks, store.vitals().risks, strict=True):
            assert expected in found


def test_a_full_redis_refuses_dispatch_and_still_drains(app_at):
    with Redis() as server:
        app = app_at(server.url)
        app.dispatch_each("plain", range(50))
        app.dispatch_each("laned", range(50))
        failed = app.dispatch("broken")
        ask(server, "CONFIG", "SET", "maxmemory", 1)
        for values in ([1], [1, 2]):
            with pytest.raises(StoreUnavailable, match=r"is full\. Raise maxmemory"):
                app.dispatch_each("plain", values)
        app.start()
        app.wait_drained()
        app.wait_failed(failed)
        assert len(app.notes("ran")) == 100


def test_a_daemon_outlives_a_flush_and_a_restart(app_at):
    with Redis("--appendonly", "yes", "--appendfsync", "always") as server:
        app = app_at(server.url)
        app.start()
        ask(server, "FLUSHALL")
        ask(server, "SCRIPT", "FLUSH")
        until(lambda: ask(server, "EXISTS", "jobd:{shop}:format"))
        app.client.store.push([NewJob("kept", "unserved", "jobs.plain", "{}")], {})
        server.stop()
        server.start()
        until(lambda: b"loading:0" in ask(server, "INFO"))
        app.wait_succeeded(app.dispatch("plain", 1))
        assert app.client.store.counts()["unserved"].ready == 1


def test_a_missing_extra_names_the_library(app_at, redis_server):
    source = "import sys; sys.modules['redis'] = None; jobs.plain.dispatch(1)"
    assert "pip install 'redis[hiredis]'" in app_at(redis_server.url).python(source, code=1).stderr


def test_recovery_goes_on_past_one_scripts_share():
    with Redis() as server, store_at(server.url) as store:
        store.migrate()
        store.push([NewJob(str(number), "mail", "send", "{}") for number in range(1800)], {})
        for holder in ("dead.", "alive."):
            store.exchange(Change(), [Claim(ItemLease.new("mail", holder, 60_000), {"mail": 60_000}, 900, 0)])
        assert store.recover("dead.") == 900
        assert store.recover("dead.") == 0
        assert store.counts()["mail"].running == 900


def most_work_in_a_script(count):
    """In words of commands, when this many each of plain jobs, lanes and leases fall due together."""
    clock = Clock()
    with Redis() as server, store_at(server.url, clock) as store, redis.from_url(server.url) as client:
        store.migrate()
        for first in range(0, count, 500):
            store.push([new_job() for _ in range(500)], {})
            claim(store, 500)
            store.push([new_job(delay=1000) for _ in range(500)], {})
            store.push([new_job(delay=1000, **in_lane(str(first + n))) for n in range(500)], {})
        clock.now += 3_600_000
        with client.monitor() as monitor:
            store.sweep()
            assert store.counts()["default"].ready == 3 * count
            assert len(fetch(store, 100)) == 100
            client.echo("end")
            words = most = 0
            while (seen := monitor.next_command())["command"] != "ECHO end":
                words = words + len(seen["command"].split()) if seen["client_type"] == "lua" else 0
                most = max(most, words)
    return most


def test_a_script_does_no_more_work_when_more_jobs_fall_due():
    assert 0 < most_work_in_a_script(2000) < 1.2 * most_work_in_a_script(500)
