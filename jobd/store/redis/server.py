"""Reaching the one Redis server that holds a store: directly, through Sentinel, or in a Cluster."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import hiredis
import redis

from jobd.core.errors import StoreUnavailable
from jobd.store.connection import Shared
from jobd.store.contract import check_format, refusal
from jobd.store.redis.address import Host, read_url
from jobd.store.redis.scripts import script
from jobd.store.urls import label_of, without_password

_CONNECT_WITHIN = 1.0
_PING_AFTER = 5
_ERRORS = (redis.RedisError, OSError)
_ASK_SENTINEL_EVERY = 0.5
_ASK_SENTINEL_WITHIN = 0.25


class _Link:
    """A bare connection: redis-py's clients resend after a timeout, and a claim must go only once."""

    def __init__(self, options: Host, timeout: float) -> None:
        options = options | {"socket_timeout": timeout, "socket_connect_timeout": timeout, "protocol": 2}
        self.connection: Any = options.pop("connection_class", redis.Connection)(**options)
        self.connection.connect()
        self._timeout = timeout

    def call(self, *command: Any, timeout: float = _CONNECT_WITHIN) -> Any:
        if not 0 <= timeout - self._timeout < 0.02:  # setting it is a system call
            self._timeout = timeout * 0.998
            self.connection.update_current_socket_timeout(self._timeout)
        self.connection.send_packed_command([hiredis.pack_command(command)], check_health=False)
        return self.connection.read_response()

    def is_usable(self) -> bool:
        try:
            return bool(self.connection.is_connected and not self.connection.can_read(0))
        except _ERRORS:
            return False

    def close(self) -> None:
        self.connection.disconnect()


class Server:
    def __init__(self, url: str, name: str, patience: float) -> None:
        self.label = label_of(url)
        self.prefix = f"jobd:{{{name}}}:"
        self._url = url
        self._name = name
        self._hosts, self._service = read_url(url)
        self._ask_sentinel_at = 0.0
        self.bell = f"{self.prefix}bell:{self._hosts[0].get('db', 0)}"  # channels ignore the database number
        self._moved_to: Host | None = None
        self._link = Shared(
            self._open, self._is_master if self._service else _Link.is_usable, self.label, patience
        )

    def run(self, name: str, *arguments: Any) -> Any:
        own = script(name)
        return self.call("EVALSHA", own.sha, 1, self.prefix, *arguments, source=own.source)

    def call(self, *command: Any, source: str | None = None, may_move: bool = True) -> Any:
        try:
            with self._link as link:
                try:
                    return link.call(*command, timeout=self._link.time_left())
                except redis.exceptions.NoScriptError:
                    return link.call("EVAL", source, *command[2:], timeout=self._link.time_left())
                except BaseException as error:
                    if not isinstance(error, redis.ResponseError) or isinstance(error, redis.ReadOnlyError):
                        link.close()
                    raise
        except redis.exceptions.MovedError as moved:
            self._moved_to = self._hosts[0] | {
                "host": moved.host or self._hosts[0]["host"],
                "port": moved.port,
            }
            self.close()
            if may_move:
                return self.call(*command, source=source, may_move=False)
            raise self._translated(moved) from None
        except _ERRORS as error:
            raise self._translated(error) from None

    def listen(self) -> Iterator[set[str]]:
        try:
            with contextlib.closing(self._connect(time.monotonic() + _PING_AFTER)) as link:
                link.call("SUBSCRIBE", self.bell)
                yield set()
                while True:
                    rung: set[str] = set()
                    if not link.connection.can_read(_PING_AFTER):
                        link.connection.send_command("PING")
                    while True:
                        kind, *_, message = link.connection.read_response()
                        rung.update(message.decode(errors="replace").split() if kind == b"message" else ())
                        if not link.connection.can_read(0):
                            break
                    if rung:
                        yield rung
        except _ERRORS as error:
            raise self._translated(error) from None

    def close(self) -> None:
        self._link.close()

    def _open(self) -> _Link:
        return self._connect(self._link.deadline)

    def _connect(self, deadline: float) -> _Link:
        failure: Exception = TimeoutError("no time was left to connect")
        for host in [*filter(None, [self._moved_to]), *self._hosts]:
            if (
                timeout := min(
                    _CONNECT_WITHIN * (1 if self._hosts[1:] else 2), (deadline - time.monotonic()) / 2
                )
            ) <= 0:
                break
            try:
                return _Link(self._ask_sentinel(host, timeout) if self._service else host, timeout)
            except _ERRORS as error:
                failure = error
                if host is not self._moved_to:  # so that one dead host doesn't use up every call's time
                    self._hosts = [*(other for other in self._hosts if other is not host), host]
                self._moved_to = None
        raise failure

    def _is_master(self, link: _Link) -> bool:
        """A master that has been replaced goes on taking writes for a while, and then drops them."""
        if time.monotonic() >= self._ask_sentinel_at:
            try:
                master = self._ask_sentinel(self._hosts[0], _ASK_SENTINEL_WITHIN)
                if (master["host"], master["port"]) != (link.connection.host, link.connection.port):
                    return False
            except _ERRORS:
                self._hosts = [*self._hosts[1:], self._hosts[0]]
            self._ask_sentinel_at = time.monotonic() + _ASK_SENTINEL_EVERY
        return link.is_usable()

    def _ask_sentinel(self, host: Host, timeout: float) -> Host:
        options = {key: value for key, value in host.items() if not key.startswith("sentinel_")}
        own = {key: host.get(f"sentinel_{key}") for key in ("username", "password")}
        with contextlib.closing(_Link({"port": 26379} | options | own | {"db": 0}, timeout)) as sentinel:
            address = sentinel.call("SENTINEL", "get-master-addr-by-name", self._service, timeout=timeout)
        if not address:
            raise ConnectionError(f"Sentinel knows no service {self._service!r}")
        return options | {"host": address[0].decode(), "port": int(address[1])}

    def _translated(self, error: Exception) -> Exception:
        kind, _, detail = str(error).partition(" ")
        if kind == "REFUSED":
            return refusal(detail)
        if kind == "FORMAT":
            check_format(int(detail) if detail.strip() else None, self.label, self._name)
        if isinstance(error, redis.OutOfMemoryError):
            return StoreUnavailable(
                f"{self.label} is full. Raise maxmemory, or wait for workers to make room"
            )
        if isinstance(error, redis.exceptions.AskError):
            return StoreUnavailable(f"{self.label}: the Cluster is moving this store to another node")
        text = str(error).partition(", with args beginning")[0]  # which may be part of a password
        return StoreUnavailable(f"{self.label}: {without_password(text, self._url)}")
