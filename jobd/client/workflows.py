"""Chains and batches, as applications build them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import structs

from jobd.client.calls import Call, Route, checked_call
from jobd.client.client import Client, default_client
from jobd.core.errors import PayloadTooLarge
from jobd.core.ids import new_id
from jobd.core.lanes import digest
from jobd.core.records import MAX_PAYLOAD, NewJob, to_json
from jobd.core.text import one_line
from jobd.core.workflows import BatchPlan, Callback, Step, callback_id, member_id, step_id


class _Target(NamedTuple):
    """What a whole workflow is dispatched through."""

    client: Client
    transaction: Any


class Chain:
    def __init__(self, steps: Sequence["Call | Batch"]) -> None:
        self.steps = steps

    def dispatch(self, *, after_commit: Any = None, outbox: Any = None) -> list[str]:
        """Returns each step's id. Only the first is stored now; each success stores the next."""
        if not self.steps:
            return []
        first = self.steps[0]
        route = first.route() if isinstance(first, Batch) else first.route
        route = route.following(after_commit, outbox)
        target = _Target(route.client or default_client(), route.transaction)
        if not isinstance(first, Batch):
            steps = self.plan(target)
            target.client.start(route, steps)
            return [step.id for step in steps]
        plan, rest = first.plan(target), Chain(self.steps[1:]).plan(target)
        batch_id = target.client.start(route, [Step(batch=plan), *rest], first.members(target, plan.id))
        return [batch_id, *(step.id for step in rest)] if batch_id == plan.id else [batch_id]

    def plan(self, target: _Target, first_id: str | None = None) -> list[Step]:
        steps = []
        for step in self.steps:
            if isinstance(step, Batch):
                if step.unique is not None:
                    raise ValueError("a unique batch can only be the first step of a workflow")
                plan = step.plan(target)
                plan.members = list(step.members(target, plan.id))
                steps.append(Step(batch=plan))
            else:
                steps.append(Step(_record(step, target, (not steps and first_id) or step_id(new_id()))))
            target.client.check_queues(steps[-1].jobs)
        if (size := len(to_json(steps).encode())) > MAX_PAYLOAD:
            raise PayloadTooLarge(
                f"a chain's steps travel together, and take {size:,} bytes; the limit is {MAX_PAYLOAD:,}. "
                "Make a large batch the first step, or have a job dispatch it"
            )
        return steps


class Batch:
    def __init__(
        self,
        jobs: Iterable[Call],
        callbacks: dict[Callback, Chain],
        allow_failures: bool,
        unique: str | None,
        name: str | None,
    ) -> None:
        self._jobs = jobs
        self._is_spent = False
        self._callbacks = callbacks
        self._allow_failures = allow_failures
        self._name = name
        self.unique = unique

    def dispatch(self, *, after_commit: Any = None, outbox: Any = None) -> str:
        """Returns the batch's id, or that of an unfinished batch with the same `unique` key."""
        return Chain([self]).dispatch(after_commit=after_commit, outbox=outbox)[0]

    def route(self) -> Route:
        """Its first member says which client and which transaction the whole batch goes through."""
        jobs = iter(self._jobs)
        first = next(jobs, None)
        if first is not None and jobs is self._jobs:
            self._jobs = itertools.chain([first], jobs)
        others = (
            step for chain in self._callbacks.values() for step in chain.steps if isinstance(step, Call)
        )
        first = first or next(others, None)
        return checked_call(first).route if first else Route("", "")

    def plan(self, target: _Target) -> BatchPlan:
        batch_id = new_id()
        callbacks = {
            name: chain.plan(target, callback_id(batch_id, name)) for name, chain in self._callbacks.items()
        }
        key = None if self.unique is None else digest(self.unique)
        return BatchPlan(
            batch_id, self._name and one_line(self._name)[:200], self._allow_failures, key, callbacks
        )

    def members(self, target: _Target, batch_id: str) -> Iterator[NewJob]:
        if self._is_spent:  # it would look empty, and `then` would run
            raise ValueError(
                "this batch's iterator has been used up. Build the batch again, or give it a list"
            )
        self._is_spent = isinstance(self._jobs, Iterator)
        return (_record(call, target, member_id(batch_id, number)) for number, call in enumerate(self._jobs))


Work = Call | Chain | Batch


def chain(*steps: Work) -> Chain:
    """Jobs and batches that run one after another, each once the last has succeeded."""
    parts = [
        step.steps if isinstance(step, Chain) else [step if isinstance(step, Batch) else checked_call(step)]
        for step in steps
    ]
    return Chain([step for part in parts for step in part])


def batch(
    jobs: Iterable[Call],
    *,
    then: Work | None = None,
    catch: Work | None = None,
    always: Work | None = None,
    allow_failures: bool = False,
    unique: str | None = None,
    name: str | None = None,
) -> Batch:
    """Jobs that run side by side, with callbacks.

    `then` runs when all have succeeded (with `allow_failures`, when all have ended), `catch` at the first
    failure, and `always` when all have ended. A failure never stops the other members.
    """
    if not isinstance(unique, str | None):
        raise TypeError(f"a batch's `unique` is a key, such as 'import-2027', not {unique!r}")
    given: dict[Callback, Work | None] = {"then": then, "catch": catch, "always": always}
    callbacks = {when: chain(work) for when, work in given.items() if work is not None}
    return Batch(jobs, callbacks, allow_failures, unique, name)


def _record(call: Call, target: _Target, job_id: str) -> NewJob:
    """Without its unique key: a workflow would wait for ever for a job that was dropped as a twin."""
    if checked_call(call).route.transaction not in (None, target.transaction):
        raise ValueError(
            f"{call.route.name} follows another transaction than its workflow does. "
            "Give `after_commit` or `outbox` to the workflow's `dispatch()`"
        )
    return structs.replace(call.record(target.client), id=job_id, unique_key=None)
