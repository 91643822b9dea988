"""Keeping a server's password out of everything that is shown."""

import re
from urllib.parse import unquote

from jobd.core.masking import MASK

_PARTS = re.compile(r"(?P<scheme>[^:]*://)(?:[^:@/]*(?::(?P<password>.*))?@)?(?P<place>[^?]*)")


def label_of(url: str) -> str:
    """Without credentials and options."""
    parts = _PARTS.match(url)
    return parts["scheme"] + parts["place"] if parts else "the store"


def without_password(text: str, url: str) -> str:
    parts = _PARTS.match(url)
    for password in filter(None, [parts and parts["password"], *re.findall(r"password=([^&]*)", url)]):
        text = text.replace(str(password), MASK).replace(unquote(str(password)), MASK)
    return " ".join(text.split())
