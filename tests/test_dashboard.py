import contextlib
import http.client
import re
import ssl
import subprocess
import threading
from html import unescape
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import pytest
import uvicorn
from prometheus_client.parser import text_string_to_metric_families
from starlette.applications import Starlette
from starlette.routing import Mount

from jobd.dashboard import create_app, visit
from jobd.dashboard.actions import ACTIONS
from jobd.dashboard.pages import PAGES
from tests.harness import JOBD, App, until
from tests.servers import Redis, program

JOBS = """
@jobd.job(tries=1)
def fail(message, password=""):
    raise ValueError(message)

@jobd.job(lane="tenant-{n}")
def work(n):
    pass
"""


class Browser:
    """Keeps one cookie, and follows no redirect."""

    def __init__(self, port, token, tls=None):
        self.port, self.token, self.tls, self.cookie = port, token, tls, ""

    def send(self, path, form=None, **headers):
        if self.tls:
            connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls)
        else:
            connection = http.client.HTTPConnection("127.0.0.1", self.port)
        with contextlib.closing(connection):
            method, body = ("GET", None) if form is None else ("POST", urlencode(form))
            connection.request(method, path, body, {"Cookie": self.cookie} | headers)
            reply = connection.getresponse()
            return SimpleNamespace(status=reply.status, headers=reply.headers, text=reply.read().decode())

    def log_in(self, base=""):
        reply = self.send(f"{base}/login?token={self.token}")
        self.cookie = reply.headers["set-cookie"].partition(";")[0]
        self.form = {"key": re.search('name="key" value="(.*?)"', self.send(f"{base}/").text)[1]}
        return reply


@contextlib.contextmanager
def serving(app, wrap=lambda dashboard: dashboard, **options):
    dashboard = create_app(app.config_path, **options)
    server = uvicorn.Server(uvicorn.Config(wrap(dashboard), port=0, log_config=None, ws="none"))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        until(lambda: server.started)
        yield Browser(server.servers[0].sockets[0].getsockname()[1], dashboard.access.token)
    finally:
        server.should_exit = True
        thread.join()


