import contextlib
import os
import queue
import shutil
import signal
import socket
import subprocess
import threading
import time
import uuid
from pathlib import Path

import pytest

from jobd.ops.protocol import short_address
from tests.harness import JOBD, until

UNIT = Path(__file__).parent.parent / "systemd" / "jobd.service"

JOBS = """
@jobd.job
def slow():
    note("started", [name for name in os.environ if name.startswith(("NOTIFY_", "WATCHDOG_"))])
    wait_for("finish")
    note("finished")
"""

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


def setting(key):
    (value,) = [
        line.partition("=")[2] for line in UNIT.read_text().splitlines() if line.startswith(f"{key}=")
    ]
    return value


def system_calls(name):
    if not name.startswith("@"):
        return {name}
    members = [line.strip() for line in analyze("syscall-filter", name).stdout.splitlines()[1:]]
    return {call for member in members if member and member[0] != "#" for call in system_calls(member)}


class Manager:
    """systemd's end of the notify socket."""

    def __init__(self, address, bind_to):
        self.env = {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "300000"}
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(bind_to)
        self.heard = []
        self._messages = queue.SimpleQueue()
        self._listener = threading.Thread(target=self._listen, daemon=True)

    def _listen(self):
        """From the first `expect` on. The kernel may keep as few as ten messages."""
        with contextlib.suppress(OSError):
            while message := self.socket.recv(4096):
                self._messages.put(message.decode())

    def expect(self, key):
        """Read on to the next message that has this key, and return its value."""
        if self._listener.ident is None:
            self._listener.start()

        deadline = time.monotonic() + 30

        def next_value():
            message = dict(line.split("=", 1) for line in self._messages.get(timeout=30).splitlines())
            self.heard += message
            return message.get(key)

        while not (value := next_value()):
            assert time.monotonic() < deadline, f"no {key} among {set(self.heard)}"
        return value


@pytest.fixture
def manager(request, tmp_path):
    if getattr(request, "param", "abstract") == "abstract":
        name = f"jobd-test-{uuid.uuid4()}"
        manager = Manager(f"@{name}", f"\0{name}")
    else:
        # Relative to the daemon's working directory, since tmp_path may be too long for an address.
        with short_address(str(tmp_path / "notify")) as address:
            manager = Manager("notify", address)
    with manager.socket:
        yield manager
        manager.socket.shutdown(socket.SHUT_RD)


@needs_systemd
@pytest.mark.parametrize("unit", [UNIT, UNIT.with_name("jobd-dashboard.service")], ids=lambda unit: unit.name)
def test_the_unit_verifies_without_a_warning(unit):
    done = analyze("verify", unit)
    assert done.returncode == 0, done.stderr
    assert unit.name not in done.stdout + done.stderr  # an unknown key is only a warning


@needs_systemd
def test_the_sandbox_allows_the_unusual_calls_that_workers_need():
    needed = {"memfd_create", "pidfd_open", "timer_create", "timer_settime", "setitimer", "setsid", "flock"}
    assert needed | {"prlimit64", "socketpair", "mknodat"} <= system_calls(setting("SystemCallFilter"))


def test_a_bad_configuration_exits_with_the_code_that_prevents_a_restart(local_app, manager):
    local_app.write_jobs(JOBS)
    local_app.configure({"timeout": 60}, retry_after=60)
    assert local_app.spawn(launcher=JOBD, env=manager.env).wait() == int(setting("RestartPreventExitStatus"))


@pytest.mark.parametrize("manager", ["path", "abstract"], indirect=True)
def test_it_reports_its_life_and_puts_off_the_stop_while_a_job_runs(local_app, manager):
    local_app.write_jobs(JOBS)
    daemon = local_app.spawn(launcher=JOBD, env=manager.env)
    assert manager.expect("READY") == "1"
    assert [manager.expect("WATCHDOG") for _ in range(3)] == ["1"] * 3

    local_app.dispatch("slow")
    assert until(lambda: local_app.notes("started")) == [[[]]], "a worker saw systemd's variables"
    daemon.signal(signal.SIGTERM)
    assert manager.expect("STOPPING") == "1"
    assert manager.heard.count("EXTEND_TIMEOUT_USEC") == 1, "extended before the stop"
    for _ in range(3):
        assert int(manager.expect("EXTEND_TIMEOUT_USEC")) >= 10_000_000

    local_app.open("finish")
    assert daemon.wait() == 0
    assert local_app.notes("finished")


def test_ready_arrives_though_systemds_queue_was_full(local_app, manager):
    with contextlib.suppress(BlockingIOError):
        while True:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as service:
                service.sendto(b"STATUS=Booting", manager.socket.getsockname())
    local_app.write_jobs(JOBS)
    local_app.start(env=manager.env)
    assert manager.expect("READY") == "1"


def test_the_units_reload_ends_in_ready_whether_or_not_it_is_refused(local_app, manager):
    local_app.write_jobs(JOBS)
    local_app.spawn(env=manager.env)
    manager.expect("READY")
    arguments = setting("ExecReload").removeprefix("/usr/bin/env jobd ").split()
    for source, code in [(JOBS, 0), ("raise RuntimeError", 1)]:
        local_app.write_jobs(source)
        local_app.run(*arguments, code=code)
        assert manager.expect("RELOADING") == "1"
        assert manager.expect("READY") == "1"
    assert manager.heard.count("READY") == 3, "ready before a reload had begun"


def test_the_unit_names_its_working_directory_with_the_symlink_unresolved():
    assert f"Environment=PWD={setting('WorkingDirectory')}" in UNIT.read_text().splitlines()


def test_it_is_not_ready_until_its_workers_have_booted(local_app, manager):
    local_app.write_jobs(JOBS + "wait_for('boot')")
    local_app.spawn(env=manager.env)
    for _ in range(5):
        manager.expect("WATCHDOG")
    assert "READY" not in manager.heard
    local_app.open("boot")
    assert manager.expect("READY") == "1"


def test_it_leaves_alone_a_watchdog_meant_for_another_process(local_app, manager):
    local_app.write_jobs(JOBS)
    daemon = local_app.spawn(env=manager.env | {"WATCHDOG_PID": str(os.getpid())})
    manager.expect("READY")
    local_app.dispatch("slow")
    assert until(lambda: local_app.notes("started")) == [[[]]]
    daemon.signal(signal.SIGTERM)
    manager.expect("STOPPING")
    assert "WATCHDOG" not in manager.heard
