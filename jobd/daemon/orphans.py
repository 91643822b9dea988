"""As a container's first process, the daemon inherits every orphan, and must reap them."""

import contextlib
import os

from jobd.worker.leftovers import every_pid

_EVERY = 1


class Reaper:
    """Takes only a zombie that has lain for a while: a worker's or a command's exit code is someone's."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._look_at = 0.0

    def tick(self, now: float) -> float:
        if now >= self._look_at:
            self._look_at = now + _EVERY
            zombies = {pid for pid in every_pid() if _is_our_zombie(pid)}
            for pid in zombies & self._seen:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)
            self._seen = zombies - self._seen
        return self._look_at


def _is_our_zombie(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    return False
