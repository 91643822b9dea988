"""Operators' standing orders to every daemon, kept as cells so that they outlast a restart."""

from msgspec import Struct

from jobd.core.lanes import lane_prefix
from jobd.core.workflows import batch_of, is_member
from jobd.store.contract import ATTENTION, Cell, Store
from jobd.store.workflows import CANCELLED

_ORDERS = "order/"
PAUSE = _ORDERS + "pause/"
CANCEL = _ORDERS + "cancel/"


class Orders(Struct, frozen=True):
    paused: set[str] = set()
    paused_lanes: dict[str, set[str]] = {}
    """Lane prefixes, by queue."""
    cancelled: set[str] = set()
    cancelled_batches: set[str] = set()

    def forbid(self, job_id: str) -> bool:
        """Whether a job is not to be started."""
        return job_id in self.cancelled or (is_member(job_id) and batch_of(job_id) in self.cancelled_batches)


def pause_cell(queue: str, lane: str | None) -> str:
    return PAUSE + queue if lane is None else f"{PAUSE}{queue}/{lane_prefix(lane)}"


def read_orders(store: Store) -> Orders:
    orders = Orders()
    for name in store.cells(_ORDERS):
        queue, _, lane = name.removeprefix(PAUSE).partition("/")
        if name.startswith(CANCEL):
            orders.cancelled.add(name.removeprefix(CANCEL))
        elif name.startswith(CANCELLED):
            orders.cancelled_batches.add(name.removeprefix(CANCELLED))
        elif lane:
            orders.paused_lanes.setdefault(queue, set()).add(lane)
        else:
            orders.paused.add(queue)
    return orders


def give_orders(store: Store, *cells: Cell) -> None:
    store.write(*cells)
    store.ring([ATTENTION])
