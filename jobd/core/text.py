"""Making users' text safe to store and to show."""

import re
from collections.abc import Iterable

# Control characters but tab and newline, line separators, direction overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out whatever a terminal would act on. Newlines and tabs stay."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def clip(text: str, limit: int) -> str:
    """Cut the middle out of a long text: both ends of a traceback matter."""
    if len(text) <= limit:
        return text
    half = limit // 2 - 20
    return f"{text[:half]} [{len(text) - 2 * half} characters cut] {text[-half:]}"


def suggest(word: str, known: Iterable[str]) -> str:
    """` (did you mean 'x'?)`, or nothing when no known word is near."""
    import difflib

    nearest = difflib.get_close_matches(word[:200], list(known), n=1)
    return f" (did you mean {nearest[0]!r}?)" if nearest else ""
