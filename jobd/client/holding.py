"""Holding dispatches back until a transaction commits."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING

from msgspec import Struct

from jobd.core.errors import JobdError
from jobd.core.masking import masked
from jobd.core.workflows import Step

if TYPE_CHECKING:
    from jobd.client.calls import Route
    from jobd.client.client import Client


class Parcel(Struct):
    """One dispatch, ready to be stored: a job, a batch, or a chain of them."""

    client: "Client"
    steps: list[Step]


Holder = Callable[[list[Parcel]], None]

interceptors: list[Holder] = []
"""For tests: the last one takes every dispatch, ahead of any transaction."""

_open: ContextVar[list[Parcel] | None] = ContextVar("jobd.transaction", default=None)


def holder_for(client: "Client", route: "Route") -> Holder | None:
    """What takes a dispatch in place of the store, if anything does."""
    if interceptors:
        return interceptors[-1]
    held = _open.get()
    return None if held is None else held.extend


@contextlib.contextmanager
def transaction() -> Iterator[None]:
    """Hold this block's dispatches, and store them together if it ends without an exception."""
    held: list[Parcel] = []
    token = _open.set(held)
    try:
        yield
    finally:
        _open.reset(token)
    if (outer := _open.get()) is not None:
        outer += held
    else:
        release(held)


def release(parcels: list[Parcel]) -> None:
    """The application has committed, so no limit refuses these, and any that can't be stored is logged."""
    import logging  # a tenth of the time that `import jobd` would take

    failure = None
    for client in dict.fromkeys(parcel.client for parcel in parcels):
        unstored = [parcel.steps for parcel in parcels if parcel.client is client]
        try:
            client.store_committed(unstored)
        except JobdError as error:
            failure = failure or error
            for steps in unstored:
                logging.getLogger("jobd").error("committed but not stored: %s: %s", _describe(steps), error)
    if failure:
        raise failure


def _describe(steps: list[Step]) -> str:
    return ", then ".join(
        "job {} {} on queue {} with {} {}".format(job.id, job.name, job.queue, *masked(job.body.encode()))
        if (job := step.job)
        else f"batch {step.id}"
        for step in steps
    )
