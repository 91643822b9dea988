"""One system, set up from nothing for one workload."""

import multiprocessing
import os
import sysconfig
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import producer
from benchmarks.probe import RECORD
from benchmarks.processes import PATIENCE, Program, TrialError, running, wait_until

WORKERS = 2
ON_DISK = "/var/tmp"  # /tmp is often in memory, where a sync costs nothing
IN_MEMORY = "/dev/shm"


@dataclass(frozen=True, eq=False)
class System:
    name: str
    adapter: str  # a module of benchmarks.adapters
    store: Callable[[Path], AbstractContextManager[str]]
    settings: Mapping[str, str] = field(default_factory=dict)  # environment variables for the adapter


class Trial:
    """An empty store, an application process, and workers on request. `cleanup` ends them all."""

    def __init__(self, system: System, cleanup: ExitStack) -> None:
        self._system = system
        self._cleanup = cleanup
        self._directory = self._temporary_directory(ON_DISK)
        self._records = self._temporary_directory(IN_MEMORY) / "records"
        self._records.touch()
        # Nothing else is inherited: $CELERY_BROKER_URL or $JOBD_CONFIG would lead to someone's real store.
        self._env = {
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.defpath]),
            "PYTHONPATH": str(Path(__file__).parent.parent),
            "BENCH_STORE": cleanup.enter_context(system.store(self._directory)),
            "BENCH_RECORDS": str(self._records),
            **system.settings,
        }
        self._application = cleanup.enter_context(
            multiprocessing.get_context("spawn").Pool(1, producer.enter, (self._directory, self._env))
        )
        self._commands = self._produce(producer.prepare, WORKERS)
        self._sent = 0
        self.programs: list[Program] = []

    def send(self, action: Callable[..., Any], count: int, *args: Any) -> Any:
        """Dispatch `count` more jobs with one of the `producer.send_…` functions, and return its answer."""
        numbers = range(self._sent, self._sent + count)
        self._sent += count
        return self._produce(action, numbers, *args)

    def start_workers(self) -> None:
        for index, command in enumerate(self._commands):
            log = self._directory / f"workers-{index}.log"
            self.programs.append(self._cleanup.enter_context(running(command, log, self._env)))

    def warm_up(self) -> None:
        """Return once every worker has run a job and none is left."""

        def all_have_worked() -> bool:
            self.send(producer.send_singly, 10)
            return len({pid for _, pid, _ in self._read_records()}) >= WORKERS

        wait_until(all_have_worked, "every worker to run a job", self.programs)
        self.finish()

    def finish(self) -> dict[int, float]:
        """Wait for every job sent, check that each ran once, and return their start times by number."""
        size = self._sent * RECORD.size
        wait_until(lambda: self._records.stat().st_size >= size, f"{self._sent} jobs to run", self.programs)
        records = self._read_records()
        starts = {number: started for number, _, started in records}
        if len(records) != self._sent or starts.keys() != set(range(self._sent)):
            raise TrialError(f"{self._sent} jobs were sent, but {len(starts)} ran, in {len(records)} runs")
        return starts

    def end_application(self) -> None:
        self._application.terminate()

    def _produce(self, action: Callable[..., Any], *args: Any) -> Any:
        return self._application.apply_async(producer.call, (self._system.adapter, action, *args)).get(
            PATIENCE
        )

    def _read_records(self) -> list[tuple[int, int, float]]:
        data = self._records.read_bytes()
        # A record that straddles two pages can be seen half written.
        return list(RECORD.iter_unpack(data[: len(data) - len(data) % RECORD.size]))

    def _temporary_directory(self, parent: str) -> Path:
        return Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bench-", dir=parent)))
