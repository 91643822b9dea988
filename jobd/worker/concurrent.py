"""Running several jobs at a time: async ones on the event loop, plain ones on threads.

All of the state here belongs to the loop's thread.
"""

import asyncio
import contextvars
import inspect
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import monotonic
from typing import Any

from jobd.client.run import Run, running
from jobd.core.errors import JobTimeout
from jobd.core.records import Result
from jobd.core.retry import Setback
from jobd.core.settings import SupervisorSettings
from jobd.worker import leftovers
from jobd.worker.attempt import Prepared, Preparer, call_job, setback_from, timed_out
from jobd.worker.channel import Channel
from jobd.worker.kill_timer import KillTimer
from jobd.worker.recycling import Recycling
from jobd.worker.tasks import Tasks
from jobd.worker.threads import ThreadCall
from jobd.worker.wire import KILL_GRACE, SEND, START_BY, STARTED, Delivery, Holding, Leaving, Report, Staying

_READS_IN_A_ROW = 8
"""Few enough that the pool's other workers get their share of a burst."""
_TIME_TO_UNWIND = 0.05
_STARTS_A_PROCESS = {"subprocess.Popen", "os.system", "os.fork", "os.forkpty", "os.posix_spawn"}


class ConcurrentRunner:
    def __init__(
        self, channel: Channel, supervisor: SupervisorSettings, kill_timer: KillTimer, tasks: Tasks
    ) -> None:
        self._channel = channel
        self._supervisor = supervisor
        self._kill_timer = kill_timer
        self._tasks = tasks
        self._loop = tasks.loop
        self._prepare = Preparer(supervisor).prepare
        self._recycling = Recycling(supervisor)
        self._threads = ThreadPoolExecutor(supervisor.concurrency, leftovers.TRACKED_THREADS)
        self._context = contextvars.copy_context()
        self._free = list(range(supervisor.concurrency))
        self._running: dict[int, asyncio.Task[None]] = {}
        """By slot, oldest first."""
        self._in_job_code: dict[int, str] = {}
        self._holds: set[int] = set()
        """The slots whose jobs must end before this worker takes another."""
        self._parked = 0
        """Failed attempts that may have left a thread. They count as running until this process is gone."""
        self._starters: set[str] = set()
        """The running jobs that may have started a process. Any thread may add one."""
        sys.addaudithook(self._note_starter)
        self._holding = self._reading = self._leaving = False
        self._finished = self._loop.create_future()

    def work(self) -> None:
        if self._recycling.ends_at < math.inf:
            self._loop.call_at(self._recycling.ends_at, self._leave, "max_time")
        self._update()
        self._tasks.run(self._finished)

    def _note_starter(self, event: str, _: object) -> None:
        if event in _STARTS_A_PROCESS:
            run = running.get(None)
            self._starters.update([run.id] if run else list(self._in_job_code.values()))

    def _update(self) -> None:
        if self._holding != bool(self._holds):
            self._holding = not self._holding
            self._channel.report(Report(0, news=Holding(self._holding)))
        if self._reading != bool(self._free and not self._holding and not self._leaving):
            self._reading = not self._reading
            if self._reading:
                self._loop.add_reader(self._channel.line, self._read)
            else:
                self._loop.remove_reader(self._channel.line)
        if self._leaving and len(self._running) == self._parked and not self._finished.done():
            self._finished.set_result(None)

    def _leave(self, cause: str) -> None:
        if not self._leaving:
            self._leaving = True
            self._channel.report(Report(0, news=Leaving(cause)))
        self._update()

    def _hold_for(self, slot: int) -> None:
        self._holds.add(slot)
        self._update()

    def _read(self) -> None:
        for _ in range(_READS_IN_A_ROW):
            delivery = self._channel.receive(self._free[-1], False) if self._reading else None
            if delivery is None:
                return
            if isinstance(delivery, Leaving):
                if delivery.cause == "retired if idle" and self._running:
                    self._channel.headers[self._free[-1]][SEND] = 0
                    return self._channel.report(Report(0, news=Staying()))
                return self._leave(delivery.cause.removesuffix(" if idle"))
            self._start(self._free[-1], delivery)

    def _start(self, slot: int, delivery: Delivery) -> None:
        header, started = self._channel.headers[slot], monotonic()
        if started > header[START_BY]:
            return self._channel.report(Report(int(header[SEND]), setback=Setback("unstarted")))
        header[STARTED] = started
        self._running[self._free.pop()] = self._loop.create_task(
            self._run(slot, delivery, started), context=self._context.copy()
        )
        if len(self._running) == 1:
            self._set_kill_timer()
        self._recycling.jobs += 1
        if self._recycling.jobs == self._supervisor.max_jobs:
            self._leave("max_jobs")
        self._update()

    def _set_kill_timer(self) -> None:
        oldest = next(iter(self._running), None)
        started = None if oldest is None else self._channel.headers[oldest][STARTED]
        self._kill_timer.set(started + self._supervisor.timeout + KILL_GRACE if started else 0)

    async def _run(self, slot: int, delivery: Delivery, started: float) -> None:
        prepared = self._prepare(delivery.name, delivery.body)
        ending = prepared if isinstance(prepared, Setback) else await self._attempt(slot, delivery, prepared)
        header = self._channel.headers[slot]
        report = Report(int(header[SEND]), monotonic() - started)
        if ending is not None:
            report.end_with(ending)
        setback = report.setback
        ran = not isinstance(prepared, Setback)
        if setback and ran and leftovers.threads_may_be_working(started, setback.kind == "timeout"):
            self._parked += 1
            report.news = Leaving("leftovers")
            self._channel.report(report)
            return self._leave("leftovers")
        if self._recycling.applies and (cause := self._recycling.cause()):
            self._leave(cause)  # before the outcome, or the daemon would claim another job for this worker
        self._channel.report(report)
        header[STARTED] = 0
        was_oldest = next(iter(self._running)) == slot
        del self._running[slot]
        if was_oldest:
            self._set_kill_timer()
        self._free.append(slot)
        self._holds.discard(slot)
        self._update()

    async def _attempt(self, slot: int, delivery: Delivery, prepared: Prepared) -> Setback | Result | None:
        job, _, _, timeout = prepared
        started = self._channel.headers[slot][STARTED]
        call = partial(
            call_job, Run(delivery.id, delivery.queue, job.name, delivery.attempt, delivery.body), prepared
        )
        overdue = self._loop.call_at(started + timeout + _TIME_TO_UNWIND, self._hold_for, slot)
        self._in_job_code[slot] = delivery.id
        error: BaseException | None = None
        try:
            result, error = (call(), None) if job.is_async else await self._on_thread(call, timeout, started)
            if result is not None and inspect.isawaitable(result):
                result = await self._tasks.within(result, timeout, started)
        except BaseException as raised:
            error = raised
        overdue.cancel()
        del self._in_job_code[slot]
        is_starter = delivery.id in self._starters
        self._starters.discard(delivery.id)
        if error is None:
            return job.signature.encode_result(result) if job.spec.keep_result else None
        await self._clear_up(slot, started, is_starter)
        return setback_from(error, job, delivery.body)

    async def _on_thread(self, call: Any, timeout: float, started: float) -> tuple[Any, BaseException | None]:
        thread_call = ThreadCall(partial(contextvars.copy_context().run, call))
        alarm = self._loop.call_at(started + timeout, thread_call.interrupt)
        result, error = await self._loop.run_in_executor(self._threads, thread_call.run)
        alarm.cancel()
        if isinstance(error, JobTimeout):
            error.args = timed_out(timeout).args
        return result, error

    async def _clear_up(self, slot: int, started: float, is_starter: bool) -> None:
        """A subprocess doesn't say which job started it, so none is killed while another job may own it."""
        killed = False
        while is_starter and (strays := leftovers.own_since(started)):
            self._hold_for(slot)
            if not self._in_job_code:
                leftovers.kill_all(strays)
                killed = True
            await asyncio.sleep(0.02)
        if killed or self._tasks.cancelled_strays:
            self._leave("leftovers")
