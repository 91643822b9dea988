"""Hiding secret arguments wherever jobd shows a job."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from jobd.core.records import Payload, decode_payload

MASK = "********"
_SECRET_NAME = re.compile(
    "passw|passphrase|secret|token|api[-_]?key|private[-_]?key|access[-_]?key|credential|authorization", re.I
)


def is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def masked(body: bytes, secrets: Collection[int | str] = ()) -> tuple[list[Any], dict[str, Any]]:
    """A body's arguments as they may be shown. One that won't decode shows none."""
    try:
        payload = decode_payload(body)
        hidden = {*payload.secrets, *secrets}
        return (
            [MASK if place in hidden else _mask(value) for place, value in enumerate(payload.args)],
            _mask({name: MASK if name in hidden else value for name, value in payload.kwargs.items()}),
        )
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return [], {}


def tags_in(body: bytes) -> tuple[str, ...]:
    try:
        return decode_payload(body).tags if b'"tags"' in body else ()
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return ()


def scrub(text: str, payload: Payload, secrets: Collection[int | str]) -> str:
    """Take a job's secret values out of an error's text."""
    arguments = [*enumerate(payload.args), *payload.kwargs.items()]
    for key, value in arguments:
        for secret in _secret_values(value, key in secrets or is_secret(str(key))):
            text = text.replace(secret, MASK).replace(repr(secret)[1:-1], MASK)
    return text


def _mask(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: MASK if is_secret(name) else _mask(inner) for name, inner in value.items()}
    return [_mask(inner) for inner in value] if isinstance(value, list) else value


def _secret_values(value: Any, secret: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _secret_values(inner, secret or is_secret(name))
    elif isinstance(value, list):
        for inner in value:
            yield from _secret_values(inner, secret)
    elif secret and type(value) in (str, int) and len(str(value)) >= 4:  # shorter ones garble the text
        yield str(value)
