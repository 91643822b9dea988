"""What is wrong, as a pure function of the facts. Times are milliseconds on the store's clock."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from jobd.core.records import FailureGroup
from jobd.core.units import show_seconds
from jobd.ops.alerts import Alert
from jobd.ops.fleet import CRASH_WINDOW, SILENT_AFTER, Member
from jobd.ops.outbox import OutboxReport

_CRASH_LOOP = 5
_EXCEPTION_TYPE = re.compile(r"[A-Za-z_][\w.]{0,79}(?=:|$)")


class Facts(Struct):
    now: int
    daemon: str
    """The one that is looking."""
    wait_alerts: dict[str, float] = {}
    firing: dict[str, Alert] = {}
    queues: dict[str, dict[str, Any]] = {}
    failures: list[FailureGroup] = []
    """Recent ones."""
    owners: dict[str, str | None] = {}
    members: list[Member] = []
    outboxes: list[OutboxReport] = []


class Finding(Struct):
    alert: Alert
    must_last: bool = False
    """It is normal for a moment, as in a restart, so it fires only once it has outlasted the grace."""


def findings(facts: Facts, grace: float) -> list[Finding]:
    return [*_queues(facts), *_failing(facts), *_crashing(facts), *_outboxes(facts, grace)]


def _queues(facts: Facts) -> Iterator[Finding]:
    for name, queue in facts.queues.items():
        ready, age = queue["ready"] - queue["ready_in_paused_lanes"], queue["oldest_age"] or 0
        if queue["paused"] or ready <= 0:
            continue
        if not queue["served"]:
            message = f"No daemon serves queue {name} ({ready:,} ready)"
            yield Finding(Alert("unserved", name, message), must_last=True)
        daemon, limit = facts.daemon, facts.wait_alerts.get(name)
        if (firing := facts.firing.get(f"wait/{name}")) and firing.limit_from != daemon:
            daemon, limit = firing.limit_from, firing.limit  # ours may be missing, or laxer
        if limit is not None and age > limit:
            message = (
                f"A job has waited {age:,.0f}s in queue {name}, "
                f"over its wait_alert of {show_seconds(limit)} ({ready:,} ready)"
            )
            yield Finding(Alert("wait", name, message, limit=limit, limit_from=daemon))


def _failing(facts: Facts) -> Iterator[Finding]:
    by_job = defaultdict(list)
    for group in facts.failures:
        by_job[group.job].append(group)
    for job, groups in by_job.items():
        # Only the types: an exception's text often quotes the job's arguments.
        types = sorted({found[0] for group in groups if (found := _EXCEPTION_TYPE.match(group.pattern))})
        details = ", ".join([f"{sum(group.count for group in groups):,} failed recently", *types[:3]])
        yield Finding(Alert("failing", job, f"Job {job} is failing ({details})", facts.owners.get(job)))


def _crashing(facts: Facts) -> Iterator[Finding]:
    for member in facts.members:
        if member.is_silent(facts.now):
            continue
        if member.unbootable:
            trouble = f"can't boot (supervisor {', '.join(member.unbootable)})"
        elif member.recent_crashes >= _CRASH_LOOP:
            trouble = f"keep crashing ({member.recent_crashes} times in {show_seconds(CRASH_WINDOW)})"
        else:
            continue
        yield Finding(Alert("crashing", member.id, f"Workers on {member.host} {trouble}"))


def _outboxes(facts: Facts, grace: float) -> Iterator[Finding]:
    for report in facts.outboxes:
        stalled = f"The outbox in {report.database} is stalled"
        if report.error:
            yield Finding(Alert("outbox", report.database, f"{stalled}: its relay fails"), must_last=True)
        elif facts.now - report.seen_at > SILENT_AFTER * 1000:
            yield Finding(Alert("outbox", report.database, f"{stalled}: no daemon relays it"), must_last=True)
        elif (age := report.age(report.seen_at) or 0) > grace:
            yield Finding(Alert("outbox", report.database, f"{stalled}: a row has waited {age:,.0f}s"))
