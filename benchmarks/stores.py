"""Empty stores. Each is a context manager that takes a directory and gives a URL."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.processes import running, wait_until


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


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
