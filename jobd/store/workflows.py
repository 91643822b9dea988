"""Chains, batches and results, written once over cells.

Nothing here writes. Each function adds to a `Change`, which its caller applies together with whatever caused
it, and works out afresh on `Conflict`. So a callback is stored exactly once.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec import json

from jobd.core.ids import ID_LENGTH
from jobd.core.records import to_json
from jobd.core.workflows import BatchPlan, BatchState, Sequels, Step, is_member, with_field
from jobd.store.contract import Cell, Change, Store

CANCELLED = "order/batch/"
RESULTS = "result/"
_BATCHES = "batch/"
_KEPT_FOR = 86_400_000
_BACKWARDS = str.maketrans("0123456789abcdef", "fedcba9876543210")


def _state_cell(batch_id: str) -> str:
    return _BATCHES + batch_id.translate(_BACKWARDS)  # so that a listing starts with the newest


def _sequels_cell(batch_id: str) -> str:
    return f"batch-sequels/{batch_id}"


def key_cell(key: str) -> str:
    return f"batch-key/{key}"


def _stored_cell(batch_id: str) -> str:
    return f"batch-stored/{batch_id}"


def stored_count(batch_id: str, before: int, after: int) -> Cell:
    """Goes with each chunk of an open batch. One that is sent again, or after the closing, is a Conflict."""
    return Cell(_stored_cell(batch_id), str(after), expected=str(before))


def batches(store: Store, id_prefix: str, limit: int) -> list[BatchState]:
    return [
        json.decode(text, type=BatchState) for text in store.cells(_state_cell(id_prefix), limit).values()
    ]


def launch(change: Change, steps: Sequence[Step], now: int, is_open: bool = False) -> None:
    """Start the first step, which carries the rest."""
    if not steps:
        return
    job, plan, rest = steps[0].job, steps[0].batch, list(steps[1:])
    if job:
        change.jobs.append(with_field(job, "chain", rest) if rest else job)
    elif plan:
        _open_batch(change, plan, Sequels(plan.callbacks, rest), None if is_open else len(plan.members), now)


def _open_batch(change: Change, plan: BatchPlan, sequels: Sequels, total: int | None, now: int) -> None:
    change.jobs += plan.members
    if total is None:
        change.cells.append(Cell(_stored_cell(plan.id), str(len(plan.members))))
    if total != 0:
        change.cells.append(Cell(_sequels_cell(plan.id), to_json(sequels)))
        if plan.key:
            change.cells.append(Cell(key_cell(plan.key), plan.id, expected=""))
    state = BatchState(plan.id, plan.name, plan.allow_failures, plan.key if total != 0 else None, total)
    _advance(change, state, "", sequels, now)


class Edit:
    """A batch as it is now, to be changed and then saved into a `Change`."""

    def __init__(self, store: Store, batch_id: str) -> None:
        self._store = store
        self._before = store.cell(_state_cell(batch_id))
        self.state = json.decode(self._before, type=BatchState) if self._before else None

    def close(self, change: Change) -> None:
        """An open batch's total is now what has been stored."""
        if self.state and self.state.total is None:
            stored = self._store.cell(name := _stored_cell(self.state.id)) or "0"
            self.state.total = int(stored)
            change.cells.append(Cell(name, None, expected=stored))

    def save(self, change: Change) -> None:
        if self.state is None or self._before is None:
            return
        sequels, now = Sequels({}, []), 0
        if self.state.due():
            text, now = self._store.cell(_sequels_cell(self.state.id)), self._store.now()
            sequels = json.decode(text, type=Sequels) if text else sequels
        _advance(change, self.state, self._before, sequels, now)


def _advance(change: Change, state: BatchState, before: str, sequels: Sequels, now: int) -> None:
    for callback in state.due():
        state.called.append(callback)
        launch(change, sequels.callbacks.get(callback, ()), now)
        if callback == "then":
            launch(change, sequels.chain, now)
        if callback == "always":
            state.ended_at = now
            change.cells += [Cell(key_cell(state.key), None)] if state.key else []
    for_good = state.is_over and not state.failed  # else a retry may yet carry it on
    if for_good:
        change.cells.append(Cell(_sequels_cell(state.id), None))
    if state.is_cancelled:
        change.cells.append(Cell(CANCELLED + state.id, None if state.is_over else "1"))
    change.cells.append(Cell(_state_cell(state.id), to_json(state), _KEPT_FOR if for_good else None, before))


def of_cancelled_batches(store: Store, ids: Iterable[str], change: Change | None = None) -> set[str]:
    """Those of `ids` that are such members. `change` gets a Conflict once that is so of any other."""
    members = list(filter(is_member, ids))
    cancelled = set()
    for batch_id in {job_id[:ID_LENGTH] for job_id in members}:
        if (state := Edit(store, batch_id).state) and state.is_cancelled:
            cancelled.add(batch_id)
        elif change is not None:
            change.cells.append(Cell(CANCELLED + batch_id, None, expected=""))
    return {job_id for job_id in members if job_id[:ID_LENGTH] in cancelled}


def count_members(
    store: Store, change: Change, moved: Iterable[tuple[Iterable[str], Mapping[str, int]]]
) -> None:
    """For each group of jobs, what each member among them adds to its batch's counters."""
    tallies: dict[str, Counter[str]] = {}
    for ids, amounts in moved:
        for batch_id, count in Counter(job_id[:ID_LENGTH] for job_id in ids if is_member(job_id)).items():
            tallies.setdefault(batch_id, Counter()).update(
                {name: count * each for name, each in amounts.items()}
            )
    for batch_id, tally in tallies.items():
        edit = Edit(store, batch_id)
        for name, amount in tally.items() if edit.state else ():
            setattr(edit.state, name, getattr(edit.state, name) + amount)
        edit.save(change)
