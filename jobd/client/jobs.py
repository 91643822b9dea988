"""Defining jobs."""

import contextlib
import functools
import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, Literal, ParamSpec, TypedDict, TypeVar, Unpack, cast, overload

import msgspec

from jobd.client.arguments import Signature
from jobd.client.calls import Route, Sender, checked_name
from jobd.client.placement import PLACEMENT_OPTIONS, Key, Placement
from jobd.client.run import Run, running
from jobd.core.catalog import GLOBAL_HOOK, HOOK_SUFFIX, JobSpec
from jobd.core.errors import ConfigError, JobdError
from jobd.core.ids import new_id
from jobd.core.text import one_line, suggest
from jobd.core.units import Duration, to_seconds

P = ParamSpec("P")
R = TypeVar("R")
Hook = TypeVar("Hook", bound=Callable[..., Any])

registry: dict[str, "Job[..., Any]"] = {}
"""Every job that this process has imported, by name and by alias."""


class JobOptions(TypedDict, total=False):
    name: str
    aliases: Sequence[str]
    queue: str
    tries: int
    timeout: Duration
    backoff: Duration | Sequence[Duration]
    jitter: float
    fail_on: type[BaseException] | Sequence[type[BaseException]]
    fail_on_timeout: bool
    retry_for: Duration
    keep_result: Duration
    tags: Key | Sequence[Key]
    silenced: bool
    owner: str
    lane: Key
    max_running: int
    rate: str
    ordered: bool
    unique: bool | Key
    unique_until: Literal["ended", "started"]


