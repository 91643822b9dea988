"""The daemons that share a store. Each keeps a cell up to date while it runs."""

from typing import Any

from msgspec import Struct, json, structs

from jobd.core.errors import JobdError
from jobd.core.records import to_json
from jobd.ops import views
from jobd.ops.requests import StoreRequest
from jobd.store.contract import ATTENTION, Cell, Store

HEARTBEAT = 3
SILENT_AFTER = 10
CRASH_WINDOW = 300
_DAEMONS = "daemon/"
_FORGOTTEN_AFTER_MS = 86_400_000


class Member(Struct):
    id: str
    host: str
    pid: int
    version: str
    state: str
    release: str
    queues: list[str]
    workers: list[dict[str, Any]]
    worker_exits: dict[str, int]
    seen_at: int = 0
    recent_crashes: int = 0
    """Of workers, in the last `CRASH_WINDOW` seconds."""
    unbootable: list[str] = []
    """Supervisors whose workers can't boot."""

    def is_silent(self, now: int) -> bool:
        return now - self.seen_at > SILENT_AFTER * 1000


def presence(daemon_id: str, member: Member | None) -> Cell:
    return Cell(_DAEMONS + daemon_id, None if member is None else to_json(member), _FORGOTTEN_AFTER_MS)


def members(store: Store) -> list[Member]:
    return [json.decode(value, type=Member) for value in store.cells(_DAEMONS).values()]


def served_queues(store: Store) -> set[str]:
    now = store.now()
    return {queue for member in members(store) if not member.is_silent(now) for queue in member.queues}


class Fleet(StoreRequest):
    def perform(self, store: Store) -> list[dict[str, Any]]:
        now = store.now()
        return [
            structs.asdict(member)
            | {"seen_at": views.timestamp(member.seen_at), "silent": member.is_silent(now)}
            | {"seen_ago": max(0, now - member.seen_at) / 1000}
            for member in sorted(members(store), key=lambda member: (member.host, member.id))
        ]


class Recover(StoreRequest):
    """Return a dead daemon's jobs now. If it is alive after all, they will run twice at once."""

    daemon: str
    """Its id, a unique prefix of that, or its host."""

    def perform(self, store: Store) -> dict[str, Any]:
        now = store.now()
        found = [
            each for each in members(store) if each.host == self.daemon or each.id.startswith(self.daemon)
        ]
        silent = [each for each in found if each.is_silent(now)]
        if not found or not self.daemon:
            raise JobdError(
                f"no daemon in {store.label} goes by {self.daemon!r}; `jobd status --all` lists them"
            )
        if not silent:
            raise JobdError(
                f"daemon {found[0].id} on {found[0].host} was heard from in the last {SILENT_AFTER} s, "
                "so its jobs may be running. Stop it with `jobd terminate`, or try again once it is silent"
            )
        if len(silent) > 1:
            raise JobdError(f"{self.daemon!r} could be {' or '.join(each.id for each in silent)}; give an id")
        count = store.recover(f"{silent[0].id}.")
        store.write(presence(silent[0].id, None))
        store.ring([ATTENTION])
        return {"id": silent[0].id, "host": silent[0].host, "recovered": count}


class Now(StoreRequest):
    """The store's clock, which is the one that all hosts go by."""

    def perform(self, store: Store) -> int:
        return store.now()


class Inspect(StoreRequest):
    """The store's size, and what its settings can lose."""

    def perform(self, store: Store) -> dict[str, Any]:
        return structs.asdict(store.vitals())
