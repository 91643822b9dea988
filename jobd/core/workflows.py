"""Chains and batches as records, and the rule for when a batch's callbacks are due.

A job's id tells its part in a workflow, so the daemon learns that without decoding a body:

    24 digits                   none
    24 digits and 1             a step of a chain, which carries the later steps in its payload
    a batch's id and 2 digits   that batch's callback, which may start a chain too
    a batch's id and 8 digits   a member of that batch
"""

from typing import Literal

from msgspec import Struct, json, structs

from jobd.core.ids import ID_LENGTH
from jobd.core.records import NewJob, with_member

Callback = Literal["then", "catch", "always"]

_MEMBER_LENGTH = ID_LENGTH + 8
_CALLBACK_SUFFIXES: dict[Callback, str] = {"then": "01", "catch": "02", "always": "03"}


class Step(Struct, omit_defaults=True):
    """One or the other."""

    job: NewJob | None = None
    batch: "BatchPlan | None" = None

    @property
    def id(self) -> str:
        return self.job.id if self.job else self.batch.id if self.batch else ""

    @property
    def jobs(self) -> list[NewJob]:
        return [self.job] if self.job else self.batch.members if self.batch else []


class BatchPlan(Struct, omit_defaults=True):
    id: str
    name: str | None = None
    allow_failures: bool = False
    key: str | None = None
    callbacks: dict[Callback, list[Step]] = {}
    members: list[NewJob] = []


class Sequels(Struct):
    """What a batch has yet to start."""

    callbacks: dict[Callback, list[Step]]
    chain: list[Step]


class BatchState(Struct):
    id: str
    name: str | None
    allow_failures: bool
    key: str | None
    total: int | None = None
    """None while members are still being stored."""
    succeeded: int = 0
    failed: int = 0
    """Failed records that are still there. A retry takes one off."""
    cancelled: int = 0
    is_cancelled: bool = False
    called: list[Callback] = []
    ended_at: int | None = None

    @property
    def ended(self) -> int:
        return self.succeeded + self.failed + self.cancelled

    @property
    def is_over(self) -> bool:
        return self.total is not None and self.ended >= self.total

    @property
    def pending(self) -> int | None:
        return None if self.total is None else max(0, self.total - self.ended)

    def due(self) -> list[Callback]:
        went_well = not self.is_cancelled and (self.allow_failures or self.succeeded == self.total)
        reached: dict[Callback, bool] = {
            "catch": self.failed > 0,
            "then": self.is_over and went_well,
            "always": self.is_over,
        }
        return [name for name, is_due in reached.items() if is_due and name not in self.called]


class _Chained(Struct):
    chain: list[Step] = []


def step_id(job_id: str) -> str:
    return job_id + "0"


def callback_id(batch_id: str, callback: Callback) -> str:
    return batch_id + _CALLBACK_SUFFIXES[callback]


def member_id(batch_id: str, number: int) -> str:
    return f"{batch_id}{number:08x}"


def is_member(job_id: str) -> bool:
    return len(job_id) == _MEMBER_LENGTH


def batch_of(job_id: str) -> str | None:
    return job_id[:ID_LENGTH] if len(job_id) > ID_LENGTH + 1 else None


def with_field(job: NewJob, name: str, value: object) -> NewJob:
    return structs.replace(job, body=with_member(job.body, name, value))


def chain_in(body: bytes) -> list[Step]:
    return json.decode(body, type=_Chained).chain
