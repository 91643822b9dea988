"""An application's code around its workers and jobs."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from jobd.client.run import Run
from jobd.core.errors import ConfigError

Hook = TypeVar("Hook", bound=Callable[[], Any])
Middleware = TypeVar(
    "Middleware", bound=Callable[[Run], Iterator[None] | contextlib.AbstractContextManager[Any]]
)

worker_start_hooks: list[Callable[[], Any]] = []
worker_stop_hooks: list[Callable[[], Any]] = []
middlewares: list[Callable[[Run], Any]] = []


def on_worker_start(hook: Hook) -> Hook:
    """Call this, plain or async, before a worker's first job. If it raises, the worker hasn't booted."""
    worker_start_hooks.append(hook)
    return hook


def on_worker_stop(hook: Hook) -> Hook:
    """Call this, plain or async, when a worker ends of its own accord. The last one added runs first."""
    worker_stop_hooks.append(hook)
    return hook


def middleware(wrap: Middleware) -> Middleware:
    """Put this around every attempt. Given the `Run`, it yields once, or returns a context manager."""
    if inspect.iscoroutinefunction(wrap) or inspect.isasyncgenfunction(wrap):
        raise ConfigError(f"middleware {wrap.__name__} must be a plain `def`; that serves async jobs too")
    middlewares.append(contextlib.contextmanager(wrap) if inspect.isgeneratorfunction(wrap) else wrap)
    return wrap


def enter_middlewares(stack: contextlib.ExitStack, run: Run) -> None:
    for wrap in middlewares:
        # Not `enter_context`: middleware that swallows an error would turn a failure into a success.
        manager = wrap(run)
        manager.__enter__()
        stack.push(lambda *error, manager=manager: manager.__exit__(*error) and False)
