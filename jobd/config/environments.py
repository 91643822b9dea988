"""Choosing an environment, and laying its supervisors over the file's own."""

from collections.abc import Collection
from dataclasses import replace
from fnmatch import fnmatchcase

from jobd.config.document import Value, abridge
from jobd.config.parsers import Parser, Section
from jobd.core.text import suggest

_TOTALS = {"processes", "max_processes"}
_MAX_SPELLING_CHECKS = 20  # each compares a name with every other


def _choose(environment: str, patterns: Collection[str]) -> str | None:
    if environment in patterns:
        return environment
    return next((pattern for pattern in patterns if fnmatchcase(environment, pattern[:200])), None)


def environments(supervisors: Parser[Section]) -> Parser[Section]:
    def parse(value: Value) -> Section:
        found = Section(value)
        entries = value.entries()
        chosen = _choose(value.document.environment, entries)
        for pattern, entry in entries.items():
            found.read(pattern, replace(entry, selected=pattern == chosen), supervisors)
        return found

    return parse


def every_supervisor(root: Section) -> list[Section]:
    """The supervisors as they stand in the file, and in each of its environments."""
    base = _members(root, "supervisors")
    found = list(base.values())
    for changes in _members(root, "environments").values():
        found += [_overlay(base.get(name), change) for name, change in changes.values.items()]
    return found


def selected_supervisors(root: Section) -> dict[str, Section] | None:
    """This environment's supervisors, or None where a fault leaves it open which they are."""
    base = _members(root, "supervisors")
    listed: Section | None = root.get("environments")
    if not listed or not listed.places:
        return base if root.is_sound("environments") else None
    environment = root.place.document.environment
    chosen = _choose(environment, listed.places)
    if chosen is None:
        listed.place.fault(
            f"expected --env or $JOBD_ENV to be one of {', '.join(map(abridge, listed.places))}, "
            f"found {environment!r}{suggest(environment, listed.places)}"
        )
    if chosen is None or not listed.is_sound(chosen):
        return None
    changes = _members(listed, chosen)
    for name, change in list(changes.items())[:_MAX_SPELLING_CHECKS]:
        if name not in base and "queue" not in change.places and (hint := suggest(name, base)):
            change.place.warn(f"adds a new supervisor, on the queue 'default'{hint}")
    return base | {name: _overlay(base.get(name), change) for name, change in changes.items()}


def _members(parent: Section, key: str) -> dict[str, Section]:
    members: dict[str, Section] = parent.values[key].values if key in parent.values else {}
    return members


def _overlay(base: Section | None, change: Section) -> Section:
    if base is None:
        return change
    replaced = set(change.places) | (_TOTALS if _TOTALS & set(change.places) else set())
    return Section(
        base.place,
        {key: value for key, value in base.values.items() if key not in replaced} | change.values,
        {key: place for key, place in base.places.items() if key not in replaced} | change.places,
    )
