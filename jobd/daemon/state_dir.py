"""The lock that keeps a `state_dir` to one daemon, and the id that its leases carry."""

import fcntl
import os
import socket
import time
import zlib

from jobd.core.errors import ConfigError, JobdError
from jobd.store.files import make_shared_directory, open_shared

_PREDECESSOR_WAIT = 2
_SEED_SIZE = 32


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


class Succession:
    """Numbers the daemons of a `state_dir`, whose leases start with the id and then that number.

    A request to recover the predecessor's jobs may be held up on the network, and must never take ours.
    """

    def __init__(self, lock: int, daemon_id: str) -> None:
        self._lock = lock
        self._number = int.from_bytes(os.pread(lock, 8, _SEED_SIZE)) + 1
        self.predecessor = f"{daemon_id}.{self._number - 1:x}."
        self.own = f"{daemon_id}.{self._number:x}."

    def take_over(self) -> None:
        """After the predecessor's jobs are back, and before the first claim."""
        _write(self._lock, self._number.to_bytes(8), _SEED_SIZE)


def _write(lock: int, data: bytes, offset: int) -> None:
    try:
        os.pwrite(lock, data, offset)
        os.fsync(lock)
    except OSError as error:
        raise JobdError(f"can't write to state_dir: {error.strerror}") from None


def _daemon_id(lock: int) -> str:
    """A copy of the folder must get another id, or its daemon would take back the original's running jobs."""
    seed = os.pread(lock, _SEED_SIZE, 0)
    if not seed:
        seed = os.urandom(16).hex().encode()
        _write(lock, seed, 0)
    place = f"{socket.gethostname()} {os.fstat(lock).st_ino}".encode()
    return f"{zlib.crc32(seed + place):08x}{seed[:2].decode(errors='replace')}"
