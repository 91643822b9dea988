"""The schema's building blocks. A parser takes a Value, and returns its meaning or raises ValueError."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import yaml

from jobd.config.document import Value, abridge
from jobd.core.text import suggest
from jobd.core.units import to_bytes, to_seconds

T = TypeVar("T")
Parser = Callable[[Value], T]
Table = Mapping[str, Parser[Any]]

_NAME = re.compile(r"[A-Za-z0-9_.:-]{1,100}")
_NAME_RULE = "a name of up to 100 letters, digits and _ . : -"
_WHOLE = re.compile(r"[+-]?[0-9](?:_?[0-9]){0,17}")


@dataclass
class Section:
    """A mapping that has been read."""

    place: Value
    values: dict[str, Any] = field(default_factory=dict)
    places: dict[str, Value] = field(default_factory=dict)
    """Every known key that was written, including those whose value is at fault."""

    def get(self, key: str, default: Any = None) -> Any:
        return self.values.get(key, default)

    def at(self, key: str) -> Value:
        """Where the key is written or, if it is missing, should be."""
        return self.places.get(key) or self.place.child(key, yaml.ScalarNode("", ""))

    def is_sound(self, *keys: str) -> bool:
        """Whether a check may build on these keys without repeating a fault in other words."""
        return all(key in self.values or key not in self.places for key in keys)

    def read(self, key: str, value: Value, parser: Parser[Any]) -> None:
        self.places[key] = value
        if (meaning := value.read(parser)) is not None:
            self.values[key] = meaning


def section(table: Table, *only: str) -> Parser[Section]:
    """A mapping with the table's keys. Given `only`, it reads those and overlooks all else."""

    def parse(value: Value) -> Section:
        found = Section(value)
        for key, entry in value.entries(_snake_case, only or None).items():
            if key in table:
                found.read(key, entry, table[key])
            elif not key.startswith("x-"):
                hint = suggest(key.lower(), table) or f" (the keys are {', '.join(table)})"
                entry.fault(f"expected a known key, found {abridge(key)!r}{hint}")
        return found

    return parse


def _snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])[A-Z]", lambda capital: "_" + capital[0].lower(), key)


def named(parser: Parser[Any]) -> Parser[Section]:
    """A mapping whose keys are names that the user chooses."""

    def parse(value: Value) -> Section:
        found = Section(value)
        for key, entry in value.entries().items():
            if not _NAME.fullmatch(key):
                entry.fault(f"expected {_NAME_RULE}, found {abridge(key)!r}")
            found.read(key, entry, parser)
        return found

    return parse


def several(parser: Parser[T], expected: str, *, commas: bool = True) -> Parser[tuple[T, ...] | None]:
    def parse(value: Value) -> tuple[T, ...] | None:
        items = [item.read(parser) for item in value.items(expected, commas=commas)]
        sound = tuple(item for item in items if item is not None)
        return sound if len(sound) == len(items) else None

    return parse


def scalar(expected: str, convert: Callable[[str], T | None]) -> Parser[T]:
    """One value, for which `convert` gives None if it isn't what was expected."""

    def parse(value: Value) -> T:
        text = value.text(expected)
        if (meaning := convert(text)) is None:
            raise ValueError(f"expected {expected}, found {abridge(text)!r}")
        return meaning

    return parse


def whole(least: int, most: int = 10**12) -> Parser[int]:
    return scalar(
        f"a whole number from {least} to {most}" if most < 10**12 else f"a whole number of at least {least}",
        lambda text: int(text) if _WHOLE.fullmatch(text) and least <= int(text) <= most else None,
    )


def choice(*words: str, **synonyms: str) -> Parser[str]:
    expected = f"{', '.join(words[:-1])} or {words[-1]}"

    def parse(value: Value) -> str:
        text = value.text(expected)
        if (word := synonyms.get(text.lower(), text.lower())) not in words:
            raise ValueError(f"expected {expected}, found {abridge(text)!r}{suggest(word, words)}")
        return word

    return parse


def seconds(value: Value) -> float:
    return to_seconds(value.text("seconds or a time such as 90s"))


def positive_seconds(value: Value) -> float:
    if (time := seconds(value)) < 0.001:
        raise ValueError(f"expected a time of at least 1ms, found {time:g}")
    return time


def size(value: Value) -> int:
    return to_bytes(value.text("megabytes or a size such as 1GB"))


def ignored(reason: str) -> Parser[None]:
    return lambda value: value.warn(f"ignored: {reason}")


name = scalar(_NAME_RULE, lambda text: text if _NAME.fullmatch(text) else None)
module = scalar(
    "a module name such as shop.jobs",
    lambda text: text if all(map(str.isidentifier, text.split("."))) and not text.endswith(".py") else None,
)
