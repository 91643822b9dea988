"""Calling the application's worker hooks, on the event loop that its async jobs use."""

import functools
import inspect
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jobd.client.hooks import worker_start_hooks, worker_stop_hooks

if TYPE_CHECKING:
    from jobd.worker.tasks import Tasks


class Lifecycle:
    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency

    @functools.cached_property
    def tasks(self) -> "Tasks":
        from jobd.worker.tasks import Tasks  # only async code pays for importing asyncio

        return Tasks(self._concurrency)

    @property
    def tasks_if_used(self) -> "Tasks | None":
        return vars(self).get("tasks")

    def start(self) -> None:
        for hook in worker_start_hooks:
            self._call(hook)

    def stop(self) -> None:
        for hook in reversed(worker_stop_hooks):
            try:
                self._call(hook)
            except Exception:
                traceback.print_exc()

    def _call(self, hook: Callable[[], Any]) -> None:
        if inspect.isawaitable(result := hook()):
            self.tasks.run(result)
