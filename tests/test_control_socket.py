"""Who can use the control socket, and what its clients can't do to the daemon."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from jobd.ops.protocol import MAX_REQUEST, SOCKET_NAME
from tests.harness import JOBD, App, until

JOBS = """
@jobd.job
def record(value):
    note(value)
"""


@pytest.fixture
def daemon(local_app):
    local_app.write_jobs(JOBS)
    return local_app.start()


def connect(app):
    connection = socket.socket(socket.AF_UNIX)
    with app.socket_address() as address:
        connection.connect(address)
    connection.settimeout(30)
    return connection


def assert_unharmed(app, daemon):
    app.dispatch("record", "after")
    until(lambda: ["after"] in app.notes())
    assert app.json("status")["pid"] == daemon.pid


def test_bad_requests_are_refused(local_app, daemon):
    for request in (
        b"\n",
        b"\xff\x00garbage\n",
        b"[" * 100_000 + b"\n",
        b'{"request": "explode"}\n',
        b'{"request": "show", "id": 5}\n',
        b'{"request": "list", "state": "failed", "cursor": "made up"}\n',
        b'{"request": "list", "state": "failed", "limit": 1000000}\n',
        b"x" * (MAX_REQUEST + 1),
    ):
        with connect(local_app) as connection, connection.makefile("rb") as replies:
            connection.sendall(request)
            reply = json.loads(replies.readline())
        assert reply["error"], request[:80]
        assert reply["exit_code"] == 1
    assert_unharmed(local_app, daemon)


def test_a_huge_request_is_cut_off(local_app, daemon):
    with connect(local_app) as connection, pytest.raises(ConnectionError):
        connection.sendall(b"x" * 2**26)
    assert_unharmed(local_app, daemon)


def test_silent_and_vanishing_clients_keep_nobody_out(local_app, daemon):
    with contextlib.ExitStack() as stack:
        for number in range(200):
            stack.enter_context(connect(local_app)).sendall(b'{"request":' * (number % 2))
        for _ in range(20):
            with connect(local_app) as connection:
                connection.sendall(b'{"request": "status"}\n')
        assert_unharmed(local_app, daemon)


def test_a_stale_socket_is_not_in_the_way(local_app, daemon):
    daemon.kill()
    assert (local_app.state_dir / SOCKET_NAME).is_socket()
    assert local_app.json("status", code=69)["state"] == "stopped"
    assert_unharmed(local_app, local_app.start())


def test_a_second_daemon_is_refused(local_app, daemon):
    assert "already running" in local_app.run("run", code=1).stderr
    assert_unharmed(local_app, daemon)


GROUP, MEMBER, OUTSIDER = 61000, 61001, 61002

# The interpreter's files may be closed to other users, so everything is imported first.
AS_USER = """
import contextlib, io, os, sys
import jobd.cli, jobd.store.sql.sqlite, jobd.store.sql.store, jobd.worker.explain, jobd.worker.loading
import asyncio, encodings.utf_8_sig, subprocess

with contextlib.redirect_stderr(io.StringIO()):  # typer imports more as it parses
    jobd.cli.app(["check", "--config", "absent.yaml"], standalone_mode=False)

user, group = int(sys.argv.pop(1)), int(sys.argv.pop(1))
os.setgroups([group])
os.setgid(user)
os.setuid(user)
os.umask(0o077)
jobd.cli.app()
"""


@pytest.fixture
def group_app():
    """Outside pytest's own folder, which only its owner can enter."""
    if os.geteuid() != 0:
        pytest.skip("only root can act as other users")
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(App(Path(folder), {})) as app:
        app.write_jobs(JOBS)
        for path in (app.root, app.config_path, app.root / "jobs.py"):
            path.chmod(0o755)
        app.state_dir.mkdir()
        os.chown(app.state_dir, -1, GROUP)
        yield app


def run_as(app, user, *arguments):
    group = GROUP if user == MEMBER else user
    command = [sys.executable, "-c", AS_USER, str(user), str(group), *arguments]
    return subprocess.run(command, cwd=app.root, env=app.env, capture_output=True, text=True, timeout=60)


def test_a_member_of_the_group_can_dispatch_and_operate(group_app):
    daemon = group_app.start(launcher=JOBD, umask=0o077)
    for words in ("dispatch jobs.record 1", "status", "terminate --wait", "dispatch jobs.record 2", "failed"):
        done = run_as(group_app, MEMBER, *words.split())
        assert done.returncode == 0, done.stderr
    assert daemon.wait() == 0
    group_app.start()
    group_app.wait_drained()
    assert group_app.notes() == [[1], [2]]


def test_a_user_outside_the_group_can_do_neither(group_app):
    daemon = group_app.start(launcher=JOBD, umask=0)
    for words, code in (("dispatch jobs.record 1", 78), ("status", 1), ("terminate", 1), ("retry all", 1)):
        done = run_as(group_app, OUTSIDER, *words.split())
        assert (done.returncode, done.stdout) == (code, ""), done.stderr
        assert "the group that owns" in done.stderr
    assert_unharmed(group_app, daemon)
    assert group_app.notes() == [["after"]]
