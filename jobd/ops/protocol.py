"""The control socket's protocol: one line of JSON each way for each connection."""

import contextlib
import functools
import importlib
import operator
import os
import pkgutil
from collections.abc import Iterator
from typing import Any

import msgspec

from jobd import ops
from jobd.core.errors import JobdError, exit_code
from jobd.ops.requests import Request, StoreRequest
from jobd.store.contract import Store

SOCKET_NAME = "jobd.sock"
MAX_REQUEST = 2**17


class Reply(msgspec.Struct):
    store: str
    result: Any = None
    error: str | None = None
    exit_code: int = 0


def _kinds(base: type[Request]) -> list[Any]:
    """A class that others build on is no message itself."""
    return [kind for child in base.__subclasses__() for kind in _kinds(child)] or [base]


@functools.cache
def request_decoder() -> "msgspec.json.Decoder[Request]":
    """For every kind of request in this package."""
    for module in pkgutil.iter_modules(ops.__path__, f"{ops.__name__}."):
        importlib.import_module(module.name)
    return msgspec.json.Decoder(functools.reduce(operator.or_, _kinds(Request)))


def decode_request(line: bytes) -> Request:
    try:
        return request_decoder().decode(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise JobdError(f"this daemon doesn't understand the request: {error}") from None


def refusal(store: str, error: JobdError) -> Reply:
    return Reply(store, error=str(error), exit_code=exit_code(error))


def answer(request: StoreRequest, store: Store) -> Reply:
    try:
        return Reply(store.label, request.perform(store))
    except JobdError as error:
        return refusal(store.label, error)
    except Exception as error:  # such as from a made-up cursor: no request may end the daemon
        return refusal(store.label, JobdError(f"{type(error).__name__}: {error}"))


@contextlib.contextmanager
def short_address(path: str) -> Iterator[str]:
    """A socket's address holds 107 bytes, so reach its folder through a descriptor."""
    folder, name = os.path.split(os.path.abspath(path))
    descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{name}"
    finally:
        os.close(descriptor)
