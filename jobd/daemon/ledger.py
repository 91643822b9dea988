"""The jobs that a pool has claimed and not yet heard the end of."""

import itertools
import math
import os
from typing import cast

import msgspec

from jobd.core.leases import START_ALLOWANCE_MS
from jobd.core.lookahead import SLOW
from jobd.core.records import Claimed, Finished, progress_of
from jobd.daemon.line import LARGEST_DELIVERY, Line, Spool
from jobd.daemon.outcomes import Recorder
from jobd.daemon.worker import Worker
from jobd.worker.wire import (
    HEADER,
    INLINE,
    KILL_GRACE,
    RETIRE,
    RETIRE_IF_IDLE,
    SEND,
    START_BY,
    TICKET,
    TIMER_SLACK,
)

# The worker's own kill timer is a little late, and even so the run must be over before its lease is.
_TIME_TO_START = START_ALLOWANCE_MS / 1000 - KILL_GRACE - 10 * TIMER_SLACK
_encode = msgspec.msgpack.Encoder().encode


class Ledger:
    def __init__(self, recorder: Recorder, queues: tuple[str, ...]) -> None:
        self._recorder = recorder
        self._ranks = {queue: rank for rank, queue in enumerate(queues)}
        self._sends = itertools.count(1)
        self.look_at = math.inf
        self.line = Line()
        self.spool = Spool()
        self.jobs: dict[int, Claimed] = {}
        """By send number, from the line to the report."""
        self.lowest_rank = 0
        """Of the queue whose job is last on the line."""
        self.retirements = 0
        """Asked for, and not yet answered."""

    def rank(self, job: Claimed) -> int:
        return self._ranks[job.queue]

    def send(self, jobs: list[Claimed], asked_at: float, now: float) -> None:
        """`jobs` come in order of rank."""
        ledger, pack, start_by, tickets = self.jobs, TICKET.pack, asked_at + _TIME_TO_START, []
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
        if self.rank(jobs[0]) < self.lowest_rank:
            tickets = sorted(self._withdraw() + tickets, key=self._rank_of_ticket)
            # The outranked keep their age, or a stream of higher jobs would hold them here for ever.
            now -= start_by - min(HEADER.unpack_from(ticket)[START_BY] for ticket in tickets)
        self._put_jobs(tickets, now)

    def without_overtakers(self, jobs: list[Claimed]) -> list[Claimed]:
        """Hands back those that would start before jobs that went back while the claim was under way."""
        returned = self._recorder.pending.returned & self._ranks.keys()
        if not returned:
            return jobs
        first = min(self._ranks[queue] for queue in returned)
        kept = []
        for job in jobs:
            if job.limited or self.rank(job) < first:
                kept.append(job)
            else:
                self._recorder.hand_back(job)
        return kept

    def retire_one(self, now: float, even_if_busy: bool) -> None:
        self.retirements += 1
        self._put(RETIRE if even_if_busy else RETIRE_IF_IDLE, now)

    def settle(self, send: int) -> Claimed | None:
        self.spool.drop(send)
        return self.jobs.pop(send, None)

    def settle_tally(self, tally: list[float]) -> list[Finished]:
        """Those of its jobs that were not settled already."""
        sends = cast(list[int], tally[1::2])  # a whole float finds its int
        for send in sends if self.spool.held else ():
            self.spool.drop(send)
        pop = self.jobs.pop
        return [
            (job, seconds)
            for send, seconds in zip(sends, tally[::2], strict=True)
            if (job := pop(send, None))
        ]

    def running_on(self, worker: Worker) -> dict[int, float]:
        """Send numbers, each with when its job started, or 0 if it hasn't."""
        return {send: started for send, started in worker.slots().items() if send in self.jobs}

    def take_back(self, now: float = math.inf) -> bool:
        """Says whether any job went back. Given `now`, limited jobs stay for as long as they may start."""
        before, kept = len(self.jobs), []
        for ticket in self._withdraw():
            header = HEADER.unpack_from(ticket)
            if (job := self.jobs[send := int(header[SEND])]).limited and header[START_BY] > now:
                kept.append(ticket)
            else:
                self.settle(send)
                self._recorder.hand_back(job)
        self.lowest_rank = 0
        if kept:
            self._put_jobs(kept, now)
        return len(self.jobs) < before

    def is_stale(self, now: float) -> bool:
        """Whether a job has waited on the line too long: another daemon's worker may be idle."""
        oldest = self.line.oldest()
        self.look_at = math.inf if oldest is None else oldest + SLOW
        return now >= self.look_at

    def next_look(self, now: float) -> float:
        return now + 0.001 if self.line.overflow else self.look_at

    def close(self) -> None:
        self.line.close()
        os.close(self.spool.descriptor)

    def _put(self, tickets: bytes, now: float) -> None:
        self.line.send(tickets, now)
        self.look_at = min(self.look_at, now + SLOW)

    def _put_jobs(self, tickets: list[bytes], now: float) -> None:
        self.lowest_rank = self._rank_of_ticket(tickets[-1])
        self._put(b"".join(tickets), now)

    def _withdraw(self) -> list[bytes]:
        """Empty the line, and return the tickets of its jobs."""
        tickets = self.line.take_back()
        jobs = [ticket for ticket in tickets if HEADER.unpack_from(ticket)[SEND] > 0]
        self.retirements -= len(tickets) - len(jobs)
        return jobs

    def _rank_of_ticket(self, ticket: bytes) -> int:
        return self.rank(self.jobs[int(HEADER.unpack_from(ticket)[SEND])])
