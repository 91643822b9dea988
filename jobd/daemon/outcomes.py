"""Turning what happened to jobs into log lines, and into the next change to the store."""

import time

import msgspec
from msgspec import Struct

from jobd.core.catalog import GLOBAL_HOOK, HOOK_SUFFIX, Catalog, JobSpec, spec_of
from jobd.core.ids import ID_LENGTH, new_id
from jobd.core.records import (
    Attempt,
    Claimed,
    Failure,
    Finished,
    Move,
    NewJob,
    Payload,
    Result,
    decode_payload,
    to_json,
)
from jobd.core.retry import Setback, judge
from jobd.core.settings import SupervisorSettings
from jobd.core.units import to_ms
from jobd.core.workflows import chain_in, is_member
from jobd.daemon.log import Log
from jobd.daemon.meter import Meter
from jobd.store.contract import Cell, Change, Store
from jobd.store.workflows import RESULTS, count_members, launch, of_cancelled_batches


class Outcomes(Struct):
    """Not yet stored."""

    done: dict[str, str] = {}
    moves: dict[str, Move] = {}
    follow_ups: dict[str, Change] = {}
    """Jobs and cells, by the id of the job whose outcome brings them."""
    cancelled: set[str] = set()
    """Those of `done` that did not succeed."""
    has_members: bool = False
    queues: set[str] = set()
    """Where more jobs may be ready once this is stored."""
    returned: set[str] = set()
    """Queues in which jobs go back to their old places."""
    tied: bool = False
    cells: dict[str, Cell] = {}
    """Writes that go along, whatever becomes of the outcomes."""

    def __bool__(self) -> bool:
        return bool(self.done or self.moves or self.cells)

    def change(self, store: Store) -> Change:
        """Reads the store if batches are involved."""
        change = Change(self.done, cells=list(self.cells.values()))
        if self.has_members:
            waiting_again = (move.id for move in self.moves.values() if not move.reason)
            for job_id in of_cancelled_batches(store, waiting_again, change):
                self.cancel(job_id, self.moves.pop(job_id).lease)
        change.moves, change.untied = list(self.moves.values()), not self.tied
        for follow_up in self.follow_ups.values():
            change.jobs += follow_up.jobs
            change.cells += follow_up.cells
        if self.has_members:
            succeeded = self.done.keys() - self.cancelled if self.cancelled else self.done
            failed = [move.id for move in change.moves if move.reason]
            endings = [(succeeded, "succeeded"), (failed, "failed"), (self.cancelled, "cancelled")]
            count_members(store, change, [(ids, {ending: 1}) for ids, ending in endings])
        return change

    def cancel(self, job_id: str, lease: str) -> None:
        self.done[job_id] = lease
        self.cancelled.add(job_id)
        self.has_members |= is_member(job_id)
        self.tied = True

    def drop(self, job_id: str) -> None:
        for kind in (self.done, self.moves, self.follow_ups):
            kind.pop(job_id, None)
        self.cancelled.discard(job_id)

    def merge(self, other: "Outcomes") -> None:
        self.done |= other.done
        self.moves |= other.moves
        self.follow_ups |= other.follow_ups
        self.queues |= other.queues
        self.returned |= other.returned
        self.cells = other.cells | self.cells
        self.cancelled |= other.cancelled
        self.has_members |= other.has_members
        self.tied |= other.tied


