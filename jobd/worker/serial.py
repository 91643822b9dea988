"""Running one job at a time, on the main thread."""

import contextvars
import inspect
import math
import os
import select
import signal
from time import monotonic
from types import FrameType
from typing import Any

from jobd.client.run import Run
from jobd.core.records import Result
from jobd.core.retry import Setback
from jobd.core.settings import SupervisorSettings
from jobd.worker import leftovers
from jobd.worker.attempt import Preparer, call_job, setback_from, timed_out
from jobd.worker.channel import Channel
from jobd.worker.kill_timer import KillTimer
from jobd.worker.lifecycle import Lifecycle
from jobd.worker.recycling import Recycling
from jobd.worker.wire import KILL_GRACE, SEND, START_BY, STARTED, TIMER_SLACK, Delivery, Leaving, Report


class SerialRunner:
    def __init__(
        self, channel: Channel, supervisor: SupervisorSettings, kill_timer: KillTimer, lifecycle: Lifecycle
    ) -> None:
        self._channel = channel
        self._supervisor = supervisor
        self._prepare = Preparer(supervisor).prepare
        self._kill_timer = kill_timer
        self._context = contextvars.copy_context()
        self._lifecycle = lifecycle
        self._recycling = Recycling(supervisor)
        self._in_job = False
        self._forked = False
        self._timeout = 0.0
        self._timers_good_until = 0.0
        os.register_at_fork(after_in_child=lambda: setattr(self, "_forked", True))

    def work(self) -> None:
        channel, recycling = self._channel, self._recycling
        header = channel.headers[0]
        while True:
            delivery = channel.receive(0, False) or self._wait()
            if type(delivery) is Leaving:
                self._clear_timers()
                return channel.report(Report(0, news=delivery))
            started = monotonic()
            if started > header[START_BY]:
                ending: Setback | Result | None = Setback("unstarted")
            else:
                header[STARTED] = started
                ending = self._attempt(delivery, started)
            ended = monotonic()
            if ending is not None:
                report = Report(int(header[SEND]), ended - started)
                report.end_with(ending)
                if report.setback and self._left_something(report.setback, started):
                    report.news = Leaving("leftovers")  # the daemon records the outcome once we are gone
                    return channel.report(report)
            recycling.jobs += 1
            if cause := recycling.applies and recycling.cause():
                # Before the outcome, or the daemon would claim another job for this worker.
                channel.report(Report(0, news=Leaving(cause)))
            if ending is None:
                channel.tally(header[SEND], started, ended)
            else:
                channel.report(report)
            header[STARTED] = 0
            if cause:
                self._clear_timers()
                return channel.report_tally()

    def _wait(self) -> Delivery | Leaving:
        self._channel.report_tally()
        self._clear_timers()
        ends_at = self._recycling.ends_at
        while (delivery := self._channel.receive(0, ends_at == math.inf)) is None:
            waiter = select.poll()
            waiter.register(self._channel.line, select.POLLIN)
            if not waiter.poll(min(max(0, ends_at - monotonic()), 86400) * 1000) and monotonic() >= ends_at:
                return Leaving("max_time")
        return delivery

    def _left_something(self, setback: Setback, started: float) -> bool:
        """It could meet the job's next attempt; and if it is killed, later jobs may miss it."""
        return setback.kind in ("exception", "timeout", "release") and (
            ((tasks := self._lifecycle.tasks_if_used) is not None and tasks.cancelled_strays)
            or leftovers.threads_may_be_working(started, setback.kind == "timeout")
            or bool(leftovers.own_since(started))
        )

    def _attempt(self, delivery: Delivery, started: float) -> Setback | Result | None:
        if started > self._timers_good_until:
            self._timers_good_until = started + TIMER_SLACK
            self._kill_timer.set(self._timers_good_until + self._supervisor.timeout + KILL_GRACE)
            self._timeout = 0
        prepared = self._prepare(delivery.name, delivery.body)
        if type(prepared) is Setback:
            return prepared
        job, _, _, timeout = prepared
        run = Run(delivery.id, delivery.queue, job.name, delivery.attempt, delivery.body)
        try:
            try:
                self._in_job = True
                if timeout != self._timeout:
                    self._set_alarm(timeout)
                context = self._context.copy()
                result = context.run(call_job, run, prepared)
                if result is not None and inspect.isawaitable(result):
                    tasks = self._lifecycle.tasks
                    result = tasks.run(tasks.within(result, timeout, started), context)
            finally:
                self._in_job = False
        except BaseException as error:
            if self._forked:
                raise
            return setback_from(error, job, delivery.body)
        if self._forked:  # a job's child has run off the end of the job
            os._exit(0)
        return job.signature.encode_result(result) if job.spec.keep_result else None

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
        tasks = self._lifecycle.tasks_if_used
        if tasks is not None and tasks.loop.is_running() and not tasks.is_in_task():
            return  # the job is awaiting something, and its own timer cancels it
        self._in_job = False
        raise timed_out(self._timeout)
