"""The two kinds of request. Each subclass is one message on the control socket, tagged by its name."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from jobd.store.contract import Store

PAGE = 1000
BOOT_WITHIN = 120
"""Seconds that a reload may take."""
Limit = Annotated[int, Meta(ge=1, le=PAGE)]
Ids = Annotated[list[str], Meta(max_length=PAGE)]


class Request(Struct, tag=str.lower, tag_field="request", forbid_unknown_fields=True):
    pass


class StoreRequest(Request):
    """Needs only the store, so it runs the same with or without a daemon."""

    def perform(self, store: Store) -> Any:
        raise NotImplementedError


class Status(Request):
    pass


class Health(Request):
    pass


class Terminate(Request):
    """The connection stays open until the daemon has exited."""


class Reload(Request):
    """Answered once the new release has taken over, or been refused."""
