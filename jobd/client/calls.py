"""A job with its options, and then with its arguments, on the way to a store."""

import itertools
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Generic, ParamSpec, TypedDict, Unpack

from msgspec import Struct, structs

from jobd.client.arguments import Signature, encode_untyped
from jobd.client.client import Client, default_client
from jobd.core.errors import ConfigError
from jobd.core.ids import new_id
from jobd.core.records import NewJob
from jobd.core.units import Duration, to_ms, to_seconds

P = ParamSpec("P")


class Options(TypedDict, total=False):
    queue: str
    delay: Duration
    """Seconds, a timedelta, or text such as `15m`."""
    at: datetime
    """With a time zone."""
    client: Client


class Route(Struct, frozen=True):
    """Where and when a job goes."""

    name: str
    queue: str
    delay: int = 0
    at: int | None = None
    client: Client | None = None


class Call(Struct):
    """A job with checked arguments. Each dispatch of it stores a new job."""

    route: Route
    body: str

    def record(self, client: Client) -> NewJob:
        route = self.route
        if route.client is not None and route.client is not client:
            raise ValueError(f"{route.name} is bound to another client; one call stores through one client")
        return NewJob(new_id(), route.queue, route.name, self.body, route.delay, route.at)

    def dispatch(self) -> str:
        return (self.route.client or default_client()).dispatch(self)


class Sender(Generic[P]):
    def __init__(self, route: Route, signature: Signature | None) -> None:
        self._route = route
        self._signature = signature

    def options(self, **options: Unpack[Options]) -> "Sender[P]":
        """The same job, sent another way. See `Options`."""
        changes: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"options() takes {', '.join(Options.__annotations__)}, not {min(unknown)!r}")
        if "delay" in changes and "at" in changes:
            raise ValueError("give `delay` or `at`, not both")
        if "delay" in changes:
            changes |= {"delay": to_ms(to_seconds(changes["delay"])), "at": None}
        elif (at := changes.get("at")) is not None:
            if not isinstance(at, datetime) or at.utcoffset() is None:
                raise ValueError(
                    f"`at` must be a datetime with a time zone, such as datetime.now(UTC): {at!r}"
                )
            changes["at"] = to_ms(at.timestamp())
        return Sender(structs.replace(self._route, **changes), self._signature)

    def bind(self, /, *args: P.args, **kwargs: P.kwargs) -> Call:
        """Check and encode the arguments, without storing anything."""
        if self._signature is None:
            return Call(self._route, encode_untyped(self._route.name, args, kwargs))
        return Call(self._route, self._signature.encode(args, kwargs))

    def dispatch(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """Store the job, and return its id."""
        return self.bind(*args, **kwargs).dispatch()

    async def adispatch(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """`dispatch`, without blocking the event loop."""
        import asyncio

        return await asyncio.to_thread(self.bind(*args, **kwargs).dispatch)


def ref(name: str, queue: str = "default", **options: Any) -> Sender[...]:
    """A job by its name, for a service that doesn't have its code."""
    return Sender(Route(checked_name(name), queue), None).options(**options)


def dispatch_many(calls: Iterable[Call]) -> list[str]:
    """Store many jobs in few transactions, and return their ids in order. See `Client.dispatch_many`."""
    calls = iter(calls)
    first = next(calls, None)
    if first is None:
        return []
    return (first.route.client or default_client()).dispatch_many(itertools.chain([first], calls))


def checked_name(name: str) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= 200 and name.isprintable()):
        raise ConfigError(f"a job's name is 1 to 200 printable characters, not {name!r:.300}")
    return name
