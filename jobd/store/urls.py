"""Keeping a server's password out of everything that is shown."""

import re
from urllib.parse import unquote, unquote_plus

from jobd.core.masking import MASK

_PARTS = re.compile(r"(?P<scheme>[^:]*://)(?:[^:@/]*(?::(?P<password>.*))?@)?(?P<place>[^?]*)")


def label_of(url: str) -> str:
    """Without credentials and options."""
    parts = _PARTS.match(url)
    return parts["scheme"] + parts["place"] if parts else "the store"


def without_password(text: str, url: str) -> str:
    parts = _PARTS.match(url)
    spelt = [parts["password"] or "" if parts else "", *re.findall(r"password=([^&]*)", url)]
    passwords = {read(password) for password in spelt if password for read in (str, unquote, unquote_plus)}
    for password in sorted(passwords, key=len, reverse=True):  # one may be part of another
        # Masking a short one inside other words would spell it out.
        text = re.sub(
            rf"(?<!\w){re.escape(password)}(?!\w)" if len(password) < 6 else re.escape(password), MASK, text
        )
    return " ".join(text.split())
