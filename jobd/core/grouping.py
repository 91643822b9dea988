"""Telling which errors are the same but for their particulars."""

import re

_PARTICULARS = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")|\b[0-9a-f]{8}-[0-9a-f-]{27}\b|\S+@\S+|\b\w*\d\w*""", re.I
)
_LENGTH = 160


def error_pattern(error: str) -> str:
    """`KeyError: 'a'` and `KeyError: 42` both give `KeyError: #`. A pattern is its own pattern."""
    kind, colon, message = error.partition(": ")
    if not kind.isidentifier():  # from jobd, not from an exception, and its numbers tell kinds apart
        return error[:_LENGTH]
    pattern = (kind + colon + _PARTICULARS.sub("#", message))[:_LENGTH]
    return pattern if pattern == error else error_pattern(pattern)  # one replacement can expose another
