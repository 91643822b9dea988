"""A worker's life: leave the daemon's signals behind, import the jobs, report, work."""

import atexit
import logging
import multiprocessing.util
import os
import select
import signal
import sys
import time
from typing import NoReturn

import msgspec
from setproctitle import setproctitle

from jobd.client.run import stop_flag
from jobd.core.errors import ConfigError
from jobd.core.version import __version__
from jobd.worker import leftovers
from jobd.worker.channel import Channel
from jobd.worker.explain import explain
from jobd.worker.kill_timer import KillTimer
from jobd.worker.lifecycle import Lifecycle
from jobd.worker.lifeline import kill_group_on_close
from jobd.worker.loading import load_jobs
from jobd.worker.schedule import bind_schedule
from jobd.worker.serial import SerialRunner
from jobd.worker.wire import BootFailed, Hello, Plan, Report

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_STOP_HOOKS_WITHIN = 30
_EXIT_WITHIN = 5


def boot(version: str, encoded_plan: bytes, descriptors: dict[str, int]) -> None:
    _isolate(descriptors)
    if version != __version__:
        sys.exit(f"this release has jobd version {__version__}, and the daemon {version}: restart the daemon")
    plan = msgspec.json.decode(encoded_plan, type=Plan)
    supervisor = plan.supervisor
    setproctitle(f"jobd worker {supervisor.name} [{','.join(plan.queues)}]")
    os.environ[leftovers.MARK] = f"{plan.daemon_id}/{os.getpid()}/"
    channel = Channel(descriptors, supervisor.concurrency)
    kill_timer = KillTimer()
    lifecycle = Lifecycle(supervisor.concurrency)
    stop_flag[0] = channel.stop_flag
    _set_priority(supervisor.nice)
    try:
        catalog = load_jobs(plan.settings)
        templates = bind_schedule(plan.settings)
        lifecycle.start()
    except ConfigError as error:
        channel.report(Report(0, news=BootFailed(str(error), misconfigured=True)))
    except BaseException as error:
        line, trace = explain(error)
        channel.report(Report(0, news=BootFailed(trace or line)))
    else:
        _ignore_stop_signals()  # again, in case an import took them
        logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")
        channel.report(Report(0, news=Hello(catalog, templates)))
        if supervisor.concurrency == 1:
            SerialRunner(channel, supervisor, kill_timer, lifecycle).work()
        else:
            from jobd.worker.concurrent import ConcurrentRunner

            ConcurrentRunner(channel, supervisor, kill_timer, lifecycle.tasks).work()
        kill_timer.set_no_later_than(time.monotonic() + _STOP_HOOKS_WITHIN)
        lifecycle.stop()
    _exit(kill_timer)


def _set_priority(nice: int) -> None:
    try:
        if nice:
            os.setpriority(os.PRIO_PROCESS, 0, nice)
    except PermissionError:
        print(f"nice: {nice} is not in effect: this user may not raise a process's priority")


def _exit(kill_timer: KillTimer) -> NoReturn:
    """As the interpreter would, but without waiting for threads and processes that jobs have left."""
    kill_timer.set_no_later_than(time.monotonic() + _EXIT_WITHIN)
    atexit.unregister(multiprocessing.util._exit_function)  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def _isolate(descriptors: dict[str, int]) -> None:
    os.setpgid(0, 0)
    _ignore_stop_signals()
    lifeline = descriptors["lifeline"]
    worker = os.getpid()
    kill_group_on_close(lifeline, worker)
    if select.select([lifeline], [], [], 0)[0]:  # the daemon died before that
        os._exit(1)

    output = descriptors.pop("output")
    nothing = os.open(os.devnull, os.O_RDWR)
    for source, target in ((nothing, 0), (output, 1), (output, 2)):
        os.dup2(source, target)
    os.close(output)
    sys.stdout, sys.stderr = (
        open(number, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        for number in (1, 2)
    )

    def leave_to_the_worker() -> None:
        if os.getppid() != worker:  # a grandchild: these numbers may mean something else by now
            return
        for descriptor in descriptors.values():
            os.dup2(nothing, descriptor, inheritable=False)
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    for descriptor in descriptors.values():
        os.set_inheritable(descriptor, False)
    os.register_at_fork(after_in_child=leave_to_the_worker)


def _ignore_stop_signals() -> None:
    """Only the daemon stops a worker. Not SIG_IGN, which a job's subprocesses would inherit."""
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
        signal.siginterrupt(number, False)
