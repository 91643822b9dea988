"""Storing the first step of a workflow."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping

from msgspec import structs

from jobd.core.errors import JobdError
from jobd.core.records import NewJob
from jobd.core.settings import QueueLimits
from jobd.core.workflows import Step
from jobd.store.contract import Change, Conflict, Store
from jobd.store.removal import cancel_batch, close_batch
from jobd.store.workflows import Edit, key_cell, launch, stored_count

Limits = Callable[[list[NewJob]], Mapping[str, QueueLimits]]


def start_workflow(store: Store, steps: list[Step], chunks: Iterator[list[NewJob]], limits: Limits) -> str:
    """A batch of one chunk is stored whole. A longer one stays open until its last chunk is in."""
    first, second = next(chunks, []), next(chunks, None)
    if plan := steps[0].batch:
        steps = [Step(batch=structs.replace(plan, members=first)), *steps[1:]]
    while True:
        launch(change := Change(), steps, 0 if first or not plan else store.now(), is_open=second is not None)
        try:
            store.push(change.jobs, limits(change.jobs), change.cells)
            break
        except Conflict:
            if plan is None or Edit(store, plan.id).state:  # an outbox has sent it before, perhaps in part
                break
            if twin := store.cell(key_cell(plan.key or "")):
                return twin
    if plan and second is not None:
        try:
            _store_the_rest(store, plan.id, len(first), itertools.chain([second], chunks), limits)
        except BaseException:
            if not plan.members:  # one that came with its members is committed, and may be sent again
                with contextlib.suppress(JobdError):  # else it stays open, for an operator to cancel
                    cancel_batch(store, plan.id)
            raise
    return steps[0].id


def _store_the_rest(
    store: Store, batch_id: str, total: int, chunks: Iterator[list[NewJob]], limits: Limits
) -> None:
    for chunk in chunks:
        state = Edit(store, batch_id).state
        if state is None or state.total is not None:  # cancelled, or closed by another sender
            return
        with contextlib.suppress(Conflict):
            store.push(chunk, limits(chunk), [stored_count(batch_id, total, total + len(chunk))])
        total += len(chunk)
    close_batch(store, batch_id)
