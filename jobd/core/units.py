"""Durations and sizes as people write them."""

import contextlib
import re
from datetime import timedelta

Duration = float | str | timedelta

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_BYTES = {"k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_QUANTITY = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]*)?|\.[0-9]+)\s*([A-Za-z]*)\s*")
_LONGEST = 100 * 365 * 86400


def to_seconds(value: Duration) -> float:
    """Read seconds, a timedelta, or text such as `250ms` or `15m`. Raises ValueError."""
    seconds = -1.0
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, str):
        if (match := _QUANTITY.fullmatch(value)) and (unit := _SECONDS.get(match[2] or "s")):
            seconds = round(float(match[1]) * unit, 6)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    if not 0 <= seconds <= _LONGEST:
        raise ValueError(
            f"expected seconds or a time such as 250ms, 90s, 15m, 2h or 7d (0 to 100 years), found {value!r}"
        )
    return seconds


def to_bytes(text: str) -> int:
    """Read a size such as `512MB` or `1GB`; a bare number is in MB. Raises ValueError."""
    match = _QUANTITY.fullmatch(text)
    unit = match and re.fullmatch(r"([kmgt])(?:i?b)?", match[2].lower() or "m")
    if not match or not unit:
        raise ValueError(f"expected megabytes or a size such as 512MB or 1GB, found {text!r}")
    return int(float(match[1]) * _BYTES[unit[1]])


def to_rate(text: str) -> tuple[int, int]:
    """Read `100/m` or `5/10s` as a count and a window in milliseconds. Raises ValueError."""
    match = (
        re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9.]*)\s*([a-z]+)\s*", text)
        if isinstance(text, str)
        else None
    )
    with contextlib.suppress(ValueError):
        if match and int(match[1]) and (window := to_ms(to_seconds((match[2] or "1") + match[3]))):
            return int(match[1]), window
    raise ValueError(f"expected a rate such as 10/s, 100/m, 5000/h or 5/10s, found {text!r}")


def show_seconds(seconds: float) -> str:
    """An exact duration that `to_seconds` reads back."""
    for unit in ("d", "h", "m"):
        if seconds >= 5 * 60 and seconds % _SECONDS[unit] == 0:
            return f"{seconds // _SECONDS[unit]:.0f}{unit}"
    return f"{round(seconds, 6):.12g}s"


def to_ms(seconds: float) -> int:
    """Whole milliseconds, rounded up so that nothing happens early."""
    return -int(-round(seconds * 1000, 3) // 1)
