"""When a worker has had its day."""

import math
import os
import time

from jobd.core.settings import SupervisorSettings


class Recycling:
    def __init__(self, supervisor: SupervisorSettings) -> None:
        self._supervisor = supervisor
        self._statm = os.open("/proc/self/statm", os.O_RDONLY)
        self.applies = bool(supervisor.memory or supervisor.max_jobs or supervisor.max_time)
        self.ends_at = time.monotonic() + (supervisor.max_time or math.inf)
        self.jobs = 0

    def cause(self) -> str | None:
        """The limit that has been passed, if any."""
        limits = self._supervisor
        if 0 < limits.max_jobs <= self.jobs:
            return "max_jobs"
        if limits.memory and int(os.pread(self._statm, 100, 0).split()[1]) * _PAGE > limits.memory:
            return "memory"
        return "max_time" if time.monotonic() >= self.ends_at else None


_PAGE = os.sysconf("SC_PAGE_SIZE")
