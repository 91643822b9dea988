"""From a delivered job to a call, and from what the call raised to a setback."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, cast

import msgspec

from jobd.client.hooks import enter_middlewares, middlewares
from jobd.client.jobs import Job, registry
from jobd.client.run import Run, running
from jobd.core.catalog import timeout_fault
from jobd.core.errors import Fail, InvalidPayload, JobTimeout, Release
from jobd.core.masking import masked, scrub
from jobd.core.records import decode_payload
from jobd.core.retry import Setback
from jobd.core.settings import SupervisorSettings
from jobd.core.text import clip, one_line
from jobd.core.units import show_seconds
from jobd.worker.explain import ERROR_LIMIT, explain

Prepared = tuple[Job[..., Any], tuple[Any, ...], dict[str, Any], float]
"""The job, its arguments and its timeout."""


class Preparer:
    def __init__(self, supervisor: SupervisorSettings) -> None:
        self._supervisor = supervisor
        self._known: dict[str, tuple[Job[..., Any], Callable[[bytes], Any], float]] = {}

    def prepare(self, name: str, body: bytes) -> Prepared | Setback:
        try:
            job, decode, timeout = self._known[name]
            return job, decode(body).args, {}, timeout
        except Exception:  # the long way says what is wrong, if anything is
            pass
        prepared = _prepare(name, body, self._supervisor)
        if not isinstance(prepared, Setback):
            job, _, kwargs, timeout = prepared
            if kwargs or job.is_hook:
                self._known.pop(name, None)
            else:
                self._known[name] = job, job.signature.positional_decoder(len(prepared[1])), timeout
        return prepared


def _prepare(name: str, body: bytes, supervisor: SupervisorSettings) -> Prepared | Setback:
    try:
        payload = decode_payload(body)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        return Setback("invalid", _short(f"the payload won't decode: {error}"))
    job = registry.get(name)
    if job is None:
        return Setback("unknown", _short(f"this release has no job named {name}"))
    timeout = job.spec.timeout
    if timeout is None:
        timeout = supervisor.default_job_timeout
    elif timeout >= supervisor.timeout:
        return Setback("invalid", timeout_fault(job.spec, supervisor) or "", secrets=_secrets(job, body))
    try:
        if not job.is_hook:
            args, kwargs = job.signature.decode(payload, body)
        elif payload.failure is None:
            return Setback("invalid", "a failure hook can't be dispatched")
        else:
            args, kwargs = job.signature.decode(payload, body) if job.signature.parameters else ((), {})
            shown_args, shown_kwargs = masked(body)
            args = (msgspec.structs.replace(payload.failure, args=shown_args, kwargs=shown_kwargs), *args)
    except InvalidPayload as error:
        return Setback("unknown", _short(str(error)), secrets=_secrets(job, body))
    except Exception as error:  # from the application's types, such as a dataclass's __post_init__
        return setback_from(error, job, body)
    return job, args, kwargs, timeout


def call_job(run: Run, prepared: Prepared) -> Any:
    """In a context of its own. An async job's result has yet to be awaited."""
    job, args, kwargs, _ = prepared
    running.set(run)
    if not middlewares:
        return job.function(*args, **kwargs)
    if job.is_async:
        return _await_wrapped(run, prepared)
    with ExitStack() as stack:
        enter_middlewares(stack, run)
        result = job.function(*args, **kwargs)
        return _await_then_exit(result, stack.pop_all()) if inspect.isawaitable(result) else result


async def _await_wrapped(run: Run, prepared: Prepared) -> Any:
    job, args, kwargs, _ = prepared
    with ExitStack() as stack:
        enter_middlewares(stack, run)
        return await job.function(*args, **kwargs)


async def _await_then_exit(result: Awaitable[Any], stack: ExitStack) -> Any:
    with stack:
        return await result


def setback_from(error: BaseException, job: Job[..., Any], body: bytes) -> Setback:
    causes = _leaves(error)
    if all(isinstance(cause, Release) for cause in causes):
        longest = max(cast(list[Release], causes), key=lambda release: release.delay)
        return Setback("release", delay=longest.delay, hold_lane=longest.lane)
    secrets = _secrets(job, body)
    hide = partial(scrub, payload=decode_payload(body), secrets=secrets)
    line, trace = explain(error, hide)
    if causes[0] is not error:
        line, _ = explain(next(cause for cause in causes if not isinstance(cause, Release)), hide)
    final = any(isinstance(cause, (Fail, *job.fail_on)) for cause in causes)
    overdue = any(isinstance(cause, JobTimeout) for cause in causes)
    return Setback("timeout" if overdue else "exception", line, trace, final, secrets=secrets)


def _leaves(error: BaseException) -> list[BaseException]:
    """A task group wraps what its tasks raise."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _leaves(inner)]
    return [error]


def timed_out(timeout: float) -> JobTimeout:
    return JobTimeout(f"ran past its timeout of {show_seconds(timeout)}")


def _secrets(job: Job[..., Any], body: bytes) -> tuple[int | str, ...]:
    return job.signature.secrets(decode_payload(body))


def _short(text: str) -> str:
    return clip(one_line(text), ERROR_LIMIT)
