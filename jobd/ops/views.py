"""Stored jobs as operators see them: plain values, with secrets masked."""

from datetime import UTC, datetime
from typing import Any

from jobd.core.lanes import lane_parts
from jobd.core.masking import masked, tags_in
from jobd.core.records import PARKED, FailureGroup, Stored, history_of, progress_of, to_json


def timestamp(ms: int) -> str:
    return datetime.fromtimestamp(ms / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def due(ms: int) -> str | None:
    """None for a unique job that waits for its twin to end."""
    return None if ms >= PARKED else timestamp(ms)


def matches(search: str | None, *shown: object) -> bool:
    """Only in what is shown, so that a search can't be used to guess at a secret."""
    return not search or to_json(search)[1:-1].casefold() in to_json([*filter(None, shown)]).casefold()


def summary(job: Stored) -> dict[str, Any]:
    history = history_of(job)
    args, kwargs = masked(job.body, [place for attempt in history for place in attempt.secrets])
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
    if tags := tags_in(job.body):
        view["tags"] = tags
    if history and history[-1].owner:
        view["owner"] = history[-1].owner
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
