"""What runs in a trial's application process, the only one besides workers that imports an adapter."""

import base64
import importlib
import os
import random
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any


def enter(directory: Path, env: dict[str, str]) -> None:
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(env)


def call(adapter: str, action: Callable[..., Any], *args: Any, **options: Any) -> Any:
    return action(importlib.import_module(f"benchmarks.adapters.{adapter}"), *args, **options)


def prepare(app: ModuleType, workers: int) -> None:
    if hasattr(app, "prepare"):
        app.prepare(workers)


def worker_commands(app: ModuleType, workers: int) -> list[list[str]]:
    return app.worker_commands(workers)


def send_singly(app: ModuleType, numbers: range, *job: Any, **options: Any) -> float:
    """Return the seconds that it took."""
    began = time.monotonic()
    for number in numbers:
        app.enqueue(number, *job, **options)
    return time.monotonic() - began


def send_in_bulk(app: ModuleType, numbers: range, *job: Any, **options: Any) -> float:
    """Return the seconds that it took. A library with no bulk call sends singly."""
    if not hasattr(app, "enqueue_many"):
        return send_singly(app, numbers, *job, **options)
    began = time.monotonic()
    app.enqueue_many(numbers, *job, **options)
    return time.monotonic() - began


def send_with_text(app: ModuleType, numbers: range, size: int) -> float:
    """Random text, so that a store gains little by compressing it."""
    text = base64.b64encode(random.Random(0).randbytes(size)).decode()[:size]
    return send_in_bulk(app, numbers, "carry", text)


def send_typed(app: ModuleType, numbers: range) -> None:
    call("jobd_typed", send_in_bulk, numbers)


def send_as_batch(app: ModuleType, numbers: range) -> None:
    app.enqueue_batch(numbers[:-1], then=numbers[-1])


def send_paced(
    app: ModuleType, numbers: range, interval: float, *job: Any, **options: Any
) -> dict[int, float]:
    """Return the moment at which each job's dispatch began."""
    sent = {}
    first = time.monotonic()
    for position, number in enumerate(numbers, start=1):
        time.sleep(max(0, first + position * interval - time.monotonic()))
        sent[number] = time.monotonic()
        app.enqueue(number, *job, **options)
    return sent


def discard_startable(app: ModuleType) -> int:
    return app.discard_startable()


def status(app: ModuleType) -> dict[str, Any]:
    return app.status()


def timed_status(app: ModuleType) -> float:
    """Return the seconds that the answer took."""
    began = time.monotonic()
    app.status()
    return time.monotonic() - began


def store_size(app: ModuleType) -> int:
    return app.store_size()
