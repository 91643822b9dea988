"""Working out a job's lane, unique key and tags from its arguments."""

import re
import string
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from jobd.client.arguments import Signature, canonical
from jobd.core.errors import InvalidPayload
from jobd.core.lanes import Rules, digest, lane_id
from jobd.core.masking import is_secret
from jobd.core.records import to_json, with_member
from jobd.core.text import one_line, suggest
from jobd.core.units import to_rate

Key = str | Callable[..., object]
"""A template over the job's parameters, such as `{tenant_id}`, or a function with the job's signature."""

PLACEMENT_OPTIONS = ("lane", "max_running", "rate", "ordered", "unique", "unique_until", "tags")
_TAG_LENGTH = 100


class Template:
    def __init__(self, key: Key, job: str, signature: Signature | None, constant_ok: bool = False) -> None:
        """Raises ValueError."""
        self._key = key
        self._job = job
        self._signature = signature
        self._secret = False
        if callable(key):
            module, name = getattr(key, "__module__", "builtins"), getattr(key, "__qualname__", "<>")
            self.text = f"{job}:{module}" if "<" in name else f"{module}.{name}"
            return
        if not isinstance(key, str):
            raise ValueError(f"expected a string or a function for a lane, key or tag, found {key!r:.100}")
        try:
            fields = [field for _, field, _, _ in string.Formatter().parse(key) if field is not None]
        except ValueError as error:
            raise ValueError(f"{key!r:.100} is no template: {error}. Double a brace that is text") from None
        self.text = key if fields else ""
        self._secret = any(map(is_secret, fields))
        known = list(signature.parameters) if signature else []
        if not fields and not constant_ok:
            raise ValueError(
                f"{key!r} names no parameter. Write it like '{{{next(iter(known), 'tenant_id')}}}'"
            )
        for name in (re.split(r"[.\[]", field)[0] for field in fields):
            if signature and not signature.takes(name):
                raise ValueError(
                    f"{key!r} names {name!r}, which is no parameter of the job{suggest(name, known)}"
                )

    def fill(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        if callable(self._key):
            return str(self._key(*args, **kwargs))
        try:
            text = self._key.format_map(self._signature.by_name(args, kwargs) if self._signature else kwargs)
        except (LookupError, AttributeError, TypeError, ValueError) as error:
            raise InvalidPayload(f"{self._job}: can't fill in {self._key!r}: {error!r}") from None
        return digest(text) if self._secret else text


class Placement(Struct, frozen=True):
    job: str
    signature: Signature | None
    lane: Template | None = None
    family: str | None = None
    """What keeps these lanes apart from others of one name: the template in the job's definition."""
    rules: Rules | None = None
    unique: Template | bool = False
    until_started: bool = False
    tags: tuple[Template, ...] = ()

    @classmethod
    def of(cls, job: str, signature: Signature | None, options: dict[str, Any]) -> "Placement | None":
        """From a job's options. Raises ValueError."""
        lane, unique = options.get("lane"), options.get("unique", False)
        until = options.get("unique_until", "ended")
        ordered, most = options.get("ordered", False), options.get("max_running")
        if until not in ("ended", "started") or ("unique_until" in options and not unique):
            raise ValueError("unique_until: expected 'ended' or 'started', on a job that is unique")
        if most is not None and (type(most) is not int or not 0 < most < 2**31):
            raise ValueError(f"max_running: expected a whole number from 1, found {most!r}")
        if not isinstance(ordered, bool):
            raise ValueError(f"ordered: expected True or False, found {ordered!r}")
        if ordered and most not in (None, 1):
            raise ValueError("ordered: the lane runs one job at a time, so max_running can only be 1")
        rules = Rules(1 if ordered else most, ordered, *_window_and_rate(options.get("rate")))
        limited = rules != Rules()
        tags = options.get("tags") or ()
        if lane is None and not limited and not unique and not tags:
            return None
        template = None if lane is None else Template(lane, job, signature)
        return cls(
            job,
            signature,
            template,
            template.text if template else job if limited else None,
            rules if limited else None,
            unique if isinstance(unique, bool) else Template(unique, job, signature),
            until == "started",
            tuple(
                Template(tag, job, signature, constant_ok=True)
                for tag in (tags if isinstance(tags, list | tuple) else [tags])
            ),
        )

    def changed(self, lane: Key | None, rate: str | None) -> "Placement":
        changes: dict[str, Any] = {}
        if lane is not None:
            template = Template(lane, self.job, self.signature, constant_ok=True)
            changes |= {"lane": template, "family": template.text or self.family or ""}
        if rate is not None:
            window, count = _window_and_rate(rate)
            changes["rules"] = msgspec.structs.replace(self.rules or Rules(), window=window, rate=count)
        return msgspec.structs.replace(self, **changes)

    def tagged(self, body: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        tags = [one_line(tag.fill(args, kwargs))[:_TAG_LENGTH] for tag in self.tags]
        return with_member(body, "tags", tags) if tags else body

    def fields(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[str, str | None, str | None, bool]:
        """The last four of a `NewJob`."""
        lane, key = "", None
        if self.lane or self.rules:
            name = self.lane.fill(args, kwargs) if self.lane else self.job
            lane = lane_id(name, self.job if self.family is None else self.family)
        if isinstance(self.unique, Template):
            key = digest(f"{self.job}\n{self.unique.fill(args, kwargs)}")
        elif self.unique:
            unnamed = {"*": args} if args else {}
            named = self.signature.by_name(args, kwargs) if self.signature else unnamed | kwargs
            key = digest(f"{self.job}\n{canonical(named)}")
        return lane, to_json(self.rules) if self.rules else None, key, self.until_started


def _window_and_rate(rate: str | None) -> tuple[int | None, int | None]:
    if rate is None:
        return None, None
    count, window = to_rate(rate)
    return window, count
