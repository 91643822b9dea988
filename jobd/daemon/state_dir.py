"""The lock that keeps a `state_dir` to one daemon, and the id that its leases carry."""

import fcntl
import os
import socket
import time
import zlib

from jobd.core.errors import ConfigError, JobdError
from jobd.store.files import make_shared_directory, open_shared

_PREDECESSOR_WAIT = 2


def lock_state_dir(path: str) -> tuple[int, str]:
    """Returns the lock and the daemon's id. Workers hold the lock too: once we have it, they are gone."""
    make_shared_directory(path)
    try:
        lock = open_shared(os.path.join(path, "daemon.lock"))
    except OSError as error:
        raise ConfigError(f"can't use state_dir {path}: {error.strerror}") from None
    deadline = time.monotonic() + _PREDECESSOR_WAIT
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise JobdError(
                    f"another daemon is already running on {path}. Stop it with `jobd terminate --wait`, "
                    "or give this one its own state_dir"
                ) from None
            time.sleep(0.01)
    return lock, _daemon_id(lock)


def _daemon_id(lock: int) -> str:
    """A copy of the folder must get another id, or its daemon would take back the original's running jobs."""
    seed = os.pread(lock, 32, 0)
    if not seed:
        seed = os.urandom(16).hex().encode()
        try:
            os.pwrite(lock, seed, 0)
        except OSError as error:
            raise JobdError(f"can't write to state_dir: {error.strerror}") from None
    place = f"{socket.gethostname()} {os.fstat(lock).st_ino}".encode()
    return f"{zlib.crc32(seed + place):08x}{seed[:2].decode(errors='replace')}"
