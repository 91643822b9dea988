"""Waiting for what a job returned."""

import time
from typing import Any

from msgspec import json

from jobd.client.client import Client, default_client
from jobd.client.jobs import registry
from jobd.core.errors import InvalidPayload, JobFailed, NoResult, ResultPending
from jobd.core.ids import ID_LENGTH
from jobd.core.masking import masked
from jobd.core.records import Failure, Result, Stored, history_of
from jobd.core.units import Duration, to_seconds
from jobd.store.workflows import RESULTS


def result(job_id: str, wait: Duration = 0, client: Client | None = None) -> Any:
    """The value that a job with `keep_result` returned, typed as its annotation says if its code is here.

    Raises JobFailed, ResultPending once `wait` is over, or NoResult.
    """
    store = (client or default_client()).store
    deadline, pause = time.monotonic() + to_seconds(wait), 0.001
    may_come_later = len(job_id) > ID_LENGTH  # a workflow stores each job only when its turn comes
    while True:
        # The job first: its result is stored as it is deleted, so one of the two is always found.
        live = store.in_state([job_id], "waiting", "running")
        if not live and (text := store.cell(RESULTS + job_id)):
            return _value_of(json.decode(text, type=Result))
        jobs = [] if live else store.get([job_id])
        if jobs and jobs[0].state == "failed":
            raise JobFailed(failure_of(jobs[0]))
        if not (live or jobs or may_come_later):
            raise NoResult(
                f"job {job_id} has no result: it doesn't set keep_result, has expired, or was removed"
            )
        if (left := deadline - time.monotonic()) <= 0:
            raise ResultPending(f"job {job_id} has not finished")
        time.sleep(min(pause, left))
        pause = min(pause * 1.3, 0.2)


def _value_of(kept: Result) -> Any:
    if kept.error:
        raise InvalidPayload(kept.error)
    job = registry.get(kept.job)
    return job.signature.decode_result(kept.value) if job else json.decode(kept.value)


def failure_of(job: Stored) -> Failure:
    last = history_of(job)[-1]
    about = (job.id, job.name, job.queue, last.reason, last.error, last.traceback, last.number)
    return Failure(*about, *masked(job.body, last.secrets))
