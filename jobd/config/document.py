"""The file's values, each knowing its key and line, and the faults found in them."""

import os
import re
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from typing import TypeVar

import yaml

from jobd.config.places import absolute
from jobd.config.syntax import compose
from jobd.core.errors import ConfigError
from jobd.core.text import clip, one_line

T = TypeVar("T")

_MAX_FAULTS = 100
_TAG = "tag:yaml.org,2002:"
_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)(?::-([^{}]*))?\})?")


def abridge(text: str) -> str:
    """Text from the file, fit for a message: short, and with no URL, since one may hold a password."""
    before, separator, _ = text.partition("://")
    return clip(before, 120) + ("://..." if separator else "")


class _AlreadyHandled(Exception):
    """The value is unusable, and there is nothing more to say about it."""


class Document:
    def __init__(self, path: str, environment: str | None) -> None:
        self.path = absolute(path)
        self.environment = environment or os.environ.get("JOBD_ENV") or "local"
        # Resolved once, so that a deploy in mid-read can't mix two releases.
        self.folder = os.path.realpath(os.path.dirname(self.path))
        self.resolved_path = os.path.join(self.folder, os.path.basename(self.path))
        self.warnings: list[str] = []
        self._faults: dict[str, int] = {}
        node = compose(self.resolved_path, self.path) or yaml.ScalarNode(_TAG + "null", "")
        self.root = Value(self, node, key="", line=1)

    def add_fault(self, line: int, message: str) -> None:
        self._faults[message] = line
        if len(self._faults) >= _MAX_FAULTS:
            self._faults[f"{one_line(self.path)}: stopped after {_MAX_FAULTS} faults"] = 2**31
            self.raise_faults()

    def raise_faults(self) -> None:
        if self._faults:
            raise ConfigError("\n".join(sorted(self._faults, key=self._faults.__getitem__))) from None


@dataclass(frozen=True)
class Value:
    """`text`, `items` and `entries` raise ValueError for the wrong shape, which `read` records as a fault."""

    document: Document
    node: yaml.Node
    key: str
    line: int
    selected: bool = True
    """False within another environment, whose variables need not be set here."""

    @property
    def where(self) -> str:
        return f"{self.document.path}:{self.line}" + (f": {self.key}" if self.key else "")

    def read(self, parser: Callable[["Value"], T]) -> T | None:
        try:
            if not self.node.tag.startswith(_TAG):
                raise ValueError(f"expected a plain value or ${{NAME}}, found the tag {self.node.tag!r}")
            return parser(self)
        except ValueError as error:
            self.fault(str(error))
        except _AlreadyHandled:
            pass
        return None

    def fault(self, message: str) -> None:
        self.document.add_fault(self.line, self._placed(message))

    def warn(self, message: str) -> None:
        if self.selected:
            self.document.warnings.append(self._placed(message))

    def child(self, name: str, node: yaml.Node, written_at: yaml.Node | None = None) -> "Value":
        key = f"{self.key}.{abridge(name)}".removeprefix(".") if name else self.key
        line = written_at.start_mark.line + 1 if written_at else self.line
        return replace(self, node=node, key=key, line=line)

    def text(self, expected: str) -> str:
        if not isinstance(self.node, yaml.ScalarNode) or self._is_null:
            raise self._mismatch(expected)
        self._check_variables()
        text = _VARIABLE.sub(_substitute, self.node.value).strip()
        if not text or "\0" in text:
            raise ValueError(f"expected {expected}, found {'a NUL character' if text else 'nothing'}")
        return text

    def literal(self) -> str | None:
        """A scalar, even an empty one, with its spaces. None for null."""
        if self._is_null:
            return None
        self._check_variables()
        return _VARIABLE.sub(_substitute, self.node.value)

    def items(self, expected: str, *, commas: bool) -> list["Value"]:
        """A list's items. One value counts as a list of one or, with `commas`, of its parts."""
        if isinstance(self.node, yaml.SequenceNode):
            if not self.node.value:
                raise ValueError(f"expected {expected}, found an empty list")
            return [self.child("", node, node) for node in self.node.value]
        text = self.text(expected).replace("${", "$${")  # substituted once, not again in each part
        parts = text.rstrip(",").split(",") if commas else [text]
        return [self.child("", yaml.ScalarNode(_TAG + "str", part)) for part in parts]

    def entries(
        self, spelling: Callable[[str], str] = str, only: Container[str] | None = None
    ) -> dict[str, "Value"]:
        """A mapping's values, with those that `<<` brings in, by their keys as `spelling` gives them."""
        if self._is_null:
            return {}
        if not isinstance(self.node, yaml.MappingNode):
            raise self._mismatch("a mapping of `key: value`")
        own: dict[str, Value] = {}
        merged: dict[str, Value] = {}
        for key, node in self.node.value:
            if not isinstance(key, yaml.ScalarNode):
                self.child("", key, key).fault("expected a name as the key, found a list or mapping")
            elif key.tag == _TAG + "merge":
                for source in node.value if isinstance(node, yaml.SequenceNode) else [node]:
                    found = self.child("", source, key).read(lambda value: value.entries(spelling, only))
                    merged |= {name: value for name, value in (found or {}).items() if name not in merged}
            elif (name := spelling(key.value)) in own:
                message = f"expected each key once, found it again (first on line {own[name].line})"
                self.child(key.value, node, key).fault(message)
            elif only is None or name in only:
                own[name] = self.child(key.value, node, key)
        return merged | own

    @property
    def _is_null(self) -> bool:
        return self.node.tag == _TAG + "null"

    def _check_variables(self) -> None:
        unset = False
        for found in _VARIABLE.finditer(self.node.value):
            if found[0] == "${":
                raise ValueError("expected ${NAME} or ${NAME:-default}, found another ${ (escape it as $${)")
            if found[1] and found[2] is None and not os.environ.get(found[1]):
                unset = True
                if self.selected:
                    state = "empty" if found[1] in os.environ else "unset"
                    self.fault(f"expected the variable {found[1]} to be set, found it {state}")
        if unset:
            raise _AlreadyHandled

    def _mismatch(self, expected: str) -> ValueError:
        if isinstance(self.node, yaml.ScalarNode):
            found = "nothing" if self._is_null else repr(abridge(self.node.value))
        else:
            found = "a list" if isinstance(self.node, yaml.SequenceNode) else "a mapping"
        return ValueError(f"expected {expected}, found {found}")

    def _placed(self, message: str) -> str:
        return one_line(f"{self.where}: {clip(message, 600)}")


def _substitute(found: re.Match[str]) -> str:
    return (os.environ.get(found[1]) or found[2]) if found[1] else "${"
