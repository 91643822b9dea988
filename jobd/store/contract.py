"""What every store does.

Each verb is one transaction, bounded in work and time, and safe to send twice. Any of them may raise
`StoreUnavailable`. Times are milliseconds on the store's clock. A store may be shared by threads, and
used again after `fork`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

from msgspec import Struct, structs

from jobd.core.errors import ConfigError, QueueFull
from jobd.core.lanes import Grant, Offer, lane_parts, lane_prefix
from jobd.core.leases import ItemLease, QueueLease
from jobd.core.records import Claimed, Counts, FailureGroup, Listed, Move, NewJob, State, Stored, to_json
from jobd.core.settings import QueueLimits

FORMAT = 1
DEADLINE = 4.5
"""Seconds that one call may take, which keeps dispatch within its promised five."""
CLAIM_BYTES = 4 * 2**20
ATTENTION = "!"
"""Rung in place of a queue's name when an operator has changed a cell that daemons obey."""
QUEUES_CELL = "queues"
"""The queues and their limits, for clients that have no configuration file."""
STARTING_ORDER = attrgetter("due_at", "id")

Clock = Callable[[], int]


class Conflict(Exception):
    """Something that a change relied on is no longer so. None of the change was applied."""


class Cell(Struct, array_like=True):
    """A write to a named piece of text."""

    name: str
    value: str | None
    """None deletes the cell."""
    ttl: int | None = None
    expected: str | None = None
    """Conflict unless the cell holds this now; the empty text stands for no cell. None checks nothing."""


class Change(Struct):
    """Applied whole or not at all. Conflict if a lease has been replaced, or a cell isn't as expected."""

    done: dict[str, str] = {}
    """Jobs to delete: the lease for each id."""
    moves: list[Move] = []
    jobs: list[NewJob] = []
    """Follow-ups, which no limit refuses."""
    cells: list[Cell] = []
    untied: bool = False
    """The caller's word that no job in `done` is `tied`, which saves the store from looking."""

    def leases(self) -> dict[str, str]:
        return self.done | {move.id: move.lease for move in self.moves}


class Claim(Struct):
    """A request for one pool's next jobs."""

    lease: ItemLease
    queues: dict[str, int]
    """In strict order, each with the duration of its item leases."""
    limit: int
    idle: int
    """So many are wanted whatever their size; the rest only within `CLAIM_BYTES`."""


class Exchanged(Struct):
    now: int
    claimed: list[list[Claimed]]
    """For each claim, in any order of queues but in starting order within one."""
    next_due: dict[str, int]
    """For each queue that was asked about: when a plain job or a lane's pointer next vests, if ever."""


class Peek(Struct):
    now: int
    held_until: int | None
    """Set if another holds the queue lease, and then the rest is empty."""
    queue: Offer
    lanes: list[Offer]
    """Those that have waited longest, and the plain jobs as one more if any is ready."""


class LaneState(Struct):
    offer: Offer
    """With `running` given whatever the rules."""
    waiting: int
    first_due: int | None
    not_before: int
    ready: int


class Selection(Struct, frozen=True):
    """Narrows a listing."""

    queue: str | None = None
    job: str | None = None
    since: int | None = None
    """For failed jobs: the earliest time of failure."""
    error: str | None = None
    """For failed jobs: how the pattern of the error starts."""
    lane: str | None = None
    """A lane's name, under any template."""
    before: int | None = None
    """For a page of failed jobs: only those that failed earlier."""

    @property
    def lane_prefix(self) -> str:
        return "" if self.lane is None else lane_prefix(self.lane)

    def filters(self) -> dict[str, Any]:
        """As a store's queries take them."""
        return structs.asdict(self) | {
            "since": self.since or 0,
            "error": self.error or "",
            "lane": self.lane_prefix,
        }

    def has(self, job: Listed) -> bool:
        """By name and lane: the filters that a store may leave until a page has been read."""
        return self.job in (None, job.name) and job.lane.startswith(self.lane_prefix)


class Page(Struct):
    jobs: list[Listed]
    cursor: str | None
    """Where to go on; None at the end. A page may be short, even empty, before the end."""


class Vitals(Struct):
    size: int
    """Bytes on disk or in memory."""
    risks: list[str]
    """What the server's settings can lose."""


