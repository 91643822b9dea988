"""What the daemon and its workers say to each other.

The line carries tickets of one size: a header of doubles, then a `Delivery` if it fits. The daemon writes a
whole batch in one call, and a worker reads one ticket at a time, straight into a slot of memory that it
shares with the daemon. The kernel fills the slot as it takes the ticket off the line, so however a worker
dies, its slots name exactly the jobs that it took.

A report costs as much as an empty job, so a worker gathers quick successes in a tally, and reports them
together. The tally is in the shared memory too: the daemon reads it there if the worker dies or is slow.
"""

import mmap
import os
import struct
from typing import final

from msgspec import Struct

from jobd.core.catalog import Catalog
from jobd.core.records import NewJob, Result
from jobd.core.retry import Setback
from jobd.core.settings import Settings, SupervisorSettings

TICKET_SIZE = 512
HEADER = struct.Struct("5d")
STARTED, SEND, START_BY, SIZE, OFFSET = range(5)
"""Times are on the monotonic clock. STARTED is 0 except while job code runs. A delivery whose SIZE is over
`INLINE` is at OFFSET in the pool's spool."""
INLINE = TICKET_SIZE - HEADER.size
TICKET = struct.Struct(f"{HEADER.format}{INLINE}s")
RETIRE = TICKET.pack(0, -1, 0, 0, 0, b"")
"""Only a worker that asks for a job can read it, so no job is cut short."""
RETIRE_IF_IDLE = TICKET.pack(0, -2, 0, 0, 0, b"")
"""A worker that is running other jobs answers `Staying`."""

TALLY_LENGTH = 128
"""In doubles: for each success, its seconds and then its send number."""

KILL_GRACE = 0.2
"""How long after the supervisor timeout a worker's own kernel timer fires, if the daemon has not acted."""
TIMER_SLACK = 0.005
"""Timers are set this much late, so that jobs which start within it need not set them again."""


class Plan(Struct):
    settings: Settings
    supervisor: SupervisorSettings
    queues: tuple[str, ...]
    daemon_id: str


class Delivery(Struct, array_like=True, gc=False):
    id: str
    queue: str
    name: str
    body: bytes
    attempt: int


class Hello(Struct, tag=True):
    catalog: Catalog
    templates: dict[str, NewJob] = {}
    """For each entry of the schedule, the job to copy at every tick."""


class BootFailed(Struct, tag=True):
    error: str
    misconfigured: bool = False


@final
class Leaving(Struct, tag=True):
    cause: str


class Holding(Struct, tag=True):
    """The worker takes no jobs for now, or does again."""

    holding: bool


class Staying(Struct, tag=True):
    pass


News = Hello | BootFailed | Leaving | Holding | Staying


class Report(Struct, array_like=True, gc=False):
    """One line of JSON on a worker's report pipe: how a job ended, or, with send 0, news or a tally."""

    send: int
    seconds: float = 0
    setback: Setback | None = None
    news: News | None = None
    result: Result | None = None
    tally: list[float] | None = None

    def end_with(self, ending: Setback | Result) -> None:
        if isinstance(ending, Setback):
            self.setback = ending
        else:
            self.result = ending


class SharedMemory:
    """A worker's slots, its tally, and a byte that says that the daemon is stopping."""

    def __init__(self, descriptor: int, slot_count: int) -> None:
        tally_at = slot_count * TICKET_SIZE
        os.ftruncate(descriptor, tally_at + 8 * TALLY_LENGTH + 1)
        memory = memoryview(mmap.mmap(descriptor, 0))
        self.slots = [memory[at : at + TICKET_SIZE] for at in range(0, tally_at, TICKET_SIZE)]
        self.headers = [slot[: HEADER.size].cast("d") for slot in self.slots]
        self.tally = memory[tally_at:-1].cast("d")
        self.stop_flag = memory[-1:]


def reopen_without_blocking(pipe: int) -> int:
    """Not `dup`, whose copy would share its blocking mode with every process that has the pipe."""
    return os.open(f"/proc/self/fd/{pipe}", os.O_RDONLY | os.O_NONBLOCK)