@contextlib.contextmanager
def login_link(app, *options):
    """Runs `jobd dashboard`."""
    command = [*JOBD, "dashboard", "--port", "0", *options]
    with subprocess.Popen(command, cwd=app.root, env=app.env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(line for line in process.stdout if line.startswith("Log in:")).split()[-1]
        finally:
            process.kill()


def prepared(app):
    app.client.store.prepare({"default": {}})
    return app


def target(text, pattern):
    return unescape(re.search(f'(?:action|href)="({pattern}[^"]*)"', text)[1])


def test_every_page_and_action_works_with_no_daemon(app, monkeypatch):
    app.write_jobs(JOBS)
    app.configure(schedule={"nightly": {"job": "jobs.work", "args": [1], "cron": "0 3 1 1 *"}})
    daemon = app.start()
    app.python("jobd.batch([jobs.work.bind(7)], name='import').dispatch()")
    failed = app.dispatch("fail", "bad", password="hunter2")
    app.dispatch("fail", "bad luck")
    app.dispatch_each("fail", [f"row {n}" for n in range(210)])
    app.wait_drained()
    daemon.process.terminate()
    daemon.wait()
    app.python("jobs.work.dispatch(8)")
    with serving(app) as browser:
        browser.log_in()
        for path, expected in {
            "/": "No daemon is running",
            "/?window=7d": "Throughput",
            "/queues": "jobs.work",
            "/queue?queue=default": "tenant-8",
            "/workers": "No daemon is running",
            "/waiting?search=tenant-8": "jobs.work",
            "/running": "No running jobs",
            "/completed": "jobs.work",
            "/failed": "ValueError: row #",
            "/failed?each=1": "Next page",
            f"/job/{failed}": "raise ValueError(message)",
            "/batches": "import",
            "/schedules": "0 3 1 1 *",
        }.items():
            reply = browser.send(path)
            assert (reply.status, expected in reply.text, "hunter2" in reply.text) == (200, True, False), path
        metrics = browser.send("/metrics").text
        assert any(family.name.startswith("jobd_") for family in text_string_to_metric_families(metrics))
        assert browser.send("/failed?cursor=nonsense").status == 400
        assert browser.send("/job/0000").status == browser.send("/queue?queue=none").status == 404

        for action, then in [("/pause", "/resume"), ("/resume", "/pause")]:
            assert browser.send(f"{action}?queue=default", browser.form).status == 303
            assert f'action="{then}?' in browser.send("/queues").text

        monkeypatch.setattr(visit, "_WORK_SECONDS", 0)  # as if each step had used up the time
        first = browser.send(f"/failed?search={failed}").text
        assert "No match so far" in first
        assert f"/job/{failed}" in browser.send(target(first, r"/failed\?search")).text

        forget = target(browser.send("/failed").text, r'/forget\?[^"]*bad&')
        while (step := browser.send(forget, browser.form)).status != 303:
            forget = target(step.text, r"/forget\?")
        assert app.count("failed") == 211, "'bad luck' is another group"

        step = browser.send(target(browser.send("/failed").text, r"/retry\?"), browser.form)
        assert "Retried 200 so far" in step.text
        assert "count=211" in browser.send(target(step.text, r"/retry\?"), browser.form).headers["location"]
        assert app.count("ready") == 212


def test_nothing_is_readable_without_the_token(local_app):
    with serving(prepared(local_app)) as browser:
        for path in [*PAGES, "/metrics", "/nowhere", "/login?token=wrong", "/login?token=%C3%A9"]:
            reply = browser.send(path, Authorization="Bearer wrong")
            assert (reply.status, "default" in reply.text, "set-cookie" in reply.headers) == (
                401,
                False,
                False,
            )
            assert reply.headers["content-security-policy"].startswith("default-src 'none'")
        assert {browser.send(path, {}).status for path in ACTIONS} == {401}
        assert browser.send("/healthz").text == "ok\n"
        assert browser.send("/metrics", Authorization=f"Bearer {browser.token}").status == 200
        cookie = browser.log_in().headers["set-cookie"]
        assert ("HttpOnly" in cookie, "SameSite" in cookie, browser.token in cookie) == (True, True, False)
    assert (local_app.state_dir / "dashboard.token").stat().st_mode & 0o777 == 0o660
    assert create_app(local_app.config_path).access.token == browser.token


def test_an_action_needs_a_post_from_the_dashboards_own_form(local_app):
    with serving(prepared(local_app)) as browser:
        browser.log_in()
        pause = "/pause?queue=default"
        assert browser.send(pause).status == 405
        assert browser.send(pause, {}).status == 403
        assert browser.send(pause, browser.form, **{"Sec-Fetch-Site": "cross-site"}).status == 403
        assert browser.send(pause, {"key": "x" * 5000}).status == 413
        assert browser.send("/forget", browser.form).status == 400
        assert "/resume" not in browser.send("/queues").text
        assert browser.send(f"{pause}&back=//elsewhere.invalid", browser.form).headers["location"] == "/"


def test_read_only_offers_and_accepts_no_action(local_app):
    with serving(prepared(local_app), read_only=True) as browser:
        browser.log_in()
        assert {browser.send(f"{path}?queue=default", browser.form).status for path in ACTIONS} == {403}
        assert "/pause" not in browser.send("/queues").text


@pytest.mark.parametrize(
    ("options", "asked"),
    [
        ({"prefix": "ops/jobd/"}, "/ops/jobd"),
        ({"prefix": "/ops/jobd"}, ""),
        ({"wrap": lambda dashboard: Starlette(routes=[Mount("/ops/jobd", dashboard)])}, "/ops/jobd"),
    ],
    ids=["proxy keeps it", "proxy cuts it", "mounted"],
)
def test_every_link_stays_under_the_prefix(local_app, options, asked):
    with serving(prepared(local_app), **options) as browser:
        assert browser.log_in(asked).headers["location"] == "/ops/jobd/"
        links = re.findall('(?:href|src|action)="(/.*?)"', browser.send(f"{asked}/queues").text)
        assert {link[:10] for link in links} == {"/ops/jobd/"}
        assert browser.send(f"{asked}/static/style.css").status == 200


def test_it_says_when_the_store_is_away(tmp_path):
    with Redis() as redis, contextlib.closing(App(tmp_path, {"store": redis.url})) as app:  # noqa: SIM117
        with serving(prepared(app)) as browser:
            browser.log_in()
            redis.stop()
            reply = browser.send("/failed")
            assert (reply.status, "The store is away" in reply.text) == (503, True)
            assert browser.send("/healthz").status == 200


def test_the_command_serves_tls_on_loopback(local_app):
    cert, key = str(local_app.root / "cert.pem"), str(local_app.root / "key.pem")
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *request.split(), "-out", cert, "-keyout", key], check=True)
    with login_link(prepared(local_app), "--tls-cert", cert, "--tls-key", key) as link:
        parts = urlsplit(link)
        assert (parts.scheme, parts.hostname) == ("https", "127.0.0.1")
        browser = Browser(
            parts.port, parts.query.removeprefix("token="), ssl.create_default_context(cafile=cert)
        )
        assert "Secure" in browser.log_in().headers["set-cookie"]
    assert "TLS certificate" in local_app.run("dashboard", "--tls-cert", "missing.pem", code=78).stderr


def test_a_missing_extra_names_the_libraries(local_app):
    local_app.write_jobs("")
    source = "import sys; sys.modules['starlette'] = None; from jobd.cli import app; app(['dashboard'])"
    assert "starlette uvicorn jinja2" in local_app.python(source, code=78).stderr
