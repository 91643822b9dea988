import json
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from jobd.daemon.alerts.conditions import Facts, findings
from jobd.ops.alerts import Alert, Alerts
from jobd.ops.fleet import Member
from jobd.ops.outbox import OutboxReport
from jobd.ops.queues import Pause
from tests.harness import App, is_alive, until
from tests.proxy import Proxy

JOBS = """
@jobd.job(tries=1, owner="<!channel> & co")
def charge(card):
    raise ValueError(f"bad card {card}")

@jobd.job
def fine():
    note("fine")
"""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = server.status
        (server.heard if status == 200 else server.refused).append(body)
        server.answering.wait()
        self.send_response(status)
        self.send_header("Location", "/moved")
        self.end_headers()

    def do_GET(self):
        self.server.pings += 1
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Hook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.heard, self.refused, self.pings, self.status = [], [], 0, 200
        self.answering = threading.Event()
        self.answering.set()

    def keys(self, **changes):
        url = f"http://127.0.0.1:{self.server_port}/hunter2"
        return {"webhook": url, "heartbeat": url, "check_every": 0.05, "heartbeat_every": 0.05} | changes

    def states(self, kind):
        return [alert["state"] for alert in self.heard if alert["kind"] == kind]

    def let_checks_pass(self):
        enough = self.pings + 8
        until(lambda: self.pings >= enough)


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def hook():
    with Hook() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()


def test_a_fleet_says_each_thing_once(app, hook):
    app.write_jobs(JOBS)
    for name, queue in (("lax", {}), ("strict", {"wait_alert": 0.1})):
        app.configure(alerts=hook.keys(grace=0.2), queues={"idle": queue}, state_dir=name)
        app.start()
    app.dispatch("fine", options={"queue": "idle"})
    failed = app.dispatch("charge", "visa-private")
    until(lambda: len(hook.heard) >= 3)
    hook.let_checks_pass()
    firing = {alert["key"]: alert["owner"] for alert in Alerts().perform(app.client.store)}
    assert firing == {"wait/idle": None, "unserved/idle": None, "failing/jobs.charge": "<!channel> & co"}
    [text] = [alert["text"] for alert in hook.heard if alert["kind"] == "failing"]
    assert text.endswith("(1 failed recently, ValueError). Owner: &lt;!channel&gt; &amp; co")

    Pause(["idle"]).perform(app.client.store)
    app.client.store.remove([failed], "failed")
    until(lambda: not app.client.store.cells("alert/"))
    hook.let_checks_pass()
    assert [hook.states(kind) for kind in ("wait", "unserved", "failing")] == [["firing", "cleared"]] * 3
    assert "private" not in str(hook.heard)


@pytest.mark.parametrize("status", [500, 302])
def test_an_alert_outlasts_a_receiver_that_is_down(local_app, hook, status):
    hook.status = status
    local_app.write_jobs(JOBS)
    local_app.configure(alerts=hook.keys())
    daemon = local_app.start()
    failed = local_app.dispatch("charge", 1)
    until(lambda: len(hook.refused) >= 2)
    local_app.client.store.remove([failed], "failed")
    until(lambda: hook.refused[-1]["state"] == "cleared")
    hook.status = 200
    assert "Fired and cleared: Job jobs.charge" in until(lambda: hook.heard)[0]["text"]
    [event] = until(lambda: daemon.events("alert_receiver_failing"))
    assert event["error"] == f"HTTP status {status}"
    assert "hunter2" not in daemon.output()


def test_a_slow_webhook_holds_up_no_command_job_or_shutdown(local_app, hook):
    hook.answering.clear()
    local_app.write_jobs(JOBS)
    command = [sys.executable, "-c", "import jobs, json; jobs.note('alert', json.loads(input())['text'])"]
    local_app.configure(alerts=hook.keys(command=command, timeout=600, repeat_every=0.1))
    daemon = local_app.start()
    local_app.dispatch("charge", 1)
    first, second = local_app.wait_notes("alert", 2)[:2]
    assert "] Firing" in first[0]
    assert "] Still firing" in second[0]
    until(lambda: hook.heard)
    local_app.wait_succeeded(local_app.dispatch("fine"))
    daemon.signal(signal.SIGTERM)
    assert daemon.wait() == 0
    assert len(hook.heard) == 1


