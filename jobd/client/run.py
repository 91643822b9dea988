"""What a job can know about its own attempt."""

from contextvars import ContextVar

from msgspec import Struct

from jobd.core.errors import JobdError


class Run(Struct, gc=False):
    id: str
    """The same on every attempt."""
    queue: str
    job: str
    attempt: int
    """From 1."""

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
