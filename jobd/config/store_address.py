"""Store URLs and names. No message here repeats a URL, since it may hold a password."""

import os
import re
from collections.abc import Callable
from functools import partial

from jobd.config.document import abridge
from jobd.core.errors import ConfigError
from jobd.core.settings import StoreAddress
from jobd.core.text import suggest

DEFAULT_STORE = "sqlite"


def sqlite_url(path: str) -> str:
    return "sqlite://" + os.path.normpath("/" + path.lstrip("/"))


def is_same_file(url: str, other: str) -> bool:
    path, other_path = (os.path.realpath(each.removeprefix("sqlite://")) for each in (url, other))
    return path == other_path and url.startswith("sqlite://")


def _sqlite(rest: str) -> str:
    if not rest.startswith("/") or rest.startswith(("/./", "/../", "/~", "/:memory:")):
        raise ValueError("expected an absolute path, as in sqlite:///var/lib/jobd/jobd.db, found another")
    if rest.endswith("/") or "?" in rest:
        raise ValueError("expected a file's path after sqlite://, found a folder or ?options")
    return sqlite_url(rest)


def _server(scheme: str, rest: str) -> str:
    """Only what would send a password astray is checked here; the client library reads the rest."""
    place, _, _ = rest.partition("?")
    credentials, _, _ = rest.rpartition("@")
    if re.search(r"[/?#@\s]", credentials) or "#" in rest:
        raise ValueError(
            "expected any / ? # @ or space in the user and password to be percent-encoded, as %2F"
        )
    place = place.rpartition("@")[2]
    if "password=" in place.lower():
        raise ValueError("expected the password before an @, or among options that follow a ?")
    hosts, _, path = place.partition("/")
    host = r"(\[[\w:.%]*]|[\w.%-]*)(:[0-9]{1,5})?"
    if not re.fullmatch(f"{host}(,{host})*", hosts):
        raise ValueError("expected host or host:port, with commas between several, found something else")
    if scheme == "redis+unix" and (hosts or not path):
        raise ValueError("expected a socket's absolute path, as in redis+unix:///run/redis/redis.sock?db=0")
    if scheme.endswith("sentinel") and not re.fullmatch(r"[^/]+(/[0-9]*)?", path):
        raise ValueError(f"expected the service's name, as in {scheme}://host:26379,other:26379/mymaster/0")
    if scheme in ("redis", "rediss") and not re.fullmatch("[0-9]*", path):
        raise ValueError(f"expected a database number after the host, as in {scheme}://host:6379/0")
    return f"{scheme}://{rest}"


_SERVERS = ("redis", "rediss", "redis+unix", "redis+sentinel", "rediss+sentinel", "postgresql", "postgres")

# Each takes what follows `://`, and gives the whole URL in its one spelling or raises ValueError.
_SCHEMES: dict[str, Callable[[str], str]] = {
    "sqlite": _sqlite,
    **{scheme: partial(_server, scheme) for scheme in _SERVERS},
}


def check_url(url: str) -> str:
    found = re.fullmatch(r"([A-Za-z][A-Za-z0-9+.-]{0,30})://(.*)", url)
    if found and (check := _SCHEMES.get(found[1].lower())):
        return check(found[2])
    expected = "sqlite://, redis:// or postgresql://"
    what = f"{found[1]}://" if found else "text that is no URL"
    hint = suggest(found[1] if found else url, _SCHEMES)
    raise ValueError(f"expected a URL that starts with {expected}, found {what}{hint}")


def check_outbox_url(url: str) -> str:
    """SQLAlchemy's name for a driver, as in `postgresql+psycopg://`, is dropped."""
    found = re.fullmatch(r"(?i)(sqlite|postgres(?:ql)?)(?:\+\w+)?://(.*)", url)
    if not found:
        raise ValueError("expected a URL that starts with sqlite:// or postgresql://, found something else")
    return _SCHEMES["sqlite" if found[1].lower() == "sqlite" else "postgresql"](found[2])


def check_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", name):
        raise ValueError(
            "expected 1 to 40 lower-case letters, digits, _ or -, starting with a letter, "
            f"found {abridge(name)!r}"
        )
    return name


def parse_store_address(url: str, name: str) -> StoreAddress:
    """An address given without a file. Plain `sqlite` won't do, as there is no `state_dir` to keep it in."""
    if url == DEFAULT_STORE:
        raise ConfigError("store: expected sqlite:///abs/path.db as there is no state_dir, found 'sqlite'")
    checked, faults = [], []
    for key, check, text in (("store", check_url, url), ("name", check_name, name)):
        try:
            checked.append(check(text.strip()))
        except ValueError as error:
            faults.append(f"{key}: {error}")
    if faults:
        raise ConfigError("\n".join(faults))
    return StoreAddress(*checked)