def test_a_reload_adds_a_command_which_is_killed_when_it_hangs(local_app):
    local_app.write_jobs(JOBS)
    daemon = local_app.start(env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "jobd.daemon.relay" in daemon.output()
    assert "jobd.daemon.alerts" not in daemon.output()
    command = ["sh", "-c", 'sleep 30 & echo "[\\"child\\", $!]" >> notes; wait']
    local_app.configure(alerts={"command": command, "timeout": 0.3, "check_every": 0.2})
    local_app.dispatch("charge", 1)
    daemon.signal(signal.SIGHUP)
    assert until(lambda: daemon.events("alert_receiver_failing"))[0]["error"] == "TimeoutError"
    [child] = local_app.wait_notes("child")[0]
    until(lambda: not is_alive(child), 10)


def test_workers_that_cannot_boot(local_app, hook):
    local_app.write_jobs("raise RuntimeError")
    local_app.configure(alerts=hook.keys())
    local_app.spawn()
    assert "can't boot (supervisor main)" in until(lambda: hook.heard)[0]["message"]
    assert hook.pings == 0


def test_workers_that_keep_crashing(local_app, hook):
    local_app.write_jobs("@jobd.job(tries=1)\ndef die(_): os._exit(1)")
    local_app.configure({"processes": 2}, alerts=hook.keys())
    local_app.dispatch_each("die", range(5))
    local_app.start()
    assert until(lambda: hook.states("crashing")) == ["firing"]


def test_an_unserved_queue_is_quiet_within_the_grace(local_app, hook):
    local_app.write_jobs(JOBS)
    local_app.configure(alerts=hook.keys(), queues={"idle": {}})
    local_app.dispatch("fine", options={"queue": "idle"})
    local_app.start()
    hook.let_checks_pass()
    assert hook.heard == []


def test_an_unreachable_store(tmp_path, redis_server, hook, request):
    with Proxy(redis_server) as proxy:
        app = App(tmp_path, {"store": proxy.url, "name": "alerts-outage"})
        request.addfinalizer(app.close)
        app.write_jobs(JOBS)
        app.configure(alerts=hook.keys(grace=0.1, repeat_every="1h"))
        app.start()
        until(lambda: hook.pings)
        proxy.refuse()
        until(lambda: hook.heard)
        proxy.restore()
        until(lambda: len(hook.heard) > 1)
        hook.let_checks_pass()
        assert hook.states("store") == ["firing", "cleared"]


def found(**facts):
    return {each.alert.key: each.must_last for each in findings(Facts(100_000, "me", **facts), 60)}


def test_conditions_of_queues():
    def queue(**changes):
        return {
            "q": {"ready": 2, "oldest_age": 9, "paused": False, "served": True, "ready_in_paused_lanes": 0}
            | changes
        }

    assert found(queues=queue(), wait_alerts={"q": 9}) == {}
    assert found(queues=queue(served=False), wait_alerts={"q": 8}) == {"wait/q": False, "unserved/q": True}
    assert found(queues=queue(served=False, ready_in_paused_lanes=2), wait_alerts={"q": 8}) == {}
    for daemon, expected in (("other", {"wait/q": False}), ("me", {})):
        firing = {"wait/q": Alert("wait", "q", "", limit=8, limit_from=daemon)}
        assert found(queues=queue(), wait_alerts={"q": 99}, firing=firing) == expected


def test_conditions_of_workers_and_outboxes():
    members = [
        Member(name, "host", 1, "", "running", "", [], [], {}, seen_at, crashes)
        for name, seen_at, crashes in (("looping", 99_000, 5), ("unlucky", 99_000, 4), ("gone", 0, 5))
    ]
    assert found(members=members) == {"crashing/looping": False}
    outboxes = [
        OutboxReport("well", 99_000, 1, 0, 98_000),
        OutboxReport("slow", 99_000, 1, 0, 30_000),
        OutboxReport("broken", 99_000, error="down"),
        OutboxReport("silent", 0, 0, 0),
    ]
    assert found(outboxes=outboxes) == {"outbox/slow": False, "outbox/broken": True, "outbox/silent": True}
