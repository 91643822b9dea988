"""The steps of an alert's life, each an edit for a board."""

from msgspec.structs import replace

from jobd.ops.alerts import Alert


def fire(found: Alert, receivers: list[str], now: int, old: Alert | None) -> Alert:
    untold = dict.fromkeys(receivers, 0)
    if old is None:
        return replace(found, since=now, told=untold)
    return replace(found, since=old.since, told=untold | old.told, busy_until=old.busy_until)


def renew(found: Alert, receivers: list[str], now: int, old: Alert | None) -> Alert | None:
    """A daemon with fresher facts may have cleared it since we looked."""
    return fire(found, receivers, now, old) if old and not old.cleared_at else old


def clear(now: int, old: Alert | None) -> Alert | None:
    return replace(old, cleared_at=old.cleared_at or now) if old and old.told else None


def is_due(alert: Alert, receiver: str, now: int, repeat_every: int) -> bool:
    if now < alert.busy_until.get(receiver, 0):
        return False
    if alert.cleared_at:
        return receiver in alert.told
    told = alert.told.get(receiver)
    return not told or now >= told + repeat_every


def take(receiver: str, now: int, repeat_every: int, until: int, old: Alert | None) -> Alert | None:
    """Keeps other daemons from delivering it too."""
    return postpone(receiver, until, old) if old and is_due(old, receiver, now, repeat_every) else old


def postpone(receiver: str, until: int, old: Alert | None) -> Alert | None:
    return old and replace(old, busy_until=old.busy_until | {receiver: until})


def delivered(sent: Alert, receiver: str, now: int, old: Alert | None) -> Alert | None:
    """It may have cleared, or fired again, since it was sent."""
    if old is None:
        return None
    told = old.told | {receiver: now}
    if sent.cleared_at:
        del told[receiver]
    return postpone(receiver, 0, replace(old, told=told)) if told or not old.cleared_at else None
