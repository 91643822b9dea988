"""As a container's first process, the daemon inherits every orphan, and must reap them."""

import multiprocessing
import os


def reap_orphans() -> None:
    try:
        while dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            multiprocessing.active_children()  # if it is a worker, this reaps it and keeps its exit code
            try:
                os.waitpid(dead.si_pid, os.WNOHANG)
            except ChildProcessError:
                continue
    except ChildProcessError:
        pass
