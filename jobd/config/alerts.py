"""The `alerts` key. Its URLs are secrets, so no fault repeats one."""

import contextlib
import re
from urllib.parse import urlsplit

import yaml

from jobd.config.document import Value
from jobd.config.parsers import Table, positive_seconds, section, several
from jobd.core.settings import AlertSettings

_COMMAND = "a list such as [./notify, --urgent], since no shell is used"


def _url(value: Value) -> str:
    url = value.text("a URL")
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        is_plain = re.fullmatch(r"[!-~]+", url) and "@" not in parts.netloc
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError("expected an http:// or https:// URL in ASCII, with no spaces and no user:password@")


def _command(value: Value) -> tuple[str, ...] | None:
    if not isinstance(value.node, yaml.SequenceNode):
        raise ValueError(f"expected {_COMMAND}")
    return several(lambda word: word.text("a program or an argument"), _COMMAND)(value)


ALERTS: Table = {
    "webhook": _url,
    "command": _command,
    "heartbeat": _url,
    "heartbeat_every": positive_seconds,
    "check_every": positive_seconds,
    "repeat_every": positive_seconds,
    "grace": positive_seconds,
    "failure_window": positive_seconds,
    "timeout": positive_seconds,
}


def alert_settings(value: Value) -> AlertSettings:
    found = section(ALERTS)(value)
    if not found.places.keys() & {"webhook", "command", "heartbeat"}:
        raise ValueError("expected a webhook, a command or a heartbeat, found none")
    return AlertSettings(**found.values)
