"""The daemon's life: start, work, drain, exit."""

import gc
import math
import os
import resource
import signal
import time
from typing import Any, Literal

from setproctitle import setproctitle

from jobd import config
from jobd.core.errors import ConfigError, JobdError
from jobd.core.version import __version__
from jobd.daemon.control import Caller, ControlServer
from jobd.daemon.desk import Desk
from jobd.daemon.feeder import Feeder
from jobd.daemon.log import Log
from jobd.daemon.loop import Loop
from jobd.daemon.options import RunOptions
from jobd.daemon.outcomes import Recorder
from jobd.daemon.pool import Pool, Services
from jobd.daemon.release import Release
from jobd.daemon.state_dir import lock_state_dir
from jobd.daemon.systemd import Systemd
from jobd.ops.protocol import SOCKET_NAME, Reply
from jobd.ops.requests import Health, Request, StoreRequest, Terminate
from jobd.worker import leftovers

_NAP = 0.001
_LAST_TRY = 5
"""Seconds for which a drained daemon tries to give an absent store its outcomes."""


class Daemon:
    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._systemd = Systemd()
        self._loop = loop = Loop()
        loop.on_signal(signal.SIGTERM, lambda: self._stop("SIGTERM"))
        loop.on_signal(signal.SIGHUP, lambda: self._stop("SIGHUP"))
        loop.on_signal(signal.SIGINT, self._on_interrupt)
        settings = config.load_settings(options.config_path, options.environment, options.directory)
        lock, self._id = lock_state_dir(settings.state_dir)
        _raise_descriptor_limit()
        setproctitle(f"jobd daemon {settings.client.store.name}")

        self._log = log = Log(as_json=options.log_format == "json")
        self._services = Services(loop, log, Recorder(log), lock, self._id)
        self._release = Release(self._services, settings)
        self._feeder = Feeder(self._services, settings.client, self._pools)
        self._desk = Desk(loop, settings.client.store, self._describe)
        socket_path = os.path.join(settings.state_dir, SOCKET_NAME)
        if os.path.exists(socket_path):  # the last daemon was killed, and its jobs are about to run again
            leftovers.kill_all(leftovers.find(f"{self._id}/"))
        self._control = ControlServer(loop, socket_path, self._desk.store_label, self._handle)
        self._state: Literal["starting", "running", "stopping"] = "starting"
        self._interrupted = False
        self._abort_at = math.inf
        self._give_up_at = math.inf
        self._fatal: JobdError | None = None
        for warning in settings.warnings:
            log.warning("configuration", text=warning)
        gc.freeze()

    def run(self) -> int:
        self._log.info("daemon_starting", pid=os.getpid(), version=__version__, store=self._desk.store_label)
        try:
            while not self._is_finished(now := time.monotonic()):
                wake_at = min(self._tick(now), now + 1)
                if self._is_flat_out():
                    self._loop.nap(_NAP)  # lets reports gather; else each would wake us, in its worker's time
                self._loop.run_once(wake_at - time.monotonic())
            self._log.info("daemon_stopped")
        finally:
            self._control.remove_socket()
            self._log.close()
        if self._fatal:
            raise self._fatal
        return 0

    def _tick(self, now: float) -> float:
        """Returns when there is next something to do."""
        if self._state == "starting":
            self._finish_starting()
        if now >= self._abort_at:
            self._abort("the drain timeout")
        self._control.tick(now)
        return min(
            self._release.tick(now),
            self._feeder.tick(now),
            self._desk.tick(now),
            self._systemd.tick(now),
            self._abort_at,
        )

    def _is_flat_out(self) -> bool:
        return any(pool.has_work_for(_NAP) for pool in self._pools())

    def _pools(self) -> list[Pool]:
        return self._release.pools

    def _finish_starting(self) -> None:
        failure = self._release.boot_failure()
        if failure and failure.misconfigured:
            self._fatal = ConfigError(failure.error)
            self._stop("the jobs don't fit the configuration")
        elif self._release.is_up() and (self._feeder.connected or self._feeder.store_error):
            self._state = "running"
            self._feeder.claiming = True
            self._systemd.notify("READY=1", "STATUS=Working")
            self._log.info("daemon_running", workers=sum(pool.crew.size for pool in self._pools()))

    def _stop(self, cause: str) -> None:
        if self._state == "stopping":
            return
        self._state = "stopping"
        self._systemd.stopping()
        self._release.close()
        self._log.info("daemon_stopping", cause=cause, running=self._running_count())
        if self._options.drain_timeout is not None:
            self._abort_at = time.monotonic() + self._options.drain_timeout

    def _on_interrupt(self) -> None:
        if self._interrupted:
            self._abort("a second SIGINT")
        self._interrupted = True
        self._stop("SIGINT")

    def _abort(self, cause: str) -> None:
        self._abort_at = math.inf
        self._log.warning("stopping_jobs", cause=cause, running=self._running_count())
        self._release.abort()

    def _running_count(self) -> int:
        return sum(len(pool.ledger.jobs) for pool in self._pools())

    def _is_finished(self, now: float) -> bool:
        if self._state != "stopping" or not self._release.is_gone():
            return False
        self._give_up_at = min(self._give_up_at, now + _LAST_TRY)
        if now >= self._give_up_at:
            self._log.write("error", "outcomes_not_stored", effect="those jobs will run again")
        return now >= self._give_up_at or self._feeder.is_settled()

    def _handle(self, request: Request, caller: Caller) -> None:
        label = self._desk.store_label
        if isinstance(request, StoreRequest):
            self._desk.perform(request, caller)
        elif isinstance(request, Terminate):
            self._stop("terminate")
            caller.reply(Reply(label, {"pid": os.getpid(), "running": self._running_count()}), stay_open=True)
        elif isinstance(request, Health):
            caller.reply(Reply(label, self._health()))
        else:
            self._desk.status(caller)

    def _health(self) -> dict[str, Any]:
        failure = None if self._state == "stopping" else self._release.boot_failure()
        return {
            "state": self._state,
            "pid": os.getpid(),
            "healthy": self._state != "starting" and failure is None,
            "boot_error": failure and failure.error,
        }

    def _describe(self) -> dict[str, Any]:
        return self._health() | {
            "id": self._id,
            "store_error": self._feeder.store_error,
            "served": {queue for pool in self._release.pools for queue in pool.plan.queues},
            "workers": [view for pool in self._pools() for view in pool.describe_workers()],
        }


def _raise_descriptor_limit() -> None:
    """Each worker takes seven descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
