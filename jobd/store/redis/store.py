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
from jobd.core.records import Counts, FailureGroup, Listed, NewJob, State, Stored
from jobd.core.settings import QueueLimits, StoreAddress
from jobd.store.contract import (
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
)
from jobd.store.redis.encoding import (
    SEPARATOR,
    decode_exchanged,
    decode_lease,
    decode_marks,
    decode_offer,
    encode_claim,
    encode_jobs,
    is_plain,
    record_head,
    texts,
)
from jobd.store.redis.server import Server
from jobd.store.redis.vitals import read_vitals

# Redis does nothing else while a script runs, so these keep each to a few milliseconds.
_MOST_AT_ONCE = 400
_CELLS_AT_ONCE = 100
_SWEEP_STEPS = 50
_UNBOUNDED = QueueLimits()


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
            and is_plain(job := jobs[0])
            and limits.get(job.queue, _UNBOUNDED) == _UNBOUNDED
        ):
            self._push_plain(job)
            return {}
        heads, records = encode_jobs(jobs)
        own = {job.queue: limits.get(job.queue) for job in jobs}
        bounds = {
            queue: (its.max_size, its.max_lane_size)
            for queue, its in own.items()
            if its and its != _UNBOUNDED
        }
        holders = texts(self._run("push", *records, jobs=heads, limits=bounds, cells=cells))
        return dict(zip(holders[::2], holders[1::2], strict=True))

    def _push_plain(self, job: NewJob) -> None:
        due = job.at
        if due is None and self._clock:
            due = self._clock() + job.delay
        body = job.body.encode()
        record = record_head(job, len(body)) + body
        self._server.run(
            "push_plain", job.id, job.queue, record, job.delay, "" if due is None else due, self._server.bell
        )

    def exchange(self, change: Change, claims: Sequence[Claim] = (), durable: bool = False) -> Exchanged:
        heads, records = encode_jobs(change.jobs)
        outcomes = {"done": list(change.done), "leases": list(change.done.values()), "moves": change.moves}
        asked = [encode_claim(claim) for claim in claims]
        reply = self._run(
            "exchange",
            *records,
            jobs=heads,
            cells=change.cells,
            untied=change.untied,
            claims=asked,
            **outcomes,
        )
        return decode_exchanged(reply, claims)

    def peek(self, lease: QueueLease, limit: int) -> Peek:
        given = {"queue": lease.queue_id, "lease": lease.id, "holder": lease.holder}
        duration = lease.expires_at - lease.obtained_at
        now, held_until, queue, vested, limited = self._run(
            "peek", duration=duration, limit=min(limit, _MOST_AT_ONCE), **given
        )
        ruled = {lane[0]: decode_offer(*lane) for lane in limited}
        pointers = zip(vested[::2], vested[1::2], strict=True)
        lanes = [ruled.get(lane) or Offer(lane.decode(), int(at)) for lane, at in pointers]
        return Peek(now, held_until, decode_offer(*queue), lanes)

    def take(self, lease: QueueLease, claim: Claim, queue: Grant, lanes: Sequence[Grant]) -> Exchanged:
        given = {"queue": lease.queue_id, "lease": lease.id, "starts": queue.starts}
        taken = decode_exchanged(self._run("take", claim=encode_claim(claim), grants=lanes, **given), [claim])
        taken.claimed[0].sort(key=STARTING_ORDER)
        return taken

    def lanes(self, queue: str, prefix: str, limit: int) -> list[LaneState]:
        if prefix:
            names = self._lane_ids(prefix)
        else:
            names = self._scan(f"busy:{queue}", "", math.inf)
            names.update(texts(self._run("read", verb="longest_lanes", queue=queue, limit=limit)))
        rows = [
            row
            for part in _parts(list(names))
            for row in self._run("read", verb="lanes", queue=queue, names=part)
        ]
        lanes = [LaneState(decode_offer(*offer), *rest) for offer, *rest in rows]
        lanes = [lane for lane in lanes if lane.waiting or lane.offer.running]
        return sorted(lanes, key=lambda lane: (-lane.waiting - lane.offer.running, lane.offer.lane))[:limit]

    def lift_holds(self, queue: str, prefix: str) -> bool:
        return bool(self._run("lift", queue=queue, names=list(self._lane_ids(prefix))))

    def _lane_ids(self, prefix: str) -> set[str]:
        """Every id that a lane of this name could have."""
        templates = texts(self._server.call("HKEYS", self._server.prefix + "templates"))
        return {prefix + template for template in templates}

    def held(self, leases: Mapping[str, str]) -> set[str]:
        entries = [
            entry for part in _parts(list(leases)) for entry in self._run("read", verb="held", ids=part)
        ]
        return {
            job_id
            for job_id, entry in zip(leases, entries, strict=True)
            if decode_lease(entry) == leases[job_id]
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
        jobs = [Listed(*texts(row)) for row in rows]
        return Page([job for job in jobs if selection.has(job)], after and after.decode())

    def failure_groups(self, selection: Selection, limit: int) -> list[FailureGroup]:
        if selection.lane is None:
            groups = [
                FailureGroup(*texts(row)) for row in self._run("read", verb="groups", **selection.filters())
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
        return sorted(self._scan("jobs", id_prefix, limit))[:limit]

    def _scan(self, key: str, prefix: str, enough: float) -> set[str]:
        pattern = re.sub(r"[][*?\\]", r"\\\g<0>", prefix) + "*"
        found: set[str] = set()
        cursor = None
        while cursor != b"0" and len(found) < enough:
            cursor, pairs = self._server.call(
                "HSCAN", self._server.prefix + key, cursor or 0, "MATCH", pattern, "COUNT", 2000
            )
            found.update(texts(pairs[::2]))
        return found

    def get(self, ids: Sequence[str]) -> list[Stored]:
        rows = [row for part in _parts(ids) for row in self._run("read", verb="get", ids=part)]
        return [
            Stored(
                *texts(listed),
                body or record.split(SEPARATOR, 8)[8],
                decode_lease(entry),
                *decode_marks(marks)[1:],
            )  # type: ignore[call-arg]
            for listed, record, body, entry, marks in rows
        ]

    def revive(self, ids: Sequence[str], along: Change | None = None) -> list[str]:
        return self._operate(sorted(ids, reverse=True), along, state="failed", revive=True)

    def remove(self, ids: Sequence[str], state: State, along: Change | None = None) -> list[str]:
        return self._operate(ids, along, state=state, revive=False)

    def _operate(self, ids: Sequence[str], along: Change | None, **request: Any) -> list[str]:
        heads, records = encode_jobs(along.jobs if along else [])
        request |= {"jobs": heads, "cells": along.cells if along else [], "all_or_none": bool(along)}
        parts = [ids] if along else _parts(ids)
        return [
            job_id for part in parts for job_id in texts(self._run("operate", *records, ids=part, **request))
        ]

    def in_state(self, ids: Sequence[str], *states: State) -> list[str]:
        found = texts(self._run("read", verb="states", ids=ids))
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


def _parts(ids: Sequence[str]) -> list[Sequence[str]]:
    distinct = list(dict.fromkeys(ids))
    return [distinct[at : at + _MOST_AT_ONCE] for at in range(0, len(distinct), _MOST_AT_ONCE)]
