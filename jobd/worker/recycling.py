"""When a worker has had its day."""

import contextlib
import math
import mmap
import os
import time

from jobd.core.settings import SupervisorSettings


class Recycling:
    def __init__(self, supervisor: SupervisorSettings) -> None:
        self._supervisor = supervisor
        self.applies = bool(supervisor.memory or supervisor.max_jobs or supervisor.max_time)
        self.ends_at = time.monotonic() + (supervisor.max_time or math.inf)
        self.jobs = 0

    def cause(self) -> str | None:
        """The limit that has been passed, if any."""
        limits = self._supervisor
        if 0 < limits.max_jobs <= self.jobs:
            return "max_jobs"
        if limits.memory and resident_memory(os.getpid()) > limits.memory:
            return "memory"
        return "max_time" if time.monotonic() >= self.ends_at else None


def resident_memory(pid: int) -> int:
    """In bytes; 0 for a process that has gone."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/statm", "rb", buffering=0) as statm:
        return int(statm.read(100).split()[1]) * mmap.PAGESIZE
    return 0
