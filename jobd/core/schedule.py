"""When a schedule's entries tick, and which tick is owed a job. Times are milliseconds since the epoch."""

from bisect import bisect_right
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim
from msgspec import Struct

from jobd.core.settings import ScheduleEntry, Timing

GRACE = 60_000
"""How late a running daemon still fires a tick that is not to be caught up with."""


class EntryState(Struct):
    """What the store keeps of an entry."""

    job: str
    timing: Timing
    catch_up: bool
    environment: str
    fingerprint: str | None
    """Of the entry as it is written; None once it has left the file."""
    since: int
    """From when it has been written so."""
    last_tick: int | None = None
    last_id: str | None = None


def next_tick(timing: Timing, after: int) -> int:
    if timing.cron is None:
        return (after // timing.every + 1) * timing.every
    start = datetime.fromtimestamp(after // 1000, ZoneInfo(timing.timezone))
    ticks = (int(tick.timestamp()) * 1000 for tick in CronSim(timing.cron, start))
    # From within a repeated hour, cronsim offers that hour's first pass too.
    if (found := next((tick for tick in ticks if tick > after), None)) is None:
        raise ValueError("no such date ever comes")
    return found


def latest_tick(timing: Timing, after: int, now: int) -> int | None:
    """Found by halving, so that years of downtime cost no more than minutes."""
    if next_tick(timing, after) > now:
        return None
    return after + bisect_right(range(after, now), now, key=lambda time: next_tick(timing, time))


def owed_tick(entry: ScheduleEntry, state: EntryState | None, looked_at: int | None, now: int) -> int | None:
    """`looked_at` is when this daemon last dealt with the entry as it is now written.

    So daemons that disagree about an entry during a deploy don't keep making it new for each other.
    """
    if looked_at is None:
        is_known = state is not None and state.fingerprint == entry.fingerprint
        looked_at = state.since if state and is_known and entry.catch_up else now
    after = max(looked_at, (state and state.last_tick) or 0, 0 if entry.catch_up else now - GRACE)
    return latest_tick(entry.timing, after, now)
