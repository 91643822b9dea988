"""One worker process, as the daemon sees it."""

import contextlib
import os
import signal
import socket
import time
from collections import deque
from typing import Literal, Protocol

import msgspec

from jobd.core.catalog import Catalog
from jobd.daemon import kernel
from jobd.daemon.log import Log
from jobd.daemon.loop import Loop
from jobd.daemon.spawning import spawn_worker
from jobd.worker import leftovers
from jobd.worker.lifeline import kill_group_on_close
from jobd.worker.recycling import resident_memory
from jobd.worker.wire import SEND, START_BY, STARTED, BootFailed, Plan, Report, SharedMemory

_decode_reports = msgspec.json.Decoder(Report).decode_lines
_LONGEST_LINE = 16384

KillCause = Literal["timeout", "stop", "cancel"]


class Owner(Protocol):
    def on_reports(self, worker: "Worker", reports: list[Report]) -> None: ...
    def on_exit(self, worker: "Worker") -> None: ...


class Worker:
    def __init__(self, owner: Owner, loop: Loop, log: Log, plan: Plan, shared: dict[str, int]) -> None:
        self._owner = owner
        self._loop = loop
        self._log = log
        self._daemon_id = plan.daemon_id
        self.catalog: Catalog | None = None
        """Set once it has booted."""
        self.boot_failure: BootFailed | None = None
        self.leaving: str | None = None
        self.last_reports: dict[int, Report] = {}
        """By send number: failed attempts that left something running count only once the worker is gone."""
        self.killed_for: KillCause | None = None
        self.holding = False
        self.exit_code = 0
        self.spawned_at = time.monotonic()
        self.last_output: deque[str] = deque(maxlen=5)
        self._partial_report = self._partial_output = b""

        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:

            def pair(our_end: int, their_end: int) -> tuple[int, int]:
                ours.callback(os.close, our_end)
                ours.callback(loop.forget, our_end)
                theirs.callback(os.close, their_end)
                os.set_blocking(our_end, False)
                return our_end, their_end

            slots = kernel.memfd_create("jobd-slots")
            theirs.callback(os.close, slots)
            self._shared = SharedMemory(slots, plan.supervisor.concurrency)
            self.stop_flag = self._shared.stop_flag
            self._reports, reports = pair(*os.pipe())
            self._output, output = pair(*os.pipe())
            our_lifeline, lifeline = pair(*(end.detach() for end in socket.socketpair()))
            own = {"slots": slots, "reports": reports, "output": output, "lifeline": lifeline}
            self._process = spawn_worker(loop, plan, shared | own)
            self.pid = self._process.pid or 0
            kill_group_on_close(our_lifeline, self.pid)
            # Not `Process.sentinel`, which stays silent while a job's forked child lives.
            pidfd = kernel.pidfd_open(self.pid)
            ours.callback(os.close, pidfd)
            ours.callback(loop.forget, pidfd)
            self._resources = ours.pop_all()
        loop.watch(self._reports, self.read_reports)
        loop.watch(self._output, self._read_output)
        loop.watch(pidfd, self._reap)

    @property
    def available(self) -> bool:
        return self.catalog is not None and not self.leaving and not self.killed_for and not self.holding

    def slots(self, or_start_by: bool = False) -> dict[int, float]:
        """The send number in each slot, with when its job started, or 0. A slot may name a finished job."""
        headers = self._shared.headers
        return {int(slot[SEND]): slot[STARTED] or or_start_by * slot[START_BY] for slot in headers}

    def read_tally(self) -> None:
        """Most of what it names has been reported, or will be again."""
        self._owner.on_reports(self, [Report(0, tally=list(self._shared.tally))])

    def memory(self) -> int:
        return resident_memory(self.pid)

    def kill(self, cause: KillCause | None) -> None:
        self.killed_for = self.killed_for or cause
        leftovers.kill_all(self._family() | {self.pid})

    def _family(self) -> set[int]:
        return leftovers.find(f"{self._daemon_id}/{self.pid}/", self.pid, self.spawned_at) | {-self.pid}

    def read_reports(self) -> bool:
        data = self._read(self._reports)
        whole, _, self._partial_report = (self._partial_report + data).rpartition(b"\n")
        try:
            reports = _decode_reports(whole)
        except (msgspec.DecodeError, UnicodeError):  # job code wrote to the pipe
            leftovers.kill_all({self.pid})
        else:
            if reports:
                self._owner.on_reports(self, reports)
        return bool(data)

    def _read_output(self, last: bool = False) -> bool:
        data = self._read(self._output)
        *lines, rest = (self._partial_output + data).split(b"\n")
        if rest and (last or len(rest) > _LONGEST_LINE):
            lines, rest = [*lines, rest], b""
        self._partial_output = rest
        texts = [line.decode(errors="backslashreplace") for line in lines if line]
        if texts:
            self.last_output += texts
            self._log.output(texts, worker=self.pid)
        return bool(data)

    def _read(self, descriptor: int) -> bytes:
        try:
            data = os.read(descriptor, 65536)
        except BlockingIOError:
            return b""
        if not data:
            self._loop.forget(descriptor)
        return data

    def _reap(self) -> None:
        if (exit_code := self._process.exitcode) is None:
            return
        self.exit_code = exit_code
        leftovers.kill_all(
            self._family() if exit_code or self.last_reports or not self.leaving else {-self.pid}
        )
        while self.read_reports():
            pass
        self.read_tally()
        self._read_output(last=True)
        self._resources.close()
        self._process.close()
        self._owner.on_exit(self)

    def describe_exit(self) -> str:
        if self.exit_code >= 0:
            return f"exited with code {self.exit_code}"
        names = {int(number): number.name for number in signal.Signals}
        hint = ", perhaps for lack of memory" if self.exit_code == -signal.SIGKILL else ""
        return f"was killed by {names.get(-self.exit_code, f'signal {-self.exit_code}')}{hint}"
