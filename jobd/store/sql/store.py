"""The store contract as lists of SQL statements."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, cast

from msgspec import json, structs

from jobd.core.records import Claimed, Counts, FailureGroup, Listed, NewJob, State, Stored, to_json
from jobd.core.settings import QueueLimits
from jobd.store.contract import CLAIM_BYTES, Change, Claim, Exchanged, Page, Selection, Store
from jobd.store.sql.database import STATES, Database, Mode, Rows, Step

_STATE_NAMES = cast(dict[int, State], {number: name for name, number in STATES.items()})
_LAST_CHARACTER = chr(sys.maxunicode)
_FAR = 2**62
_STARTING_ORDER = attrgetter("due_at", "id")


class SQLStore(Store):
    def __init__(self, database: Database) -> None:
        self._database = database
        self.label = database.label

    def _one(self, mode: Mode, statement: str, **parameters: Any) -> Rows:
        return self._database.run(mode, [Step(statement, parameters)])[0]

    def migrate(self) -> None:
        self._database.migrate()

    def push(self, jobs: Sequence[NewJob], limits: Mapping[str, QueueLimits]) -> None:
        queues = sorted({job.queue for job in jobs})
        steps = [Step("insert", {"jobs": to_json(jobs)})]
        for queue in queues:
            if queue in limits and (max_size := limits[queue].max_size) is not None:
                steps.append(Step("check_size", {"queue": queue, "max_size": max_size}))
        self._database.run("durable", steps, queues)

    def exchange(self, change: Change, claims: Sequence[Claim] = (), durable: bool = False) -> Exchanged:
        steps = list(_steps_of(change))
        first_claim = len(steps)
        for claim in claims:
            sizes = {"limit": claim.limit, "idle": claim.idle, "bytes": CLAIM_BYTES}
            steps.append(Step("claim", {"lease": claim.lease.id, "queues": to_json(claim.queues), **sizes}))
        steps.append(
            Step("next_due", {"queues": to_json([name for claim in claims for name in claim.queues])})
        )
        steps.append(Step("now", {}))
        ring = sorted({job.queue for job in change.jobs})
        *claimed, due, now = self._database.run("durable" if durable else "write", steps, ring)[first_claim:]
        return Exchanged(
            now[0][0],
            [_claimed(rows, claim.lease.id) for rows, claim in zip(claimed, claims, strict=True)],
            {queue: due_at for queue, due_at in due if due_at is not None},
        )

    def held(self, leases: Mapping[str, str]) -> set[str]:
        return {row[0] for row in self._one("read", "held", leases=to_json(leases))}

    def recover(self, lease_prefix: str, lost: bool = True) -> int:
        return len(self._one("write", "recover", prefix=lease_prefix, lost=int(lost)))

    def sweep(self) -> None:
        self._database.run("write", [Step("recover_expired", {}), Step("expire_cells", {})])

    def counts(self) -> dict[str, Counts]:
        counts = {}
        for queue, live, failed, running, delayed, age in self._one("read", "counts"):
            ready = live - running - delayed
            counts[queue] = Counts(ready, delayed, running, failed, age / 1000 if ready else None)
        return counts

    def page(self, state: State, selection: Selection, cursor: str | None, limit: int) -> Page:
        queue, job = selection.queue, selection.job
        if state == "failed":
            _, due_at, seq = json.decode(cursor) if cursor else ("", _FAR, 0)
            where = _among_failed(selection)
            rows = self._one("read", "page_failed", due_at=due_at, seq=seq, limit=limit, **where)
        else:
            first, due_at, seq = json.decode(cursor) if cursor else (queue or "", -_FAR, 0)
            where = {"state": STATES[state], "queue": first, "last_queue": queue or _LAST_CHARACTER}
            rows = self._one("read", "page_live", due_at=due_at, seq=seq, limit=limit, **where)
        return Page(
            [Listed(*_with_state(row[:-1])) for row in rows if job in (None, row[2])],
            to_json((rows[-1][1], rows[-1][4], rows[-1][-1])) if len(rows) == limit else None,
        )

    def failure_groups(self, selection: Selection, limit: int) -> list[FailureGroup]:
        rows = self._one("read", "failure_groups", limit=limit, **_among_failed(selection))
        return [FailureGroup(*row) for row in rows]

    def find(self, id_prefix: str, limit: int) -> list[str]:
        return [row[0] for row in self._one("read", "find", prefix=id_prefix, limit=limit)]

    def get(self, ids: Sequence[str]) -> list[Stored]:
        return [Stored(*_with_state(row)) for row in self._one("read", "get", ids=to_json(ids))]

    def revive(self, ids: Sequence[str]) -> list[str]:
        rows = self._one("durable", "revive", ids=to_json(ids))
        self.ring(sorted({queue for _, queue in rows}))
        return [job_id for job_id, _ in rows]

    def remove(self, ids: Sequence[str], state: State) -> list[str]:
        return [row[0] for row in self._one("durable", "remove", ids=to_json(ids), state=STATES[state])]

    def cells(self, prefix: str) -> dict[str, str]:
        return dict(self._one("read", "cells", prefix=prefix, last_character=_LAST_CHARACTER))

    def now(self) -> int:
        return int(self._one("read", "now")[0][0])

    def ring(self, queues: Sequence[str]) -> None:
        self._database.ring(queues)

    def listen(self, listener: str) -> Iterator[set[str]]:
        return self._database.listen(listener)

    def close(self) -> None:
        self._database.close()


def _steps_of(change: Change) -> Iterator[Step]:
    if change.cells:
        cells = {"cells": to_json(change.cells)}
        if any(cell.expected is not None for cell in change.cells):
            yield Step("check_cells", cells)
        yield Step("put_cells", cells)
        if names := [cell.name for cell in change.cells if cell.value is None]:
            yield Step("delete_cells", {"names": to_json(names)})
    if change.done:
        yield Step("delete_done", {"leases": to_json(change.done)}, len(change.done))
    if change.moves:
        yield Step("move", {"moves": to_json(change.moves)}, len(change.moves))
    if change.jobs:
        yield Step("insert", {"jobs": to_json(change.jobs)})


def _among_failed(selection: Selection) -> dict[str, Any]:
    return structs.asdict(selection) | {"since": selection.since or 0, "error": selection.error or ""}


def _claimed(rows: Rows, lease: str) -> list[Claimed]:
    jobs = [
        Claimed(job_id, queue, name, body, due_at, lost, progress, history, lease)
        for job_id, queue, name, body, due_at, lost, progress, history in rows
    ]
    return sorted(jobs, key=_STARTING_ORDER)  # RETURNING has no order


def _with_state(row: tuple[Any, ...]) -> tuple[Any, ...]:
    return (*row[:3], _STATE_NAMES[row[3]], *row[4:])
