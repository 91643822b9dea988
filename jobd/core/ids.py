"""Job ids: 24 hex digits that sort by the time they were made."""

import itertools
import os
import time

ID_LENGTH = 24

_serials = itertools.count()


def _reseed() -> None:
    global _serials
    _serials = itertools.count(int.from_bytes(os.urandom(6)) >> 5)


def new_id() -> str:
    """Microseconds, then a serial that starts at random in each process."""
    return f"{(time.time_ns() // 1000) << 44 | next(_serials):024x}"


def is_whole(given: str) -> bool:
    """Too long to be a prefix: a batch's id begins those of all its members, and names none of them."""
    return len(given) >= ID_LENGTH


def made_at(job_id: str) -> int:
    """When an id was made, in milliseconds by its maker's clock."""
    return int(job_id[:13], 16) // 1000


_reseed()
os.register_at_fork(after_in_child=_reseed)
