"""The store contract as lists of SQL statements."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import starmap
from typing import Any, cast

from msgspec import json

from jobd.core.lanes import PLAIN, Grant, Offer
from jobd.core.leases import QueueLease
from jobd.core.records import Claimed, Counts, FailureGroup, Listed, NewJob, State, Stored, to_json
from jobd.core.settings import QueueLimits
from jobd.store.contract import (
    CLAIM_BYTES,
    STARTING_ORDER,
    Cell,
    Change,
    Claim,
    Exchanged,
    LaneState,
    Page,
    Peek,
    Selection,
    Store,
    Vitals,
)
from jobd.store.sql.changes import SETTLE, steps_for_cells, steps_of, steps_to_check_sizes, steps_to_insert
from jobd.store.sql.database import STATES, Database, Mode, Rows, Step

_STATE_NAMES = cast(dict[int, State], {number: name for name, number in STATES.items()})
_LAST_CHARACTER = chr(sys.maxunicode)
_QUIET = 1000
_FAR = 2**62


class SQLStore(Store):
    def __init__(self, database: Database) -> None:
        self._database = database
        self._finished = 0
        """Since the last sweep."""
        self.label = database.label

    def _one(self, mode: Mode, statement: str, **parameters: Any) -> Rows:
        return self._database.run(mode, [Step(statement, parameters)])[0]

    def migrate(self) -> None:
        self._database.migrate()

    def vitals(self) -> Vitals:
        return self._database.vitals()

    def push(
        self, jobs: Sequence[NewJob], limits: Mapping[str, QueueLimits], cells: Sequence[Cell] = ()
    ) -> dict[str, str]:
        queues = sorted({job.queue for job in jobs})
        steps = [*steps_for_cells(cells), *steps_to_insert(jobs), *steps_to_check_sizes(jobs, queues, limits)]
        if keys := [job.unique_key for job in jobs if job.unique_key]:
            steps.append(Step("key_holders", {"keys": to_json(keys)}))
        results = self._database.run("durable", steps, queues)
        return dict(results[-1]) if keys else {}

    def exchange(self, change: Change, claims: Sequence[Claim] = (), durable: bool = False) -> Exchanged:
        steps = steps_of(change)
        self._finished += len(change.done)
        first_claim = len(steps)
        for claim in claims:
            durations = set(claim.queues.values())  # looking one up for each job is a tenth of a claim's work
            sizes = {
                "limit": claim.limit,
                "idle": claim.idle,
                "bytes": CLAIM_BYTES,
                "duration": durations.pop() if len(durations) == 1 else None,
            }
            steps.append(Step("claim", {"lease": claim.lease.id, "queues": to_json(claim.queues), **sizes}))
        steps += _steps_to_look_ahead([queue for claim in claims for queue in claim.queues])
        ring = sorted({job.queue for job in change.jobs})
        *claimed, due, now = self._database.run("durable" if durable else "write", steps, ring)[first_claim:]
        jobs = [_claimed(rows, claim.lease.id) for rows, claim in zip(claimed, claims, strict=True)]
        return Exchanged(now[0][0], jobs, _next_due(due))

    def peek(self, lease: QueueLease, limit: int) -> Peek:
        duration = lease.expires_at - lease.obtained_at
        given = {"queue": lease.queue_id, "lease": lease.id, "holder": lease.holder, "duration": duration}
        steps = [Step(name, given | {"limit": limit}) for name in ("lease_queue", "peek_queue", "peek_lanes")]
        _, [(now, held_until, plain_at, *whole)], rows = self._database.run("write", steps)
        lanes = list(starmap(Offer, rows))
        if plain_at is not None and held_until is None:
            lanes.append(Offer(PLAIN, plain_at))
        return Peek(now, held_until, Offer(PLAIN, 0, None, *whole), lanes)

    def take(self, lease: QueueLease, claim: Claim, queue: Grant, lanes: Sequence[Grant]) -> Exchanged:
        counts = {grant.lane: grant.count for grant in lanes}
        given = {"queue": lease.queue_id, "lease": claim.lease.id}
        claiming = list(_steps_to_claim_lanes(lease.queue_id, claim, lanes))
        limited = [
            (grant.lane, lease.queue_id, grant.not_before, grant.starts)
            for grant in lanes
            if grant.starts or grant.not_before
        ]
        steps = [
            Step("check_queue_lease", given | {"queue_lease": lease.id}, touches=1),
            *claiming,
            Step("drop_emptied", given := given | {"counts": to_json(counts)}),
            Step("note_limits", given | {"grants": to_json(limited)}),
            Step("note_turns", given),
            Step("note_queue_turn", given | {"starts": queue.starts, "plain": counts.get(PLAIN, 0)}),
            *SETTLE,
            *_steps_to_look_ahead([lease.queue_id]),
        ]
        _, *results, due, now = self._database.run("write", steps)
        rows = [row for rows in results[: len(claiming)] for row in rows]
        return Exchanged(now[0][0], [_claimed(rows, claim.lease.id)], _next_due(due))

    def lanes(self, queue: str, prefix: str, limit: int) -> list[LaneState]:
        where = {"queue": queue, "lane": prefix or "\x01", "last_lane": prefix + _LAST_CHARACTER}
        rows = self._one("read", "busiest_lanes", limit=limit, **where)
        return [LaneState(Offer(row[0], 0, *row[1:6]), *row[6:]) for row in rows]

    def lift_holds(self, queue: str, prefix: str) -> bool:
        where = {"queue": queue, "lane": prefix, "last_lane": prefix + _LAST_CHARACTER}
        return bool(self._database.run("durable", [Step("lift_holds", where), *SETTLE], [queue])[0])

    def held(self, leases: Mapping[str, str]) -> set[str]:
        return {row[0] for row in self._one("read", "held", leases=to_json(leases))}

    def recover(self, lease_prefix: str, lost: bool = True) -> int:
        given = {"prefix": lease_prefix, "lost": int(lost), "ended": 0}
        return len(
            self._database.run("write", [Step("mark_recovered", given), Step("recover", given), *SETTLE])[1]
        )

    def sweep(self) -> None:
        names = ["mark_recovered", "recover_expired", "mark_forgettable", "expire_cells"]
        if self._finished < _QUIET:
            self._database.shrink()
        self._finished = 0
        self._database.run("write", [*(Step(name, {"prefix": "/", "ended": 1}) for name in names), *SETTLE])

    def counts(self) -> dict[str, Counts]:
        counts = {}
        for queue, live, failed, running, delayed, *ages in self._one("read", "counts"):
            ready = live - running - delayed
            oldest = max(age for age in ages if age is not None) / 1000 if ready else None
            counts[queue] = Counts(ready, delayed, running, failed, oldest)
        return counts

    def page(self, state: State, selection: Selection, cursor: str | None, limit: int) -> Page:
        queue, lane = selection.queue, selection.lane_prefix
        if state == "failed":
            _, _, due_at, seq = json.decode(cursor) if cursor else ("", "", selection.before or _FAR, 0)
            rows = self._one(
                "read", "page_failed", due_at=due_at, seq=seq, limit=limit, **selection.filters()
            )
        else:
            start = json.decode(cursor) if cursor else (queue or "", lane if queue else "", -_FAR, 0)
            where = dict(zip(("queue", "lane", "due_at", "seq"), start, strict=True))
            where |= {"last_queue": queue or _LAST_CHARACTER, "last_lane": lane + _LAST_CHARACTER}
            rows = self._one("read", "page_live", state=STATES[state], limit=limit, **where)
        jobs = [Listed(*_with_state(row[:-1])) for row in rows]
        return Page(
            [job for job in jobs if selection.has(job)],
            to_json((jobs[-1].queue, jobs[-1].lane, jobs[-1].due_at, rows[-1][-1]))
            if len(rows) == limit
            else None,
        )

    def failure_groups(self, selection: Selection, limit: int) -> list[FailureGroup]:
        rows = self._one("read", "failure_groups", limit=limit, **selection.filters())
        return [FailureGroup(*row) for row in rows]

    def find(self, id_prefix: str, limit: int) -> list[str]:
        return [row[0] for row in self._one("read", "find", prefix=id_prefix, limit=limit)]

    def get(self, ids: Sequence[str]) -> list[Stored]:
        return [Stored(*_with_state(row)) for row in self._one("read", "get", ids=to_json(ids))]

    def revive(self, ids: Sequence[str], along: Change | None = None) -> list[str]:
        rows = self._operate(ids, "failed", along, "revive", "mark_jobs")["revive"]
        self.ring(sorted({queue for _, queue in rows}))
        return [job_id for job_id, _ in rows]

    def remove(self, ids: Sequence[str], state: State, along: Change | None = None) -> list[str]:
        results = self._operate(ids, state, along, "mark_jobs", "lift_for_removed", "unpark", "remove")
        return [row[0] for row in results["remove"]]

    def _operate(
        self, ids: Sequence[str], state: State, along: Change | None, *names: str
    ) -> dict[str, Rows]:
        given = {"ids": to_json(ids), "count": len(ids), "state": STATES[state], "or_state": STATES[state]}
        names = ("check_states", *names) if along else names
        along = along or Change()
        # Cells first: a slow Conflict would let a busy daemon in ahead of every retry.
        first = list(steps_for_cells(along.cells))
        steps = [*first, *(Step(name, given) for name in names), *SETTLE, *steps_of(Change(jobs=along.jobs))]
        results = self._database.run("durable", steps, sorted({job.queue for job in along.jobs}))
        return dict(zip(names, results[len(first) :], strict=False))

    def in_state(self, ids: Sequence[str], *states: State) -> list[str]:
        return [
            job_id
            for job_id, state in self._one("read", "states", ids=to_json(ids))
            if _STATE_NAMES[state] in states
        ]

    def cells(self, prefix: str, limit: int | None = None, start: str = "") -> dict[str, str]:
        span = {"first": max(prefix, start), "end": prefix + _LAST_CHARACTER}
        return dict(self._one("read", "cells", limit=limit or _FAR, **span))

    def now(self) -> int:
        return int(self._one("read", "now")[0][0])

    def ring(self, queues: Sequence[str]) -> None:
        self._database.ring(queues)

    def listen(self, listener: str) -> Iterator[set[str]]:
        return self._database.listen(listener)

    def close(self) -> None:
        self._database.close()


def _steps_to_claim_lanes(queue: str, claim: Claim, grants: Sequence[Grant]) -> Iterator[Step]:
    """One for each size of grant. They share the claim's bytes and its idle workers."""
    by_count: dict[int, list[str]] = {}
    for grant in grants:
        if grant.count:
            by_count.setdefault(grant.count, []).append(grant.lane)
    given = {"queue": queue, "lease": claim.lease.id, "duration": claim.queues[queue]}
    idle = claim.idle
    for count, lanes in by_count.items():
        share = {"idle": idle, "bytes": CLAIM_BYTES // len(by_count)}
        yield Step("claim_lanes", given | share | {"count": count, "lanes": to_json(lanes)})
        idle = max(0, idle - count * len(lanes))


def _steps_to_look_ahead(queues: list[str]) -> list[Step]:
    return [Step("next_due", {"queues": to_json(queues)}), Step("now", {})]


def _next_due(rows: Rows) -> dict[str, int]:
    return {queue: min(due) for queue, *times in rows if (due := [at for at in times if at is not None])}


def _claimed(rows: Rows, lease: str) -> list[Claimed]:
    jobs = [
        Claimed(job_id, queue, name, body, due_at, lost, progress, history, tied, lease)
        for job_id, queue, name, body, due_at, lost, progress, history, tied in rows
    ]
    return sorted(jobs, key=STARTING_ORDER)  # RETURNING has no order


def _with_state(row: tuple[Any, ...]) -> tuple[Any, ...]:
    return (*row[:3], _STATE_NAMES[row[3]], *row[4:])
