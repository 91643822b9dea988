"""Looking at stored jobs, and retrying, forgetting or cancelling them.

Work on many jobs goes a page to a request: the caller passes each reply's `cursor` to the next.
"""

import time
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal, get_args

from jobd.core.errors import JobdError
from jobd.core.ids import is_whole
from jobd.core.records import Listed, State, Stored
from jobd.core.workflows import is_member
from jobd.ops import views
from jobd.ops.completed import Completed
from jobd.ops.orders import CANCEL, give_orders
from jobd.ops.queues import checked_queue
from jobd.ops.requests import PAGE, Ids, Limit, StoreRequest
from jobd.store.contract import CLAIM_BYTES, Cell, Selection, Store
from jobd.store.removal import remove, revive, without_set_off

_ORDER_LASTS = 7 * 86_400_000
_TIME_TO_STOP = 3
_SEARCHED = ("id", "job", "lane", "tags", "args", "kwargs", "error", "owner")
_PAGE_BYTES = 4 * CLAIM_BYTES

Phase = Literal["waiting", "ready", "delayed", "running", "failed"]
"""A state, or one of the two kinds of waiting."""


class Show(StoreRequest):
    id: str

    def perform(self, store: Store) -> dict[str, Any]:
        found = [views.detail(job) for job in store.get(_find(store, self.id))]
        if self.id.isalnum() and not (found and is_whole(self.id)):
            found += [job | {"history": []} for job in Completed(id=self.id.lower(), limit=10).perform(store)]
        if len({job["id"] for job in found}) == 1:  # a job can succeed twice
            return found[0]
        raise _ambiguous(self.id) if found else _unknown(self.id)


class List(StoreRequest):
    state: Phase
    selection: Selection = Selection()
    cursor: str | None = None
    limit: Limit = 100
    search: str | None = None
    """Text in a job's id, name, lane, tags, arguments or error. It only thins each page out."""

    def perform(self, store: Store) -> dict[str, Any]:
        _check_queue(store, self.selection, self.cursor)
        jobs, cursor = _page_with_bodies(store, self.state, self.selection, self.cursor, self.limit)
        found = [
            view for view in map(views.summary, jobs) if views.matches(self.search, *map(view.get, _SEARCHED))
        ]
        return {"jobs": found, "cursor": cursor}


class Groups(StoreRequest):
    selection: Selection = Selection()
    limit: Limit = 100

    def perform(self, store: Store) -> list[dict[str, Any]]:
        _check_queue(store, self.selection)
        return [views.group(group) for group in store.failure_groups(self.selection, self.limit)]


class Action(StoreRequest):
    """On the jobs named by `ids`, or else on the next page of the selection."""

    STATE: ClassVar[State] = "failed"

    ids: Ids | None = None
    selection: Selection = Selection()
    cursor: str | None = None

    def apply(self, store: Store, ids: list[str]) -> list[str]:
        """Returns the ids that it worked for."""
        return remove(store, ids, self.STATE)

    def why_not(self, job_id: str, state: str) -> str:
        return f"job {job_id} is {state}, not {self.STATE}"

    def perform(self, store: Store) -> dict[str, Any]:
        if self.ids is None:
            _check_queue(store, self.selection, self.cursor)
            page = store.page(self.STATE, self.selection, self.cursor, PAGE)
            done = self.apply(store, [job.id for job in page.jobs])
            return {"ids": done, "skipped": len(page.jobs) - len(done), "errors": [], "cursor": page.cursor}
        wanted, errors = {}, []
        for prefix in self.ids:
            try:
                wanted[_resolve(store, prefix)] = True
            except JobdError as error:
                errors.append(str(error))
        done = self.apply(store, list(wanted))
        for job_id in wanted:
            if job_id not in done:
                errors.append(self.why_not(job_id, next((job.state for job in store.get([job_id])), "gone")))
        return {"ids": done, "errors": errors, "cursor": None}


