"""The store contract as calls to Lua scripts."""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import json, structs

from jobd.core.errors import StoreUnavailable
from jobd.core.grouping import error_pattern
from jobd.core.lanes import Grant, Offer
from jobd.core.leases import QueueLease
from jobd.core.records import Claimed, Counts, FailureGroup, Listed, NewJob, State, Stored
from jobd.core.settings import QueueLimits, StoreAddress
from jobd.store.contract import (
    CLAIM_BYTES,
    FORMAT,
    STARTING_ORDER,
    Cell,
    Change,
    Claim,
    Clock,
    Exchanged,
    LaneState,
    Page,
    Peek,
    Selection,
    Store,
    Vitals,
    first_of_each_key,
)
from jobd.store.redis.server import Server
from jobd.store.redis.vitals import read_vitals

_SEPARATOR = b"\x1f"
_LARGE = 2000
# Redis does nothing else while a script runs, so these keep each to a few milliseconds.
_MOST_CLAIMED = 1000
_MOST_AT_ONCE = 400
_CELLS_AT_ONCE = 100
_SWEEP_STEPS = 50
_NO_MARKS = (0, None, None)


class RedisStore(Store):
    def __init__(self, address: StoreAddress, clock: Clock | None, patience: float) -> None:
        self._server = Server(address.url, address.name, patience)
        self._clock = clock
        self.label = self._server.label

    def _run(self, script: str, /, *arguments: Any, **request: Any) -> Any:
        request["bell"] = self._server.bell
        if self._clock:
            request["now"] = self._clock()
        return self._server.run(script, json.encode(request), *arguments)

    def migrate(self) -> None:
        self.vitals()
        if self._server.call("GET", self._server.prefix + "format") is None:  # a full Redis refuses a SET
            self._server.call("SET", self._server.prefix + "format", FORMAT, "NX")
        self.now()

    def vitals(self) -> Vitals:
        return read_vitals(self._server)

    def push(
        self, jobs: Sequence[NewJob], limits: Mapping[str, QueueLimits], cells: Sequence[Cell] = ()
    ) -> dict[str, str]:
        if (
            len(jobs) == 1
            and not cells
            and _is_plain(job := jobs[0])
            and limits.get(job.queue, _UNBOUNDED) == _UNBOUNDED
        ):
            self._push_plain(job)
            return {}
        heads, records = _encode_jobs(jobs)
        own = {job.queue: limits.get(job.queue) for job in jobs}
        bounds = {
            queue: (its.max_size, its.max_lane_size)
            for queue, its in own.items()
            if its and its != _UNBOUNDED
        }
        holders = _texts(self._run("push", *records, jobs=heads, limits=bounds, cells=cells))
        return dict(zip(holders[::2], holders[1::2], strict=True))

    def _push_plain(self, job: NewJob) -> None:
        due = job.at
        if due is None and self._clock:
            due = self._clock() + job.delay
        body = job.body.encode()
        record = _record_head(job, len(body)) + body
        self._server.run(
            "push_plain", job.id, job.queue, record, job.delay, "" if due is None else due, self._server.bell
        )

    def exchange(self, change: Change, claims: Sequence[Claim] = (), durable: bool = False) -> Exchanged:
        heads, records = _encode_jobs(change.jobs)
        outcomes = {"done": list(change.done), "leases": list(change.done.values()), "moves": change.moves}
        asked = [_encode_claim(claim) for claim in claims]
        reply = self._run(
            "exchange",
            *records,
            jobs=heads,
            cells=change.cells,
            untied=change.untied,
            claims=asked,
            **outcomes,
        )
        return _exchanged(reply, claims)

    def peek(self, lease: QueueLease, limit: int) -> Peek:
        given = {"queue": lease.queue_id, "lease": lease.id, "holder": lease.holder}
        duration = lease.expires_at - lease.obtained_at
        now, held_until, queue, vested, limited = self._run(
            "peek", duration=duration, limit=min(limit, _MOST_AT_ONCE), **given
        )
        ruled = {lane[0]: _offer(*lane) for lane in limited}
        pointers = zip(vested[::2], vested[1::2], strict=True)
        lanes = [ruled.get(lane) or Offer(lane.decode(), int(at)) for lane, at in pointers]
        return Peek(now, held_until, _offer(*queue), lanes)

    def take(self, lease: QueueLease, claim: Claim, queue: Grant, lanes: Sequence[Grant]) -> Exchanged:
        given = {"queue": lease.queue_id, "lease": lease.id, "starts": queue.starts}
        taken = _exchanged(self._run("take", claim=_encode_claim(claim), grants=lanes, **given), [claim])
        taken.claimed[0].sort(key=STARTING_ORDER)
        return taken

    def lanes(self, queue: str, prefix: str, limit: int) -> list[LaneState]:
        if prefix:
            names = self._lane_ids(prefix)
        else:
            names = self._scan(f"busy:{queue}", "", math.inf)
            names.update(_texts(self._run("read", verb="longest_lanes", queue=queue, limit=limit)))
        rows = [
            row
            for part in _parts(list(names))
            for row in self._run("read", verb="lanes", queue=queue, names=part)
        ]
        lanes = [LaneState(_offer(*offer), *rest) for offer, *rest in rows]
        lanes = [lane for lane in lanes if lane.waiting or lane.offer.running]
        return sorted(lanes, key=lambda lane: (-lane.waiting - lane.offer.running, lane.offer.lane))[:limit]

    def lift_holds(self, queue: str, prefix: str) -> bool:
        return bool(self._run("lift", queue=queue, names=list(self._lane_ids(prefix))))

    def _lane_ids(self, prefix: str) -> set[str]:
        """Every id that a lane of this name could have."""
        templates = _texts(self._server.call("HKEYS", self._server.prefix + "templates"))
        return {prefix + template for template in templates}

    def held(self, leases: Mapping[str, str]) -> set[str]:
        entries = [
            entry for part in _parts(list(leases)) for entry in self._run("read", verb="held", ids=part)
        ]
        return {
            job_id for job_id, entry in zip(leases, entries, strict=True) if _lease(entry) == leases[job_id]
        }

    def recover(self, lease_prefix: str, lost: bool = True) -> int:
        total, cursor = 0, b""
        while cursor != b"0":
            count, cursor = self._run(
                "recover", prefix=lease_prefix, lost=int(lost), cursor=cursor.decode() or "0"
            )
            total += count
        return total

    def sweep(self) -> None:
        for _ in range(_SWEEP_STEPS):
            if self._run("recover", lost=1)[1] == b"0":
                return

    def counts(self) -> dict[str, Counts]:
        return {
            queue.decode(): Counts(
                ready, live - running - ready, running, failed, age / 1000 if ready else None
            )
            for queue, live, failed, running, ready, age in self._run("read", verb="counts")
            if live or failed
        }

    def page(self, state: State, selection: Selection, cursor: str | None, limit: int) -> Page:
        given = selection.filters() | {"limit": min(limit, _MOST_AT_ONCE), "state": state}
        if state == "failed":
            narrowed = structs.replace(selection, since=None) != Selection()
            rows, after = self._run(
                "read",
                verb="failed",
                cursor=cursor or (f"({selection.before:014d}" if selection.before else "+"),
                narrowed=narrowed,
                **given,
            )
        else:
            rows, after = self._run("read", verb="live", cursor=json.decode(cursor or '["", 0]'), **given)
        jobs = [Listed(*_texts(row)) for row in rows]
        return Page([job for job in jobs if selection.has(job)], after and after.decode())

    def failure_groups(self, selection: Selection, limit: int) -> list[FailureGroup]:
        if selection.lane is None:
            groups = [
                FailureGroup(*_texts(row)) for row in self._run("read", verb="groups", **selection.filters())
            ]
        else:
            groups = self._group_by_walking(selection)
        return sorted(groups, key=lambda group: (-group.count, -group.last_failed_at))[:limit]

    def _group_by_walking(self, selection: Selection) -> list[FailureGroup]:
        counts: Counter[tuple[str, str, str]] = Counter()
        latest: dict[tuple[str, str, str], int] = {}
        for job in self.walk("failed", selection):
            group = job.queue, job.name, error_pattern(job.error or "")
            counts[group] += 1
            latest.setdefault(group, job.due_at)
        return [FailureGroup(*group, count, latest[group]) for group, count in counts.items()]

    def find(self, id_prefix: str, limit: int) -> list[str]:
        if self._server.call("HEXISTS", self._server.prefix + "jobs", id_prefix):
            return [id_prefix]
        return sorted(self._scan("jobs", id_prefix, limit))[:limit]

    def _scan(self, key: str, prefix: str, enough: float) -> set[str]:
        pattern = re.sub(r"[][*?\\]", r"\\\g<0>", prefix) + "*"
        found: set[str] = set()
        cursor = None
        while cursor != b"0" and len(found) < enough:
            cursor, pairs = self._server.call(
                "HSCAN", self._server.prefix + key, cursor or 0, "MATCH", pattern, "COUNT", 2000
            )
            found.update(_texts(pairs[::2]))
        return found

    def get(self, ids: Sequence[str]) -> list[Stored]:
        rows = [row for part in _parts(ids) for row in self._run("read", verb="get", ids=part)]
        return [
            Stored(*_texts(listed), body or record.split(_SEPARATOR, 8)[8], _lease(entry), *_marks(marks)[1:])  # type: ignore[call-arg]
            for listed, record, body, entry, marks in rows
        ]

    def revive(self, ids: Sequence[str], along: Change | None = None) -> list[str]:
        return self._operate(sorted(ids, reverse=True), along, state="failed", revive=True)

    def remove(self, ids: Sequence[str], state: State, along: Change | None = None) -> list[str]:
        return self._operate(ids, along, state=state, revive=False)

    def _operate(self, ids: Sequence[str], along: Change | None, **request: Any) -> list[str]:
        heads, records = _encode_jobs(along.jobs if along else [])
        request |= {"jobs": heads, "cells": along.cells if along else [], "all_or_none": bool(along)}
        parts = [ids] if along else _parts(ids)
        return [
            job_id for part in parts for job_id in _texts(self._run("operate", *records, ids=part, **request))
        ]

    def in_state(self, ids: Sequence[str], *states: State) -> list[str]:
        found = _texts(self._run("read", verb="states", ids=ids))
        return [job_id for job_id, state in zip(ids, found, strict=True) if state in states]

    def cells(self, prefix: str, limit: int | None = None, start: str = "") -> dict[str, str]:
        cells: dict[str, str] = {}
        after: bytes | None = b"[" + max(prefix, start).encode()
        while after and len(cells) != limit:
            step = min(_CELLS_AT_ONCE, limit - len(cells)) if limit else _CELLS_AT_ONCE
            found, after = self._run(
                "read", verb="cells", prefix=prefix, limit=step, **{"from": after.decode()}
            )
            cells.update((name.decode(), value.decode()) for name, value in found if value is not None)
        return cells

    def now(self) -> int:
        return int(self._run("read", verb="now"))

    def ring(self, queues: Sequence[str]) -> None:
        with contextlib.suppress(StoreUnavailable):
            self._server.call("PUBLISH", self._server.bell, " ".join(queues))

    def listen(self, listener: str) -> Iterator[set[str]]:
        return self._server.listen()

    def close(self) -> None:
        self._server.close()


