"""Starting a worker with `multiprocessing`, on its release's interpreter."""

import contextlib
import functools
import multiprocessing
import os
import subprocess
from multiprocessing import reduction, resource_tracker, spawn
from multiprocessing.process import BaseProcess
from operator import methodcaller
from typing import Any

from msgspec import json

from jobd import worker
from jobd.core.version import __version__
from jobd.daemon.loop import Loop
from jobd.worker.wire import Plan

_context = multiprocessing.get_context("spawn")


def _preparation_data(name: str) -> dict[str, Any]:
    return {"name": name, "authkey": multiprocessing.current_process().authkey}


# By default a child gets our sys.path, working directory and main module. A worker may belong to
# another virtual environment, and our own may have been deleted by a later deploy.
spawn.get_preparation_data = _preparation_data


@functools.cache
def _defer_resource_tracker(loop: Loop) -> None:
    """`multiprocessing` would keep a process for cleaning up after jobs that use it. Few do, so it waits."""
    requests, theirs = os.pipe()

    def start() -> None:
        loop.forget(requests)
        code = f"from multiprocessing.resource_tracker import main; main({requests})"
        with contextlib.suppress(OSError):
            subprocess.Popen([spawn.get_executable(), "-I", "-c", code], pass_fds=[requests])
        os.close(requests)

    loop.watch(requests, start)
    resource_tracker.getfd = lambda: theirs


class _Inherited:
    """A descriptor that reaches the child as a number."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def __reduce__(self) -> tuple[Any, ...]:
        return methodcaller("detach"), (reduction.DupFd(self._descriptor),)


def spawn_worker(loop: Loop, plan: Plan, descriptors: dict[str, int]) -> BaseProcess:
    _defer_resource_tracker(loop)
    _context.set_executable(plan.settings.release.python)
    inherited = {name: _Inherited(descriptor) for name, descriptor in descriptors.items()}
    process = _context.Process(
        target=worker.main, args=(__version__, json.encode(plan), inherited), name=plan.supervisor.name
    )
    process.start()
    return process
