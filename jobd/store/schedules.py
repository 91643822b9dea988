"""Schedules over cells: a tick's job is stored with a compare-and-set on its entry's cell."""

import contextlib
from collections.abc import Callable, Mapping

from msgspec import json, structs

from jobd.core.ids import new_id
from jobd.core.records import NewJob, to_json
from jobd.core.schedule import EntryState, next_tick, owed_tick
from jobd.core.settings import ScheduleEntry, Settings
from jobd.core.workflows import with_field
from jobd.store.contract import Cell, Conflict, Store

_PREFIX = "schedule/"
_KEEP_REMOVED = 86_400_000
"""A daemon that still has a removed entry needs its last tick."""
_decode = json.Decoder(EntryState).decode


def entry_states(store: Store) -> dict[str, EntryState]:
    states = {name.removeprefix(_PREFIX): _decode(text) for name, text in store.cells(_PREFIX).items()}
    return {name: state for name, state in states.items() if state.fingerprint}


class Timekeeper:
    """One daemon's part in the schedule."""

    def __init__(self, store: Store, on_fired: Callable[[str, EntryState], object]) -> None:
        self._store = store
        self._on_fired = on_fired
        self._settings: Settings | None = None
        self._looked_at: dict[tuple[str, str], int] = {}
        """By each entry's name and fingerprint."""

    def fire(self, settings: Settings, templates: Mapping[str, NewJob]) -> int | None:
        """Store a job for each entry that is owed one. Returns the milliseconds until the next tick."""
        if settings is not self._settings:
            self._take_up(settings)
        now, cells = self._store.now(), self._store.cells(_PREFIX)
        for name, entry in settings.schedule.items():
            text = cells.get(_PREFIX + name)
            while True:
                try:
                    self._settle(name, entry, templates[name], settings.environment, text, now)
                    break
                except Conflict:
                    text = self._store.cell(_PREFIX + name)
            self._looked_at[name, entry.fingerprint] = now
        ticks = [next_tick(entry.timing, now) for entry in settings.schedule.values()]
        return min(ticks) - self._store.now() if ticks else None

    def _settle(
        self, name: str, entry: ScheduleEntry, template: NewJob, environment: str, text: str | None, now: int
    ) -> None:
        old = _decode(text) if text else None
        looked_at = self._looked_at.get((name, entry.fingerprint))
        tick = owed_tick(entry, old, looked_at, now)
        is_known = old is not None and old.fingerprint == entry.fingerprint
        if tick is None and (is_known or (looked_at is not None and old and old.fingerprint)):
            return
        since = old.since if old and is_known else now
        new = EntryState(template.name, entry.timing, entry.catch_up, environment, entry.fingerprint, since)
        if tick is not None:
            self._on_fired(name, self._store_tick(name, template, structs.replace(new, last_tick=tick), text))
            return
        if old:
            new.last_tick, new.last_id = old.last_tick, old.last_id
        self._store.write(Cell(_PREFIX + name, to_json(new), expected=text or ""))

    def _store_tick(self, name: str, template: NewJob, state: EntryState, before: str | None) -> EntryState:
        """As with any dispatch, a unique job that is dropped goes by its twin's id."""
        job = with_field(structs.replace(template, id=new_id()), "tick", state.last_tick)
        state.last_id = job.id
        cell = Cell(_PREFIX + name, to_json(state), expected=before or "")
        state.last_id = self._store.push([job], {}, [cell]).get(job.unique_key or "", job.id)
        if state.last_id != job.id:
            with contextlib.suppress(Conflict):  # another daemon has moved the entry on
                self._store.write(Cell(cell.name, to_json(state), expected=cell.value))
        return state

    def _take_up(self, settings: Settings) -> None:
        """Forget the entries that this environment no longer has, so that one put back is new."""
        for cell, text in self._store.cells(_PREFIX).items():
            state = _decode(text)
            is_ours = state.fingerprint and state.environment == settings.environment
            if is_ours and cell.removeprefix(_PREFIX) not in settings.schedule:
                state.fingerprint = None
                with contextlib.suppress(Conflict):  # another daemon still fires it, or has just done this
                    self._store.write(Cell(cell, to_json(state), _KEEP_REMOVED, text))
        kept = {(name, entry.fingerprint) for name, entry in settings.schedule.items()}
        self._looked_at = {key: time for key, time in self._looked_at.items() if key in kept}
        self._settings = settings
