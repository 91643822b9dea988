"""Holding dispatches back until a transaction commits."""

import contextlib
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from jobd.client.connections import Connection
from jobd.core.errors import ConfigError, JobdError
from jobd.core.masking import masked
from jobd.core.records import to_json
from jobd.core.workflows import Step
from jobd.store import outbox

if TYPE_CHECKING:
    from jobd.client.calls import Call, Route
    from jobd.client.client import Client


class Parcel(Struct):
    """One dispatch, ready to be stored: a job, a batch, or a chain of them."""

    client: "Client"
    steps: list[Step]


Holder = Callable[[list[Parcel]], None]

interceptors: list[Callable[..., None]] = []
"""For tests: the last one takes every dispatch, ahead of any transaction, with its `session` if any."""


class Held(Struct):
    """Dispatches that are stored once every transaction around them has committed, in whatever order."""

    parcels: list[Parcel]
    uncommitted: int


Follow = Callable[[Held], None]
"""Has one transaction call `committed` with these dispatches, if it commits."""


class AfterCommit(Struct, frozen=True):
    connection: Connection

    def __post_init__(self) -> None:
        given = self.connection.given
        if self.connection.library == "django" and framework is None:
            raise ConfigError("`after_commit` needs jobd.integrations.django in INSTALLED_APPS")
        if self.connection.library != "django" and not self.connection.is_session:
            raise TypeError(
                "`after_commit` takes a SQLAlchemy session or Django connection, "
                f"not {type(given).__name__}. Use `outbox`, or put `jobd.transaction()` around it"
            )


class ToOutbox(Struct, frozen=True):
    connection: Connection


class Framework(Protocol):
    """Knows of transactions that the options don't name."""

    def open_connections(self) -> list[Any]: ...

    def outbox_connection(self) -> Any: ...

    def follow(self, connection: Any, held: Held) -> None: ...

    async def on_its_thread(self, dispatch: Callable[[], str]) -> str: ...


class _Block:
    """Not from `contextmanager`, whose decorator form would end the block before an `async def` has begun."""

    def __enter__(self) -> None:
        self.outer = _open_block()
        self.held: list[Held] = []
        self.written: list[tuple[Connection, list[Parcel]]] = []
        self.is_over = False
        self._token = _block.set(self)

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self.is_over = True
        _block.reset(self._token)
        if error:
            _withdraw(self)
        elif outer := _open_block():
            outer.held += self.held
            outer.written += self.written
        else:
            committed(self.held)


framework: Framework | None = None
_block: ContextVar[_Block | None] = ContextVar("jobd.transaction", default=None)


def holder_for(client: "Client", route: "Route") -> Holder | None:
    """What takes a dispatch in place of the store, if anything does."""
    named = route.transaction
    if interceptors:
        if named and named.connection.is_session:
            return partial(interceptors[-1], session=named.connection)
        return interceptors[-1]
    if isinstance(named, ToOutbox):
        return partial(_write, named.connection)
    follows: list[Follow] = []
    if framework:
        if named is None and client.uses_outbox and (connection := framework.outbox_connection()):
            return partial(_write, Connection(connection))
        follows += [partial(framework.follow, each) for each in framework.open_connections()]
    follows += own_follows(named.connection if named and named.connection.is_session else None)
    return partial(store_after, follows) if follows else None


def own_follows(session: Connection | None) -> list[Follow]:
    """For the transactions that no framework knows of: a SQLAlchemy session, and `jobd.transaction()`."""
    follows: list[Follow] = []
    if session:
        from jobd.client.sessions import follow

        follows.append(partial(follow, session))
    if block := _open_block():
        follows.append(block.held.append)
    return follows


def store_after(follows: list[Follow], parcels: list[Parcel]) -> None:
    """Once all these transactions have committed; with none, now."""
    held = Held(parcels, len(follows))
    for follow in follows:
        follow(held)
    if not follows:
        _store(parcels)


async def adispatch(call: "Call", default_client: Callable[[], "Client"]) -> str:
    """A connection is only touched on the thread that it belongs to."""
    import asyncio

    named = call.route.transaction
    if interceptors or named is None or named.connection.library == "django":
        return await (framework.on_its_thread if framework else asyncio.to_thread)(call.dispatch)
    parcel = await asyncio.to_thread(lambda: (call.route.client or default_client()).parcel(call))
    if isinstance(named, ToOutbox) and named.connection.is_async:
        if _open_block():
            raise TypeError("jobd.transaction() can't take back an async connection's rows; use a savepoint")
        await named.connection.aexecute(outbox.ADD, *_rows([parcel]))
    elif hold := holder_for(parcel.client, call.route):
        hold([parcel])
    return parcel.steps[0].id


def transaction() -> contextlib.AbstractContextManager[None, None]:
    """Hold a `with` block's dispatches, and store them together if it ends without an exception."""
    return _Block()


def committed(held: list[Held]) -> None:
    """One of the transactions around each of these has committed."""
    for each in held:
        each.uncommitted -= 1
    _store([parcel for each in held if not each.uncommitted for parcel in each.parcels])


def _open_block() -> _Block | None:
    block = _block.get()
    while block and block.is_over:  # a task can outlive the block that started it
        block = block.outer
    return block


def _rows(parcels: list[Parcel]) -> list[tuple[str, str, str]]:
    return [(parcel.client.name, parcel.steps[0].id, to_json(parcel.steps)) for parcel in parcels]


def _write(connection: Connection, parcels: list[Parcel]) -> None:
    connection.execute(outbox.ADD, *_rows(parcels))
    if block := _open_block():
        block.written.append((connection, parcels))


def _withdraw(block: _Block) -> None:
    for connection, parcels in block.written:
        # A connection that is closed, or whose transaction has failed, will commit nothing.
        with contextlib.suppress(Exception):
            if connection.in_transaction():
                connection.execute(outbox.WITHDRAW, *(row[:2] for row in _rows(parcels)))


def _store(parcels: list[Parcel]) -> None:
    """The application has committed, so no limit refuses these, and any that can't be stored is logged."""
    import logging  # a tenth of the time that `import jobd` would take

    failure = None
    for client in dict.fromkeys(parcel.client for parcel in parcels):
        unstored = [parcel.steps for parcel in parcels if parcel.client is client]
        try:
            client.store_committed(unstored)
        except JobdError as error:
            failure = failure or error
            for steps in unstored:
                logging.getLogger("jobd").error("committed but not stored: %s: %s", _describe(steps), error)
    if failure:
        raise failure


def _describe(steps: list[Step]) -> str:
    return ", then ".join(
        "job {} {} on queue {} with {} {}".format(job.id, job.name, job.queue, *masked(job.body.encode()))
        if (job := step.job)
        else f"batch {step.id}"
        for step in steps
    )
