"""Define jobs with `@jobd.job`, dispatch them from anywhere, and let `jobd run` work them."""

from jobd import testing
from jobd.client.batches import BatchProgress, find_batch
from jobd.client.calls import Call, dispatch_many, ref
from jobd.client.client import Client, configure
from jobd.client.holding import transaction
from jobd.client.hooks import middleware, on_worker_start, on_worker_stop
from jobd.client.idempotency import aonce, once
from jobd.client.jobs import Job, job, on_failure
from jobd.client.results import result
from jobd.client.run import Run, current
from jobd.client.workflows import Batch, Chain, batch, chain
from jobd.core.errors import (
    ConfigError,
    Fail,
    InvalidPayload,
    JobdError,
    JobFailed,
    JobTimeout,
    NoResult,
    PayloadTooLarge,
    QueueFull,
    Release,
    ResultPending,
    StoreUnavailable,
    UnknownQueue,
)
from jobd.core.records import Failure
from jobd.core.version import __version__

__all__ = [
    "Batch",
    "BatchProgress",
    "Call",
    "Chain",
    "Client",
    "ConfigError",
    "Fail",
    "Failure",
    "InvalidPayload",
    "Job",
    "JobFailed",
    "JobTimeout",
    "JobdError",
    "NoResult",
    "PayloadTooLarge",
    "QueueFull",
    "Release",
    "ResultPending",
    "Run",
    "StoreUnavailable",
    "UnknownQueue",
    "__version__",
    "aonce",
    "batch",
    "chain",
    "configure",
    "current",
    "dispatch_many",
    "find_batch",
    "job",
    "middleware",
    "on_failure",
    "on_worker_start",
    "on_worker_stop",
    "once",
    "ref",
    "result",
    "testing",
    "transaction",
]
