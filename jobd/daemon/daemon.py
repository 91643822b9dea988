"""The daemon's life: start, work, drain, exit."""

import gc
import math
import os
import resource
import signal
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from setproctitle import setproctitle

from jobd.core.errors import ConfigError, JobdError
from jobd.core.version import __version__
from jobd.daemon.census import Census
from jobd.daemon.chronicle import Chronicle
from jobd.daemon.control import Caller, ControlServer
from jobd.daemon.desk import Desk
from jobd.daemon.feeder import Feeder
from jobd.daemon.heartbeat import Heartbeat
from jobd.daemon.loop import Loop
from jobd.daemon.options import RunOptions
from jobd.daemon.orphans import Reaper
from jobd.daemon.outcomes import Recorder
from jobd.daemon.relay import Relay
from jobd.daemon.releases import Releases, read_release
from jobd.daemon.scheduler import Scheduler
from jobd.daemon.services import Services
from jobd.daemon.state_dir import lock_state_dir
from jobd.daemon.stdout_log import StdoutLog
from jobd.daemon.systemd import Systemd
from jobd.daemon.until_empty import UntilEmpty
from jobd.daemon.watching import watch_for_ever
from jobd.daemon.worker import Worker
from jobd.ops.protocol import SOCKET_NAME, Reply, refusal, request_decoder
from jobd.ops.queues import Pause
from jobd.ops.requests import Health, Reload, Request, StoreRequest, Terminate
from jobd.worker import leftovers

if TYPE_CHECKING:
    from jobd.daemon.alerts.lookout import Lookout

_LONGEST_NAP = 0.008
_LAST_TRY = 5
"""Seconds for which a drained daemon tries to give an absent store its outcomes."""


