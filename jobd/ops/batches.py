"""Looking at batches, and cancelling one."""

import time
from typing import Any

from jobd.core.errors import JobdError
from jobd.core.ids import made_at
from jobd.core.workflows import BatchState
from jobd.ops import views
from jobd.ops.requests import Limit, StoreRequest
from jobd.store.contract import Store
from jobd.store.removal import cancel_in_steps
from jobd.store.workflows import Edit, batches


class Batches(StoreRequest):
    """The newest first."""

    id: str = ""
    """A prefix."""
    limit: Limit = 50

    def perform(self, store: Store) -> list[dict[str, Any]]:
        return [_view(state) for state in batches(store, self.id.lower(), self.limit)]


class CancelBatch(StoreRequest):
    """A large batch takes several requests: the result has a `cursor` while there may be more to do."""

    id: str
    cursor: str | None = None
    seconds: float = 3

    def perform(self, store: Store) -> dict[str, Any]:
        found = batches(store, self.id.lower(), 2) if self.id else []
        if len(found) != 1:
            raise JobdError(f"{'more than one' if found else 'no'} batch's id starts with {self.id!r}")
        if "then" in found[0].called:
            raise JobdError(f"batch {found[0].id} has already finished")
        until = time.monotonic() + self.seconds
        stopped = any(time.monotonic() > until for _ in cancel_in_steps(store, found[0].id))
        return _view(Edit(store, found[0].id).state or found[0]) | {"cursor": "more" if stopped else None}


def _view(state: BatchState) -> dict[str, Any]:
    if state.is_cancelled:
        phase = "cancelled"
    elif state.is_over:
        phase = "failed" if state.failed else "finished"
    else:
        phase = "open" if state.total is None else "running"
    return {
        "id": state.id,
        "name": state.name,
        "state": phase,
        "total": state.total,
        "pending": state.pending,
        "succeeded": state.succeeded,
        "failed": state.failed,
        "cancelled": state.cancelled,
        "created_at": views.timestamp(made_at(state.id)),
        "ended_at": state.ended_at and views.timestamp(state.ended_at),
    }
