"""Turning what happened to jobs into log lines, and into the next change to the store."""

import time

import msgspec
from msgspec import Struct

from jobd.core.catalog import GLOBAL_HOOK, HOOK_SUFFIX, Catalog, JobSpec
from jobd.core.ids import new_id
from jobd.core.records import Attempt, Claimed, Failure, Move, NewJob, Payload, decode_payload, to_json
from jobd.core.retry import Setback, judge
from jobd.core.settings import SupervisorSettings
from jobd.daemon.log import Log
from jobd.store.contract import Cell, Change


class Outcomes(Struct):
    """Not yet stored."""

    done: dict[str, str] = {}
    moves: dict[str, Move] = {}
    follow_ups: dict[str, list[NewJob]] = {}
    """By the id of the job whose outcome brings them."""
    queues: set[str] = set()
    """Where more jobs may be ready once this is stored."""
    tied: bool = False
    cells: dict[str, Cell] = {}
    """Writes that go along, whatever becomes of the outcomes."""

    def __bool__(self) -> bool:
        return bool(self.done or self.moves or self.cells)

    def change(self) -> Change:
        jobs = [job for jobs in self.follow_ups.values() for job in jobs]
        return Change(
            self.done, list(self.moves.values()), jobs, list(self.cells.values()), untied=not self.tied
        )

    def drop(self, job_id: str) -> None:
        for kind in (self.done, self.moves, self.follow_ups):
            kind.pop(job_id, None)

    def merge(self, other: "Outcomes") -> None:
        self.done |= other.done
        self.moves |= other.moves
        self.follow_ups |= other.follow_ups
        self.queues |= other.queues
        self.cells = other.cells | self.cells
        self.tied |= other.tied


class Recorder:
    def __init__(self, log: Log) -> None:
        self._log = log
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

    def succeeded(self, finished: list[tuple[Claimed, float]], worker: int) -> None:
        self.pending.done.update({job.id: job.lease for job, _ in finished})
        if queues := {job.queue for job, _ in finished if job.tied}:
            self.pending.queues |= queues
            self.pending.tied = True
        self._log.successes(finished, worker)

    def cancelled(self, job: Claimed) -> None:
        self.pending.done[job.id] = job.lease
        self.pending.queues.add(job.queue)
        self.pending.tied = True
        self._log.warning("job_cancelled", job=job.name, queue=job.queue, id=job.id)

    def hand_back(self, job: Claimed, delay: int | None = None) -> None:
        """Unspent; without a delay, to its old place."""
        self._move(job, Move(job.id, job.lease, delay))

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
        spec = catalog.get(job.name) or JobSpec(job.name)
        now = self.store_time()
        verdict = judge(job, setback, spec, supervisor, now - int(seconds * 1000), now)
        move, attempt = verdict.move, verdict.attempt
        self._move(job, move)
        if move.reason and attempt and (hook := _hook_for(job, spec, attempt, catalog)):
            self.pending.follow_ups[job.id] = [hook]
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
