"""What a job can know about its own attempt."""

from contextvars import ContextVar
from datetime import UTC, datetime

from msgspec import Struct

from jobd.client.batches import BatchProgress, find_batch
from jobd.core.errors import JobdError
from jobd.core.records import decode_payload
from jobd.core.workflows import batch_of


class Run(Struct, gc=False):
    id: str
    """The same on every attempt."""
    queue: str
    job: str
    attempt: int
    """From 1."""
    _body: bytes

    def __repr__(self) -> str:  # without the body, which may hold secrets
        return f"Run(id={self.id!r}, queue={self.queue!r}, job={self.job!r}, attempt={self.attempt})"

    @property
    def scheduled_at(self) -> datetime | None:
        """The tick that a schedule dispatched this job for, in UTC."""
        tick = decode_payload(self._body).tick
        return None if tick is None else datetime.fromtimestamp(tick / 1000, UTC)

    @property
    def batch(self) -> BatchProgress | None:
        """For a batch's member or callback. Each use reads the store."""
        batch_id = batch_of(self.id)
        return None if batch_id is None else find_batch(batch_id)

    @property
    def stopping(self) -> bool:
        """Whether the daemon is stopping, so that a long job can save its place and raise `Release`."""
        return bool(stop_flag[0][0])


stop_flag = [memoryview(bytes(1))]
"""A worker puts here a byte that its daemon can set."""


running: ContextVar[Run] = ContextVar("jobd.run")


def current() -> Run:
    """The attempt that this code is part of."""
    try:
        return running.get()
    except LookupError:
        raise JobdError("jobd.current() works only inside a job") from None
