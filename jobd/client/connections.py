"""Statements in the application's own transaction, whichever library holds it."""

import inspect
from typing import Any

_LIBRARIES = {"sqlite3", "psycopg", "sqlalchemy", "django"}


def library_of(connection: object) -> str | None:
    packages = (kind.__module__.partition(".")[0] for kind in type(connection).__mro__)
    return next((package for package in packages if package in _LIBRARIES), None)


class Connection:
    """Wraps a connection of sqlite3, psycopg, SQLAlchemy or Django, or a SQLAlchemy session."""

    def __init__(self, given: Any) -> None:
        self.library = library_of(given)
        if self.library == "sqlalchemy" and hasattr(given, "registry"):  # a scoped session
            given = given()
        if not (self.library and hasattr(given, "commit")):
            raise TypeError(
                "expected a connection of sqlite3, psycopg, SQLAlchemy or Django, or a SQLAlchemy session, "
                f"found {type(given).__name__}"
            )
        self.given = given
        self.is_session = hasattr(given, "expire_all")
        self.is_async = self.library != "django" and inspect.iscoroutinefunction(given.commit)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Connection) and other.given is self.given

    def __hash__(self) -> int:
        return id(self.given)

    def execute(self, sql: str, *rows: tuple[str, ...]) -> int:
        """Run it for each row of values, and return how many rows that changed."""
        if self.is_async:
            raise TypeError("an async connection works with `await job.adispatch()` and `await jobd.aonce()`")
        if self.library == "sqlalchemy":
            return int(self.given.execute(*_for_sqlalchemy(sql, rows)).rowcount)
        if self.library == "sqlite3":
            return int(self.given.executemany(sql, rows).rowcount)
        with self.given.cursor() as cursor:
            cursor.executemany(sql.replace("?", "%s"), rows)
            return int(cursor.rowcount)

    async def aexecute(self, sql: str, *rows: tuple[str, ...]) -> int:
        if not self.is_async:
            return self.execute(sql, *rows)
        if self.library == "sqlalchemy":
            return int((await self.given.execute(*_for_sqlalchemy(sql, rows))).rowcount)
        async with self.given.cursor() as cursor:
            await cursor.executemany(sql.replace("?", "%s"), rows)
            return int(cursor.rowcount)

    def in_transaction(self) -> bool:
        if self.library == "django":
            return bool(self.given.in_atomic_block)
        if self.library == "psycopg":
            return bool(self.given.info.transaction_status)
        return bool(self.given.in_transaction if self.library == "sqlite3" else self.given.in_transaction())

    def commits_each_statement(self) -> bool:
        if self.library == "sqlalchemy" and not self.is_async:
            connection = self.given.connection() if self.is_session else self.given
            return bool(connection._is_autocommit_isolation())
        if self.library == "sqlalchemy" or self.in_transaction():
            return False
        if self.library == "django":
            return bool(self.given.get_autocommit())
        mode = getattr(self.given, "autocommit", None)  # in sqlite3, absent or -1 defers to isolation_level
        return mode if isinstance(mode, bool) else self.given.isolation_level is None


def _for_sqlalchemy(sql: str, rows: tuple[tuple[str, ...], ...]) -> tuple[Any, list[dict[str, str]]]:
    from sqlalchemy import text

    names = [f"p{number}" for number in range(sql.count("?"))]
    statement = text(sql.replace("?", ":{}").format(*names))
    return statement, [dict(zip(names, row, strict=True)) for row in rows]
