"""Jobs, claims and lanes as the scripts take and give them. lua/keys.lua has the layouts."""

from collections.abc import Sequence
from typing import Any

from jobd.core.lanes import Offer
from jobd.core.records import Claimed, NewJob
from jobd.store.contract import (
    CLAIM_BYTES,
    Claim,
    Exchanged,
    first_of_each_key,
)

SEPARATOR = b"\x1f"
_LARGE = 2000
_MOST_CLAIMED = 1000
"""Redis does nothing else while a script runs, so this keeps a claim to a few milliseconds."""
_NO_MARKS = (0, None, None)


def texts(row: list[Any]) -> list[Any]:
    return [value.decode() if isinstance(value, bytes) else value for value in row]


def is_plain(job: NewJob) -> bool:
    return not (job.lane or job.rules or job.unique_key) and len(job.body.encode()) <= _LARGE


def record_head(job: NewJob, size: int) -> bytes:
    return (
        f"{'SL'[size > _LARGE]}\x1f{size}\x1f{job.queue}\x1f{job.lane}\x1f{job.name}\x1f"
        f"{job.rules or ''}\x1f{job.unique_key or ''}\x1f{'1' * job.until_started}\x1f"
    ).encode()


def encode_jobs(jobs: Sequence[NewJob]) -> tuple[list[tuple[Any, ...]], list[bytes]]:
    heads = []
    records: list[bytes] = []
    for job in first_of_each_key(jobs):
        body, rules, key = job.body.encode(), job.rules or "", job.unique_key or ""
        large = len(body) > _LARGE
        heads.append((job.id, job.queue, job.delay, job.at, job.lane, rules, key, large))
        record = record_head(job, len(body))
        records += (record, body) if large else (record + body,)
    return heads, records


def encode_claim(claim: Claim) -> dict[str, Any]:
    sizes = {"limit": min(claim.limit, _MOST_CLAIMED), "idle": claim.idle, "bytes": CLAIM_BYTES}
    return {"lease": claim.lease.id, "queues": list(claim.queues.items()), **sizes}


def decode_exchanged(reply: list[Any], claims: Sequence[Claim]) -> Exchanged:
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
        kind, _, queue, _, name, rules, key, _, body = record.split(SEPARATOR, 8)
        lost, progress, history = decode_marks(its) if its else _NO_MARKS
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


def decode_marks(joined: bytes | None) -> tuple[int, str | None, str | None]:
    if joined is None:
        return _NO_MARKS
    lost, _, progress, history = joined.decode().split("\x1f")
    return int(lost), progress or None, history or None


def decode_lease(entry: bytes | None) -> str | None:
    return entry.partition(SEPARATOR)[0].decode() if entry else None


def decode_offer(
    lane: bytes, vested_at: int, rules: bytes = b"", running: int = 0, starts: bytes = b"", *taken: int
) -> Offer:
    return Offer(lane.decode(), vested_at, rules.decode() or None, running, starts.decode() or None, *taken)
