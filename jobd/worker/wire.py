"""What the daemon and its workers say to each other.

A message on the line is a header of doubles, then a `Delivery`. A worker receives it straight into a slot
of memory that it shares with the daemon. The kernel fills the slot as it takes the message off the line,
so however a worker dies, its slots name exactly the jobs that it took.
"""

import struct

from msgspec import Struct

from jobd.core.catalog import Catalog
from jobd.core.retry import Setback
from jobd.core.settings import Settings, SupervisorSettings

HEADER = struct.Struct("4d")
STARTED, SEND, START_BY, QUEUED_AT = range(4)
"""Times are on the monotonic clock. STARTED is 0 except while job code runs."""
STOP = HEADER.pack(0, -1, 0, 0)

SLOT_SIZE = 16384
INLINE_BODY = SLOT_SIZE - 2048
"""A larger body goes through the pool's spool. The rest of a slot is room for the names."""

KILL_GRACE = 0.2
"""How long after the supervisor timeout a worker's own kernel timer fires, if the daemon has not acted."""
TIMER_SLACK = 0.005
"""Timers are set this much late, so that jobs which start within it need not set them again."""


class Plan(Struct):
    settings: Settings
    supervisor: SupervisorSettings
    queues: tuple[str, ...]


class Delivery(Struct, array_like=True, gc=False):
    id: str
    queue: str
    name: str
    body: bytes
    attempt: int = 1
    spooled: tuple[int, int] | None = None
    """Offset and size."""


class Hello(Struct, tag=True):
    catalog: Catalog


class BootFailed(Struct, tag=True):
    error: str
    misconfigured: bool = False


class Leaving(Struct, tag=True):
    cause: str


class Report(Struct, array_like=True, gc=False):
    """One line of JSON on a worker's report pipe: how a job ended, or, with send 0, news of the worker."""

    send: int
    seconds: float = 0
    setback: Setback | None = None
    news: Hello | BootFailed | Leaving | None = None


def slot_headers(memory: memoryview, count: int) -> list["memoryview[float]"]:
    return [memory[n * SLOT_SIZE :][: HEADER.size].cast("d") for n in range(count)]
