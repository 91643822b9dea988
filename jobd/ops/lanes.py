"""Looking at a queue's lanes."""

from typing import Any

from jobd.core.lanes import Rules, allowance, decode_rules, lane_parts, lane_prefix
from jobd.core.units import show_seconds
from jobd.ops import views
from jobd.ops.orders import read_orders
from jobd.ops.queues import checked_queue
from jobd.ops.requests import Limit, StoreRequest
from jobd.store.contract import LaneState, Store


class Lanes(StoreRequest):
    """The busiest first."""

    queue: str
    lane: str | None = None
    limit: Limit = 20

    def perform(self, store: Store) -> list[dict[str, Any]]:
        checked_queue(self.queue, store)
        paused, now = read_orders(store).paused_lanes.get(self.queue, ()), store.now()
        lanes = store.lanes(self.queue, "" if self.lane is None else lane_prefix(self.lane), self.limit)
        return [_view(lane, lane.offer.lane.startswith(tuple(paused)), now) for lane in lanes]


def _view(lane: LaneState, paused: bool, now: int) -> dict[str, Any]:
    offer = lane.offer
    name, template = lane_parts(offer.lane)
    rules = decode_rules(offer.rules) if offer.rules else Rules()
    allowed = allowance(offer, rules, 1, now)
    held_by, until = None, 0
    if paused:
        held_by = "paused"
    elif lane.not_before > max(now, allowed.not_before):
        held_by, until = "retry" if rules.ordered else "release", lane.not_before
    elif lane.waiting and allowed.cause:
        held_by, until = allowed.cause, allowed.not_before
    elif lane.first_due is not None and lane.first_due > now:
        held_by, until = "delay", lane.first_due
    return {
        "lane": name,
        "template": template,
        "backlog": lane.waiting,
        "running": offer.running,
        "held_by": held_by,
        "held_until": views.due(until) if until else None,
        "max_running": rules.max_running,
        "rate": rules.window and f"{rules.rate}/{show_seconds(rules.window / 1000)}",
        "ordered": rules.ordered,
    }
