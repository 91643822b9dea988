"""Following Django's `atomic()` blocks to their commit."""

from collections.abc import Callable
from functools import partial
from typing import Any

from asgiref.sync import sync_to_async
from django.db import DEFAULT_DB_ALIAS, connections

from jobd.client.holding import Held, committed
from jobd.core.errors import JobdError


class Atomic:
    def open_connections(self) -> list[Any]:
        every = connections.all(initialized_only=True)
        if any(
            each.connection is not None and not each.autocommit and not each.in_atomic_block for each in every
        ):
            raise JobdError("autocommit is off, so a rollback would go unseen. Dispatch inside atomic()")
        return [each for each in every if each.in_atomic_block]

    def outbox_connection(self) -> Any:
        return next((each for each in self.open_connections() if each.alias == DEFAULT_DB_ALIAS), None)

    def follow(self, connection: Any, held: Held) -> None:
        hooks = (hook for _, hook, _ in reversed(connection.run_on_commit))
        flush = _Flush(next((hook for hook in hooks if isinstance(hook, _Flush)), None))
        connection.on_commit(partial(flush.survivors.append, held))
        # Tied to no savepoint, so that rolling one back doesn't take it from the earlier dispatches.
        connection.run_on_commit.append((set(), flush, False))

    async def on_its_thread(self, dispatch: Callable[[], str]) -> str:
        return await sync_to_async(dispatch)()


class _Flush:
    """A transaction's last one stores all its jobs: Django drops the hooks that follow one that raises."""

    def __init__(self, previous: "_Flush | None") -> None:
        self.survivors: list[Held] = previous.survivors if previous else []
        self.is_last = True
        if previous:
            previous.is_last = False

    def __call__(self) -> None:
        if self.is_last:
            held, self.survivors[:] = self.survivors[:], []
            committed(held)
