"""What a page or an action is given, and what it gives back."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from starlette.exceptions import HTTPException

from jobd.core.grouping import error_pattern
from jobd.core.text import printable
from jobd.ops.requests import StoreRequest
from jobd.store.contract import Selection, Store

_WORK_SECONDS = 0.08


@dataclass
class Visit:
    store: Store
    query: dict[str, str]
    _began: float = field(default_factory=time.monotonic)

    def ask(self, request: StoreRequest) -> Any:
        return request.perform(self.store)

    def page_from(self, cursor: str | None, read: Callable[[], Any]) -> Any:
        """Each store chokes on a mangled cursor in its own way."""
        try:
            return read()
        except Exception:
            if cursor is None:
                raise
            self.store.now()  # raises if the store is to blame
            raise HTTPException(400, "The list can't go on from here. Start it again.") from None

    def has_time(self) -> bool:
        """Whether a walk through many jobs may take another step."""
        return time.monotonic() - self._began < _WORK_SECONDS

    def text(self, name: str) -> str | None:
        return printable(self.query.get(name, "")) or None

    def number(self, name: str) -> int:
        given = self.query.get(name, "0")
        if not (given.isdecimal() and len(given) < 15):
            raise HTTPException(400, f"Expected a number for {name}.")
        return int(given)

    def selection(self, before: int | None = None) -> Selection:
        text = self.text
        return Selection(text("queue"), text("job"), error=text("error"), lane=text("lane"), before=before)

    def is_in_group(self, error: str | None) -> bool:
        """A selection also takes patterns that merely start like the group's."""
        pattern = self.text("error")
        return pattern is None or error_pattern(error or "") == pattern


@dataclass
class View:
    template: str
    values: dict[str, Any]
    status: int = 200


@dataclass
class Redirect:
    to: str


Handler = Callable[[Visit], View | Redirect]


def link(path: str, /, **query: object) -> str:
    given = urlencode({key: value for key, value in query.items() if value})
    return f"{path}{'&' if '?' in path else '?'}{given}" if given else path
