"""Waking for the schedule's ticks. The store work has its own thread and connection."""

import math
import time
from collections.abc import Callable
from functools import partial

from jobd.core.errors import ConfigError, StoreUnavailable
from jobd.core.records import NewJob
from jobd.core.schedule import EntryState
from jobd.core.settings import Settings
from jobd.daemon.loop import Errands
from jobd.daemon.releases import Releases
from jobd.daemon.services import Services
from jobd.ops.views import timestamp
from jobd.store import open_store
from jobd.store.schedules import Timekeeper

_LONGEST_SLEEP = 10
"""Seconds, since the store's clock may be set while we wait by ours."""
_RETRY = 1


class Scheduler:
    def __init__(self, services: Services, releases: Releases, is_on: Callable[[], bool]) -> None:
        self._services = services
        self._releases = releases
        self._is_on = is_on
        self._store = open_store(releases.current.settings.client.store)
        self._timekeeper = Timekeeper(self._store, self._on_fired)
        self._errands = Errands(services.loop, "schedule")
        self._settings: Settings | None = None
        self._look_at = 0.0
        self._busy = self._failing = False

    def tick(self, now: float) -> float:
        release = self._releases.current
        if self._busy or not self._is_on():
            return math.inf
        if now < self._look_at and release.settings is self._settings:
            return self._look_at
        self._busy, self._settings = True, release.settings
        self._errands.run(partial(self._look, release.settings, release.templates()), self._on_looked)
        return math.inf

    def _look(self, settings: Settings, templates: dict[str, NewJob]) -> float | str:
        """When to look again, or what went wrong."""
        try:
            if (wait := self._timekeeper.fire(settings, templates)) is None:
                self._store.close()
                return math.inf
        except (StoreUnavailable, ConfigError) as error:
            return str(error)
        return time.monotonic() + min(wait / 1000, _LONGEST_SLEEP)

    def _on_looked(self, answer: float | str) -> None:
        if isinstance(answer, str) and not self._failing and self._releases.current.settings.schedule:
            self._services.log.warning("schedule_waiting", error=answer)
        self._busy, self._failing = False, isinstance(answer, str)
        self._look_at = time.monotonic() + _RETRY if isinstance(answer, str) else answer

    def _on_fired(self, name: str, state: EntryState) -> None:
        fields = {
            "entry": name,
            "job": state.job,
            "id": state.last_id,
            "tick": timestamp(state.last_tick or 0),
        }
        self._services.loop.post(partial(self._services.log.info, "schedule_fired", **fields))
