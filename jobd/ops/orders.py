"""Operators' standing orders to every daemon, kept as cells so that they outlast a restart."""

from msgspec import Struct

from jobd.store.contract import ATTENTION, Cell, Store

_ORDERS = "order/"
PAUSE = _ORDERS + "pause/"
CANCEL = _ORDERS + "cancel/"


class Orders(Struct, frozen=True):
    paused: frozenset[str] = frozenset()
    cancelled: frozenset[str] = frozenset()


def read_orders(store: Store) -> Orders:
    names = store.cells(_ORDERS)
    return Orders(
        *(
            frozenset(name.removeprefix(kind) for name in names if name.startswith(kind))
            for kind in (PAUSE, CANCEL)
        )
    )


def give_orders(store: Store, *cells: Cell) -> None:
    store.write(*cells)
    store.ring([ATTENTION])
