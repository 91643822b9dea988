"""Looking at stored jobs, and retrying or forgetting failed ones.

Work on many jobs goes a page to a request: the caller passes each reply's `cursor` to the next.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from msgspec import Meta

from jobd.core.errors import JobdError
from jobd.core.records import Listed, State, Stored
from jobd.ops import views
from jobd.ops.requests import PAGE, Ids, StoreRequest
from jobd.store.contract import CLAIM_BYTES, Selection, Store


class Show(StoreRequest):
    id: str

    def perform(self, store: Store) -> dict[str, Any]:
        return views.detail(lookup(store, self.id))


class List(StoreRequest):
    state: State
    selection: Selection = Selection()
    cursor: str | None = None
    limit: Annotated[int, Meta(ge=1, le=PAGE)] = 100

    def perform(self, store: Store) -> dict[str, Any]:
        page = store.page(self.state, self.selection, self.cursor, self.limit)
        if len(page.jobs) > 1 and sum(job.size for job in page.jobs) > 4 * CLAIM_BYTES:
            return List(self.state, self.selection, self.cursor, self.limit // 4 + 1).perform(store)
        jobs = [views.summary(job) for job in whole(store, page.jobs) if job.state == self.state]
        return {"jobs": jobs, "cursor": page.cursor}


class _OnFailed(StoreRequest):
    """On the jobs named by `ids`, or else on the next page of the selection."""

    ids: Ids | None = None
    selection: Selection = Selection()
    cursor: str | None = None

    def apply(self, store: Store, ids: list[str]) -> list[str]:
        raise NotImplementedError

    def perform(self, store: Store) -> dict[str, Any]:
        if self.ids is None:
            page = store.page("failed", self.selection, self.cursor, PAGE)
            return {
                "ids": self.apply(store, [job.id for job in page.jobs]),
                "errors": [],
                "cursor": page.cursor,
            }
        wanted, errors = {}, []
        for prefix in self.ids:
            try:
                job = lookup(store, prefix)
                wanted[job.id] = job.state
            except JobdError as error:
                errors.append(str(error))
        done = self.apply(store, list(wanted))
        errors += [
            f"job {job_id} is {'no longer' if state == 'failed' else f'{state}, not'} failed"
            for job_id, state in wanted.items()
            if job_id not in done
        ]
        return {"ids": done, "errors": errors, "cursor": None}


class Retry(_OnFailed):
    def apply(self, store: Store, ids: list[str]) -> list[str]:
        return store.revive(ids)


class Forget(_OnFailed):
    def apply(self, store: Store, ids: list[str]) -> list[str]:
        return store.remove(ids, "failed")


def lookup(store: Store, prefix: str) -> Stored:
    ids = store.find(prefix.lower(), 2) if prefix.isalnum() else []
    if len(ids) > 1:
        raise JobdError(f"more than one job's id starts with {prefix!r}; give more of it")
    for job in store.get(ids):
        return job
    raise JobdError(f"there is no job {prefix!r:.100}: it may have succeeded, or been forgotten")


def whole(store: Store, jobs: Sequence[Listed]) -> Iterator[Stored]:
    """Listed jobs with their bodies, in the same order, without those that have gone since."""
    found = {job.id: job for job in store.get([job.id for job in jobs])}
    return (found[job.id] for job in jobs if job.id in found)
