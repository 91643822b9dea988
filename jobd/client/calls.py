"""A job with its options, and then with its arguments, on the way to a store."""

import itertools
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Generic, ParamSpec, TypedDict, Unpack

from msgspec import Struct, structs

from jobd.client.arguments import Signature, encode_untyped
from jobd.client.client import Client, default_client
from jobd.client.connections import Connection
from jobd.client.holding import AfterCommit, ToOutbox, adispatch
from jobd.client.placement import PLACEMENT_OPTIONS, Key, Placement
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
    lane: Key
    """A lane's name, or a template or function that gives it."""
    rate: str
    """Sets the lane's rate, until a later dispatch sets another."""
    client: Client
    after_commit: Any
    """A SQLAlchemy session or Django connection: the job is stored once that commits."""
    outbox: Any
    """A connection or session: the job is written in its transaction, for the daemon to relay."""


class Route(Struct, frozen=True):
    """Where and when a job goes."""

    name: str
    queue: str
    delay: int = 0
    at: int | None = None
    client: Client | None = None
    placement: Placement | None = None
    transaction: AfterCommit | ToOutbox | None = None
    """The application's transaction that the dispatch follows, if the options name one."""

    def following(self, after_commit: Any, outbox: Any) -> "Route":
        """With the transaction that one of these options names, if either is given."""
        if after_commit is None and outbox is None:
            return self
        if after_commit is not None and outbox is not None:
            raise ValueError("give `after_commit` or `outbox`, not both")
        named = AfterCommit(Connection(after_commit)) if outbox is None else ToOutbox(Connection(outbox))
        return structs.replace(self, transaction=named)


class Call(Struct):
    """A job with checked arguments. Each dispatch of it stores a new job."""

    route: Route
    body: str
    placed: tuple[Any, ...] = ()
    """Its lane and unique key, from `Placement.fields`."""

    def record(self, client: Client) -> NewJob:
        route = self.route
        if route.client is not None and route.client is not client:
            raise ValueError(f"{route.name} is bound to another client; one call stores through one client")
        return NewJob(new_id(), route.queue, route.name, self.body, route.delay, route.at, *self.placed)

    def dispatch(self) -> str:
        return (self.route.client or default_client()).dispatch(self)


class Sender(Generic[P]):
    def __init__(self, route: Route, signature: Signature | None) -> None:
        self.route = route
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
            to_seconds(max(0, at.timestamp() - time.time()))  # refuses what is over a century away
            changes["at"] = to_ms(max(0, at.timestamp()))
        route = self.route.following(changes.pop("after_commit", None), changes.pop("outbox", None))
        placement = route.placement
        if placement and placement.rules and changes.get("queue", route.queue) != route.queue:
            raise ConfigError(
                f"{route.name} has limits, which belong to queue {route.queue!r}, so it can't go to another"
            )
        if "lane" in changes or "rate" in changes:
            placement = placement or Placement(route.name, self._signature)
            changes["placement"] = placement.changed(changes.pop("lane", None), changes.pop("rate", None))
        return Sender(structs.replace(route, **changes), self._signature)

    def bind(self, /, *args: P.args, **kwargs: P.kwargs) -> Call:
        """Check and encode the arguments, without storing anything."""
        route, signature = self.route, self._signature
        body = signature.encode(args, kwargs) if signature else encode_untyped(route.name, args, kwargs)
        if (placement := route.placement) is None:
            return Call(route, body)
        return Call(route, placement.tagged(body, args, kwargs), placement.fields(args, kwargs))

    def dispatch(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """Store the job, and return its id."""
        return self.bind(*args, **kwargs).dispatch()

    async def adispatch(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """`dispatch`, without blocking the event loop."""
        return await adispatch(self.bind(*args, **kwargs), default_client)


def ref(name: str, queue: str = "default", **options: Any) -> Sender[...]:
    """A job by its name, for a service that doesn't have its code.

    A job's lane, limits and uniqueness are fixed at dispatch, so repeat them here, and pass by keyword what
    the templates name.
    """
    own = {key: options.pop(key) for key in PLACEMENT_OPTIONS if key in options}
    if isinstance(lane := own.get("lane"), str) and "{" not in lane:
        options["lane"] = own.pop("lane")
    route = Route(checked_name(name), queue, placement=Placement.of(name, None, own))
    return Sender(route, None).options(**options)


def dispatch_many(calls: Iterable[Call]) -> list[str]:
    """Store many jobs in few transactions, and return their ids in order. See `Client.dispatch_many`."""
    calls = map(checked_call, calls)
    if (first := next(calls, None)) is None:
        return []
    return (first.route.client or default_client()).dispatch_many(itertools.chain([first], calls))


def checked_call(call: Call) -> Call:
    if not isinstance(call, Call):
        raise TypeError(f"expected a job with its arguments, as in `job.bind(…)`, found {call!r:.100}")
    return call


def checked_name(name: str) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= 200 and name.isprintable()):
        raise ConfigError(f"a job's name is 1 to 200 printable characters, not {name!r:.300}")
    return name
