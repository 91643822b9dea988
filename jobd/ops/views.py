"""Stored jobs as operators see them: plain values, with secrets masked."""

from datetime import UTC, datetime
from typing import Any

from jobd.core.lanes import lane_parts
from jobd.core.masking import masked
from jobd.core.records import PARKED, FailureGroup, Stored, history_of, progress_of


def timestamp(ms: int) -> str:
    return datetime.fromtimestamp(ms / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def due(ms: int) -> str | None:
    """None for a unique job that waits for its twin to end."""
    return None if ms >= PARKED else timestamp(ms)


def summary(job: Stored) -> dict[str, Any]:
    args, kwargs = masked(job.body, [place for attempt in history_of(job) for place in attempt.secrets])
    view = {
        "id": job.id,
        "job": job.name,
        "queue": job.queue,
        "args": args,
        "kwargs": kwargs,
        "attempts": progress_of(job).attempts,
    }
    if job.lane:
        view["lane"] = lane_parts(job.lane)[0]
    if job.state == "failed":
        return view | {"reason": job.reason, "error": job.error, "failed_at": timestamp(job.due_at)}
    return view | {"state": job.state, "due_at": due(job.due_at)}


def detail(job: Stored) -> dict[str, Any]:
    history = [
        {
            "attempt": attempt.number,
            "ended_at": timestamp(attempt.ended_at),
            "reason": attempt.reason,
            "error": attempt.error,
            "traceback": attempt.traceback,
        }
        for attempt in history_of(job)
    ]
    return summary(job) | {"state": job.state, "history": history}


def group(group: FailureGroup) -> dict[str, Any]:
    about = {"job": group.job, "queue": group.queue, "error": group.pattern}
    return about | {"count": group.count, "last_failed_at": timestamp(group.last_failed_at)}
