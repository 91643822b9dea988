"""Reading from the store what the conditions need."""

from jobd.core.records import FailureGroup, history_of
from jobd.core.settings import Settings
from jobd.core.units import to_ms
from jobd.daemon.alerts.conditions import Facts
from jobd.ops.alerts import Alert
from jobd.ops.fleet import members
from jobd.ops.outbox import outbox_reports
from jobd.ops.queues import Queues
from jobd.store.contract import Selection, Store

_MOST_GROUPS = 1000


def gather(store: Store, daemon: str, settings: Settings, window: float, firing: dict[str, Alert]) -> Facts:
    now = store.now()
    failures = store.failure_groups(Selection(since=now - to_ms(window)), _MOST_GROUPS)
    owners = {
        job: alert.owner if (alert := firing.get(f"failing/{job}")) else _owner(store, group)
        for job, group in {group.job: group for group in failures}.items()
    }
    limits = {name: queue.wait_alert for name, queue in settings.queues.items() if queue.wait_alert}
    queues = Queues().perform(store)
    return Facts(now, daemon, limits, firing, queues, failures, owners, members(store), outbox_reports(store))


def _owner(store: Store, group: FailureGroup) -> str | None:
    """From the failed record, since this daemon's workers may not have the job's code."""
    latest = next(store.walk("failed", Selection(group.queue, group.job, group.last_failed_at)), None)
    history = [attempt for job in store.get([latest.id]) for attempt in history_of(job)] if latest else []
    return history[-1].owner if history else None
