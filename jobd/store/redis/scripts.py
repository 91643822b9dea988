"""The Lua files, put together into scripts."""

import functools
import hashlib
import re
from pathlib import Path
from typing import NamedTuple


class Script(NamedTuple):
    source: str
    sha: str


def _read(name: str) -> str:
    return (Path(__file__).parent / "lua" / f"{name}.lua").read_text()


@functools.cache
def script(name: str) -> Script:
    """A script's file opens with its Redis flags, and the files whose functions it needs."""
    own = _read(name)
    header = dict(re.findall(r"^-- (flags|needs):(.*)$", own, flags=re.M))
    shebang = "#!lua" + "".join(f" flags={flag}" for flag in header["flags"].split())
    needs = ["keys", *header["needs"].split()] if "needs" in header else []
    source = "\n".join([shebang, *map(_read, needs), own])
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())
