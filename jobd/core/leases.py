"""Leases: who may act on something, and until when. Times are milliseconds."""

import time
from typing import ClassVar, Self

from msgspec import Struct

START_ALLOWANCE_MS = 1000
"""An item lease lasts `retry_after` plus this: the time that a claimed job has to start."""


def _or_now(now: int | None) -> int:
    return time.time_ns() // 1_000_000 if now is None else now


class Lease(Struct, frozen=True):
    DEFAULT_MS: ClassVar[int]

    id: str
    queue_id: str
    holder: str
    obtained_at: int
    expires_at: int

    @classmethod
    def new(cls, queue_id: str, holder: str, duration_ms: int | None = None, now: int | None = None) -> Self:
        now = _or_now(now)
        duration_ms = cls.DEFAULT_MS if duration_ms is None else duration_ms
        return cls(cls.derive_id(queue_id, holder, now), queue_id, holder, now, now + duration_ms)

    @staticmethod
    def derive_id(queue_id: str, holder: str, now: int) -> str:
        """Starts with the holder, so that a store can find its leases. The length keeps the parts apart."""
        return f"{holder}/{queue_id}/{len(queue_id)}/{now:x}"

    def expired(self, now: int | None = None) -> bool:
        return _or_now(now) >= self.expires_at

    def remaining_ms(self, now: int | None = None) -> int:
        return max(0, self.expires_at - _or_now(now))


class ItemLease(Lease, frozen=True):
    """The right to run the jobs of one claim, and to record their outcomes."""

    DEFAULT_MS: ClassVar[int] = 30_000


class QueueLease(Lease, frozen=True):
    """The right to decide, for a moment, which of a queue's lanes may start jobs."""

    DEFAULT_MS: ClassVar[int] = 5000
