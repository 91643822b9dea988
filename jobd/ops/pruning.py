"""Retention, a small step at a time. It never touches a job that is waiting or running."""

from jobd.core.settings import Retention
from jobd.core.units import to_ms
from jobd.ops.completed import MOST_COMPLETED, chunks_of
from jobd.ops.metrics import HOUR, METRICS, MINUTE
from jobd.ops.queues import configured_queues
from jobd.ops.requests import StoreRequest
from jobd.store.contract import Cell, Selection, Store
from jobd.store.removal import remove

_STEP = 400


class Prune(StoreRequest):
    """One step: how many of each kind went. Ask again until none do."""

    retention: Retention

    def perform(self, store: Store) -> dict[str, int]:
        now, keep = store.now(), self.retention
        store.sweep()
        return {
            "failed": 0 if keep.failed is None else _prune_failed(store, now - to_ms(keep.failed)),
            "completed": sum(
                _prune_completed(store, queue, now - to_ms(keep.completed))
                for queue in configured_queues(store)
            ),
            "metrics": sum(
                _prune_metrics(store, length, now - to_ms(keep.metrics)) for length in (MINUTE, HOUR)
            ),
        }


def _prune_failed(store: Store, before: int) -> int:
    old = store.page("failed", Selection(before=before), None, _STEP).jobs
    return len(remove(store, [job.id for job in old], "failed"))


def _prune_completed(store: Store, queue: str, before: int) -> int:
    """Cells expire by themselves. This is for a fleet's excess, and for a shortened retention."""
    seen, old = 0, {}
    for name, chunk in chunks_of(store, queue):
        if seen >= MOST_COMPLETED or chunk[0].ended_at < before:
            old[name] = len(chunk)
        seen += len(chunk)
        if len(old) == _STEP:
            break
    _delete(store, list(old))
    return sum(old.values())


def _prune_metrics(store: Store, length: int, before: int) -> int:
    old = [
        name for name in store.cells(f"{METRICS}{length}/", 20) if int(name.split("/")[2]) + length <= before
    ]
    _delete(store, old)
    return len(old)


def _delete(store: Store, names: list[str]) -> None:
    if names:
        store.write(*(Cell(name, None) for name in names))
