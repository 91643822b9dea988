"""Getting a request answered: by the daemon, or by the store itself when no daemon is running."""

import socket
from collections.abc import Iterator
from typing import Any

import msgspec
import typer

from jobd import config
from jobd.cli import output
from jobd.cli.target import Target
from jobd.core.errors import JobdError, NoDaemon
from jobd.ops.protocol import Reply, answer, short_address
from jobd.ops.requests import BOOT_WITHIN, Reload, Request, StoreRequest
from jobd.store import open_store
from jobd.store.contract import DEADLINE, Store

_DAEMON_DEADLINE = 4
_STORE_DEADLINE = _DAEMON_DEADLINE + 2 * DEADLINE


class Stopped(NoDaemon):
    """Nothing listens on the socket, as opposed to a daemon that doesn't answer."""


class Operator:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._store: Store | None = None
        self.store_label: str | None = None
        """The store behind the last answer."""

    def ask(self, request: Request) -> Any:
        return self._result(self.reply_to(request))

    def pages(self, request: StoreRequest) -> Iterator[dict[str, Any]]:
        """Each result of a request that has a `cursor`, to the end."""
        while True:
            yield (page := self.ask(request))
            if page["cursor"] is None:
                return
            request = msgspec.structs.replace(request, cursor=page["cursor"])

    def reply_to(self, request: Request, within: float | None = None) -> Reply:
        """`within` shortens the wait for a daemon's answer."""
        if self._store is not None and isinstance(request, StoreRequest):
            return answer(request, self._store)
        try:
            with self.connect() as connection:
                return self._exchange(connection, request, within)
        except Stopped as stopped:
            # A file that merely happens to be found may belong to another daemon than --socket's.
            if not isinstance(request, StoreRequest) or (self._target.socket and not self._target.config):
                raise
            self._store = open_store(config.load_store_address(self._target.config_path, self._target.env))
            output.note(f"{stopped}; using the store directly")
            return answer(request, self._store)

    def ask_on(self, connection: socket.socket, request: Request) -> Any:
        """For a caller that keeps the connection afterwards."""
        return self._result(self._exchange(connection, request))

    def connect(self) -> socket.socket:
        path = self._target.socket_path
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(_DAEMON_DEADLINE)
        try:
            with short_address(path) as address:
                connection.connect(address)
        except OSError as error:
            connection.close()
            if isinstance(error, FileNotFoundError | ConnectionRefusedError):
                raise Stopped(f"no daemon is running at {path}") from None
            if isinstance(error, PermissionError):
                raise JobdError(
                    f"permission denied on {path}. Add this user to the group that owns its folder"
                ) from None
            raise NoDaemon(f"can't reach a daemon at {path}: {error.strerror or error}") from None
        return connection

    def _exchange(self, connection: socket.socket, request: Request, within: float | None = None) -> Reply:
        daemon = f"the daemon at {self._target.socket_path}"
        deadline = within or (_STORE_DEADLINE if isinstance(request, StoreRequest) else _DAEMON_DEADLINE)
        if isinstance(request, Reload):
            deadline += BOOT_WITHIN
        connection.settimeout(deadline)
        try:
            connection.sendall(msgspec.json.encode(request) + b"\n")
            with connection.makefile("rb") as replies:
                return msgspec.json.decode(replies.readline(), type=Reply)
        except TimeoutError:
            raise NoDaemon(
                f"{daemon} did not answer within {deadline:g} s. It may still act on the request"
            ) from None
        except (OSError, msgspec.DecodeError):
            raise NoDaemon(f"{daemon} ended the connection without an answer") from None

    def _result(self, reply: Reply) -> Any:
        self.store_label = reply.store
        if reply.error is not None:
            output.note(reply.error)
            raise typer.Exit(reply.exit_code)
        return reply.result
