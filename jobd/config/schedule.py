"""The entries under `schedule`."""

import json
import re
import zoneinfo
from dataclasses import replace
from fnmatch import fnmatchcase

import yaml
from cronsim import CronSimError

from jobd.config.document import Value, abridge
from jobd.config.parsers import Section, Table, choice, seconds, section, several
from jobd.core.lanes import digest
from jobd.core.records import to_json
from jobd.core.schedule import next_tick
from jobd.core.settings import ScheduleEntry, Timing, Written
from jobd.core.text import suggest
from jobd.core.units import to_ms

_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def _cron(value: Value) -> str:
    expected = 'five fields (minute, hour, day, month, weekday), as in "0 3 * * *"'
    text = value.text(expected)
    fields = _NICKNAMES.get(text.lower(), text).split()
    try:
        if len(fields) != 5:
            raise ValueError("for seconds, use `every`" if len(fields) == 6 else "wrong number of fields")
        next_tick(Timing(" ".join(fields)), 0)
    except (CronSimError, ValueError) as error:
        raise ValueError(f"expected {expected}, found {abridge(text)!r}: {str(error).lower()}") from None
    return " ".join(fields)


def _every(value: Value) -> int:
    if (interval := to_ms(seconds(value))) < 100:
        raise ValueError(f"expected a time of at least 100ms, found {interval}ms")
    return interval


def _timezone(value: Value) -> str:
    expected = "a time zone such as Europe/Paris"
    text = value.text(expected)
    try:
        return zoneinfo.ZoneInfo(text).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        hint = suggest(text, zoneinfo.available_timezones())
        raise ValueError(f"expected {expected}, found {abridge(text)!r}{hint}") from None


def _written(value: Value) -> Written:
    node = value.node
    if isinstance(node, yaml.SequenceNode):
        return Written(f"[{','.join(item.json for item in _each(value).values())}]")
    if isinstance(node, yaml.MappingNode):
        pairs = (f"{json.dumps(key)}:{item.json}" for key, item in _each(value).items())
        return Written("{" + ",".join(pairs) + "}")
    if not isinstance(node, yaml.ScalarNode) or (text := value.literal()) is None:
        return Written("null")
    is_bare = not node.style and (text.lower() in ("true", "false") or _JSON_NUMBER.fullmatch(text))
    return Written(text.lower() if is_bare else json.dumps(text), text)


def _each(value: Value) -> dict[int | str, Written]:
    """A list's items by position, or a mapping's by name."""
    places: dict[int | str, Value]
    if isinstance(value.node, yaml.SequenceNode):
        places = {number: value.child("", node, node) for number, node in enumerate(value.node.value)}
    else:
        places = dict(value.entries().items())
    return {key: found for key, place in places.items() if (found := place.read(_written))}


def _args(value: Value) -> dict[int | str, Written]:
    if isinstance(value.node, yaml.ScalarNode) and value.literal() is not None:
        raise ValueError("expected a list such as [42] or a mapping such as {days: 7}, found one value")
    return _each(value)


ENTRY: Table = {
    "job": lambda value: value.text("a job's name"),
    "cron": _cron,
    "every": _every,
    "timezone": _timezone,
    "args": _args,
    "environments": several(lambda value: value.text("a name"), "one or more environments"),
    "catch_up": choice("true", "false", yes="true", no="false", on="true", off="false"),
}


def entry(value: Value) -> Section:
    """Its `place` is `selected` if it runs in this environment."""
    patterns = section(ENTRY, "environments")(value).get("environments", ["*"])
    selected = any(fnmatchcase(value.document.environment, pattern[:200]) for pattern in patterns)
    keys = section(ENTRY)(replace(value, selected=selected))
    if "job" not in keys.places:
        keys.at("job").fault("expected a job's name, found nothing")
    if ("cron" in keys.places) == ("every" in keys.places):
        value.fault(f"expected either cron or every, found {'both' if 'cron' in keys.places else 'neither'}")
    elif "every" in keys.places and "timezone" in keys.places:
        keys.at("timezone").fault(
            "expected cron with a time zone, found every, which counts from 1970 in UTC"
        )
    return keys


def selected_entries(root: Section) -> dict[str, ScheduleEntry]:
    listed: dict[str, Section] = root.values["schedule"].values if "schedule" in root.values else {}
    return {name: _settings(keys) for name, keys in listed.items() if keys.place.selected}


def _settings(keys: Section) -> ScheduleEntry:
    job, catch_up = keys.get("job", ""), keys.get("catch_up") != "false"
    timing = Timing(keys.get("cron"), keys.get("every", 0), keys.get("timezone", "UTC"))
    written = keys.get("args", {})
    args = tuple(each for place, each in written.items() if isinstance(place, int))
    kwargs = {place: written[place] for place in sorted(written) if isinstance(place, str)}
    return ScheduleEntry(
        job,
        timing,
        args,
        kwargs,
        catch_up,
        fingerprint=digest(to_json([job, timing, args, kwargs, catch_up])),
        job_source=keys.at("job").where,
        args_source=keys.at("args").where,
    )
