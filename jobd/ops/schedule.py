"""Looking at the schedule, as the daemons last stored it."""

from typing import Any

from jobd.core.schedule import EntryState, next_tick
from jobd.ops import views
from jobd.ops.requests import StoreRequest
from jobd.store.contract import Store
from jobd.store.schedules import entry_states


class Schedule(StoreRequest):
    """By name."""

    def perform(self, store: Store) -> list[dict[str, Any]]:
        now = store.now()
        return [_view(name, state, now) for name, state in entry_states(store).items()]


def _view(name: str, state: EntryState, now: int) -> dict[str, Any]:
    timing = state.timing
    return {
        "name": name,
        "job": state.job,
        "cron": timing.cron,
        "every": timing.every / 1000 or None,
        "timezone": timing.timezone,
        "catch_up": state.catch_up,
        "last_run": state.last_tick and views.timestamp(state.last_tick),
        "last_id": state.last_id,
        "next_run": views.timestamp(next_tick(timing, max(now, state.last_tick or 0))),
    }
