"""Making a job's effect happen once, though the job may run twice."""

from typing import Any

from jobd.client.connections import Connection
from jobd.core.errors import JobdError
from jobd.store.outbox import RECORD_KEY

_LONGEST_KEY = 500


def once(connection: Any, key: str) -> bool:
    """Record `key` in the connection's transaction, and say whether this is the first time.

    Make the effect in the same transaction. A rival with the same key waits until it has ended.
    """
    return _checked(connection, key).execute(RECORD_KEY, (key,)) == 1


async def aonce(connection: Any, key: str) -> bool:
    """`once`, for an async connection or session."""
    return await _checked(connection, key).aexecute(RECORD_KEY, (key,)) == 1


def _checked(given: Any, key: str) -> Connection:
    if not (isinstance(key, str) and 0 < len(key) <= _LONGEST_KEY and "\0" not in key):
        raise ValueError(f"a key is 1 to {_LONGEST_KEY} characters without NUL, not {key!r:.100}")
    connection = Connection(given)
    if connection.commits_each_statement():
        raise JobdError(
            "once() needs a transaction: a key that is committed alone would outlast a crash "
            "before the effect, which would then never happen"
        )
    return connection
