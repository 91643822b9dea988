"""Following a SQLAlchemy session to its commit."""

import asyncio
from typing import Any

from sqlalchemy import event, util
from sqlalchemy.orm import Session, SessionTransaction

from jobd.client.connections import Connection
from jobd.client.holding import Held, committed


def follow(connection: Connection, held: Held) -> None:
    session = connection.given.sync_session if connection.is_async else connection.given
    innermost = _innermost(session)
    if innermost and not innermost.nested and innermost._state.name == "COMMITTED":
        return committed([held])  # from the application's own after_commit listener
    if "jobd" not in session.info:
        session.info["jobd"] = _Follower(session, connection.is_async)
    session.info["jobd"].waiting.setdefault(_innermost(session) or session.begin(), []).append(held)


def _innermost(session: Session) -> SessionTransaction | None:
    return session.get_nested_transaction() or session.get_transaction()


class _Follower:
    def __init__(self, session: Session, is_async: bool) -> None:
        self.waiting: dict[SessionTransaction, list[Held]] = {}
        self._is_async = is_async
        self._committed: SessionTransaction | None = None
        event.listen(session, "after_commit", self._on_commit)
        event.listen(session, "after_transaction_end", self._on_end)

    def _on_commit(self, session: Session) -> None:
        """Savepoints come here too. An error raised this early would leave the session unusable."""
        self._committed = _innermost(session)

    def _on_end(self, session: Session, transaction: Any) -> None:
        held = self.waiting.pop(transaction, None)
        if not held or transaction is not self._committed:
            return
        if outer := _innermost(session):
            self.waiting.setdefault(outer, []).extend(held)
        elif self._is_async:
            util.await_only(asyncio.to_thread(committed, held))
        else:
            committed(held)