class Retry(Action):
    def apply(self, store: Store, ids: list[str]) -> list[str]:
        return revive(store, ids)

    def why_not(self, job_id: str, state: str) -> str:
        if state == "failed":
            twin = "it is unique, and a twin is waiting or running"
            return f"job {job_id} stays failed: {'its batch was cancelled' if is_member(job_id) else twin}"
        return super().why_not(job_id, state)


class Forget(Action):
    pass


class Cancel(Action):
    """With a selection, this is `clear`."""

    STATE: ClassVar[State] = "waiting"

    force: bool = False
    began_at: int | None = None
    """When the `clear` began, by the store's clock. A callback that it sets off is to stay."""

    def apply(self, store: Store, ids: list[str]) -> list[str]:
        if self.began_at is not None:
            ids = without_set_off(store, ids, self.began_at)
        removed = super().apply(store, ids)
        if not self.force:
            return removed
        running = [job.id for job in store.get(ids) if job.state == "running"]
        give_orders(store, *(Cell(CANCEL + job_id, "1", _ORDER_LASTS) for job_id in running))
        left, deadline = running, time.monotonic() + _TIME_TO_STOP
        while left and time.monotonic() < deadline:
            time.sleep(0.02)
            for state in ("waiting", "failed"):  # its attempt may have ended before its daemon heard
                remove(store, left, state)
            left = [job.id for job in store.get(left)]
        stopped = [job_id for job_id in running if job_id not in left]
        store.write(*(Cell(CANCEL + job_id, None) for job_id in stopped))
        return removed + stopped

    def why_not(self, job_id: str, state: str) -> str:
        if state == "running" and self.force:
            return (
                f"job {job_id} is held by a daemon that has not answered; it is cancelled when one gets to it"
            )
        return super().why_not(job_id, state) + ("; --force stops it" if state == "running" else "")


def every_job(store: Store, state: State) -> Iterator[Stored]:
    """Holds only a page's worth of bytes at a time."""
    part: list[Listed] = []
    size = 0
    for job in store.walk(state, Selection()):
        if len(part) == PAGE or size > _PAGE_BYTES:
            yield from _with_bodies(store, part)
            part, size = [], 0
        part.append(job)
        size += job.size
    yield from _with_bodies(store, part)


def _resolve(store: Store, prefix: str) -> str:
    if found := _find(store, prefix):
        return found[0]
    raise _unknown(prefix)


def _find(store: Store, prefix: str) -> list[str]:
    if not prefix.isalnum():
        return []
    if is_whole(prefix):
        return store.in_state([prefix.lower()], *get_args(State))
    ids = store.find(prefix.lower(), 2)
    if len(ids) > 1:
        raise _ambiguous(prefix)
    return ids


def _ambiguous(prefix: str) -> JobdError:
    return JobdError(f"more than one job's id starts with {prefix!r}; give more of it")


def _unknown(prefix: str) -> JobdError:
    return JobdError(f"there is no job {prefix!r:.100}: it may have succeeded, or been removed")


def _check_queue(store: Store, selection: Selection, cursor: str | None = None) -> None:
    """Only as a walk starts: a queue that is no longer configured ends with its last job."""
    if selection.queue is not None and cursor is None:
        checked_queue(selection.queue, store)


def _page_with_bodies(
    store: Store, phase: Phase, selection: Selection, cursor: str | None, limit: int
) -> tuple[Iterator[Stored], str | None]:
    state: State = "waiting" if phase in ("ready", "delayed") else phase
    page = store.page(state, selection, cursor, limit)
    jobs = page.jobs
    if phase != state:
        now = store.now()
        jobs = [job for job in jobs if (job.due_at <= now) == (phase == "ready")]
    if len(jobs) > 1 and sum(job.size for job in jobs) > _PAGE_BYTES:
        return _page_with_bodies(store, phase, selection, cursor, limit // 4 + 1)
    return _with_bodies(store, jobs), page.cursor


def _with_bodies(store: Store, jobs: Sequence[Listed]) -> Iterator[Stored]:
    """In the same order, without those that have gone or changed state since they were listed."""
    found = {job.id: job for job in store.get([job.id for job in jobs])}
    return (found[job.id] for job in jobs if job.id in found and found[job.id].state == job.state)
