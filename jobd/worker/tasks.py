"""The worker's event loop, which keeps track of what each async job sets going."""

import asyncio
import concurrent.futures
import contextlib
from collections.abc import Awaitable, Callable
from contextvars import Context, ContextVar
from typing import Any

from jobd.worker.attempt import timed_out
from jobd.worker.leftovers import TRACKED_THREADS

_Work = asyncio.Task[Any] | concurrent.futures.Future[Any]
_offspring: ContextVar[set[_Work]] = ContextVar("jobd.offspring")


def _adopt(work: _Work) -> Any:
    if (offspring := _offspring.get(None)) is not None:
        offspring.add(work)
        work.add_done_callback(offspring.discard)
    return work


async def _awaited(work: Awaitable[Any]) -> Any:
    return await work


class _Executor(concurrent.futures.ThreadPoolExecutor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return _adopt(super().submit(function, *args, **kwargs))


class Tasks:
    """One for a worker's life, so that an application's connection pools outlive a job."""

    def __init__(self, concurrency: int) -> None:
        self.loop = loop = asyncio.new_event_loop()
        loop.set_task_factory(lambda loop, work, **options: _adopt(asyncio.Task(work, loop=loop, **options)))
        loop.set_default_executor(_Executor(concurrency + 31, thread_name_prefix=TRACKED_THREADS))
        self.cancelled_strays = False
        """One of them may have served a client that later jobs share, so the worker should be replaced."""

    def run(self, work: Awaitable[Any], context: Context | None = None) -> Any:
        task = self.loop.create_task(_awaited(work), context=context)
        task.add_done_callback(lambda _: self.loop.stop())
        while True:
            # These two leave the loop from whichever task raises them, and are also that task's result.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()
                if task.done():
                    break
        return task.result()

    def is_in_task(self) -> bool:
        return asyncio.current_task(self.loop) is not None

    async def within(self, result: Awaitable[Any], timeout: float, started: float) -> Any:
        offspring: set[_Work] = set()
        _offspring.set(offspring)
        try:
            async with asyncio.timeout_at(started + timeout) as limit:
                return await result
        except BaseException as error:
            # A thread can't be cancelled; the supervisor timeout ends the wait for one.
            while alive := [work for work in list(offspring) if not work.done()]:
                for work in alive:
                    if work.cancel() and isinstance(work, asyncio.Task):
                        self.cancelled_strays = True
                await asyncio.gather(*map(asyncio.wrap_future, alive), return_exceptions=True)
            if isinstance(error, TimeoutError) and limit.expired():
                raise timed_out(timeout) from error.__cause__
            raise
