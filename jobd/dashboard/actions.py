"""What the buttons do."""

import re
from functools import partial

from starlette.exceptions import HTTPException

from jobd.dashboard.visit import Handler, Redirect, View, Visit, link
from jobd.ops.jobs import Action, Forget, Retry
from jobd.ops.queues import Pause

_STEP = 200


def _on_failed(kind: type[Action], done: str, visit: Visit) -> View | Redirect:
    if job_id := visit.text("id"):
        for error in visit.ask(kind([job_id]))["errors"]:
            raise HTTPException(409, error)
        return _back(visit, done=done, count=1)
    # Jobs that failed after the page was drawn are not among those that the operator chose.
    if not (before := visit.number("before")):
        raise HTTPException(400, "Expected a job, or the time that the list was shown.")
    selection, cursor = visit.selection(before), visit.query.get("cursor") or None
    count, skipped = visit.number("count"), visit.number("skipped")
    while True:
        page = visit.page_from(cursor, partial(visit.store.page, "failed", selection, cursor, _STEP))
        ids = [job.id for job in page.jobs if visit.is_in_group(job.error)]
        changed = len(kind().apply(visit.store, ids)) if ids else 0
        count, skipped, cursor = count + changed, skipped + len(ids) - changed, page.cursor
        if cursor is None:
            return _back(visit, done=done, count=count, skipped=skipped)
        if not visit.has_time():
            going_on = visit.query | {"cursor": cursor, "count": count, "skipped": skipped}
            return View("progress", {"done": done, "count": count, "going_on": going_on})


def _pause(paused: bool, visit: Visit) -> Redirect:
    if not (queue := visit.text("queue")):
        raise HTTPException(400, "Expected a queue.")
    visit.ask(Pause([queue], paused, visit.text("lane")))
    return _back(visit)


def _back(visit: Visit, **notice: object) -> Redirect:
    back = visit.query.get("back", "")
    return Redirect(link(back if re.fullmatch(r"/([a-z][!-~]*|\?[!-~]*)?", back) else "/", **notice))


ACTIONS: dict[str, Handler] = {
    "/retry": partial(_on_failed, Retry, "Retried"),
    "/forget": partial(_on_failed, Forget, "Forgot"),
    "/pause": partial(_pause, True),
    "/resume": partial(_pause, False),
}
