"""What becomes of a job whose attempt did not succeed."""

import random
from typing import Literal, final

from msgspec import Struct

from jobd.core.catalog import JobSpec
from jobd.core.grouping import error_pattern
from jobd.core.records import Attempt, Claimed, Move, Progress, Reason, history_of, progress_of, to_json
from jobd.core.settings import SupervisorSettings
from jobd.core.units import show_seconds, to_ms

MAX_CRASHES = 5
MAX_LOSSES = 5
HISTORY_LENGTH = 10
UNKNOWN_GRACE_MS = 600_000
"""How long a job waits for a deploy to bring the code that can run it."""


@final
class Setback(Struct, omit_defaults=True):
    """How an attempt ended, when it wasn't with success."""

    kind: Reason | Literal["shared_crash", "release", "unknown", "unstarted", "stopped"]
    error: str = ""
    traceback: str = ""
    final: bool = False
    """The job raised `Fail`, or one of its `fail_on` exceptions."""
    delay: float = 0
    hold_lane: bool = False
    secrets: tuple[int | str, ...] = ()


class Verdict(Struct):
    move: Move
    attempt: Attempt | None
    """What went into the history, if anything did."""


def judge(
    job: Claimed, setback: Setback, spec: JobSpec, supervisor: SupervisorSettings, started: int, now: int
) -> Verdict:
    """Times are milliseconds on the store's clock."""
    progress = progress_of(job)
    number = progress.attempts + 1
    reason, delay = _count(setback, spec, supervisor, progress, started, now)
    error = setback.error
    if delay is not None and spec.retry_for is not None and progress.first_start is not None:
        time_left = progress.first_start + to_ms(spec.retry_for) - now
        if delay > time_left:
            reason, delay = "expired", None
            error = f"retry_for ({show_seconds(spec.retry_for)}) ran out; last: {error or 'released'}"

    move = Move(job.id, job.lease, delay, to_json(progress), hold_lane=setback.hold_lane)
    if reason is None:
        return Verdict(move, None)
    attempt = Attempt(number, now, reason, error, setback.traceback, setback.secrets, spec.owner)
    move.history = to_json([*history_of(job), attempt][-HISTORY_LENGTH:])
    if delay is None:
        move.reason, move.error, move.pattern = reason, error, error_pattern(error)
    return Verdict(move, attempt)


def _count(
    setback: Setback,
    spec: JobSpec,
    supervisor: SupervisorSettings,
    progress: Progress,
    started: int,
    now: int,
) -> tuple[Reason | None, int | None]:
    """Update `progress`. Returns the reason to record, if any, and the delay.

    No delay means a failed job if there is a reason, and its old place if there is none.
    """
    kind = setback.kind
    if kind == "unstarted" or kind == "stopped":
        return None, None
    if kind == "lost" or kind == "invalid" or kind == "expired":
        return kind, None
    if kind == "unknown":
        if progress.unknown_since is None:
            progress.unknown_since = now
        waited = now - progress.unknown_since
        return (
            ("invalid", None) if waited >= UNKNOWN_GRACE_MS else (None, min(max(waited // 2, 1000), 30_000))
        )

    progress.unknown_since = None
    if progress.first_start is None:
        progress.first_start = started
    progress.suspect = kind == "shared_crash" or (progress.suspect and kind == "crash")
    if kind == "shared_crash":
        return None, None
    if kind == "release":
        return None, to_ms(setback.delay)

    progress.attempts += 1
    progress.crashes += kind == "crash"
    tries = 0 if spec.retry_for is not None else supervisor.tries if spec.tries is None else spec.tries
    if (
        setback.final
        or (kind == "timeout" and spec.fail_on_timeout)
        or progress.crashes >= MAX_CRASHES
        or 0 < tries <= progress.attempts
    ):
        return kind, None
    backoff = spec.backoff or supervisor.backoff or (0,)
    return kind, to_ms(
        backoff[min(progress.attempts, len(backoff)) - 1] * (1 + spec.jitter * random.random())
    )
