"""A job that a test has dispatched, and how to look for one."""

from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from jobd.client.calls import Call, Sender, ref
from jobd.client.jobs import registry
from jobd.core.masking import masked
from jobd.core.records import NewJob, decode_payload
from jobd.core.text import suggest


class Dispatched(Struct, frozen=True):
    id: str
    job: str
    queue: str
    due_at: datetime
    """On the virtual clock."""
    _body: bytes

    @classmethod
    def of(cls, job: NewJob, stored_at: int) -> "Dispatched":
        due = stored_at + job.delay if job.at is None else job.at
        return cls(job.id, job.name, job.queue, datetime.fromtimestamp(due / 1000, UTC), job.body.encode())

    @property
    def arguments(self) -> dict[str, Any]:
        """By name, with defaults, as the job will get them."""
        return _arguments(self.job, self._body)

    def __repr__(self) -> str:
        return _describe(self.job, self._body, self.queue)


class Wanted:
    def __init__(self, job: Any, args: tuple[Any, ...], kwargs: dict[str, Any], queue: str | None) -> None:
        if not isinstance(job, Call):
            name = job if isinstance(job, str) else getattr(job, "module_path", None)  # of a Django task
            sender = job if name is None else registry.get(name) or _remote(job, name)
            if not isinstance(sender, Sender):
                raise TypeError(f"expected a job, its name or `job.bind(…)`, found {job!r:.100}")
            job = sender.bind(*args, **kwargs) if args or kwargs else sender
        elif args or kwargs:
            raise TypeError("give the arguments to `bind` or to the assertion, not to both")
        self.name: str = job.route.name
        self._body = job.body.encode() if isinstance(job, Call) else None
        self._queue = queue

    def matches(self, found: Dispatched) -> bool:
        return (
            _own_name(found.job) == _own_name(self.name)
            and self._queue in (None, found.queue)
            and (self._body is None or _arguments(self.name, self._body) == found.arguments)
        )

    def __str__(self) -> str:
        return _describe(self.name, self._body, self._queue)


def _own_name(name: str) -> str:
    return registry[name].name if name in registry else name


def _arguments(name: str, body: bytes) -> dict[str, Any]:
    payload, job = decode_payload(body), registry.get(name)
    if job is None or job.is_hook:
        return {"*": payload.args} | payload.kwargs
    return job.signature.by_name(*job.signature.decode(payload, body))


def _describe(name: str, body: bytes | None, queue: str | None) -> str:
    if body is not None:
        args, kwargs = masked(body)
        name += f"({', '.join([*map(repr, args), *(f'{key}={value!r}' for key, value in kwargs.items())])})"
    return name if queue is None else f"{name} on queue {queue!r}"


def _remote(job: Any, name: str) -> Sender[...]:
    if isinstance(job, str):  # a misspelt name would never have been dispatched
        raise ValueError(
            f"no job is named {name!r}{suggest(name, registry)}. For another service's, pass jobd.ref(…)"
        )
    return ref(name)
