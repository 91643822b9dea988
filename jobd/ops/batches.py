"""Looking at batches, and cancelling one."""

from typing import Annotated, Any

from msgspec import Meta

from jobd.core.errors import JobdError
from jobd.core.ids import made_at
from jobd.core.workflows import BatchState
from jobd.ops import views
from jobd.ops.requests import PAGE, Limit, StoreRequest
from jobd.store.contract import Store
from jobd.store.removal import close_batch, remove_members
from jobd.store.workflows import Edit, batches


class Batches(StoreRequest):
    """The newest first."""

    id: str = ""
    """A prefix."""
    limit: Limit = 50

    def perform(self, store: Store) -> list[dict[str, Any]]:
        return [_view(state) for state in batches(store, self.id.lower(), self.limit)]


class CancelBatch(StoreRequest):
    """A large batch takes several requests, each with the last one's `cursor`."""

    id: str
    cursor: Annotated[int, Meta(ge=0)] | None = None
    """How many members have been dealt with."""

    def perform(self, store: Store) -> dict[str, Any]:
        found = batches(store, self.id.lower(), 2) if self.id else []
        if len(found) != 1:
            raise JobdError(f"{'more than one' if found else 'no'} batch's id starts with {self.id!r}")
        state, first = found[0], self.cursor or 0
        if not first:
            state = close_batch(store, state.id, cancel=True) or state
        if not state.is_cancelled:
            raise JobdError(f"batch {state.id} has already finished")
        total = state.total or 0
        end = min(first + PAGE, total)
        remove_members(store, state.id, total, slice(first, end))
        return _view(Edit(store, state.id).state or state) | {"cursor": end if end < total else None}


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
