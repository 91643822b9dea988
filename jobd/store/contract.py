"""What every store does.

Each verb is one transaction, bounded in work and time, and safe to send twice. Any of them may raise
`StoreUnavailable`. Times are milliseconds on the store's clock. A store may be shared by threads, and
used again after `fork`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct

from jobd.core.errors import ConfigError, QueueFull
from jobd.core.leases import ItemLease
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
    """When the first job still waiting falls due, for each queue that was claimed from and has one."""


class Selection(Struct, frozen=True):
    """Narrows a listing."""

    queue: str | None = None
    job: str | None = None
    since: int | None = None
    """For failed jobs: the earliest time of failure."""
    error: str | None = None
    """For failed jobs: how the pattern of the error starts."""


class Page(Struct):
    jobs: list[Listed]
    cursor: str | None
    """Where to go on; None at the end. A page may be short, even empty, before the end."""


class Store(ABC):
    label: str
    """Where the store is, without a password."""

    @abstractmethod
    def migrate(self) -> None:
        """Create or upgrade the store. Every other verb raises ConfigError where there is none."""

    @abstractmethod
    def push(self, jobs: Sequence[NewJob], limits: Mapping[str, QueueLimits]) -> None:
        """Store all durably and ring the bell, or store none and raise QueueFull."""

    @abstractmethod
    def exchange(self, change: Change, claims: Sequence[Claim] = (), durable: bool = False) -> Exchanged:
        """Apply a change, then claim. Losing an exchange in a power cut only repeats jobs."""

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
        """Ids that start so."""

    @abstractmethod
    def get(self, ids: Sequence[str]) -> list[Stored]:
        """Those that exist, in any order."""

    @abstractmethod
    def revive(self, ids: Sequence[str]) -> list[str]:
        """Make failed jobs ready, with fresh tries. Returns the ids that it did that for."""

    @abstractmethod
    def remove(self, ids: Sequence[str], state: State) -> list[str]:
        """Delete those that are in this state, and return their ids."""

    @abstractmethod
    def cells(self, prefix: str) -> dict[str, str]:
        """The cells whose names start so, in order."""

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
    """The error for a guard that stopped a transaction, from the name of the full queue or from nothing."""
    if not what:
        return Conflict()
    return QueueFull(f"queue {what!r} is at its max_size. Dispatch again once workers have made room")
