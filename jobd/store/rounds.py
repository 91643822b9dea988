"""Claiming, written once over the store's verbs.

Where a pool's queues have no limits and no lane is due, the exchange does it all. Otherwise each queue gets
a round: take the queue lease and peek, decide here, then take item leases and give the queue lease back.
"""

from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter

from msgspec import Struct, structs

from jobd.core.lanes import Rules, admit
from jobd.core.leases import QueueLease
from jobd.core.records import Claimed
from jobd.store.contract import Change, Claim, Conflict, Exchanged, Store

_BRIEF_HOLD = 100
"""Milliseconds. A queue lease younger than this is about to be free, and worth waiting for."""
_RETRY = 2
_MOST_AHEAD = 1000
"""Jobs in one round, beyond those for idle workers. A new lane's job can wait for two rounds."""
_LONGEST_WAITING = attrgetter("vested_at")


class Limits(Struct):
    queues: Mapping[str, Rules] = {}
    paused_lanes: Mapping[str, Collection[str]] = {}
    """Lane prefixes, by queue."""


class Fetched(Exchanged):
    needs_idle: list[bool]
    """For each claim: whether it met limits, and so wants no look-ahead."""


def fetch(store: Store, holder: str, change: Change, claims: Sequence[Claim], limits: Limits) -> Fetched:
    direct = [
        claim if limits.queues.keys().isdisjoint(claim.queues) else _just_looking(claim) for claim in claims
    ]
    exchanged = store.exchange(change, direct)
    fetched = Fetched(exchanged.now, exchanged.claimed, exchanged.next_due, [False] * len(claims))
    for place, claim in enumerate(claims):
        if not fetched.claimed[place]:
            _go_round(store, holder, claim, limits, fetched, place)
    return fetched


def _just_looking(claim: Claim) -> Claim:
    return structs.replace(claim, limit=0, idle=0)


def _go_round(store: Store, holder: str, claim: Claim, limits: Limits, fetched: Fetched, place: int) -> None:
    jobs: list[Claimed] = fetched.claimed[place]
    for queue, lease_ms in claim.queues.items():
        if len(jobs) >= claim.limit:
            return
        if fetched.next_due.get(queue, fetched.now + 1) > fetched.now:
            continue
        idle = max(0, claim.idle - len(jobs))
        own = Claim(claim.lease, {queue: lease_ms}, min(claim.limit - len(jobs), idle + _MOST_AHEAD), idle)
        lease = QueueLease.new(queue, holder, now=fetched.now)
        peek = store.peek(lease, own.limit)
        if peek.held_until is not None:
            young = peek.held_until - peek.now > QueueLease.DEFAULT_MS - _BRIEF_HOLD
            fetched.next_due[queue] = peek.now + (_RETRY if young else _BRIEF_HOLD)
            if young:
                return
            continue
        rules = limits.queues.get(queue)
        offers = sorted(peek.lanes, key=_LONGEST_WAITING)
        paused = limits.paused_lanes.get(queue, ())
        admission = admit(peek.queue, rules, offers, own.limit, own.idle, paused, peek.now)
        try:
            taken = store.take(lease, own, admission.queue, admission.lanes)
        except Conflict:  # we were too slow, and the queue lease ran out
            return
        for job in taken.claimed[0] if admission.needs_idle else ():
            job.tied = job.limited = True
        jobs += taken.claimed[0]
        fetched.needs_idle[place] |= admission.needs_idle
        del fetched.next_due[queue]
        if admission.queue.count:
            fetched.next_due |= taken.next_due
        elif admission.queue.not_before:  # else an outcome or the next poll lifts max_running
            fetched.next_due[queue] = admission.queue.not_before
        if fetched.next_due.get(queue, taken.now + 1) <= taken.now:
            return  # it has more to give, before any lower queue
