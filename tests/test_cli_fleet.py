"""The commands that look at a whole fleet, and at its store's server."""

import contextlib
import signal
import socket

import pytest
from msgspec import structs

from jobd.ops.fleet import SILENT_AFTER, members, presence
from tests.harness import App, until
from tests.servers import Redis
from tests.test_cli import JOBS


@pytest.fixture
def on_own_redis(tmp_path):
    with Redis() as server, contextlib.closing(App(tmp_path, {"store": server.url})) as app:
        app.write_jobs(JOBS)
        yield app, server


def test_another_host_sees_a_daemon_go_silent_and_recovers_its_job(app):
    app.write_jobs(JOBS)
    daemon = app.start()
    app.dispatch("slow")
    until(app.notes)
    store = app.client.store
    until(lambda: [member for member in members(store) if member.state == "running"])
    [listed] = app.json("status", "--all")["daemons"]
    assert (listed["pid"], listed["host"], listed["silent"]) == (daemon.pid, socket.gethostname(), False)

    app.configure(state_dir=str(app.root / "elsewhere"))
    assert listed["id"] in app.run("status", "--all").stdout
    assert "may be running" in app.run("recover", listed["id"], code=1).stderr
    assert "status --all" in app.run("recover", "no-such-host", code=1).stderr

    daemon.kill()
    store = app.client.store
    [member] = members(store)
    store.write(presence(member.id, structs.replace(member, seen_at=member.seen_at - SILENT_AFTER * 1000)))
    [row] = [line for line in app.run("status", "--all", code=69).stdout.splitlines() if member.id in line]
    assert "silent" in row.split()
    assert app.count("running") == 1
    assert "Recovered 1 job " in app.run("recover", listed["host"]).stdout
    assert (app.count("running"), app.count("ready")) == (0, 1)
    assert app.json("status", "--all", code=69)["daemons"] == []


def test_check_and_status_say_what_redis_can_lose(on_own_redis):
    app, _ = on_own_redis
    assert "loses every job" in app.run("check").stderr
    app.start()
    assert "loses every job" in app.run("status").stdout
    assert app.json("status")["store_risks"] == app.json("check")["store_risks"]


def test_check_refuses_an_eviction_policy_but_only_warns_of_an_absent_server(on_own_redis):
    app, server = on_own_redis
    server.stop()
    assert "not checked" in app.run("check").stderr
    server.options += ["--maxmemory-policy", "allkeys-lru"]
    server.start()
    assert "noeviction" in app.run("check", code=78).stderr


@pytest.mark.parametrize("fault", [signal.SIGSTOP, signal.SIGKILL])
def test_status_answers_while_the_store_is_away(on_own_redis, fault):
    app, server = on_own_redis
    app.start()
    server.process.send_signal(fault)
    status = app.json("status", "--all", code=1)
    assert server.url in status["store_error"]
    assert (status["state"], status["daemons"], status["store_risks"]) == ("running", None, None)
