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


running: ContextVar[Run] = ContextVar("jobd.run")


def current() -> Run:
    """The attempt that this code is part of."""
    try:
        return running.get()
    except LookupError:
        raise JobdError("jobd.current() works only inside a job") from None
