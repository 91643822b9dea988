"""From a supervisor's keys to its settings, and the checks that take more than one key."""

from jobd.config.parsers import Section
from jobd.core.settings import SupervisorSettings
from jobd.core.units import show_seconds

_DEFAULTS = SupervisorSettings("")
_LEASE_MARGIN = 20
_SHORTEST_DEFAULT_LEASE = 30


def queue_names(supervisor: Section) -> tuple[str, ...]:
    if not supervisor.is_sound("queue"):
        return ()
    return tuple(dict.fromkeys(supervisor.get("queue", _DEFAULTS.queues)))


def is_on(supervisor: Section) -> bool:
    return any(supervisor.get(key) != 0 for key in _totals(supervisor) or ["processes"])


def _totals(supervisor: Section) -> list[str]:
    return [key for key in ("processes", "max_processes") if key in supervisor.places]


def supervisor_settings(name: str, supervisor: Section) -> SupervisorSettings:
    fields = {key: value for key, value in supervisor.values.items() if hasattr(_DEFAULTS, key)}
    if supervisor.is_sound("queue", "balance", "processes", "min_processes", "max_processes"):
        fields["min_processes"], fields["max_processes"] = _process_range(supervisor)
    return SupervisorSettings(name, queue_names(supervisor), **fields)


def _process_range(supervisor: Section) -> tuple[int, int]:
    balance = supervisor.get("balance", _DEFAULTS.balance)
    pools = 1 if balance == "off" else len(queue_names(supervisor))
    key = "processes" if "processes" in supervisor.values else "max_processes"
    total = supervisor.get(key, pools)
    fixed = balance == "off" and key == "processes"
    least = 1 if balance == "simple" else supervisor.get("min_processes", total if fixed else 1)
    if supervisor.get("max_processes", total) != total:
        supervisor.at("max_processes").fault(
            f"expected either processes or max_processes, found {total} and {supervisor.get('max_processes')}"
        )
    elif least * pools > total:
        each = "one" if least == 1 else f"min_processes {least}"
        reason = each if pools == 1 else f"{each} for each of {pools} queues under balance {balance}"
        found = total if key in supervisor.values else f"the default of {total}"
        supervisor.at(key).fault(f"expected at least {least * pools} ({reason}), found {found}")
    return least, total


def default_retry_after(longest_timeout: float) -> float:
    return max(longest_timeout + _LEASE_MARGIN, _SHORTEST_DEFAULT_LEASE)


def check_timeout(settings: SupervisorSettings, supervisor: Section, queue: str, source: Section) -> None:
    """`source` is the section whose `retry_after` applies to the queue."""
    retry_after = source.get("retry_after")
    if retry_after is None or settings.timeout < retry_after or not supervisor.is_sound("timeout"):
        return
    shorter = max(retry_after - _LEASE_MARGIN, retry_after / 2)
    supervisor.at("timeout").fault(
        f"expected supervisor {settings.name!r} to time out before the retry_after of queue {queue!r} "
        f"({show_seconds(retry_after)}, line {source.at('retry_after').line}), "
        f"found {show_seconds(settings.timeout)}, so a job could run twice at once; "
        f"set retry_after to {show_seconds(default_retry_after(settings.timeout))} "
        f"or timeout to {show_seconds(shorter)}"
    )
