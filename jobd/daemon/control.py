"""The control socket. No client, whatever it sends or fails to read, holds up the main loop."""

import contextlib
import math
import os
import select
import socket
import time
from collections.abc import Callable

import msgspec

from jobd.core.errors import JobdError
from jobd.daemon.loop import Loop
from jobd.ops.protocol import MAX_REQUEST, Reply, decode_request, refusal, short_address
from jobd.ops.requests import Request

_PATIENCE = 10
_MAX_CALLERS = 128


class Caller:
    """One connection: a request comes in, and `reply` answers it."""

    def __init__(self, server: "ControlServer", connection: socket.socket) -> None:
        self._server = server
        self._socket = connection
        self._buffer = bytearray()
        self._stay_open = False
        self.deadline = time.monotonic() + _PATIENCE
        connection.setblocking(False)
        server.loop.watch(connection.fileno(), self._read)

    def reply(self, reply: Reply, stay_open: bool = False) -> None:
        self._buffer = bytearray(msgspec.json.encode(reply) + b"\n")
        self._stay_open = stay_open
        self.deadline = time.monotonic() + _PATIENCE
        self._server.loop.watch(self._socket.fileno(), self._write, select.EPOLLOUT)
        self._write()

    def close(self) -> None:
        self._server.callers.pop(self, None)
        self._server.loop.forget(self._socket.fileno())
        self._socket.close()

    def _read(self) -> None:
        try:
            data = self._socket.recv(65536)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data or self._stay_open:
            return self.close()
        self._buffer += data
        try:
            if len(self._buffer) > MAX_REQUEST:
                raise JobdError(f"a request takes at most {MAX_REQUEST} bytes")
            if b"\n" in data:
                self._server.loop.forget(self._socket.fileno())
                self.deadline = math.inf
                self._server.handle(decode_request(bytes(self._buffer.partition(b"\n")[0])), self)
        except JobdError as error:
            self.reply(refusal(self._server.store_label, error))

    def _write(self) -> None:
        try:
            del self._buffer[: self._socket.send(self._buffer)]
        except BlockingIOError:
            return
        except OSError:
            return self.close()
        if self._buffer:
            return
        if not self._stay_open:
            return self.close()
        self.deadline = math.inf
        self._server.loop.watch(self._socket.fileno(), self._read)


class ControlServer:
    def __init__(
        self, loop: Loop, path: str, store_label: str, handle: Callable[[Request, Caller], None]
    ) -> None:
        self.loop = loop
        self.store_label = store_label
        self.handle = handle
        self.callers: dict[Caller, None] = {}
        self._path = path
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self.remove_socket()  # we hold the lock, so one that is there is stale
        with short_address(path) as address:
            self._listener.bind(address)
        os.chmod(path, 0o660)
        self._listener.listen(_MAX_CALLERS)
        loop.watch(self._listener.fileno(), self._accept)

    def tick(self, now: float) -> None:
        for caller in [caller for caller in self.callers if caller.deadline < now]:
            caller.close()

    def remove_socket(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path)

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        if len(self.callers) >= _MAX_CALLERS:
            slowest = min(self.callers, key=lambda caller: caller.deadline)
            if slowest.deadline == math.inf:  # all are waiting for us
                return connection.close()
            slowest.close()
        self.callers[Caller(self, connection)] = None
