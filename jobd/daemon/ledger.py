"""The jobs that a pool has claimed and not yet heard the end of."""

import itertools
import math
import os

import msgspec

from jobd.core.lookahead import SLOW
from jobd.core.records import Claimed, progress_of
from jobd.daemon.line import LARGEST_DELIVERY, Line, Spool
from jobd.daemon.outcomes import Recorder
from jobd.worker.wire import INLINE, TICKET

_encode = msgspec.msgpack.Encoder().encode


class Ledger:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._sends = itertools.count(1)
        self._look_at = math.inf
        self.line = Line()
        self.spool = Spool()
        self.jobs: dict[int, Claimed] = {}
        """By send number, from the line to the report."""

    def send(self, jobs: list[Claimed], start_by: float, now: float) -> None:
        ledger, pack, tickets = self.jobs, TICKET.pack, []
        for job, send in zip(jobs, self._sends, strict=False):
            ledger[send] = job
            attempt = progress_of(job).attempts + 1 if job.progress else 1
            delivery = _encode((job.id, job.queue, job.name, job.body, attempt))
            size, offset = len(delivery), 0
            if size > INLINE:
                if size > LARGEST_DELIVERY:  # no client wrote this; without its body it fails as invalid
                    delivery = _encode((job.id, job.queue, job.name, b"", attempt))
                size, offset = len(delivery), self.spool.put(send, delivery)
            tickets.append(pack(0.0, send, start_by, size, offset, delivery))
        self.line.send(b"".join(tickets), now)
        self._look_at = min(self._look_at, now + SLOW)

    def settle(self, send: int) -> Claimed | None:
        self.spool.drop(send)
        return self.jobs.pop(send, None)

    def take_back(self) -> None:
        for send in self.line.take_back():
            if job := self.settle(send):
                self._recorder.hand_back(job)

    def is_stale(self, now: float) -> bool:
        """Whether a job has waited on the line too long: another daemon's worker may be idle."""
        if now < self._look_at:
            return False
        oldest = self.line.oldest()
        self._look_at = math.inf if oldest is None else oldest + SLOW
        return now >= self._look_at

    def next_look(self, now: float) -> float:
        return now + 0.001 if self.line.overflow else self._look_at

    def close(self) -> None:
        self.line.close()
        os.close(self.spool.descriptor)
