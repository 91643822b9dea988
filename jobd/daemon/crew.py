"""Keeping a pool at its number of workers."""

import time
from collections import Counter
from collections.abc import Callable

from jobd.daemon.log import Log
from jobd.daemon.worker import Worker
from jobd.ops.requests import BOOT_WITHIN
from jobd.worker.wire import BootFailed

_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 30
_SETTLED = 1
"""A worker that dies with no job sooner than this after booting counts as not having booted."""


class Crew:
    def __init__(
        self, log: Log, exits: Counter[str], supervisor: str, size: int, spawn: Callable[[], Worker]
    ) -> None:
        self._log = log
        self._exits = exits
        self._supervisor = supervisor
        self._spawn = spawn
        self._spawn_at = 0.0
        self._backoff = _FIRST_BACKOFF
        self._booted_at: dict[Worker, float] = {}
        self.size = size
        self.workers: list[Worker] = []
        self.boot_failure: BootFailed | None = None
        """The latest, until a worker boots."""

    def available(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.available]

    def staff(self) -> int:
        return sum(not worker.leaving for worker in self.workers)

    def is_up(self) -> bool:
        return len(self.available()) >= self.size

    def add_worker(self, now: float) -> float:
        """One at a time, so that the main loop is never away for long. Returns when it can add another."""
        if now >= self._spawn_at:
            try:
                self.workers.append(self._spawn())
            except OSError as error:
                self._boot_failed(None, BootFailed(f"could not start a worker: {error}"))
        return self._spawn_at

    def end_hung_boots(self, now: float) -> None:
        for worker in self.workers:
            if worker.catalog is None and not worker.boot_failure and now > worker.spawned_at + BOOT_WITHIN:
                worker.boot_failure = BootFailed(f"the worker did not boot within {BOOT_WITHIN} s")
                worker.kill(None)

    def on_boot(self, worker: Worker) -> None:
        self.boot_failure = None
        self._booted_at[worker] = time.monotonic()
        self._log.info("worker_started", supervisor=self._supervisor, worker=worker.pid)

    def on_exit(self, worker: Worker, had_jobs: bool) -> None:
        self.workers.remove(worker)
        booted_at = self._booted_at.pop(worker, None)
        about = {"supervisor": self._supervisor, "worker": worker.pid}
        if cause := worker.killed_for or worker.leaving:
            self._exits[cause] += 1
            if cause in ("timeout", "cancel"):
                self._log.warning("worker_killed", **about, cause=cause)
            else:
                self._log.info(
                    "worker_stopped" if cause in ("stop", "retired") else "worker_recycled",
                    **about,
                    cause=cause,
                )
        elif booted_at is None:
            ending = "\n".join([f"the worker {worker.describe_exit()}", *worker.last_output])
            return self._boot_failed(worker.pid, worker.boot_failure or BootFailed(ending))
        else:
            self._exits["crash"] += 1
            self._log.write("error", "worker_crashed", **about, error=f"it {worker.describe_exit()}")
            if not had_jobs and worker.exit_code != -9 and time.monotonic() < booted_at + _SETTLED:
                return self._back_off()
        self._backoff = _FIRST_BACKOFF

    def _boot_failed(self, pid: int | None, failure: BootFailed) -> None:
        self.boot_failure = failure
        self._exits["boot_failure"] += 1
        self._back_off()
        wait = round(self._spawn_at - time.monotonic(), 1)
        self._log.write(
            "error",
            "worker_boot_failed",
            supervisor=self._supervisor,
            worker=pid,
            retry_in=wait,
            error=failure.error,
        )

    def _back_off(self) -> None:
        now = time.monotonic()
        if now >= self._spawn_at:  # workers that fail together count once
            self._spawn_at = now + self._backoff
            self._backoff = min(self._backoff * 2, _LONGEST_BACKOFF)
