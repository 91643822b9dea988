"""Making a worker's processes die with it and with its daemon."""

import fcntl
import os
import signal


def kill_group_on_close(descriptor: int, group: int) -> None:
    """Have the kernel kill a process group when the other end of this idle socket pair closes.

    `PR_SET_PDEATHSIG` would reach the worker but not its subprocesses.
    """
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, -group)
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC)
