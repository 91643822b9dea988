"""Running one job at a time, on the main thread."""

import contextvars
import inspect
import os
import signal
from time import monotonic
from types import FrameType
from typing import TYPE_CHECKING, Any

from jobd.client.run import Run, running
from jobd.core.retry import Setback
from jobd.core.settings import SupervisorSettings
from jobd.worker import leftovers
from jobd.worker.attempt import Prepared, Preparer, setback_from, timed_out
from jobd.worker.channel import Channel
from jobd.worker.kill_timer import KillTimer
from jobd.worker.wire import KILL_GRACE, SEND, START_BY, STARTED, TIMER_SLACK, Delivery, Leaving, Report

if TYPE_CHECKING:
    from jobd.worker.tasks import Tasks


class SerialRunner:
    def __init__(self, channel: Channel, supervisor: SupervisorSettings, kill_timer: KillTimer) -> None:
        self._channel = channel
        self._supervisor = supervisor
        self._prepare = Preparer(supervisor).prepare
        self._kill_timer = kill_timer
        self._context = contextvars.copy_context()
        self._tasks: Tasks | None = None
        self._in_job = False
        self._forked = False
        self._timeout = 0.0
        self._timers_good_until = 0.0
        os.register_at_fork(after_in_child=lambda: setattr(self, "_forked", True))

    def work(self) -> None:
        channel = self._channel
        header = channel.headers[0]
        while True:
            delivery = channel.receive(0, False)
            if delivery is None:
                self._clear_timers()
                if (delivery := channel.receive(0, True)) is None:
                    return
            started = monotonic()
            if started > header[START_BY]:
                setback: Setback | None = Setback("unstarted")
            else:
                header[STARTED] = started
                setback = self._attempt(delivery, started)
            report = Report(int(header[SEND]), monotonic() - started, setback)
            if setback is not None and self._left_something(setback, started):
                report.news = Leaving("leftovers")  # the daemon records the outcome once we are gone
                return channel.report(report)
            channel.report(report)
            header[STARTED] = 0

    def _left_something(self, setback: Setback, started: float) -> bool:
        """It could meet the job's next attempt; and if it is killed, later jobs may miss it."""
        return setback.kind in ("exception", "timeout", "release") and (
            (self._tasks is not None and self._tasks.cancelled_strays)
            or leftovers.threads_may_be_working(started, setback.kind == "timeout")
            or bool(leftovers.own_since(started))
        )

    def _attempt(self, delivery: Delivery, started: float) -> Setback | None:
        if started > self._timers_good_until:
            self._timers_good_until = started + TIMER_SLACK
            self._kill_timer.set(self._timers_good_until + self._supervisor.timeout + KILL_GRACE)
            self._timeout = 0
        prepared = self._prepare(delivery.name, delivery.body)
        if isinstance(prepared, Setback):
            return prepared
        run = Run(delivery.id, delivery.queue, prepared[0].name, delivery.attempt)
        try:
            try:
                self._in_job = True
                if prepared[3] != self._timeout:
                    self._set_alarm(prepared[3])
                self._context.copy().run(self._call, run, prepared, started)
            finally:
                self._in_job = False
        except BaseException as error:
            if self._forked:
                raise
            return setback_from(error, prepared[0], delivery.body)
        if self._forked:  # a job's child has run off the end of the job
            os._exit(0)
        return None

    def _call(self, run: Run, prepared: Prepared, started: float) -> None:
        job, args, kwargs, timeout = prepared
        running.set(run)
        result = job.function(*args, **kwargs)
        if result is not None and inspect.isawaitable(result):
            tasks = self.tasks()
            tasks.run(tasks.within(result, timeout, started))

    def tasks(self) -> "Tasks":
        if self._tasks is None:
            from jobd.worker.tasks import Tasks  # only async code pays for importing asyncio

            self._tasks = Tasks(1)
        return self._tasks

    def _set_alarm(self, timeout: float) -> None:
        self._timeout = timeout
        signal.signal(signal.SIGALRM, self._on_alarm)  # an earlier job may have taken the signal
        signal.setitimer(signal.ITIMER_REAL, timeout + TIMER_SLACK)

    def _clear_timers(self) -> None:
        self._timers_good_until = 0
        self._kill_timer.set(0)
        signal.setitimer(signal.ITIMER_REAL, 0)

    def _on_alarm(self, _signal: int, _frame: FrameType | None) -> Any:
        if not self._in_job:
            return
        if self._tasks is not None and self._tasks.loop.is_running() and not self._tasks.is_in_task():
            return  # the job is awaiting something, and its own timer cancels it
        self._in_job = False
        raise timed_out(self._timeout)
