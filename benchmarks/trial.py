"""One system, set up from nothing for one workload."""

import json
import multiprocessing
import os
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from multiprocessing.pool import Pool
from pathlib import Path
from typing import Any

from benchmarks import bodies, producer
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
    share: float = 1  # of the jobs in a drain or dispatch: a slow system shows its rate with fewer


class Trial:
    """An empty store, an application process, and workers on request. `cleanup` ends them all."""

    def __init__(self, system: System, cleanup: ExitStack) -> None:
        self._system = system
        self._cleanup = cleanup
        self.directory = self._temporary_directory(ON_DISK)
        self._records = self._temporary_directory(IN_MEMORY) / "records"
        self._records.touch()
        self.store_url = cleanup.enter_context(system.store(self.directory))
        self.share = system.share
        # Nothing else is inherited: $CELERY_BROKER_URL or $JOBD_CONFIG would lead to someone's real store.
        self._env = {
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.defpath]),
            "PYTHONPATH": str(Path(__file__).parent.parent),
            "BENCH_STORE": self.store_url,
            "BENCH_RECORDS": str(self._records),
            **system.settings,
        }
        self.sent = 0  # which is also the next job's number
        self.programs: list[Program] = []
        self.configure()

    def configure(
        self, body: Callable[[int], Any] = bodies.empty, concurrency: int | None = None, **supervisor: Any
    ) -> None:
        """Before all else, choose what the job does, how many a worker runs at once, and keys for jobd."""
        self._env |= {"BENCH_BODY": body.__name__, "BENCH_SUPERVISOR": json.dumps(supervisor)}
        if concurrency:
            self._env["BENCH_CONCURRENCY"] = str(concurrency)

    def also_import(self, adapter: str) -> None:
        """Before all else, give jobd's workers a further module of jobs."""
        self._env["BENCH_IMPORTS"] = f"benchmarks.adapters.{adapter}"

    def send(self, action: Callable[..., Any], count: int, *args: Any, **options: Any) -> Any:
        """Dispatch `count` more jobs with one of the `producer.send_…` functions, and return its answer."""
        return self.ask(action, self._next_numbers(count), *args, **options)

    def begin_sending(self, application: Pool, action: Callable[..., Any], count: int) -> Callable[[], Any]:
        """`send` from a `new_application`, without waiting. The function returned waits for the answer."""
        call = (self._system.adapter, action, self._next_numbers(count))
        return partial(application.apply_async(producer.call, call).get, PATIENCE)

    def new_application(self) -> Pool:
        return self._cleanup.enter_context(
            multiprocessing.get_context("spawn").Pool(1, producer.enter, (self.directory, self._env))
        )

    def ask(self, action: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """Call `action(adapter, …)` in the application process."""
        call = (self._system.adapter, action, *args)
        return self._application.apply_async(producer.call, call, options).get(PATIENCE)

    def command(self, *words: str) -> float:
        """Run a command to its end, and return the seconds that it took."""
        began = time.monotonic()
        done = subprocess.run(
            words,
            cwd=self.directory,
            env=self._env,
            input="",
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        if done.returncode:
            raise TrialError(f"`{' '.join(words)}` exited with {done.returncode}:\n{done.stderr}")
        return time.monotonic() - began

    def start_workers(self) -> None:
        for index, command in enumerate(self.ask(producer.worker_commands, WORKERS)):
            self.start(command, f"workers-{index}")

    def start(self, command: list[str], name: str) -> Program:
        program = self._cleanup.enter_context(running(command, self.directory / f"{name}.log", self._env))
        self.programs.append(program)
        return program

    def warm_up(self) -> None:
        """Return once every worker has run a job and none is left."""

        def all_have_worked() -> bool:
            self.send(producer.send_singly, 10)
            return len(self.workers_seen()) >= WORKERS

        self.wait_until(all_have_worked, "every worker to run a job")
        self.finish()

    def finish(self) -> dict[int, float]:
        """Wait for every job sent, check that each ran once, and return their start times by number."""
        self.wait_until(lambda: self.started >= self.sent, f"{self.sent} jobs to run")
        starts = self.starts()
        if starts.keys() != set(range(self.sent)):
            raise TrialError(f"the {len(starts)} jobs that ran are not the {self.sent} that were sent")
        return starts

    @property
    def started(self) -> int:
        return self._records.stat().st_size // RECORD.size

    def starts(self) -> dict[int, float]:
        """The start times so far, by number, having checked that no job ran twice."""
        records = self._read_records()
        starts = {number: started for number, _, started in records}
        if len(starts) != len(records):
            raise TrialError(f"{len(starts)} jobs ran {len(records)} times")
        return starts

    def starts_of(self, numbers: Collection[int]) -> dict[int, float]:
        """`starts`, once these jobs are among them."""
        self.wait_until(lambda: self.starts().keys() >= set(numbers), f"{len(numbers)} chosen jobs to start")
        return self.starts()

    def workers_seen(self) -> set[int]:
        return {pid for _, pid, _ in self._read_records()}

    def wait_until(self, done: Callable[[], bool], what: str) -> None:
        wait_until(done, what, self.programs)

    def end_application(self) -> None:
        self._application.terminate()

    @cached_property
    def _application(self) -> Pool:
        """Started at first use, so that `configure` can come before."""
        pool = self.new_application()
        pool.apply_async(producer.call, (self._system.adapter, producer.prepare, WORKERS)).get(PATIENCE)
        return pool

    def _next_numbers(self, count: int) -> range:
        self.sent += count
        return range(self.sent - count, self.sent)

    def _read_records(self) -> list[tuple[int, int, float]]:
        data = self._records.read_bytes()
        # A record that straddles two pages can be seen half written.
        return list(RECORD.iter_unpack(data[: len(data) - len(data) % RECORD.size]))

    def _temporary_directory(self, parent: str) -> Path:
        return Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bench-", dir=parent)))