_UNBOUNDED = QueueLimits()


def _parts(ids: Sequence[str]) -> list[Sequence[str]]:
    distinct = list(dict.fromkeys(ids))
    return [distinct[at : at + _MOST_AT_ONCE] for at in range(0, len(distinct), _MOST_AT_ONCE)]


def _texts(row: list[Any]) -> list[Any]:
    return [value.decode() if isinstance(value, bytes) else value for value in row]


def _is_plain(job: NewJob) -> bool:
    return not (job.lane or job.rules or job.unique_key) and len(job.body.encode()) <= _LARGE


def _record_head(job: NewJob, size: int) -> bytes:
    return (
        f"{'SL'[size > _LARGE]}\x1f{size}\x1f{job.queue}\x1f{job.lane}\x1f{job.name}\x1f"
        f"{job.rules or ''}\x1f{job.unique_key or ''}\x1f{'1' * job.until_started}\x1f"
    ).encode()


def _encode_jobs(jobs: Sequence[NewJob]) -> tuple[list[tuple[Any, ...]], list[bytes]]:
    heads = []
    records: list[bytes] = []
    for job in first_of_each_key(jobs):
        body, rules, key = job.body.encode(), job.rules or "", job.unique_key or ""
        large = len(body) > _LARGE
        heads.append((job.id, job.queue, job.delay, job.at, job.lane, rules, key, large))
        record = _record_head(job, len(body))
        records += (record, body) if large else (record + body,)
    return heads, records