class Job(Sender[P], Generic[P, R]):
    """A function that workers can run. Calling it runs it here and now."""

    def __init__(self, function: Callable[P, R], spec: JobSpec, options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.name = spec.name
        self.fail_on: tuple[type[BaseException], ...] = options.get("fail_on", ())
        self.is_hook = spec.queue is None
        self.is_async = inspect.iscoroutinefunction(function)
        self.signature = Signature(spec.name, function, skip=int(self.is_hook))
        try:
            placement = Placement.of(spec.name, self.signature, options)
        except ValueError as error:
            raise ConfigError(f"{spec.source}: {error}") from None
        if placement:
            spec = msgspec.structs.replace(spec, lane_family=placement.family, rules=placement.rules)
        self.spec = msgspec.structs.replace(spec, secrets=self.signature.secret_places)
        super().__init__(Route(spec.name, spec.queue or "default", placement=placement), self.signature)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        run = running.get(None) or Run(new_id(), self.route.queue, self.name, 1, b"{}")
        token = running.set(run)
        try:
            result = self.function(*args, **kwargs)
        finally:
            running.reset(token)
        return cast(R, _await_as(run, result)) if inspect.iscoroutine(result) else result

    def __repr__(self) -> str:
        return f"<jobd.Job {self.name}>"

    def failed(self, hook: Hook) -> Hook:
        """Run `hook(failure, *arguments)`, as a job of its own, when this one has failed for good."""
        _register_hook(self.name + HOOK_SUFFIX, hook)
        its = registry[self.name + HOOK_SUFFIX].signature
        if its.parameters and (why := its.why_not_like(self.signature)):
            del registry[self.name + HOOK_SUFFIX]
            raise ConfigError(
                f"{_source(hook)}: after the failure, the hook must take the job's arguments: {why}"
            )
        return hook


async def _await_as(run: Run, result: Awaitable[Any]) -> Any:
    token = running.set(run)
    try:
        return await result
    finally:
        running.reset(token)


@overload
def job(function: Callable[P, R], /) -> Job[P, R]: ...
@overload
def job(**options: Unpack[JobOptions]) -> Callable[[Callable[P, R]], Job[P, R]]: ...
def job(function: Callable[..., Any] | None = None, /, **options: Unpack[JobOptions]) -> Any:
    """Make a function a job. Times are seconds, timedeltas, or text such as `15m`."""
    if function is None:
        return lambda function: _define(function, dict(options))
    return _define(function, dict(options))


def on_failure(hook: Hook) -> Hook:
    """Run `hook(failure)`, as a job of its own, when a job with no `failed` hook has failed for good."""
    return _register_hook(GLOBAL_HOOK, hook)


def find_job(name: str, imports: Sequence[str]) -> Job[..., Any]:
    """By a name that a person wrote. `imports` are the modules that were loaded, for the error."""
    jobs = {known: job for known, job in registry.items() if not job.is_hook}
    if name in jobs:
        return jobs[name]
    in_full = [known for known in jobs if known.endswith(f".{name}")]
    hint = f" (did you mean {in_full[0]!r}?)" if in_full else suggest(name, jobs)
    raise JobdError(f"expected a job in {', '.join(imports)}, found {name!r}{hint}")


def _define(function: Callable[..., Any], options: dict[str, Any]) -> Job[..., Any]:
    if not callable(function):
        raise ConfigError(f"@jobd.job takes its options by keyword, such as name={function!r}")
    where = _source(function)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ConfigError(f"{where}: a job can't be a generator: calling one runs none of its code")
    if "name" not in options and function.__module__ in ("__main__", "__mp_main__"):
        raise ConfigError(f"{where}: a job in __main__ needs name=…, since workers import it by another name")
    values = {"name": options.get("name") or f"{function.__module__}.{function.__name__}", "source": where}
    for key, value in options.items():
        if key not in _READERS:
            raise ConfigError(f"{where}: a job has no option {key!r}{suggest(key, _READERS)}")
        try:
            if value is not None:
                values[key] = _READERS[key](value)
        except (ValueError, TypeError, ConfigError, msgspec.ValidationError) as error:
            raise ConfigError(f"{where}: {key}: {error}") from None
    spec = msgspec.convert(values, JobSpec)
    return _register(Job(function, spec, values), values.get("aliases", ()))


def _register(new: Job[..., Any], aliases: Sequence[str] = ()) -> Job[..., Any]:
    for name in (new.name, *aliases):
        old = registry.get(name, new)
        # The same definition may come again: a reloaded module, or a script that is also imported.
        if _identity(old) != _identity(new):
            raise ConfigError(
                f"{new.spec.source}: the name {name!r} is taken, at {old.spec.source}. Give each job its own "
                "name=…, or use functools.wraps in the decorator that hides its name"
            )
        registry[name] = new
    return new


def _register_hook(name: str, hook: Hook) -> Hook:
    if not inspect.signature(hook).parameters:
        raise ConfigError(f"{_source(hook)}: a failure hook takes the failure as its first parameter")
    _register(Job(hook, JobSpec(name, queue=None, source=_source(hook)), {}))
    return hook


def _identity(job: Job[..., Any]) -> tuple[object, ...]:
    """A decorator's wrappers share one name, and differ only in the function that each has closed over."""
    function = inspect.unwrap(job.function)
    closed_over: list[object] = []
    for cell in getattr(function, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # not assigned yet
            closed_over += filter(inspect.isfunction, [cell.cell_contents])
    names = [getattr(each, "__qualname__", None) for each in (function, *closed_over)]
    return job.spec.source.rpartition(":")[0], *names


def _source(function: Callable[..., Any]) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(function)


def _several(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else (value,)


def _at_least_zero(kind: type) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if not 0 <= msgspec.convert(value, kind) < 2**31:
            raise ValueError(f"expected 0 or more, found {value!r}")
        return value

    return read


def _positive_time(value: Duration) -> float:
    if seconds := to_seconds(value):
        return seconds
    raise ValueError("expected a time above 0")


def _exception_types(value: Any) -> tuple[type[BaseException], ...]:
    if all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in _several(value)):
        return tuple(_several(value))
    raise ValueError(f"expected exception classes, found {value!r}")


_READERS: dict[str, Callable[[Any], Any]] = {
    "name": checked_name,
    "aliases": lambda names: [checked_name(name) for name in _several(names)],
    "queue": lambda queue: msgspec.convert(queue, str),
    "tries": _at_least_zero(int),
    "timeout": _positive_time,
    "backoff": lambda delays: tuple(map(to_seconds, _several(delays))) or (0,),
    "jitter": _at_least_zero(float),
    "fail_on": _exception_types,
    "fail_on_timeout": lambda flag: msgspec.convert(flag, bool),
    "retry_for": _positive_time,
    "keep_result": _positive_time,
    "silenced": lambda flag: msgspec.convert(flag, bool),
    "owner": lambda owner: one_line(msgspec.convert(owner, str))[:200],
    **dict.fromkeys(PLACEMENT_OPTIONS, lambda value: value),
}
