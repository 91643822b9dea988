"""Finding the subprocesses and threads that an attempt left, which must not live to meet the next one."""

import contextlib
import os
import resource
import signal
import threading
import time

MARK = "JOBD_WORKER"
"""Set to `daemon id/worker pid/`. It tells whose an orphan is, even one that has left the worker's group."""
TRACKED_THREADS = "jobd-tracked"
"""The event loop knows what these run, and for which job."""

_TICKS = os.sysconf("SC_CLK_TCK")


def every_pid() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def find(mark: str, worker: int | None = None, started: float = 0) -> set[int]:
    """Live processes that carry this mark or come from this worker, from a monotonic time onwards."""
    since = _in_ticks(started)
    variable = f"{MARK}={mark}".encode()
    parents, found = {}, set()
    for pid in every_pid():
        if (fields := _stat_if_since(pid, since)) and pid not in (worker, os.getpid()):
            parents[pid] = int(fields[1])
            if worker in (parents[pid], int(fields[2])) or variable in _read(pid, "environ"):
                found.add(pid)
    while more := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= more
    return found


def own_since(started: float) -> set[int]:
    """For a worker."""
    return find(os.environ.get(MARK, "none"), os.getpid(), started) if _ever_had_children() else set()


def kill_all(pids: set[int]) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def threads_may_be_working(started: float, timed_out: bool) -> bool:
    """For a job that has just failed.

    Each of three signs is common alone: a new thread, a job cut off in its work, and a thread that isn't a
    library's background daemon. Two together are not.
    """
    for thread in threading.enumerate():
        if thread is not threading.main_thread() and not thread.name.startswith(TRACKED_THREADS):
            is_new = bool(_stat_if_since(thread.native_id or 0, _in_ticks(started)))
            if is_new + timed_out + (not thread.daemon) >= 2:
                return True
    return False


def _in_ticks(moment: float) -> int:
    return int((time.clock_gettime(time.CLOCK_BOOTTIME) - (time.monotonic() - moment)) * _TICKS)


def _stat_if_since(pid: int, since: int) -> list[bytes]:
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    return fields if fields and fields[0] != b"Z" and int(fields[19]) >= since else []


def _read(pid: int, name: str) -> bytes:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()
    return b""


def _ever_had_children() -> bool:
    """Spares most workers the walk through /proc."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss > 0
    return True
