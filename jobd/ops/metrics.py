"""The fleet's figures. Each daemon writes its own cells, for each minute and hour and since it started."""

from typing import Annotated, Any

from msgspec import Meta, json

from jobd.core.metrics import Figures, Histogram, JobFigures, percentile
from jobd.ops import views
from jobd.ops.queues import checked_queue
from jobd.ops.requests import StoreRequest
from jobd.store.contract import Store

MINUTE, HOUR = 60_000, 3_600_000
METRICS = "metrics/"
TOTALS = "metrics-total/"
MINUTES_KEPT = 4 * HOUR
"""A longer view is drawn from the hours."""
LONGEST_WINDOW = 366 * 86400
OUTCOMES = ("succeeded", "retried", "failed")

_decode = json.Decoder(Figures).decode


def period_cell(length: int, moment: int, writer: str = "") -> str:
    return f"{METRICS}{length}/{moment // length * length:014d}/{writer}"


def periods(store: Store, length: int, since: int) -> dict[int, Figures]:
    """The whole fleet's, by when each period began."""
    merged: dict[int, Figures] = {}
    for name, text in store.cells(f"{METRICS}{length}/", start=period_cell(length, since)).items():
        began, figures = int(name.split("/")[2]), _decode(text)
        if merged.setdefault(began, figures) is not figures:
            merged[began].add(figures)
    return merged


def totals(store: Store) -> dict[str, Figures]:
    """By daemon, since each started."""
    return {name.removeprefix(TOTALS): _decode(text) for name, text in store.cells(TOTALS).items()}


class Metrics(StoreRequest):
    """Times are seconds. Each `series` has a value for each of `times`."""

    window: Annotated[float, Meta(gt=0, le=LONGEST_WINDOW)] = 3600
    queue: str | None = None

    def perform(self, store: Store) -> dict[str, Any]:
        now, window = store.now(), int(self.window * 1000)
        length = MINUTE if window <= MINUTES_KEPT - HOUR else HOUR
        starts = range((now - window) // length * length + length * (window >= length), now + 1, length)
        stored = periods(store, length, starts[0])
        each = [stored.get(began) or Figures() for began in starts]
        whole = Figures()
        for figures in each:
            whole.add(figures)
        seconds = max(now - max(starts[0], whole.since or min(stored, default=0)), 1000) / 1000
        queues = [queue for queue in sorted({*whole.jobs, *whole.ready}) if self.queue in (None, queue)]
        if self.queue is not None and not queues:
            checked_queue(self.queue, store)
        return {
            "step": length / 1000,
            "times": [views.timestamp(began) for began in starts],
            "queues": {queue: _queue_view(queue, whole, each, seconds) for queue in queues},
            "jobs": [
                {"job": job, "queue": queue}
                | _summary(figures, seconds)
                | {"series": {"succeeded": [_of_job(period, queue, job).succeeded for period in each]}}
                for queue in queues
                for job, figures in sorted(whole.jobs.get(queue, {}).items())
            ],
            "worker_exits": whole.worker_exits,
            "worker_memory": whole.worker_memory,
            "store_size": store.vitals().size,
            "series": {
                "store_size": [period.store_size or None for period in each],
                "worker_memory": [max(period.worker_memory.values(), default=None) for period in each],
                "worker_exits": [sum(period.worker_exits.values()) for period in each],
            },
        }


def _of_queue(figures: Figures, queue: str) -> JobFigures:
    by_name = list(figures.jobs.get(queue, {}).values())
    if len(by_name) == 1:
        return by_name[0]
    total = JobFigures()
    for each in by_name:
        total.add(each)
    return total


def _of_job(figures: Figures, queue: str, job: str) -> JobFigures:
    return figures.jobs.get(queue, {}).get(job) or JobFigures()


def _queue_view(queue: str, whole: Figures, periods: list[Figures], seconds: float) -> dict[str, Any]:
    each = [_of_queue(period, queue) for period in periods]
    series = {
        **{outcome: [getattr(figures, outcome) for figures in each] for outcome in OUTCOMES},
        "wait_p95": [percentile(figures.wait, 0.95) for figures in each],
        "run_p95": [percentile(figures.run, 0.95) for figures in each],
        "ready": [period.ready.get(queue) for period in periods],
        "oldest_age": [period.oldest_age.get(queue) for period in periods],
    }
    return _summary(_of_queue(whole, queue), seconds) | {"series": series}


def _summary(figures: JobFigures, seconds: float) -> dict[str, Any]:
    return {
        "succeeded": figures.succeeded,
        "retried": figures.retried,
        "failed": figures.failed,
        "per_minute": round(figures.succeeded / seconds * 60, 3),
        "errors": dict(sorted(figures.errors.items(), key=lambda item: -item[1])),
        "run": _percentiles(figures.run),
        "wait": _percentiles(figures.wait),
    }


def _percentiles(histogram: Histogram) -> dict[str, float | None]:
    return {f"p{share}": percentile(histogram, share / 100) for share in (50, 95, 99)}
