"""Storing the first step of a workflow."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping

from msgspec import structs

from jobd.core.errors import JobdError
from jobd.core.records import NewJob
from jobd.core.settings import QueueLimits
from jobd.core.workflows import BatchState, Step
from jobd.store.contract import Change, Conflict, Store
from jobd.store.removal import cancel_batch, edit_batch
from jobd.store.workflows import Edit, key_cell, launch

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
            if plan is None or Edit(store, plan.id).state:  # an outbox has sent it before
                return steps[0].id
            if twin := store.cell(key_cell(plan.key or "")):
                return twin
    if second is not None:
        _store_the_rest(store, steps[0].id, len(first), itertools.chain([second], chunks), limits)
    return steps[0].id


def _store_the_rest(
    store: Store, batch_id: str, total: int, chunks: Iterator[list[NewJob]], limits: Limits
) -> None:
    def close(state: BatchState) -> None:
        state.total = total

    try:
        for chunk in chunks:
            store.push(chunk, limits(chunk))
            total += len(chunk)
    except BaseException:
        with contextlib.suppress(JobdError):  # else it stays open, for an operator to cancel
            cancel_batch(store, batch_id)
        raise
    if (state := edit_batch(store, batch_id, close)) and state.is_cancelled:
        cancel_batch(store, batch_id)
