"""Templates, and how they write numbers, times and arguments. Every value is escaped."""

import json
from datetime import datetime
from typing import Any

import jinja2
from jinja2.runtime import Context

from jobd.core.text import clip, printable
from jobd.core.units import show_seconds
from jobd.dashboard import charts
from jobd.dashboard.visit import link

_NOTHING = "\N{EN DASH}"


def _count(value: float | None) -> str:
    if value is None:
        return _NOTHING
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return _NOTHING
    for unit, size, least in (("d", 86400, 2), ("h", 3600, 1), ("min", 60, 1), ("s", 1, 1)):
        if seconds >= size * least:
            return f"{_count(seconds / size)} {unit}"
    if 0 < seconds < 0.0001:
        return "<0.1 ms"
    return f"{_count(seconds * 1000)} ms" if seconds else "0 s"


def _size(value: float | None) -> str:
    if value is None:
        return _NOTHING
    unit, size = next(
        ((unit, size) for unit, size in (("GB", 2**30), ("MB", 2**20)) if value >= size), ("kB", 1024)
    )
    return f"{_count(value / size)} {unit}"


@jinja2.pass_context
def _relative(context: Context, timestamp: str) -> str:
    ahead = round(datetime.fromisoformat(timestamp).timestamp() - context["now"] / 1000)
    if not ahead:
        return "now"
    return f"in {_duration(ahead)}" if ahead > 0 else f"{_duration(-ahead)} ago"


def _arguments(job: dict[str, Any]) -> str:
    named = (f"{name}={_json(value)}" for name, value in job["kwargs"].items())
    return clip(", ".join([*map(_json, job["args"]), *named]), 200)


def _json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


@jinja2.pass_context
def _url(context: Context, path: str, /, **query: object) -> str:
    return str(context["base"]) + link(path, **query)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("jobd.dashboard"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {"url": _url, "charts": charts}
_templates.filters |= {
    "count": _count,
    "duration": _duration,
    "exact_duration": show_seconds,
    "size": _size,
    "relative": _relative,
    "arguments": _arguments,
    "json": _json,
    "clip": clip,
}


def render(template: str, values: dict[str, Any]) -> str:
    return printable(_templates.get_template(f"{template}.html").render(values))
