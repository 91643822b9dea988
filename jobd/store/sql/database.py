"""What the SQL store asks of a dialect."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import Template
from typing import Any, Literal, NamedTuple

from jobd.core.records import PARKED
from jobd.store.contract import Vitals

Rows = list[tuple[Any, ...]]
Mode = Literal["read", "write", "durable"]

STATES = {"waiting": 0, "running": 1, "failed": 2}
TABLES = ("format", "jobs", "sizes", "lanes", "turns", "cells")


class Step(NamedTuple):
    statement: str
    parameters: dict[str, Any]
    touches: int | None = None
    """Conflict unless the statement changes exactly so many rows."""


class Database(ABC):
    label: str

    @abstractmethod
    def migrate(self) -> None: ...

    @abstractmethod
    def vitals(self) -> Vitals: ...

    @abstractmethod
    def run(self, mode: Mode, steps: Sequence[Step], ring: Sequence[str] = ()) -> list[Rows]:
        """One transaction. No step depends on the rows of another, so a server never waits on its client."""

    @abstractmethod
    def shrink(self) -> None:
        """Give unused space back. Called each second while work is slack."""

    @abstractmethod
    def ring(self, queues: Sequence[str]) -> None: ...

    @abstractmethod
    def listen(self, listener: str) -> Iterator[set[str]]: ...

    @abstractmethod
    def close(self) -> None: ...


def load_statements(dialect: str, words: dict[str, str]) -> dict[str, str]:
    """The named statements of the shared files and the dialect's own, with `$words` filled in."""
    text = "".join(
        Path(__file__).with_name(f"{name}.sql").read_text() for name in ("statements", "lanes", dialect)
    )
    _, *parts = re.split(
        r"^-- name: (\w+)\n", Template(text).substitute(words | STATES | {"parked": PARKED}), flags=re.M
    )
    return {
        name: re.sub(r"^ *--.*\n", "", sql, flags=re.M).strip().removesuffix(";")
        for name, sql in zip(parts[::2], parts[1::2], strict=True)
    }
