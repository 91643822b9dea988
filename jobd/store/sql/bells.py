"""SQLite's bell: a folder beside the database, with a named pipe for each daemon."""

import contextlib
import os
import select
import time
from collections.abc import Iterator, Sequence

from jobd.store.files import make_shared_directory

_LIST_EVERY = 0.05


class Bells:
    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._names: list[str] = []
        self._list_at = 0.0

    def ring(self, queues: Sequence[str]) -> None:
        if not queues:
            return
        # Up to PIPE_BUF bytes are written whole or not at all.
        message = " ".join(queues).encode()[: select.PIPE_BUF - 1] + b" "
        try:
            if (now := time.monotonic()) > self._list_at:
                self._list_at = now + _LIST_EVERY
                self._names = os.listdir(self._directory)
            for name in self._names:
                # Opened for reading too, so that a daemon that has gone causes no SIGPIPE.
                pipe = os.open(f"{self._directory}/{name}", os.O_RDWR | os.O_NONBLOCK)
                try:
                    os.write(pipe, message)
                except BlockingIOError:
                    pass
                finally:
                    os.close(pipe)
        except OSError:
            pass  # daemons also poll

    def listen(self, listener: str) -> Iterator[set[str]]:
        make_shared_directory(self._directory)
        path = f"{self._directory}/{listener}"
        with contextlib.suppress(FileExistsError):
            os.mkfifo(path)
        os.chmod(path, 0o660)
        with open(path, "r+b", buffering=0) as pipe:
            time.sleep(_LIST_EVERY)  # by then every producer knows of us
            yield set()
            while True:
                yield set(pipe.read(65536).decode(errors="replace").split())
