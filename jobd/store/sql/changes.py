"""The statements that bring jobs in and record their outcomes."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import asdict

from jobd.core.records import NewJob, to_json
from jobd.core.settings import QueueLimits
from jobd.store.contract import Cell, Change, first_of_each_key
from jobd.store.sql.database import STATES, Step

SETTLE = (Step("settle_empty", {}), Step("settle_pointers", {}))


def steps_to_insert(jobs: Sequence[NewJob]) -> list[Step]:
    if len(jobs) == 1 and not (jobs[0].lane or jobs[0].unique_key):
        return [Step("insert_one", asdict(jobs[0]))]
    if not any(job.lane or job.unique_key for job in jobs):
        return [Step("insert", {"jobs": to_json(jobs)})]
    return [
        Step("insert_tied", {"jobs": to_json(first_of_each_key(jobs))}),
        Step("mark_pushed", {"ids": to_json([job.id for job in jobs if job.lane])}),
        *SETTLE,
    ]


def steps_to_check_sizes(
    jobs: Sequence[NewJob], queues: list[str], limits: Mapping[str, QueueLimits]
) -> Iterator[Step]:
    for queue in queues:
        if (own := limits.get(queue)) is None:
            continue
        if own.max_size is not None:
            yield Step("check_size", {"queue": queue, "max_size": own.max_size})
        if own.max_lane_size is not None and (lanes := {j.lane for j in jobs if j.lane and j.queue == queue}):
            yield Step(
                "check_lane_size", {"queue": queue, "lanes": to_json(lanes), "most": own.max_lane_size}
            )


def steps_of(change: Change) -> list[Step]:
    steps = list(steps_for_cells(change.cells))
    done = [] if change.untied else list(change.done)
    moves = {"moves": to_json(change.moves)}
    if touched := done + [move.id for move in change.moves]:
        steps.append(Step("mark_jobs", {"ids": to_json(touched)}))
    if ending := done + [move.id for move in change.moves if move.reason]:
        steps.append(
            Step(
                "unpark", {"ids": to_json(ending), "state": STATES["running"], "or_state": STATES["waiting"]}
            )
        )
    if change.done:
        steps.append(Step("delete_done", {"leases": to_json(change.done)}, len(change.done)))
    if change.moves:
        steps += [Step("move", moves, len(change.moves)), Step("hold_lanes", moves)]
    if touched:
        steps += SETTLE
    return steps + steps_to_insert(change.jobs) if change.jobs else steps


def steps_for_cells(cells: Sequence[Cell]) -> Iterator[Step]:
    if cells:
        given = {"cells": to_json(cells)}
        if any(cell.expected is not None for cell in cells):
            yield Step("check_cells", given)
        yield Step("put_cells", given)
        if names := [cell.name for cell in cells if cell.value is None]:
            yield Step("delete_cells", {"names": to_json(names)})
