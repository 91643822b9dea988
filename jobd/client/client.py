"""Sending jobs to a store."""

import itertools
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, cast

import msgspec

from jobd.client.holding import Holder, Parcel, holder_for
from jobd.client.starting import start_workflow
from jobd.core.errors import ConfigError, UnknownQueue
from jobd.core.records import NewJob
from jobd.core.settings import ClientSettings, QueueLimits
from jobd.core.text import suggest
from jobd.core.workflows import Step
from jobd.store import open_store
from jobd.store.contract import QUEUES_CELL

if TYPE_CHECKING:
    from jobd.client.calls import Call, Route

CHUNK_JOBS = 1000
CHUNK_BYTES = 4 * 2**20
_REREAD_QUEUES_AFTER = 10


class Client:
    """A way into one store. Threads can share it, and it goes on working after `fork`.

    Give it a configuration file (by default the one that `jobd` commands find), or a `store` URL and its
    `name`, in which case it learns the queues from the store.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | ClientSettings | None = None,
        *,
        env: str | None = None,
        store: str | None = None,
        name: str | None = None,
    ) -> None:
        settings = path if isinstance(path, ClientSettings) else _read_settings(path, env, store, name)
        self.store = open_store(settings.store)
        self.name = settings.store.name
        self.uses_outbox = settings.uses_outbox
        self._queues = settings.queues
        self._queues_read_at = None if store is None else 0.0
        """None if the queues come from a file, and not from the store."""

    def dispatch(self, call: "Call") -> str:
        """Store one job, and return its id."""
        job = call.record(self)
        if hold := holder_for(self, call.route):
            return self._hold(hold, [job])[0]
        return self._push([job])[0]

    def dispatch_many(self, calls: Iterable["Call"]) -> list[str]:
        """All or none up to 1,000 jobs or 4 MiB. Past that, an error's `stored_ids` says what went in."""
        ids: list[str] = []
        try:
            for _, alike in itertools.groupby(calls, lambda call: call.route.transaction):
                first = next(alike)
                hold = holder_for(self, first.route)
                for chunk in chunks(call.record(self) for call in itertools.chain([first], alike)):
                    ids += self._hold(hold, chunk) if hold else self._push(chunk)
        except BaseException as error:
            error.stored_ids = tuple(ids)  # type: ignore[attr-defined]
            raise
        return ids

    def start(self, route: "Route", steps: list[Step], members: Iterable[NewJob] = ()) -> str:
        """Dispatch a workflow. `members` are for a batch that is its first step. Returns the first id."""
        if not (hold := holder_for(self, route)):
            return start_workflow(self.store, steps, chunks(members), self._limits)
        if steps[0].batch:
            steps[0].batch.members = list(members)
            self.check_queues(steps[0].batch.members)
        hold([Parcel(self, steps)])
        return steps[0].id

    def store_committed(self, dispatches: list[list[Step]]) -> None:
        """Whatever the limits. If this raises, what is left in the list has not been stored."""
        while dispatches:
            singles = itertools.takewhile(lambda steps: len(steps) == 1 and steps[0].job, dispatches)
            if chunk := next(chunks(cast(NewJob, steps[0].job) for steps in singles), []):
                self.store.push(chunk, {})
            else:
                first, *rest = dispatches[0]
                members = first.batch.members if first.batch else []
                start_workflow(self.store, [first, *rest], chunks(members), lambda _: {})
            del dispatches[: len(chunk) or 1]

    def parcel(self, call: "Call") -> Parcel:
        self.check_queues([job := call.record(self)])
        return Parcel(self, [Step(job)])

    def check_queues(self, jobs: Iterable[NewJob]) -> None:
        self._limits(jobs)

    def close(self) -> None:
        self.store.close()

    def _hold(self, hold: Holder, jobs: list[NewJob]) -> list[str]:
        self.check_queues(jobs)
        hold([Parcel(self, [Step(job)]) for job in jobs])
        return [job.id for job in jobs]

    def _push(self, jobs: Sequence[NewJob]) -> list[str]:
        twins = self.store.push(jobs, self._limits(jobs))
        return [twins.get(job.unique_key, job.id) if job.unique_key else job.id for job in jobs]

    def _limits(self, jobs: Iterable[NewJob]) -> dict[str, QueueLimits]:
        wanted = {job.queue for job in jobs}
        read_at = self._queues_read_at
        if read_at is not None and (
            time.monotonic() > read_at + _REREAD_QUEUES_AFTER or wanted - self._queues.keys()
        ):
            published = self.store.cell(QUEUES_CELL) or "{}"
            self._queues = msgspec.json.decode(published, type=dict[str, QueueLimits])
            self._queues_read_at = time.monotonic()
        for queue in wanted:
            if queue not in self._queues:
                raise UnknownQueue(
                    f"there is no queue {queue!r}{suggest(str(queue), self._queues)}. "
                    "Name it under `queues` or in a supervisor"
                )
        return self._queues


def chunks(jobs: Iterable[NewJob]) -> Iterator[list[NewJob]]:
    chunk: list[NewJob] = []
    size = 0
    for job in jobs:
        length = len(job.body.encode())
        if len(chunk) == CHUNK_JOBS or size + length > CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
        chunk.append(job)
        size += length
    if chunk:
        yield chunk


def _read_settings(
    path: str | os.PathLike[str] | None, env: str | None, store: str | None, name: str | None
) -> ClientSettings:
    from jobd import config  # most of the time that `import jobd` would take

    if store is None and name is None:
        return config.load_client_settings(config.locate(None if path is None else os.fspath(path)), env)
    if store is None or path is not None:
        raise ConfigError("give either a configuration file, or `store` with an optional `name`")
    return ClientSettings(config.parse_store_address(store, name or "jobd"), {})


_default: Client | None = None


def configure(
    path: str | os.PathLike[str] | ClientSettings | None = None,
    *,
    env: str | None = None,
    store: str | None = None,
    name: str | None = None,
) -> Client:
    """Set the client that jobs use unless `options(client=…)` gives another."""
    swap_default(client := Client(path, env=env, store=store, name=name))
    return client


def swap_default(client: Client | None) -> Client | None:
    """Returns the one that it replaces."""
    global _default
    previous, _default = _default, client
    return previous


def default_client() -> Client:
    return _default or configure()
