"""The daemon's and the worker's parts, played in the test's own thread."""

import asyncio
import contextvars
import inspect
import itertools
import logging
import os
import time
from typing import Any

from jobd.client.jobs import registry
from jobd.client.run import Run
from jobd.core.errors import JobTimeout
from jobd.core.leases import ItemLease
from jobd.core.records import Claimed, Result, progress_of
from jobd.core.retry import Setback
from jobd.core.settings import Settings, SupervisorSettings
from jobd.daemon.log import Log, Worth
from jobd.daemon.outcomes import Recorder
from jobd.ops.orders import read_orders
from jobd.store.contract import Change, Claim
from jobd.store.rounds import Limits, fetch
from jobd.testing.memory import MemoryStore
from jobd.worker.attempt import Preparer, call_job, setback_from
from jobd.worker.tasks import Tasks

_HOLDER = "test"
_CENTURY = 100 * 365 * 86400
_ANY_QUEUE = SupervisorSettings(_HOLDER, timeout=_CENTURY)
# Not KeyboardInterrupt or pytest's own exceptions, which are meant for the test.
_JOB_ERRORS = (Exception, BaseExceptionGroup, JobTimeout, SystemExit, asyncio.CancelledError)


class _Log(Log):
    """Through `logging`, which test runners capture."""

    def emit(self, text: str, worth: Worth) -> None:
        logging.getLogger("jobd.testing").info("%s", text.rstrip())


class _Recorder(Recorder):
    def __init__(self, store: MemoryStore) -> None:
        super().__init__(_Log(as_json=False))
        self._store = store

    def store_time(self) -> int:
        return self._store.time


class InlineWorker:
    def __init__(self, store: MemoryStore, settings: Settings | None) -> None:
        self._store = store
        self._recorder = _Recorder(store)
        self._context = contextvars.copy_context()
        self._tasks: Tasks | None = None
        self._claims = itertools.count()
        supervisors = settings.supervisors.values() if settings else ()
        self._supervisors = {queue: its for its in supervisors for queue in its.queues}
        queues = settings.queues if settings else {}
        self._limits = Limits({name: its.rules for name, its in queues.items() if its.rules})
        self.errors: dict[str, BaseException] = {}
        """What each job last raised."""

    def claim(self, until: float) -> Claimed | None:
        """The next job, with the clock moved to when it is due, but no further than `until`."""
        store = self._store
        while True:
            queues = dict.fromkeys([*self._supervisors, *store.counts()], _CENTURY * 1000)
            lease = ItemLease.new(str(next(self._claims)), _HOLDER, now=store.time)
            fetched = fetch(store, _HOLDER, Change(), [Claim(lease, queues, 1, 1)], self._limits)
            if fetched.claimed[0]:
                return fetched.claimed[0][0]
            if not fetched.next_due or not any(its.ready or its.delayed for its in store.counts().values()):
                return None
            if (due := max(store.time + 1, min(fetched.next_due.values()))) > until:
                return None
            store.time = due

    def work(self, job: Claimed) -> None:
        """Make one attempt, and store its outcome."""
        recorder = self._recorder
        if read_orders(self._store).forbid(job.id):
            recorder.cancelled(job)
        else:
            ending = self.attempt(job)
            catalog = {name: known.spec for name, known in registry.items()}
            if isinstance(ending, Setback):
                recorder.setback(job, ending, catalog, self._supervisors.get(job.queue, _ANY_QUEUE))
            else:
                if ending:
                    recorder.keep(job, ending, catalog)
                recorder.succeeded([(job, 0)], os.getpid(), catalog)
        self._store.exchange(recorder.take().change(self._store))

    def attempt(self, job: Claimed) -> Setback | Result | None:
        prepared = Preparer(self._supervisors.get(job.queue, _ANY_QUEUE)).prepare(job.name, job.body)
        if isinstance(prepared, Setback):
            return prepared
        known, _, _, timeout = prepared
        run = Run(job.id, job.queue, known.name, progress_of(job).attempts + 1, job.body)
        context = self._context.copy()
        try:
            value = context.run(call_job, run, prepared)
            if inspect.isawaitable(value):
                value = self._await(value, timeout, context)
        except _JOB_ERRORS as error:
            self.errors[job.id] = error
            return setback_from(error, known, job.body)
        return known.signature.encode_result(value) if known.spec.keep_result else None

    def _await(self, work: Any, timeout: float, context: contextvars.Context) -> Any:
        tasks = self._tasks = self._tasks or Tasks(1)
        return tasks.run(tasks.within(work, timeout, time.monotonic()), context)

    def close(self) -> None:
        if self._tasks:
            self._tasks.loop.close()
