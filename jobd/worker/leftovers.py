"""Finding the subprocesses that a failed attempt left, which must not live to meet the next one."""

import contextlib
import os
import resource
import signal
import time

_TICKS = os.sysconf("SC_CLK_TCK")


def started_since(started: float, root: int | None = None) -> set[int]:
    """Live descendants and group members of `root` (this process), from a monotonic time onwards."""
    if root is None and not _ever_had_children():
        return set()
    root = root or os.getpid()
    since = int((time.clock_gettime(time.CLOCK_BOOTTIME) - (time.monotonic() - started)) * _TICKS)
    parents, found = {}, set()
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            if fields and fields[0] != b"Z" and int(fields[19]) >= since and pid != root:
                parents[pid] = int(fields[1])
                if root in (parents[pid], int(fields[2])):
                    found.add(pid)
    while more := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= more
    return found


def kill_all(pids: set[int]) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def kill_started_since(started: float) -> None:
    """Returns once they are gone. If one can't be killed, the supervisor timeout ends the wait."""
    while pids := started_since(started):
        kill_all(pids)
        time.sleep(0.002)


def _ever_had_children() -> bool:
    """Spares most workers the walk through /proc."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss > 0
    return True
