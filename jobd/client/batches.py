"""A batch that has been dispatched."""

from msgspec import Struct

from jobd.client.client import Client, default_client
from jobd.core.errors import JobdError
from jobd.core.workflows import BatchState
from jobd.store.removal import cancel_batch
from jobd.store.workflows import Edit


class BatchProgress(Struct, frozen=True):
    """A batch as it was when this was read."""

    id: str
    name: str | None
    total: int | None
    """None while its members are still being stored."""
    pending: int | None
    succeeded: int
    failed: int
    cancelled: int
    """Members that were cancelled or forgotten."""
    is_cancelled: bool
    finished: bool
    client: Client

    @property
    def progress(self) -> float:
        """The share of members that have ended, from 0 to 1."""
        return 1 - (self.pending or 0) / self.total if self.total else float(self.finished)

    def cancel(self) -> "BatchProgress":
        """Waiting members are deleted, and running ones finish. `always` runs, and `then` doesn't."""
        return _progress(self.id, cancel_batch(self.client.store, self.id), self.client)


def find_batch(batch_id: str, client: Client | None = None) -> BatchProgress:
    client = client or default_client()
    return _progress(batch_id, Edit(client.store, batch_id).state, client)


def _progress(batch_id: str, state: BatchState | None, client: Client) -> BatchProgress:
    if state is None:
        raise JobdError(f"there is no batch {batch_id!r}; a finished one is kept for a day")
    counts = (state.pending, state.succeeded, state.failed, state.cancelled)
    return BatchProgress(
        state.id, state.name, state.total, *counts, state.is_cancelled, state.is_over, client
    )
