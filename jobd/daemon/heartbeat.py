"""Telling the store, and so the rest of the fleet, that this daemon is alive."""

import math
import os
import socket
from collections import deque
from collections.abc import Callable

from jobd.core.version import __version__
from jobd.daemon.feeder import Feeder
from jobd.daemon.releases import Releases
from jobd.daemon.services import Services
from jobd.ops.fleet import CRASH_WINDOW, HEARTBEAT, Member, presence

_JOBS_SHOWN = 5


class Heartbeat:
    def __init__(
        self, services: Services, releases: Releases, feeder: Feeder, state: Callable[[], str]
    ) -> None:
        self._services = services
        self._releases = releases
        self._feeder = feeder
        self._state = state
        self._beat_at = 0.0
        self._last_state = ""
        self._crash_counts = deque([0], maxlen=CRASH_WINDOW // HEARTBEAT + 1)

    def tick(self, now: float) -> float:
        if not self._feeder.connected or self._beat_at == math.inf:
            return math.inf
        if now >= self._beat_at or self._state() != self._last_state:
            self._beat_at, self._last_state = now + HEARTBEAT, self._state()
            self._crash_counts.append(self._services.worker_exits["crash"])
            self._services.recorder.write(presence(self._services.daemon_id, self._member()))
        return self._beat_at

    def sign_off(self) -> None:
        """With the store away we stay on the list, so that an operator can `recover` what we hold."""
        if self._beat_at < math.inf and self._feeder.connected and not self._feeder.store_error:
            self._beat_at = math.inf
            self._services.recorder.write(presence(self._services.daemon_id, None))

    def _member(self) -> Member:
        release = self._releases.current
        workers = [view for pool in self._releases.pools() for view in pool.describe_workers()]
        return Member(
            self._services.daemon_id,
            socket.gethostname(),
            os.getpid(),
            __version__,
            self._last_state,
            release.settings.release.directory,
            sorted({queue for pool in release.pools if not pool.closed for queue in pool.plan.queues}),
            [view | {"running": len(view["jobs"]), "jobs": view["jobs"][:_JOBS_SHOWN]} for view in workers],
            dict(self._services.worker_exits),
            self._services.recorder.store_time(),
            self._crash_counts[-1] - self._crash_counts[0],
            sorted({pool.supervisor.name for pool in release.pools if pool.crew.boot_failure}),
        )
