"""A job in each of its forms. Times here are milliseconds on the store's clock."""

from typing import Any, Literal

from msgspec import Struct, field, json

State = Literal["waiting", "running", "failed"]
Reason = Literal["exception", "timeout", "crash", "lost", "invalid", "expired"]

MAX_PAYLOAD = 2**20
PARKED = 5 * 10**13
"""Added to the due time of a unique job for as long as it waits for its twin to end."""


class Failure(Struct, frozen=True):
    """What a `failed` hook is told about the job that failed."""

    id: str
    job: str
    queue: str
    reason: Reason
    error: str
    traceback: str
    attempts: int
    args: list[Any] = field(default_factory=list)
    """As JSON values, with secrets masked."""
    kwargs: dict[str, Any] = field(default_factory=dict)


class Payload(Struct, omit_defaults=True, gc=False):
    """A job's body. It is stored as JSON, and stores never look inside."""

    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = {}
    secrets: tuple[int | str, ...] = ()
    """The positions and names of the arguments to mask."""
    failure: Failure | None = None
    tags: tuple[str, ...] = ()
    tick: int | None = None
    """For a scheduled job."""


class Result(Struct, omit_defaults=True):
    job: str
    value: str = "null"
    """As JSON."""
    error: str | None = None
    """Why the value could not be kept."""


class Progress(Struct, omit_defaults=True):
    """What retry policy remembers between attempts. An operator's retry wipes it."""

    attempts: int = 0
    crashes: int = 0
    first_start: int | None = None
    unknown_since: int | None = None
    suspect: bool = False
    """It was running beside others when their worker died, so it next runs alone."""


class Attempt(Struct, omit_defaults=True):
    """One entry of a job's history."""

    number: int
    ended_at: int
    reason: Reason
    error: str
    traceback: str = ""
    secrets: tuple[int | str, ...] = ()
    """Arguments to mask that only the worker could recognise, since a `ref` sent the job."""
    owner: str | None = None


class NewJob(Struct, array_like=True, gc=False, omit_defaults=True):
    id: str
    queue: str
    name: str
    body: str
    delay: int = 0
    at: int | None = None
    lane: str = ""
    rules: str | None = None
    """The lane's, as JSON. Those of the latest job to be dispatched hold."""
    unique_key: str | None = None
    until_started: bool = False


class Claimed(Struct, gc=False):
    """A job under this daemon's item lease."""

    id: str
    queue: str
    name: str
    body: bytes
    due_at: int
    lost: int
    """How often it was recovered from a daemon that died or went silent."""
    progress: str | None
    history: str | None
    tied: bool
    """Whether its end may let another job start: it has limits, or a unique key."""
    lease: str
    limited: bool = False
    """Claimed under limits, and so for an idle worker. Handing it back would waste a start of its rate."""


Finished = tuple[Claimed, float]
"""A job that succeeded, with its seconds."""


class Move(Struct, array_like=True, gc=False):
    """An outcome that keeps the job: it waits again, or becomes a failed record."""

    id: str
    lease: str
    delay: int | None = None
    """None keeps its old place."""
    progress: str | None = None
    """None, here and in `history`, leaves it as it is."""
    history: str | None = None
    reason: Reason | None = None
    """Set when the job has failed for good."""
    error: str | None = None
    pattern: str = ""
    """What its error has in common with others of its group."""
    hold_lane: bool = False
    """The delay is its whole lane's, and it keeps its place. In an ordered lane, every delay is."""


class Listed(Struct, gc=False):
    """A stored job without its bulky parts."""

    id: str
    queue: str
    name: str
    state: State
    due_at: int
    """For a failed job, when it failed."""
    size: int
    reason: Reason | None
    error: str | None
    lane: str


class Stored(Listed, gc=False):
    body: bytes
    lease: str | None
    progress: str | None
    history: str | None


class FailureGroup(Struct):
    queue: str
    job: str
    pattern: str
    count: int
    last_failed_at: int


class Counts(Struct):
    ready: int = 0
    delayed: int = 0
    running: int = 0
    failed: int = 0
    oldest_age: float | None = None
    """Seconds since the longest-waiting ready job fell due."""


decode_payload = json.Decoder(Payload).decode
_decode_progress = json.Decoder(Progress).decode
_decode_history = json.Decoder(list[Attempt]).decode


def progress_of(job: Claimed | Stored) -> Progress:
    return _decode_progress(job.progress) if job.progress else Progress()


def history_of(job: Claimed | Stored) -> list[Attempt]:
    return _decode_history(job.history) if job.history else []


def to_json(value: object) -> str:
    return json.encode(value).decode()


def with_member(body: str, name: str, value: object) -> str:
    """Adds to a payload without decoding it."""
    return f'{{"{name}":{to_json(value)}' + ("}" if body == "{}" else "," + body[1:])
