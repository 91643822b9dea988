"""Linux calls that `os` lacks in Pythons built for an old C library, such as conda's."""

import ctypes
import os

_libc = ctypes.CDLL(None, use_errno=True)
_MFD_CLOEXEC = 1
_SYS_PIDFD_OPEN = 434


def memfd_create(name: str) -> int:
    return _checked(_libc.memfd_create(name.encode(), _MFD_CLOEXEC))


def pidfd_open(pid: int) -> int:
    return _checked(_libc.syscall(*map(ctypes.c_long, (_SYS_PIDFD_OPEN, pid, 0))))


def _checked(descriptor: int) -> int:
    if descriptor < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return descriptor
