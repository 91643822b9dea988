"""A store's URL as options for redis-py's connections."""

from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs, quote, unquote

from redis.connection import parse_url

from jobd.core.errors import ConfigError

Host = dict[str, Any]

# redis-py has more, but they would undo the deadlines, resend claims or change the replies.
_OPTIONS = ("db", "username", "password", "client_name")
_TLS_OPTIONS = (
    "ssl_ca_certs",
    "ssl_ca_path",
    "ssl_certfile",
    "ssl_keyfile",
    "ssl_password",
    "ssl_cert_reqs",
    "ssl_check_hostname",
)
_SENTINEL_OPTIONS = ("sentinel_username", "sentinel_password")
_parse_url: Callable[[str], Host] = parse_url


def read_url(url: str) -> tuple[list[Host], str | None]:
    """The hosts, and Sentinel's name for the service. No error quotes the URL: any part may be a password."""
    spelt, _, rest = url.partition("://")
    scheme, _, transport = spelt.partition("+")
    rest, _, query = rest.partition("?")
    credentials, at, place = rest.rpartition("@")
    hosts, _, path = place.partition("/")
    known = _OPTIONS + _TLS_OPTIONS * (scheme == "rediss") + _SENTINEL_OPTIONS * (transport == "sentinel")
    if parse_qs(query, keep_blank_values=True).keys() - known:
        raise ConfigError(f"store: expected only these options in a {spelt}:// URL: {', '.join(known)}")
    service = None
    if transport == "sentinel":
        service, _, path = path.partition("/")
    start = f"{'unix' if transport == 'unix' else scheme}://{quote(credentials, safe='%:')}{at}"
    try:
        return [
            _parse_url(f"{start}{host}/{path}?{query}") for host in hosts.split(",")
        ], service and unquote(service)
    except ValueError:
        raise ConfigError("store: the URL has a host, port or option value that can't be read") from None
