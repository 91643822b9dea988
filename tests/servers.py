"""Private servers on free loopback ports."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.harness import until


def program(name):
    path = os.pathsep.join(
        [os.environ["PATH"], "/usr/sbin", *sorted(glob.glob("/usr/lib/postgresql/*/bin"))[-1:]]
    )
    if found := shutil.which(name, path=path):
        return found
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    user = None
    stop_signal = signal.SIGKILL

    def __init__(self, *options):
        self.options = list(options)
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="jobd-test-"))
        self.process = None
        if self.user:
            shutil.chown(self.folder, self.user)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        log = self.folder / "log"
        with open(log, "w") as output:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, user=self.user, stdout=output, stderr=output
            )
        until(lambda: self.ready_text in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        """As in a crash."""
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait(30)


class Redis(Server):
    ready_text = "eady to accept connections"

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}"

    def command(self):
        return [
            program("redis-server"),
            "--bind",
            "127.0.0.1",
            "--port",
            str(self.port),
            "--save",
            "",
            *self.options,
        ]


class Postgres(Server):
    ready_text = "ready to accept connections"
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    stop_signal = signal.SIGQUIT

    @property
    def url(self):
        return f"postgresql://jobd@127.0.0.1:{self.port}/postgres"

    def command(self):
        if not (self.folder / "data").exists():
            create = [
                program("initdb"),
                "data",
                "--username=jobd",
                "--auth=trust",
                "--encoding=UTF8",
                "--no-locale",
            ]
            subprocess.run(
                [*create, "--no-sync"], cwd=self.folder, user=self.user, check=True, capture_output=True
            )
        return [
            program("postgres"),
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            "",
            *self.options,
        ]


def durable_server(kind):
    """One that keeps every acknowledged write through a crash."""
    return Redis("--appendonly", "yes", "--appendfsync", "always") if kind == "redis" else Postgres()
