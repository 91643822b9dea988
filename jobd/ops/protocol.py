"""The control socket's protocol: one line of JSON each way for each connection."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import msgspec

from jobd.core.errors import JobdError, exit_code
from jobd.ops.batches import Batches, CancelBatch
from jobd.ops.fleet import Fleet, Inspect, Now, Recover
from jobd.ops.jobs import Cancel, Forget, Groups, List, Retry, Show
from jobd.ops.lanes import Lanes
from jobd.ops.queues import Pause, Queues
from jobd.ops.requests import Health, Reload, Request, Status, StoreRequest, Terminate
from jobd.store.contract import Store

SOCKET_NAME = "jobd.sock"
MAX_REQUEST = 2**17

_REQUESTS = (
    Status
    | Health
    | Terminate
    | Reload
    | Queues
    | Fleet
    | Recover
    | Inspect
    | Now
    | Batches
    | CancelBatch
    | Lanes
    | Pause
    | Show
    | List
    | Groups
    | Retry
    | Forget
    | Cancel
)
_decode_request = msgspec.json.Decoder(_REQUESTS).decode


class Reply(msgspec.Struct):
    store: str
    result: Any = None
    error: str | None = None
    exit_code: int = 0


def decode_request(line: bytes) -> Request:
    try:
        request: Request = _decode_request(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise JobdError(f"this daemon doesn't understand the request: {error}") from None
    return request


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
