"""The supervisors of one release."""

from jobd.core.records import NewJob
from jobd.core.settings import Settings
from jobd.daemon.services import Services
from jobd.daemon.supervisor import Supervisor
from jobd.worker.wire import BootFailed


class Release:
    def __init__(self, services: Services, settings: Settings, before: "Release | None" = None) -> None:
        self.settings = settings
        self._supervisors = [Supervisor(services, settings, own) for own in settings.supervisors.values()]
        self.pools = [pool for supervisor in self._supervisors for pool in supervisor.pools]
        """Those that claim jobs."""
        self.every_pool = self.pools + [each.isolation.pool for each in self._supervisors if each.isolation]
        for supervisor in self._supervisors:
            supervisor.take_over_from(before.pools if before else [])

    def is_up(self) -> bool:
        return all(pool.crew.is_up() for pool in self.pools)

    def templates(self) -> dict[str, NewJob]:
        """The schedule's jobs, once a worker is up."""
        return next((pool.templates for pool in self.pools if pool.templates), {})

    def boot_failure(self) -> BootFailed | None:
        return next((pool.crew.boot_failure for pool in self.pools if pool.crew.boot_failure), None)

    def tick(self, now: float) -> float:
        return min(supervisor.tick(now) for supervisor in self._supervisors)

    def close(self) -> None:
        for pool in self.every_pool:
            pool.close()

    def is_gone(self) -> bool:
        return all(pool.closed and not pool.crew.workers for pool in self.every_pool)