def _encode_claim(claim: Claim) -> dict[str, Any]:
    sizes = {"limit": min(claim.limit, _MOST_CLAIMED), "idle": claim.idle, "bytes": CLAIM_BYTES}
    return {"lease": claim.lease.id, "queues": list(claim.queues.items()), **sizes}


def _exchanged(reply: list[Any], claims: Sequence[Claim]) -> Exchanged:
    now, claimed, due = reply
    jobs = [_claimed(claim.lease.id, *parts) for claim, parts in zip(claims, claimed, strict=True)]
    return Exchanged(now, jobs, {queue.decode(): at for queue, at in due})


def _claimed(
    lease: str,
    ids: list[bytes],
    dues: list[bytes],
    records: list[bytes],
    marks: list[bytes | None],
    large: list[bytes],
) -> list[Claimed]:
    jobs, bodies = [], iter(large)
    for job_id, due, record, its in zip(ids, dues, records, marks, strict=True):
        kind, _, queue, _, name, rules, key, _, body = record.split(_SEPARATOR, 8)
        lost, progress, history = _marks(its) if its else _NO_MARKS
        body = body if kind == b"S" else next(bodies)
        tied = bool(rules or key)
        jobs.append(
            Claimed(
                job_id.decode(),
                queue.decode(),
                name.decode(),
                body,
                int(due),
                lost,
                progress,
                history,
                tied,
                lease,
            )
        )
    return jobs


def _marks(joined: bytes | None) -> tuple[int, str | None, str | None]:
    if joined is None:
        return _NO_MARKS
    lost, _, progress, history = joined.decode().split("\x1f")
    return int(lost), progress or None, history or None


def _lease(entry: bytes | None) -> str | None:
    return entry.partition(_SEPARATOR)[0].decode() if entry else None


def _offer(
    lane: bytes, vested_at: int, rules: bytes = b"", running: int = 0, starts: bytes = b"", *taken: int
) -> Offer:
    return Offer(lane.decode(), vested_at, rules.decode() or None, running, starts.decode() or None, *taken)