class Daemon:
    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._systemd = Systemd()
        self._loop = loop = Loop()
        loop.on_signal(signal.SIGTERM, lambda: self._stop("SIGTERM"))
        loop.on_signal(signal.SIGHUP, self._reload)
        loop.on_signal(signal.SIGINT, self._on_interrupt)
        settings = read_release(options)
        lock, self._id = lock_state_dir(settings.state_dir)
        _raise_descriptor_limit()
        setproctitle(f"jobd daemon {settings.client.store.name}")

        self._log = log = StdoutLog(as_json=options.log_format == "json")
        self._census = Census(loop, settings.client.store)
        self._services = Services(loop, log, Recorder(log), self._census, lock, self._id, Counter())
        self._releases = Releases(self._services, options, settings)
        self._feeder = Feeder(self._services, self._releases)
        self._heartbeat = Heartbeat(self._services, self._releases, self._feeder, lambda: self._state)
        self._desk = Desk(loop, settings.client.store, self._census, self._describe)
        socket_path = os.path.join(settings.state_dir, SOCKET_NAME)
        if os.path.exists(socket_path):  # the last daemon was killed, and its jobs are about to run again
            leftovers.kill_all(leftovers.find(f"{self._id}/"))
        request_decoder()  # its imports happen now, before a deploy can remove the files
        self._control = ControlServer(loop, socket_path, self._desk.store_label, self._handle)
        self._state: Literal["starting", "running", "stopping"] = "starting"
        self._interrupted = False
        self._abort_at = math.inf
        self._give_up_at = math.inf
        self._fatal: JobdError | None = None
        self._until_empty = UntilEmpty(
            self._census, self._feeder, self._releases, partial(self._stop, "no job is ready")
        )
        self._chronicle = Chronicle(self._services, self._releases, self._feeder)
        self._lookout: Lookout | None = None
        self._post_lookout()
        self._tickers: list[Callable[[float], float]] = [
            self._chronicle.tick,
            self._heartbeat.tick,
            self._feeder.tick,
            Scheduler(self._services, self._releases, self._keeps_schedule).tick,
            Relay(self._services, self._releases, self._feeder).tick,
            self._look_out,
            self._desk.tick,
            self._systemd.tick,
        ]
        self._log_warnings()
        if options.watch:
            loop.start_thread(
                "watch", partial(watch_for_ever, settings.release, lambda: loop.post(self._reload))
            )
        if os.getpid() == 1:
            self._tickers.append(Reaper().tick)
        gc.freeze()

    def run(self) -> int:
        self._log.info("daemon_starting", pid=os.getpid(), version=__version__, store=self._desk.store_label)
        try:
            while not self._is_finished(now := time.monotonic()):
                wake_at = min(self._tick(now), now + 1)
                self._let_reports_gather(wake_at - now)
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
            self._releases.tick(now),
            self._until_empty.tick(now)
            if self._options.until_empty and self._state == "running"
            else math.inf,
            *(tick(now) for tick in self._tickers),
            self._abort_at,
            self._give_up_at,
        )

    def _post_lookout(self) -> None:
        settings = self._releases.current.settings
        if settings.alerts and not self._lookout:
            try:
                from jobd.daemon.alerts.lookout import Lookout
            except ImportError as error:  # a deploy has removed our own files
                return self._log.write("error", "alerts_need_a_restart", error=str(error))
            self._lookout = Lookout(self._services, settings)

    def _look_out(self, now: float) -> float:
        release = self._releases.current
        if not (self._lookout and (alerts := release.settings.alerts)):
            return math.inf
        is_working = self._state != "starting" and not release.boot_failure()
        return self._lookout.tick(now, release.settings, alerts, is_working, not self._feeder.store_error)

    def _keeps_schedule(self) -> bool:
        return self._state == "running" and self._feeder.connected and not self._options.until_empty

    def _let_reports_gather(self, at_most: float) -> None:
        """Or each would wake us and cost an exchange, in its worker's time."""
        ahead = min((pool.work_ahead() for pool in self._releases.pools() if pool.ledger.jobs), default=0)
        if (seconds := min(0.8 * ahead, at_most, _LONGEST_NAP)) > 0:
            self._loop.nap(seconds)

    def _finish_starting(self) -> None:
        failure = self._releases.current.boot_failure()
        if failure and not self._options.watch and (failure.misconfigured or self._options.until_empty):
            self._fatal = (ConfigError if failure.misconfigured else JobdError)(failure.error)
            self._stop("the workers can't start")
        elif self._releases.current.is_up() and (self._feeder.connected or self._feeder.store_error):
            self._state = "running"
            self._feeder.claiming = True
            self._systemd.notify("READY=1", "STATUS=Working")
            self._log.info("daemon_running", workers=sum(pool.crew.size for pool in self._releases.pools()))

    def _reload(self, caller: Caller | None = None) -> None:
        if self._state == "running":
            self._systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        self._log.info("reload_started")
        if self._state == "stopping":
            return self._on_reloaded(caller, JobdError("the daemon is stopping"))
        self._releases.reload(partial(self._on_reloaded, caller))

    def _on_reloaded(self, caller: Caller | None, error: JobdError | None) -> None:
        release, label = self._releases.current.settings.release.directory, self._desk.store_label
        if self._state == "running":
            self._systemd.notify("READY=1")
        if error:
            self._log.write("error", "reload_refused", error=str(error))
        else:
            self._feeder.on_new_release()
            self._post_lookout()
            self._log.info("reloaded", release=release)
            self._log_warnings()
        if caller:
            result = {
                "pid": os.getpid(),
                "release": release,
                "warnings": self._releases.current.settings.warnings,
            }
            caller.reply(refusal(label, error) if error else Reply(label, result))

    def _log_warnings(self) -> None:
        for warning in self._releases.current.settings.warnings:
            self._log.warning("configuration", text=warning)

    def _workers(self) -> list[Worker]:
        return [worker for pool in self._releases.pools() for worker in pool.crew.workers]

    def _stop(self, cause: str) -> None:
        if self._state == "stopping":
            return
        self._state = "stopping"
        self._systemd.stopping()
        self._releases.close()
        for worker in self._workers():
            worker.stop_flag[0] = 1
        self._log.info("daemon_stopping", cause=cause, running=self._releases.running_count())
        if self._options.drain_timeout is not None:
            self._abort_at = time.monotonic() + self._options.drain_timeout

    def _on_interrupt(self) -> None:
        if self._interrupted:
            self._abort("a second SIGINT")
        self._interrupted = True
        self._stop("SIGINT")

    def _abort(self, cause: str) -> None:
        self._abort_at = math.inf
        self._log.warning("stopping_jobs", cause=cause, running=self._releases.running_count())
        for worker in self._workers():
            worker.kill("stop")

    def _is_finished(self, now: float) -> bool:
        if self._state != "stopping" or not self._releases.is_gone():
            return False
        self._chronicle.write()
        self._heartbeat.sign_off()
        self._give_up_at = min(self._give_up_at, now + _LAST_TRY)
        if now >= self._give_up_at:
            self._log.write("error", "outcomes_not_stored", effect="those jobs will run again")
        return now >= self._give_up_at or self._feeder.is_settled()

    def _handle(self, request: Request, caller: Caller) -> None:
        label = self._desk.store_label
        if isinstance(request, StoreRequest):
            self._desk.perform(request, partial(self._on_performed, request, caller))
        elif isinstance(request, Reload):
            self._reload(caller)
        elif isinstance(request, Terminate):
            self._stop("terminate")
            caller.reply(
                Reply(label, {"pid": os.getpid(), "running": self._releases.running_count()}), stay_open=True
            )
        elif isinstance(request, Health):
            caller.reply(Reply(label, self._health()))
        else:
            self._desk.status(caller)

    def _on_performed(self, request: StoreRequest, caller: Caller, reply: Reply) -> None:
        if isinstance(request, Pause):
            self._feeder.poll_soon()  # the bell is only a hint
        caller.reply(reply)

    def _health(self) -> dict[str, Any]:
        failure = None if self._state == "stopping" else self._releases.current.boot_failure()
        return {
            "state": self._state,
            "pid": os.getpid(),
            "healthy": self._state != "starting" and failure is None,
            "boot_error": failure and failure.error,
        }

    def _describe(self) -> dict[str, Any]:
        return self._health() | {
            "id": self._id,
            "worker_exits": dict(self._services.worker_exits),
            "store_error": self._feeder.store_error,
            "served": {queue for pool in self._releases.current.pools for queue in pool.plan.queues},
            "workers": [view for pool in self._releases.pools() for view in pool.describe_workers()],
        }


def _raise_descriptor_limit() -> None:
    """Each worker takes seven descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
