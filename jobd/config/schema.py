"""Every key of the file, with its parser. Defaults belong to the structs in `jobd.core.settings`."""

from jobd.config import paths, schedule
from jobd.config.alerts import alert_settings
from jobd.config.document import Value
from jobd.config.environments import environments
from jobd.config.parsers import (
    Table,
    choice,
    ignored,
    module,
    name,
    named,
    positive_seconds,
    seconds,
    section,
    several,
    size,
    whole,
)
from jobd.config.store_address import DEFAULT_STORE, check_name, check_outbox_url, check_url
from jobd.core.units import to_rate

_MAX_PROCESSES = 10_000


def _store(value: Value) -> str:
    url = value.text("sqlite or a store's URL")
    return DEFAULT_STORE if url.lower() == DEFAULT_STORE else check_url(url)


def _outbox(value: Value) -> str:
    return check_outbox_url(value.text("a database's URL"))


# A key goes to the field of the same name in QueueLimits, QueueSettings or SupervisorSettings.
QUEUE_LIMITS: Table = {"max_size": whole(1), "max_lane_size": whole(1)}
QUEUE: Table = {
    **QUEUE_LIMITS,
    "retry_after": positive_seconds,
    "wait_alert": positive_seconds,
    "max_running": whole(1),
    "rate": lambda value: to_rate(value.text("a rate")),
}

SUPERVISOR: Table = {
    "queue": several(name, "one or more queue names"),
    "balance": choice("off", "simple", "auto", false="off", no="off"),
    "processes": whole(0, _MAX_PROCESSES),
    "min_processes": whole(1, _MAX_PROCESSES),
    "max_processes": whole(0, _MAX_PROCESSES),
    "auto_scaling_strategy": choice("time", "size"),
    "balance_max_shift": whole(1),
    "balance_cooldown": seconds,
    "concurrency": whole(1, 10_000),
    "tries": whole(0),
    "backoff": several(seconds, "one or more times"),
    "timeout": positive_seconds,
    "memory": size,
    "max_jobs": whole(0),
    "max_time": seconds,
    "nice": whole(-20, 19),
    # Laravel Horizon's.
    "connection": ignored("every supervisor uses the one `store`"),
    "sleep": ignored("workers are woken when a job arrives"),
    "rest": ignored("workers don't rest between jobs"),
    "force": ignored("jobd has no maintenance mode"),
}

FILE: Table = {
    "name": lambda value: check_name(value.text("a name")),
    "imports": several(module, "one or more module names"),
    "path": several(paths.import_folder, "one or more folders", commas=False),
    "python": paths.interpreter,
    "state_dir": paths.path,
    "store": _store,
    "retry_after": positive_seconds,
    "queues": named(section(QUEUE)),
    "supervisors": named(section(SUPERVISOR)),
    "environments": environments(named(section(SUPERVISOR))),
    "schedule": named(schedule.entry),
    "retention": section({"completed": seconds, "metrics": seconds, "failed": positive_seconds}),
    "alerts": alert_settings,
    "outbox": several(_outbox, "one or more databases' URLs", commas=False),
}

# What dispatch reads: of a supervisor, only the queues that it brings into being.
CLIENT_FILE: Table = {
    "name": FILE["name"],
    "store": FILE["store"],
    "queues": named(section(QUEUE, *QUEUE_LIMITS)),
    "supervisors": named(section(SUPERVISOR, "queue")),
    "environments": environments(named(section(SUPERVISOR, "queue"))),
    "outbox": lambda _: None,  # only whether it is there
}
