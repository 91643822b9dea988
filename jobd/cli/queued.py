"""Finding the stored jobs that the imported code could not run."""

import math
from typing import Any

from jobd.core.grouping import error_pattern
from jobd.core.records import State, Stored
from jobd.core.retry import Setback
from jobd.core.settings import Settings, SupervisorSettings
from jobd.ops.jobs import every_job
from jobd.store.contract import Store
from jobd.worker.attempt import Preparer

STATES: tuple[State, ...] = ("waiting", "running", "failed")
_MOST_GROUPS = 1000
_THE_REST = ("(others)", "too many causes to list")


def unrunnable(store: Store, settings: Settings) -> list[dict[str, Any]]:
    """Counts by state for each job and cause, the largest group first."""
    preparers = {queue: _preparers(queue, settings) for queue in settings.queues}
    groups: dict[tuple[str, str], dict[str, Any]] = {}
    for state in STATES:
        for job in every_job(store, state):
            if (cause := _cause(job, preparers)) is None:
                continue
            key = (job.name, cause)
            if key not in groups and len(groups) >= _MOST_GROUPS:
                key = _THE_REST
            if key not in groups:
                groups[key] = {"job": key[0], "cause": key[1], "example": job.id, **dict.fromkeys(STATES, 0)}
            groups[key][state] += 1
    return sorted(groups.values(), key=lambda group: -sum(group[state] for state in STATES))


def _preparers(queue: str, settings: Settings) -> list[Preparer]:
    serving = [each for each in settings.supervisors.values() if queue in each.queues]
    # A queue that is served in another environment has its timeout checked there.
    return [Preparer(each) for each in serving or [SupervisorSettings("", timeout=math.inf)]]


def _cause(job: Stored, preparers: dict[str, list[Preparer]]) -> str | None:
    if job.queue not in preparers:
        return f"this configuration has no queue {job.queue}"
    for preparer in preparers[job.queue]:
        if isinstance(prepared := preparer.prepare(job.name, job.body), Setback):
            return error_pattern(prepared.error)
    return None
