"""What a test holds: assertions about its dispatches, and ways to run them."""

import asyncio
import contextlib
import math
import os
from datetime import UTC, datetime
from typing import Any, ParamSpec, Self

from jobd import config
from jobd.client.calls import Sender
from jobd.client.client import swap_default
from jobd.client.holding import interceptors
from jobd.client.results import failure_of
from jobd.core.errors import JobdError, JobFailed
from jobd.core.ids import new_id
from jobd.core.records import Claimed, Failure
from jobd.core.retry import Setback
from jobd.core.units import Duration, to_ms, to_seconds
from jobd.ops.jobs import every_job
from jobd.testing.dispatched import Dispatched, Wanted
from jobd.testing.inline import InlineWorker
from jobd.testing.memory import MemoryStore
from jobd.testing.transactions import FakeClient

P = ParamSpec("P")

_MOST_LISTED = 20


class Fake:
    """See `jobd.testing.fake`."""

    def __init__(self, path: str | os.PathLike[str] | None, env: str | None) -> None:
        settings = None if path is None else config.load_settings(config.locate(os.fspath(path)), env)
        self._store = MemoryStore()
        self.client = FakeClient(self._store, settings)
        self._worker = InlineWorker(self._store, settings)
        self._entered = False

    def __enter__(self) -> Self:
        self._outer_client = swap_default(self.client)
        interceptors.append(self.client.intercept)
        self._entered = True
        return self

    def __exit__(self, *_: object) -> None:
        interceptors.remove(self.client.intercept)
        swap_default(self._outer_client)
        self._worker.close()
        self.client.settle()

    @property
    def now(self) -> datetime:
        """The virtual clock, which only `drain` moves."""
        return datetime.fromtimestamp(self._store.time / 1000, UTC)

    @property
    def dispatched(self) -> list[Dispatched]:
        """In order, whether or not they have run. A workflow's later jobs join when their turn comes."""
        self._catch_up()
        return [Dispatched.of(job, stored_at) for job, stored_at in self._store.received]

    @property
    def failed(self) -> list[Failure]:
        """The jobs that have failed for good, oldest first."""
        return [failure_of(job) for job in every_job(self._store, "failed")][::-1]

    def assert_dispatched(
        self, job: Any, /, *args: Any, queue: str | None = None, **kwargs: Any
    ) -> list[Dispatched]:
        """`job` is a job, its name or `job.bind(…)`. Without arguments, any will do. Returns the matches."""
        __tracebackhide__ = True
        wanted, every = Wanted(job, args, kwargs, queue), self.dispatched
        if matches := list(filter(wanted.matches, every)):
            return matches
        alike_first = sorted(every, key=lambda found: found.job != wanted.name)
        raise AssertionError(f"expected a dispatch of {wanted}, found{_listing(alike_first)}")

    def assert_not_dispatched(self, job: Any, /, *args: Any, queue: str | None = None, **kwargs: Any) -> None:
        __tracebackhide__ = True
        wanted = Wanted(job, args, kwargs, queue)
        if matches := list(filter(wanted.matches, self.dispatched)):
            raise AssertionError(f"expected no dispatch of {wanted}, found{_listing(matches)}")

    def assert_nothing_dispatched(self) -> None:
        __tracebackhide__ = True
        if every := self.dispatched:
            raise AssertionError(f"expected no dispatch, found{_listing(every)}")

    def drain(
        self, *, within: Duration | None = None, allow_failures: bool = False, max_steps: int = 1000
    ) -> int:
        """Run jobs until none is left, or the clock has moved on by `within`. Says how many attempts it made.

        Then raises JobFailed if one of them has failed for good, unless that is allowed.
        """
        __tracebackhide__ = True
        _refuse_running_loop()
        until = math.inf if within is None else self._store.time + to_ms(to_seconds(within))
        earlier = {failure.id for failure in self.failed}
        steps = 0
        self._catch_up()
        while job := self._worker.claim(until):
            if steps == max_steps:
                self._store.recover(job.lease, lost=False)
                raise AssertionError(
                    f"jobs are still waiting after max_steps={max_steps} attempts; the next is {job.name}"
                ) from self._worker.errors.get(job.id)
            self._worker.work(job)
            self._catch_up()
            steps += 1
        if within is not None:
            self._store.time = int(until)
        for failure in () if allow_failures else self.failed:
            if failure.id not in earlier:
                raise JobFailed(failure) from self._worker.errors.get(failure.id)
        return steps

    def run_twice(self, job: Sender[P], /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Run a job, lose its acknowledgement, and run it again under the same id. Its errors are raised."""
        __tracebackhide__ = True
        _refuse_running_loop()
        call = job.bind(*args, **kwargs)
        name, queue, body = call.route.name, call.route.queue, call.body.encode()
        claimed = Claimed(new_id(), queue, name, body, self._store.time, 0, None, None, False, "")
        for _ in range(2):
            if isinstance(ending := self._worker.attempt(claimed), Setback):
                raise self._worker.errors.get(claimed.id) or JobdError(ending.error)

    def _catch_up(self) -> None:
        if not self._entered:  # it has seen nothing, so `assert_not_dispatched` would always pass
            raise JobdError("use `with jobd.testing.fake() as jobs:` around the code that dispatches")
        self.client.settle()


def _refuse_running_loop() -> None:
    with contextlib.suppress(RuntimeError):
        asyncio.get_running_loop()
        raise JobdError("jobs can't run inside an event loop: use `await asyncio.to_thread(jobs.drain)`")


def _listing(jobs: list[Dispatched]) -> str:
    if not jobs:
        return " none"
    more = [f"and {len(jobs) - _MOST_LISTED} more"] if len(jobs) > _MOST_LISTED else []
    return ":" + "".join(f"\n  {line!s:.500}" for line in [*jobs[:_MOST_LISTED], *more])
