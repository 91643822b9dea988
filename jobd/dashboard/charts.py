"""The geometry of charts, in a box of 100 by 100 that the page stretches."""

import math
from collections.abc import Sequence

Values = Sequence[float | None]

_ROUND_SECONDS = (60, 120, 240, 600, 1200, 1800, 3600, 7200, 14400, 43200, 86400)


def ceiling(all_series: Sequence[Values], unit: str = "count") -> float:
    """A round top for the axis, whose half is round too."""
    most = max((value or 0 for values in all_series for value in values), default=0)
    if unit == "duration" and 40 < most <= _ROUND_SECONDS[-1]:
        return next(top for top in _ROUND_SECONDS if top >= most)
    most = max(most, 0.002 if unit == "duration" else 2)
    scale = 1024 ** int(math.log(most, 1024)) if unit == "size" else 1
    power = scale * 10 ** math.floor(math.log10(most / scale))
    steps = (1, 2, 4, 6, 8, 10) if power == 1 else (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10)
    return float(next((step * power for step in steps if step * power >= most), most))


def line(values: Values, top: float) -> str:
    """A path with a gap wherever there is no value. A lone value shows as a dot."""
    path, joined = [], False
    for at, value in enumerate(values):
        if value is not None:
            point = f"{(at + 0.5) / len(values) * 100:.1f} {100 - value / top * 100:.1f}"
            path.append(f"L{point}" if joined else f"M{point}h0")
        joined = value is not None
    return "".join(path)


def stacked(all_series: Sequence[Sequence[float]]) -> list[float]:
    return [sum(column) for column in zip(*all_series, strict=True)]


def bars(all_series: Sequence[Sequence[float]], top: float) -> list[str]:
    """A path for each series, standing on those before it."""
    width = 100 / len(all_series[0])
    return [
        "".join(
            f"M{(at + 0.15) * width:.2f} {100 - reach / top * 100:.2f}"
            f"h{width * 0.7:.2f}v{value / top * 100:.2f}h-{width * 0.7:.2f}z"
            for at, (value, reach) in enumerate(zip(values, stacked(all_series[: level + 1]), strict=True))
            if value
        )
        for level, values in enumerate(all_series)
    ]
