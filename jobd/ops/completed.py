"""The latest jobs to succeed. Daemons write them in chunks, named so that a queue's newest comes first."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, json

from jobd.core.ids import is_whole
from jobd.ops import views
from jobd.ops.queues import checked_queue, configured_queues
from jobd.ops.requests import Limit, StoreRequest
from jobd.store.contract import Store

COMPLETED = "completed/"
MOST_COMPLETED = 1000
"""For each queue."""
ARGUMENT_BYTES = 1024

_FAR = 10**14


class Completion(Struct, array_like=True, gc=False):
    id: str
    job: str
    attempts: int
    ended_at: int
    seconds: float
    args: list[Any]
    kwargs: dict[str, Any]
    tags: tuple[str, ...]


_decode = json.Decoder(list[Completion]).decode


def chunk_cell(queue: str, moment: int, writer: str) -> str:
    return f"{COMPLETED}{queue}/{_FAR - moment:014d}/{writer}"


def chunks_of(store: Store, queue: str) -> Iterator[tuple[str, list[Completion]]]:
    """Each cell's name and its jobs, all newest first."""
    start = ""
    while cells := store.cells(f"{COMPLETED}{queue}/", 50, start):
        yield from ((name, _decode(text)) for name, text in cells.items())
        start = next(reversed(cells)) + " "


def completions(store: Store, queue: str) -> Iterator[Completion]:
    left = MOST_COMPLETED
    for _, chunk in chunks_of(store, queue):
        yield from chunk[:left]
        if (left := left - len(chunk)) <= 0:
            return


def _view(queue: str, each: Completion) -> dict[str, Any]:
    return {
        "id": each.id,
        "job": each.job,
        "queue": queue,
        "args": each.args,
        "kwargs": each.kwargs,
        "attempts": each.attempts,
        **({"tags": each.tags} if each.tags else {}),
        "state": "completed",
        "completed_at": views.timestamp(each.ended_at),
        "seconds": each.seconds,
    }


class Completed(StoreRequest):
    """The newest first."""

    queue: str | None = None
    job: str | None = None
    search: str | None = None
    id: str = ""
    """A whole one, or a prefix."""
    limit: Limit = 100

    def perform(self, store: Store) -> list[dict[str, Any]]:
        found: list[tuple[str, Completion]] = []
        whole = is_whole(self.id)
        for queue in [checked_queue(self.queue, store)] if self.queue else configured_queues(store):
            enough = len(found) + self.limit
            for each in completions(store, queue):
                if (
                    (each.id == self.id if whole else each.id.startswith(self.id))
                    and self.job in (None, each.job)
                    and views.matches(self.search, each.id, each.job, each.tags, each.args, each.kwargs)
                ):
                    found.append((queue, each))
                    if len(found) == enough:
                        break
        found.sort(key=lambda pair: -pair[1].ended_at)
        return [_view(*pair) for pair in found[: self.limit]]
