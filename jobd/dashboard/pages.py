"""What each page reads from the store."""

from collections.abc import Callable
from functools import partial
from typing import Any

from jobd.core.metrics import add_counts
from jobd.dashboard.visit import Handler, View, Visit
from jobd.ops.alerts import Alerts
from jobd.ops.batches import Batches
from jobd.ops.completed import Completed
from jobd.ops.fleet import Fleet
from jobd.ops.jobs import Groups, List, Phase, Show
from jobd.ops.lanes import Lanes
from jobd.ops.metrics import OUTCOMES, Metrics
from jobd.ops.outbox import Outboxes
from jobd.ops.queues import COUNTS, Queues, checked_queue
from jobd.ops.requests import PAGE
from jobd.ops.schedule import Schedule

ROWS = 50
WINDOWS = {"1h": 3600, "3h": 3 * 3600, "24h": 86400, "7d": 7 * 86400}
_SEARCH_STEP = 200


def _view(visit: Visit, template: str, **values: Any) -> View:
    queues = visit.ask(Queues())
    totals = {count: sum(queue[count] for queue in queues.values()) for count in COUNTS}
    return View(
        template, {"queues": queues, "totals": totals, "now": visit.store.now(), "rows": ROWS} | values
    )


def _figures(visit: Visit, queue: str | None = None) -> dict[str, Any]:
    window = visit.query.get("window", "")
    window = window if window in WINDOWS else "1h"
    metrics = visit.ask(Metrics(WINDOWS[window], queue))
    by_queue = [each["series"] for each in metrics["queues"].values()]
    series = {
        count: [sum(each[count][at] for each in by_queue) for at in range(len(metrics["times"]))]
        for count in OUTCOMES
    }
    errors: dict[str, int] = {}
    for each in metrics["queues"].values():
        add_counts(errors, each["errors"])
    return {"metrics": metrics, "series": series, "errors": errors, "window": window, "windows": WINDOWS}


def _overview(visit: Visit) -> View:
    alerts, groups = visit.ask(Alerts()), visit.ask(Groups(limit=4))
    return _view(
        visit, "overview", alerts=alerts, groups=groups, daemons=visit.ask(Fleet()), **_figures(visit)
    )


def _queues(visit: Visit) -> View:
    return _view(visit, "queues", outboxes=visit.ask(Outboxes()), **_figures(visit))


def _queue(visit: Visit) -> View:
    queue = checked_queue(visit.text("queue") or "", visit.store)
    lanes = visit.ask(Lanes(queue, visit.text("lane"), ROWS))
    return _view(visit, "queue", queue=queue, lanes=lanes, **_figures(visit, queue))


def _workers(visit: Visit) -> View:
    return _view(visit, "workers", daemons=visit.ask(Fleet()), **_figures(visit))


def _scan(visit: Visit, phase: Phase) -> dict[str, Any]:
    """Until there is a page's worth, or the time is up."""
    search, cursor = visit.text("search"), visit.query.get("cursor") or None
    jobs: list[dict[str, Any]] = []
    while True:
        request = List(phase, visit.selection(), cursor, _SEARCH_STEP if search else ROWS, search)
        page = visit.page_from(cursor, partial(visit.ask, request))
        jobs += [job for job in page["jobs"] if phase != "failed" or visit.is_in_group(job["error"])]
        cursor = page["cursor"]
        if cursor is None or len(jobs) >= ROWS or not visit.has_time():
            return {"phase": phase, "jobs": jobs, "cursor": cursor}


def _live(phase: Phase, visit: Visit) -> View:
    return _view(visit, "jobs", **_scan(visit, phase))


def _completed(visit: Visit) -> View:
    asked = partial(Completed, visit.text("queue"), visit.text("job"), visit.text("search"))
    jobs, cursor = _paged(visit, lambda limit: visit.ask(asked(limit=limit)))
    return _view(visit, "jobs", phase="completed", jobs=jobs, cursor=cursor)


def _batches(visit: Visit) -> View:
    batches, cursor = _paged(visit, lambda limit: visit.ask(Batches(limit=limit)))
    return _view(visit, "batches", batches=batches, cursor=cursor)


def _paged(visit: Visit, newest: Callable[[int], list[Any]]) -> tuple[list[Any], str | None]:
    """For short lists, which are read from their start."""
    skipped = visit.number("cursor")
    rows = newest(min(skipped + ROWS + 1, PAGE))[skipped:]
    return rows[:ROWS], str(skipped + ROWS) if len(rows) > ROWS else None


def _failed(visit: Visit) -> View:
    if any(map(visit.text, ("search", "error", "job", "cursor", "each"))):
        return _view(visit, "jobs", **_scan(visit, "failed"))
    return _view(visit, "failed", groups=visit.ask(Groups(visit.selection(), ROWS)))


PAGES: dict[str, Handler] = {
    "/": _overview,
    "/queues": _queues,
    "/queue": _queue,
    "/workers": _workers,
    "/waiting": partial(_live, "waiting"),
    "/running": partial(_live, "running"),
    "/completed": _completed,
    "/failed": _failed,
    "/job/{id}": lambda visit: _view(visit, "job", job=visit.ask(Show(visit.text("id") or ""))),
    "/batches": _batches,
    "/schedules": lambda visit: _view(visit, "schedules", entries=visit.ask(Schedule())),
}
