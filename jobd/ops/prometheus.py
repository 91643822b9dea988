"""The fleet's figures in Prometheus's text format."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from jobd.core.metrics import Figures, Histogram, middle
from jobd.ops.fleet import members
from jobd.ops.metrics import OUTCOMES, totals
from jobd.ops.outbox import Outboxes
from jobd.ops.queues import COUNTS, Queues
from jobd.ops.requests import StoreRequest
from jobd.store.contract import Store

if TYPE_CHECKING:
    from prometheus_client import Metric

_BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600)

Labels = dict[str, str]

_FAMILIES = {
    "queue_jobs": ("gauge", "Jobs in the store, by state."),
    "queue_oldest_age_seconds": ("gauge", "How long the oldest ready job has waited."),
    "queue_paused": ("gauge", "1 if the queue is paused."),
    "queue_served": ("gauge", "1 if a daemon serves the queue."),
    "attempts": ("counter", "Attempts that have ended, by outcome."),
    "errors": ("counter", "Attempts that went wrong, by the exception's type or else the reason."),
    "run_seconds": ("histogram", "How long attempts ran."),
    "wait_seconds": ("histogram", "From falling due to starting."),
    "daemon_up": ("gauge", "0 if the daemon has gone silent."),
    "workers": ("gauge", "Worker processes."),
    "worker_memory_peak_bytes": ("gauge", "The largest worker seen since the daemon started."),
    "worker_exits": ("counter", "Workers that have exited, by cause."),
    "store_size_bytes": ("gauge", "The store on disk, or in memory."),
    "outbox_backlog": ("gauge", "Jobs that wait in the outbox."),
    "outbox_set_aside": ("gauge", "Rows that the relay could not store."),
    "outbox_oldest_age_seconds": ("gauge", "How long the oldest row has waited."),
    "outbox_up": ("gauge", "0 if the relay reported an error."),
}


class Prometheus(StoreRequest):
    def perform(self, store: Store) -> str:
        return prometheus_text(store)


def prometheus_text(store: Store) -> str:
    from prometheus_client import generate_latest

    return generate_latest(_Collector(store)).decode()


class _Collector:
    def __init__(self, store: Store) -> None:
        from prometheus_client import Metric

        self._families = {
            name: Metric(f"jobd_{name}", about, kind) for name, (kind, about) in _FAMILIES.items()
        }
        self._add_queues(store)
        self._add_fleet(store)
        self._add_outboxes(store)
        self._add("store_size_bytes", {}, store.vitals().size)
        for daemon, figures in totals(store).items():
            self._add_totals({"daemon": daemon}, figures)

    def collect(self) -> Iterator["Metric"]:
        return (family for family in self._families.values() if family.samples)

    def _add(self, name: str, labels: Labels, value: float | None, suffix: str = "") -> None:
        if value is not None:
            self._families[name].add_sample(f"jobd_{name}{suffix}", labels, value)

    def _add_queues(self, store: Store) -> None:
        for name, queue in Queues().perform(store).items():
            labels = {"queue": name}
            for state in COUNTS:
                self._add("queue_jobs", labels | {"state": state}, queue[state])
            self._add("queue_oldest_age_seconds", labels, queue["oldest_age"] or 0)
            self._add("queue_paused", labels, queue["paused"])
            self._add("queue_served", labels, queue["served"])

    def _add_fleet(self, store: Store) -> None:
        now = store.now()
        for member in members(store):
            labels, up = {"daemon": member.id, "host": member.host}, not member.is_silent(now)
            self._add("daemon_up", labels, up)
            self._add("workers", labels, len(member.workers) if up else None)

    def _add_outboxes(self, store: Store) -> None:
        # Several relays may report on one database, and a series must come only once.
        reports = sorted(Outboxes().perform(store), key=lambda report: report["seen_at"])
        for database, report in {report["database"]: report for report in reports}.items():
            labels = {"database": database}
            self._add("outbox_backlog", labels, report["backlog"])
            self._add("outbox_set_aside", labels, report["set_aside"])
            self._add("outbox_oldest_age_seconds", labels, report["oldest_age"] or 0)
            self._add("outbox_up", labels, not report["error"])

    def _add_totals(self, daemon: Labels, total: Figures) -> None:
        for queue, by_name in total.jobs.items():
            for name, figures in by_name.items():
                labels = daemon | {"queue": queue, "name": name}  # Prometheus keeps `job` for itself
                for outcome in OUTCOMES:
                    self._add("attempts", labels | {"outcome": outcome}, getattr(figures, outcome), "_total")
                for kind, count in figures.errors.items():
                    self._add("errors", labels | {"type": kind}, count, "_total")
                self._add_histogram("run_seconds", labels, figures.run)
                self._add_histogram("wait_seconds", labels, figures.wait)
        for supervisor, size in total.worker_memory.items():
            self._add("worker_memory_peak_bytes", daemon | {"supervisor": supervisor}, size)
        for cause, count in total.worker_exits.items():
            self._add("worker_exits", daemon | {"cause": cause}, count, "_total")

    def _add_histogram(self, name: str, labels: Labels, histogram: Histogram) -> None:
        counts = [(middle(bucket), count) for bucket, count in histogram.items()]
        for bound in _BOUNDS:
            within = sum(count for seconds, count in counts if seconds <= bound)
            self._add(name, labels | {"le": str(float(bound))}, within, "_bucket")
        self._add(name, labels | {"le": "+Inf"}, sum(histogram.values()), "_bucket")
        self._add(name, labels, sum(histogram.values()), "_count")
        self._add(name, labels, sum(seconds * count for seconds, count in counts), "_sum")
