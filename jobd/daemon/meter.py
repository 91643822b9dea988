"""Counting what jobs do, cheaply enough for every one of them."""

import random
from collections import defaultdict, deque
from collections.abc import Sequence

from msgspec import structs

from jobd.core.catalog import Catalog, spec_of
from jobd.core.masking import masked, tags_in
from jobd.core.metrics import Figures, JobFigures, observe
from jobd.core.records import Attempt, Claimed, Finished, progress_of, to_json
from jobd.ops.completed import ARGUMENT_BYTES, MOST_COMPLETED, Completion

_QUICK = 0.0001
"""Timing a job quicker than this would cost a real part of it, so of a run of them a sample is timed."""
_STRIDE = 17
_WORTH_READING = 2**16


class Meter:
    def __init__(self) -> None:
        self._figures = Figures()
        self._completed: defaultdict[str, deque[tuple[Sequence[Finished], int, Catalog]]] = defaultdict(deque)
        self._held: defaultdict[str, int] = defaultdict(int)

    def succeeded(self, finished: list[Finished], now: int, catalog: Catalog) -> None:
        name, queue = finished[0][0].name, finished[0][0].queue
        usual = [
            None
            for job, seconds in finished
            if job.name == name
            and job.queue == queue
            and len(job.body) <= _WORTH_READING
            and seconds < _QUICK
        ]
        if len(usual) == len(finished):
            return self._count(finished, now, catalog, _STRIDE if len(usual) >= _STRIDE else 1)
        kinds = defaultdict(list)
        for job, seconds in finished:
            kinds[job.queue, job.name, seconds < _QUICK].append((_without_large_body(job), seconds))
        for (_, _, quick), alike in kinds.items():
            self._count(alike, now, catalog, _STRIDE if quick and len(alike) >= _STRIDE else 1)

    def _count(self, alike: list[Finished], now: int, catalog: Catalog, stride: int) -> None:
        first = alike[0][0]
        spec = spec_of(first.name, catalog)
        figures = self._figures.of(first.queue, spec.name)
        figures.succeeded += len(alike)
        _time(figures, alike[int(random.random() * stride) :: stride], now, stride)
        if not spec.silenced:
            self._remember(first.queue, alike, now, catalog)

    def went_wrong(self, job: Claimed, name: str, attempt: Attempt, for_good: bool, seconds: float) -> None:
        figures = self._figures.of(job.queue, name)
        figures.failed += for_good
        figures.retried += not for_good
        figures.count_error(
            attempt.error.partition(":")[0][:80] if attempt.reason == "exception" else attempt.reason
        )
        if attempt.reason not in ("lost", "invalid"):
            _time(figures, [(job, seconds)], attempt.ended_at, 1)

    def take_figures(self) -> Figures:
        figures, self._figures = self._figures, Figures()
        return figures

    def take_completed(self) -> dict[str, list[Completion]]:
        """By queue, newest first."""
        taken, self._completed = self._completed, defaultdict(deque)
        self._held.clear()
        return {
            queue: [
                _completion(*each)
                for each in [(*one, at, its) for alike, at, its in batches for one in alike][
                    : -MOST_COMPLETED - 1 : -1
                ]
            ]
            for queue, batches in taken.items()
        }

    def _remember(self, queue: str, alike: list[Finished], now: int, catalog: Catalog) -> None:
        batches = self._completed[queue]
        batches.append((alike, now, catalog))
        self._held[queue] += len(alike)
        while self._held[queue] - len(batches[0][0]) >= MOST_COMPLETED:
            self._held[queue] -= len(batches.popleft()[0])


def _time(figures: JobFigures, sample: Sequence[Finished], now: int, weight: int) -> None:
    observe(figures.run, [seconds for _, seconds in sample], weight)
    observe(figures.wait, [(now - job.due_at) / 1000 - seconds for job, seconds in sample], weight)


def _without_large_body(job: Claimed) -> Claimed:
    """A thousand of those would fill memory."""
    if len(job.body) <= _WORTH_READING:
        return job
    return structs.replace(
        job, body=to_json({"args": [f"({len(job.body):,} bytes)"], "tags": tags_in(job.body)}).encode()
    )


def _completion(job: Claimed, seconds: float, at: int, catalog: Catalog) -> Completion:
    args, kwargs = masked(job.body, spec_of(job.name, catalog).secrets)
    if len(job.body) > ARGUMENT_BYTES and len(text := to_json([args, kwargs]).encode()) > ARGUMENT_BYTES:
        args, kwargs = [text[:ARGUMENT_BYTES].decode(errors="ignore") + "…"], {}
    attempts = progress_of(job).attempts + 1
    return Completion(job.id, job.name, attempts, at, round(seconds, 6), args, kwargs, tags_in(job.body))
