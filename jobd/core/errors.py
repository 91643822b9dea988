"""The errors that jobd raises, and the exceptions that steer a running job."""

from jobd.core.records import Failure
from jobd.core.units import Duration, to_seconds

EXIT_FAILED = 1
EXIT_UNAVAILABLE = 69
EXIT_CONFIG = 78


class JobdError(Exception):
    """Base of every error that jobd raises."""

    stored_ids: tuple[str, ...] = ()
    """The jobs that a streaming `dispatch_many` had stored before this error."""


class ConfigError(JobdError):
    """The configuration or a job's options are wrong, or the store that they name doesn't exist."""


class QueueFull(JobdError):
    """The queue is at its `max_size`, or the lane at its `max_lane_size`."""


class UnknownQueue(JobdError):
    """Neither `queues` nor any supervisor names this queue."""


class InvalidPayload(JobdError):
    """The arguments don't fit the job's signature, or would not come back equal."""


class PayloadTooLarge(JobdError):
    """The arguments take more than 1 MiB as JSON."""


class StoreUnavailable(JobdError):
    """The store didn't answer in time, or can't be written."""


class JobFailed(JobdError):
    """The job whose result was asked for has failed for good. `failure` says how."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure

    def __str__(self) -> str:
        return f"job {self.failure.id} ({self.failure.job}) failed: {self.failure.error}"


class ResultPending(JobdError, TimeoutError):
    """The job had not finished when the wait was over."""


class NoResult(JobdError):
    """There is neither such a job nor a result of one."""


class NoDaemon(JobdError):
    """A command needs the daemon, and none answers."""


def exit_code(error: JobdError) -> int:
    if isinstance(error, ConfigError):
        return EXIT_CONFIG
    return EXIT_UNAVAILABLE if isinstance(error, StoreUnavailable | NoDaemon) else EXIT_FAILED


class JobTimeout(BaseException):
    """Raised inside a job that has run past its timeout. `except Exception` doesn't catch it."""


class Fail(Exception):
    """Raise this in a job to fail it for good, whatever tries it has left."""


class Release(Exception):
    """Raise this in a job to run it again after `delay` seconds, without spending a try.

    With `lane=True`, every job in its lane waits that long.
    """

    def __init__(self, delay: Duration = 0, lane: bool = False) -> None:
        super().__init__(delay, lane)
        self.lane = bool(lane)
        self.delay = to_seconds(delay)
