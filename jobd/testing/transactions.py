"""When a dispatch in a test counts: once the transactions around it, but for the test's own, end well."""

import threading
from collections.abc import Iterable
from functools import partial
from typing import Any

from jobd.client import holding
from jobd.client.calls import Route
from jobd.client.client import chunks
from jobd.client.connections import Connection
from jobd.client.holding import Follow, Held, Holder, Parcel
from jobd.client.starting import start_workflow
from jobd.core.records import NewJob
from jobd.core.settings import Settings
from jobd.core.workflows import Step
from jobd.testing.memory import MemoryClient, MemoryStore


class _Atomic:
    """Under a test's transaction no commit ever comes, but a rollback still removes `on_commit` callbacks."""

    def __init__(self, connection: Any, block: Any) -> None:
        self._connection = connection
        self._block = block
        self._committed = False
        connection.on_commit(self._commit)

    def _commit(self) -> None:
        self._committed = True

    def ended_well(self) -> bool:
        return self._committed or (
            self._block not in self._connection.atomic_blocks
            and any(callback == self._commit for _, callback, _ in self._connection.run_on_commit)
        )


class FakeClient(MemoryClient):
    def __init__(self, store: MemoryStore, settings: Settings | None) -> None:
        super().__init__(store, settings)
        self._in_atomic: dict[_Atomic, Held] = {}
        self._mutex = threading.RLock()

    def intercept(self, parcels: list[Parcel], session: Connection | None = None) -> None:
        """Takes what any client is given."""
        self.settle()
        holding.store_after(self._follows(session), [Parcel(self, parcel.steps) for parcel in parcels])

    def settle(self) -> None:
        with self._mutex:
            ended = [atomic for atomic in self._in_atomic if atomic.ended_well()]
            holding.committed([self._in_atomic.pop(atomic) for atomic in ended])

    def start(self, route: Route, steps: list[Step], members: Iterable[NewJob] = ()) -> str:
        if self._follows() or route.transaction:
            return super().start(route, steps, members)
        self.settle()
        return start_workflow(self.store, steps, chunks(members), self._limits)

    def _hold(self, hold: Holder, jobs: list[NewJob]) -> list[str]:
        """Outside any transaction, a dispatch meets the queue's limits and learns its twin's id."""
        if self._follows() or hold != self.intercept:
            return super()._hold(hold, jobs)
        self.settle()
        return self._push(jobs)

    def _follows(self, session: Connection | None = None) -> list[Follow]:
        follows: list[Follow] = []
        for connection in holding.framework.open_connections() if holding.framework else ():
            if atomics := [each for each in connection.atomic_blocks if not each._from_testcase]:
                follows.append(partial(self._follow_atomic, connection, atomics[0]))
        return follows + holding.own_follows(session)

    def _follow_atomic(self, connection: Any, outermost: Any, held: Held) -> None:
        with self._mutex:
            self._in_atomic[_Atomic(connection, outermost)] = held
