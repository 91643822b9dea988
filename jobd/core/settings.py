"""The configuration once it has been read and checked. Times are seconds, paths are absolute."""

from typing import Literal

from msgspec import Struct

from jobd.core.lanes import Rules

Balance = Literal["off", "simple", "auto"]
Strategy = Literal["time", "size"]

JOB_TIMEOUT_SHARE = 0.9


class StoreAddress(Struct, frozen=True):
    url: str
    """With its password, so never shown. The default store is spelt out: `sqlite:///<state_dir>/jobd.db`."""
    name: str = "jobd"

    def __repr__(self) -> str:
        return f"StoreAddress({self.url.partition(':')[0]}://…, {self.name!r})"


class QueueLimits(Struct, frozen=True):
    """What dispatch needs to know of a queue."""

    max_size: int | None = None
    max_lane_size: int | None = None


class ClientSettings(Struct, frozen=True):
    store: StoreAddress
    queues: dict[str, QueueLimits]
    """Every queue that exists, in any environment."""
    uses_outbox: bool = False


class QueueSettings(Struct, frozen=True):
    retry_after: float
    wait_alert: float | None = None
    max_running: int | None = None
    rate: tuple[int, int] | None = None
    """A count, and a window in milliseconds."""

    @property
    def rules(self) -> Rules | None:
        count, window = self.rate or (None, None)
        return Rules(self.max_running, False, window, count) if self.max_running or self.rate else None


class SupervisorSettings(Struct, frozen=True):
    name: str
    queues: tuple[str, ...] = ("default",)
    balance: Balance = "off"
    min_processes: int = 1
    """For each pool. A fixed `off` pool has its size here and in `max_processes`; `simple` ignores it."""
    max_processes: int = 1
    """For all pools together."""
    auto_scaling_strategy: Strategy = "time"
    balance_max_shift: int = 1
    balance_cooldown: float = 3.0
    concurrency: int = 1
    tries: int = 3
    """0 is unlimited."""
    backoff: tuple[float, ...] = (10, 30, 120)
    timeout: float = 60.0
    memory: int = 0
    """In bytes. Here and in the next two, 0 is no limit."""
    max_jobs: int = 0
    max_time: float = 0.0
    nice: int = 0

    @property
    def default_job_timeout(self) -> float:
        return self.timeout * JOB_TIMEOUT_SHARE


class ReleaseSettings(Struct, frozen=True):
    """Where the code is, with symlinks resolved, so that a deploy doesn't change it under the workers."""

    config_path: str
    directory: str
    """The workers' working directory."""
    path: tuple[str, ...]
    python: str
    """Its folder is resolved, not the file: a virtual environment's interpreter is itself a symlink."""
    imports: tuple[str, ...]


class Timing(Struct, frozen=True):
    cron: str | None = None
    every: int = 0
    """In milliseconds, where there is no `cron`."""
    timezone: str = "UTC"


class Written(Struct, frozen=True):
    """An argument as the file has it. What it means depends on the job's annotation."""

    json: str
    text: str | None = None
    """Unless it is null, a list or a mapping."""


class ScheduleEntry(Struct, frozen=True):
    job: str
    timing: Timing
    args: tuple[Written, ...]
    kwargs: dict[str, Written]
    catch_up: bool
    fingerprint: str
    """Of all the above."""
    job_source: str
    args_source: str
    """These two start a message about the key: its file, line and name."""


class Retention(Struct, frozen=True):
    completed: float = 3600.0
    metrics: float = 7 * 86400
    """Here and above, 0 keeps none."""
    failed: float | None = None
    """None keeps them until they are forgotten."""


class AlertSettings(Struct, frozen=True):
    webhook: str = ""
    command: tuple[str, ...] = ()
    heartbeat: str = ""
    """These three may hold secrets, so they are never shown."""
    heartbeat_every: float = 60.0
    check_every: float = 10.0
    repeat_every: float = 4 * 3600
    grace: float = 60.0
    failure_window: float = 15 * 60
    timeout: float = 10.0

    def __repr__(self) -> str:
        return "AlertSettings(…)"


class Settings(Struct, frozen=True):
    environment: str
    state_dir: str
    release: ReleaseSettings
    client: ClientSettings
    queues: dict[str, QueueSettings]
    """The same names as `client.queues`."""
    supervisors: dict[str, SupervisorSettings]
    """Those that run in this environment."""
    warnings: tuple[str, ...] = ()
    outbox: tuple[str, ...] = ()
    """The application's databases, as `sqlite:///abs` or `postgresql://`. With passwords, so never shown."""
    schedule: dict[str, ScheduleEntry] = {}
    """The entries of this environment."""
    retention: Retention = Retention()
    alerts: AlertSettings | None = None