class Recorder:
    def __init__(self, log: Log) -> None:
        self._log = log
        self.meter = Meter()
        self.pending = Outcomes()
        self.clock_offset = time.time() - time.monotonic()
        """Seconds from the monotonic clock to the store's."""

    def take(self) -> Outcomes:
        outcomes, self.pending = self.pending, Outcomes()
        return outcomes

    def store_time(self) -> int:
        return int((time.monotonic() + self.clock_offset) * 1000)

    def write(self, cell: Cell) -> None:
        self.pending.cells[cell.name] = cell

    def succeeded(self, finished: list[Finished], worker: int, catalog: Catalog) -> None:
        self.pending.done.update({job.id: job.lease for job, _ in finished})
        for job in [job for job, _ in finished if job.tied or len(job.id) > ID_LENGTH]:
            if job.tied:
                self.pending.queues.add(job.queue)
                self.pending.tied = True
            if is_member(job.id):
                self.pending.has_members = True
            elif len(job.id) > ID_LENGTH and (steps := chain_in(job.body)):
                launch(follow_up := self._follow_up(job), steps, self.store_time())
                # Without waiting for the bell, the exchange that stores the next step can claim it.
                self.pending.queues.update(step.queue for step in follow_up.jobs)
        self._log.successes(finished, worker)
        self.meter.succeeded(finished, self.store_time(), catalog)

    def keep(self, job: Claimed, result: Result, catalog: Catalog) -> None:
        ttl = to_ms(spec_of(job.name, catalog).keep_result or 0)
        self._follow_up(job).cells.append(Cell(RESULTS + job.id, to_json(result), ttl))

    def _follow_up(self, job: Claimed) -> Change:
        return self.pending.follow_ups.setdefault(job.id, Change())

    def cancelled(self, job: Claimed) -> None:
        self.pending.cancel(job.id, job.lease)
        self.pending.queues.add(job.queue)
        self._log.warning("job_cancelled", job=job.name, queue=job.queue, id=job.id)

    def hand_back(self, job: Claimed, delay: int | None = None) -> None:
        """Unspent; without a delay, to its old place."""
        self._move(job, Move(job.id, job.lease, delay))
        if delay is None:
            self.pending.returned.add(job.queue)

    def setback(
        self,
        job: Claimed,
        setback: Setback,
        catalog: Catalog,
        supervisor: SupervisorSettings,
        seconds: float = 0,
        worker: int | None = None,
    ) -> None:
        if setback.kind == "unstarted":
            return self.hand_back(job)
        spec = spec_of(job.name, catalog)
        now = self.store_time()
        verdict = judge(job, setback, spec, supervisor, now - int(seconds * 1000), now)
        move, attempt = verdict.move, verdict.attempt
        self._move(job, move)
        if attempt:
            self.meter.went_wrong(job, spec.name, attempt, bool(move.reason), seconds)
        if move.reason and attempt and (hook := _hook_for(job, spec, attempt, catalog)):
            self._follow_up(job).jobs.append(hook)
        self._log.write(
            "error" if move.reason else "info" if setback.kind == "release" else "warning",
            "job_failed" if move.reason else "job_will_retry" if attempt else "job_released",
            job=job.name,
            queue=job.queue,
            id=job.id,
            attempt=attempt and attempt.number,
            ms=int(seconds * 1000),
            worker=worker,
            reason=attempt and attempt.reason,
            retry_in=None if move.delay is None else move.delay / 1000,
            error=attempt.error if attempt else setback.error or None,
        )

    def _move(self, job: Claimed, move: Move) -> None:
        self.pending.moves[job.id] = move
        self.pending.has_members |= is_member(job.id)
        self.pending.queues.add(job.queue)


def _hook_for(job: Claimed, spec: JobSpec, attempt: Attempt, catalog: Catalog) -> NewJob | None:
    if job.name.endswith(HOOK_SUFFIX):
        return None
    # A job's own hook takes its arguments, so it can't serve when those are what is wrong.
    names = [GLOBAL_HOOK] if attempt.reason == "invalid" else [spec.name + HOOK_SUFFIX, GLOBAL_HOOK]
    name = next((name for name in names if name in catalog), None)
    if name is None:
        return None
    try:
        payload = decode_payload(job.body)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        payload = Payload()
    payload.secrets = (*payload.secrets, *attempt.secrets)
    payload.failure = Failure(
        job.id, spec.name, job.queue, attempt.reason, attempt.error, attempt.traceback, attempt.number
    )
    return NewJob(new_id(), job.queue, name, to_json(payload))