class Store(ABC):
    label: str
    """Where the store is, without a password."""

    @abstractmethod
    def migrate(self) -> None:
        """Create or upgrade the store. Every other verb raises ConfigError where there is none."""

    @abstractmethod
    def vitals(self) -> Vitals:
        """Works before `migrate`. Raises ConfigError for a server that can't be trusted with jobs."""

    @abstractmethod
    def push(
        self, jobs: Sequence[NewJob], limits: Mapping[str, QueueLimits], cells: Sequence[Cell] = ()
    ) -> dict[str, str]:
        """Store all durably and ring the bell, or store none and raise QueueFull.

        A job whose unique key is held is left out. Returns the id of each key's holder. A job that is
        unique `until_started` lets go of its key when claimed; a twin is then parked until it has ended.
        """

    @abstractmethod
    def exchange(self, change: Change, claims: Sequence[Claim] = (), durable: bool = False) -> Exchanged:
        """Apply a change, then claim. Losing an exchange in a power cut only repeats jobs.

        A claim gets plain jobs only, and none if a lane's pointer has vested in any of its queues.
        """

    @abstractmethod
    def peek(self, lease: QueueLease, limit: int) -> Peek:
        """Take the queue lease, unless another holder has it, and list up to `limit` lanes."""

    @abstractmethod
    def take(self, lease: QueueLease, claim: Claim, queue: Grant, lanes: Sequence[Grant]) -> Exchanged:
        """Claim what was granted, move the pointers and give up the queue lease. Conflict if it has ended."""

    @abstractmethod
    def lanes(self, queue: str, prefix: str, limit: int) -> list[LaneState]:
        """Those with the most jobs waiting or running, among the lanes whose ids start so."""

    @abstractmethod
    def lift_holds(self, queue: str, prefix: str) -> bool:
        """End the holds on lanes whose ids start so, and say whether there was one."""

    @abstractmethod
    def held(self, leases: Mapping[str, str]) -> set[str]:
        """The ids whose outcome under the given lease would still be accepted."""

    @abstractmethod
    def recover(self, lease_prefix: str, lost: bool = True) -> int:
        """Return running jobs to their old places, by how their lease's id starts. Says how many."""

    @abstractmethod
    def sweep(self) -> None:
        """Recover jobs whose leases have ended, and drop some of what has expired."""

    @abstractmethod
    def counts(self) -> dict[str, Counts]:
        """For each queue that holds jobs."""

    @abstractmethod
    def page(self, state: State, selection: Selection, cursor: str | None, limit: int) -> Page:
        """Failed jobs come newest first, so a walk never meets a job that has failed again."""

    @abstractmethod
    def failure_groups(self, selection: Selection, limit: int) -> list[FailureGroup]:
        """The largest first."""

    @abstractmethod
    def find(self, id_prefix: str, limit: int) -> list[str]:
        """Ids that start so. It may read every id, so ask `in_state` about a whole one."""

    @abstractmethod
    def get(self, ids: Sequence[str]) -> list[Stored]:
        """Those that exist, in any order."""

    @abstractmethod
    def revive(self, ids: Sequence[str], along: Change | None = None) -> list[str]:
        """Make failed jobs ready, with fresh tries. Returns their ids; one with a live twin stays failed."""

    @abstractmethod
    def remove(self, ids: Sequence[str], state: State, along: Change | None = None) -> list[str]:
        """Delete those that are in this state, and return their ids.

        Here and in `revive`, the jobs and cells of `along` are stored too; it is then Conflict unless every
        id is in the state.
        """

    @abstractmethod
    def in_state(self, ids: Sequence[str], *states: State) -> list[str]: ...

    @abstractmethod
    def cells(self, prefix: str, limit: int | None = None, start: str = "") -> dict[str, str]:
        """The cells whose names start so, in order, from `start` on."""

    @abstractmethod
    def now(self) -> int: ...

    @abstractmethod
    def ring(self, queues: Sequence[str]) -> None:
        """Hint to daemons that these queues have work. Never fails."""

    @abstractmethod
    def listen(self, listener: str) -> Iterator[set[str]]:
        """Block, and yield the names that were rung; first, once listening, an empty set."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the connection. The next call opens another."""

    def prepare(self, queues: Mapping[str, QueueLimits]) -> None:
        self.migrate()
        self.write(Cell(QUEUES_CELL, to_json(queues)))

    def walk(self, state: State, selection: Selection) -> Iterator[Listed]:
        page = self.page(state, selection, None, 1000)
        yield from page.jobs
        while page.cursor:
            page = self.page(state, selection, page.cursor, 1000)
            yield from page.jobs

    def cell(self, name: str) -> str | None:
        return self.cells(name, 1).get(name)

    def write(self, *cells: Cell) -> None:
        self.exchange(Change(cells=list(cells)), durable=True)


def check_format(found: int | None, label: str, name: str) -> None:
    if found is None:
        raise ConfigError(
            f"there is no store named {name!r} at {label}. Start `jobd run` or run `jobd migrate` to create "
            "it, or point this process at the daemon's configuration"
        )
    if found > FORMAT:
        raise ConfigError(f"{label} has format {found}, and this jobd reads up to {FORMAT}. Upgrade jobd")


def refusal(what: str) -> Exception:
    """The error for a guard that stopped a transaction, from `queue`, `queue lane`, or nothing."""
    if not what:
        return Conflict()
    queue, _, lane = what.partition(" ")
    full = f"lane {lane_parts(lane)[0]!r} of queue {queue!r} is at its max_lane_size"
    full = full if lane else f"queue {queue!r} is at its max_size"
    return QueueFull(f"{full}. Dispatch again once workers have made room")


def first_of_each_key(jobs: Sequence[NewJob]) -> Sequence[NewJob]:
    if not any(job.unique_key for job in jobs):
        return jobs
    firsts: dict[str, NewJob] = {}
    for job in jobs:
        firsts.setdefault(job.unique_key or job.id, job)
    return list(firsts.values())
