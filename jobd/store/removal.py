"""Retrying and removing jobs so that their batches hear of it, and closing or cancelling a batch."""

import contextlib
from collections.abc import Callable, Sequence
from itertools import cycle

from jobd.core.ids import ID_LENGTH
from jobd.core.records import State
from jobd.core.workflows import BatchState, is_member, member_id
from jobd.store.contract import ATTENTION, Cell, Change, Conflict, Store
from jobd.store.workflows import Edit, count_members, of_cancelled_batches

_PAGE = 250
_SET_OFF = "set-off/"
_A_DAY = 86_400_000


def revive(store: Store, ids: Sequence[str]) -> list[str]:
    """A daemon would delete a cancelled batch's member unstarted, so that one stays failed."""
    barred = of_cancelled_batches(store, ids)
    return _apply(store, [each for each in ids if each not in barred], "failed", {"failed": -1}, store.revive)


def remove(store: Store, ids: Sequence[str], state: State) -> list[str]:
    amounts = {"cancelled": 1, "failed": -(state == "failed")}
    return _apply(store, ids, state, amounts, lambda ids, along: store.remove(ids, state, along))


def _apply(
    store: Store,
    ids: Sequence[str],
    state: State,
    amounts: dict[str, int],
    verb: Callable[[Sequence[str], Change | None], list[str]],
) -> list[str]:
    members = list(dict.fromkeys(filter(is_member, ids)))
    others = [job_id for job_id in ids if not is_member(job_id)]
    done = verb(others, None) if others else []
    for at in range(0, len(members), _PAGE):
        part = members[at : at + _PAGE]
        # A busy daemon changes the batch every few milliseconds, so most retries come with no look between.
        for look in cycle((True, False, False)):
            if look and not (part := store.in_state(part, state)):
                break
            count_members(store, along := Change(), [(part, amounts)])
            if along.jobs:
                name = f"{_SET_OFF}{store.now():014d}/{along.jobs[0].id}"
                along.cells.append(Cell(name, " ".join({_origin(job.id) for job in along.jobs}), _A_DAY))
            with contextlib.suppress(Conflict):
                done += verb(part, along)
                break
    return done


def without_set_off(store: Store, ids: list[str], since: int) -> list[str]:
    """Leaves out the callbacks and steps that removing members has stored since then."""
    set_off = set(" ".join(store.cells(_SET_OFF, start=f"{_SET_OFF}{since:014d}").values()).split())
    return [job_id for job_id in ids if _origin(job_id) not in set_off]


def _origin(job_id: str) -> str:
    return job_id[:ID_LENGTH] if is_member(job_id) else job_id


def close_batch(store: Store, batch_id: str, cancel: bool = False) -> BatchState | None:
    """It takes no more members. With `cancel`, daemons start none of those that it has."""
    while state := (edit := Edit(store, batch_id)).state:
        state.is_cancelled |= cancel and "then" not in state.called
        edit.close(change := Change())
        edit.save(change)
        with contextlib.suppress(Conflict):
            store.exchange(change, durable=True)
            if cancel:
                store.ring([ATTENTION])
            return state
    return None


def cancel_batch(store: Store, batch_id: str) -> BatchState | None:
    """Waiting members are deleted, and running ones finish. `always` still runs, and `then` never does."""
    if (state := close_batch(store, batch_id, cancel=True)) and state.is_cancelled:
        remove_members(store, batch_id, state.total or 0, slice(None))
    return Edit(store, batch_id).state


def remove_members(store: Store, batch_id: str, total: int, part: slice) -> None:
    """The last first: a daemon claims from the front, and each member that it takes spoils a page."""
    remove(store, [member_id(batch_id, number) for number in range(total)[::-1][part]], "waiting")
