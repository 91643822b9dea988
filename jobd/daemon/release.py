"""The supervisors and pools of one release."""

from jobd.core.settings import Settings, SupervisorSettings
from jobd.daemon.pool import Pool, Services
from jobd.worker.wire import BootFailed, Plan


class Release:
    def __init__(self, services: Services, settings: Settings) -> None:
        self.settings = settings
        self.pools = [
            Pool(services, Plan(settings, supervisor, queues, services.daemon_id), size)
            for supervisor in settings.supervisors.values()
            for queues, size in _layout(supervisor)
        ]

    def is_up(self) -> bool:
        return all(len(pool.crew.available()) >= pool.crew.size for pool in self.pools)

    def boot_failure(self) -> BootFailed | None:
        return next((pool.crew.boot_failure for pool in self.pools if pool.crew.boot_failure), None)

    def tick(self, now: float) -> float:
        return min(pool.tick(now) for pool in self.pools)

    def close(self) -> None:
        for pool in self.pools:
            pool.close()

    def abort(self) -> None:
        for pool in self.pools:
            for worker in pool.crew.workers:
                worker.kill("stop")

    def is_gone(self) -> bool:
        return all(pool.closed and not pool.crew.workers for pool in self.pools)


def _layout(supervisor: SupervisorSettings) -> list[tuple[tuple[str, ...], int]]:
    return [(supervisor.queues, supervisor.max_processes)]
