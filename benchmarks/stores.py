"""Empty stores. Each is a context manager that takes a directory and gives a URL."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.processes import PATIENCE, running, wait_until


@contextmanager
def sqlite(directory: Path) -> Iterator[str]:
    yield f"sqlite://{directory}/store.db"


@contextmanager
def file(directory: Path) -> Iterator[str]:
    yield str(directory / "store.txt")


@contextmanager
def redis(directory: Path) -> Iterator[str]:
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--appendonly", "no"]
    with running(command, directory / "redis.log") as server:
        wait_until(lambda: "Ready to accept connections" in server.output(), "Redis to start", [server])
        yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def postgres(directory: Path) -> Iterator[str]:
    """With its default settings, so every commit is synced."""
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="bench-", dir=directory.parent) as data:
        if user:
            shutil.chown(data, user)
        create = [_postgres_program("initdb"), data, "--username=bench", "--auth=trust", "--encoding=UTF8"]
        subprocess.run([*create, "--no-locale"], cwd=data, user=user, check=True, stdout=subprocess.DEVNULL)
        command = [_postgres_program("postgres"), "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with running(command, Path(data, "log"), user=user) as server:
            wait_until(
                lambda: "ready to accept connections" in server.output(), "PostgreSQL to start", [server]
            )
            try:
                yield f"postgresql://bench@127.0.0.1:{port}/postgres"
            finally:
                server.process.send_signal(signal.SIGQUIT)  # SIGKILL would leave its shared memory behind
                server.process.wait(PATIENCE)


def _postgres_program(name: str) -> str:
    """Debian keeps them off the PATH."""
    return str(max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=name))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
