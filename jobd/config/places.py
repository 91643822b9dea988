"""Finding the file. Paths stay unresolved, so that a reload follows a `current` symlink that has moved."""

import os
from contextlib import suppress

from jobd.core.errors import ConfigError
from jobd.core.text import one_line

_USUAL_PLACES = ("jobd.yaml", "config/jobd.yaml", "/etc/jobd/jobd.yaml")


def working_directory() -> str:
    """`$PWD`, with its symlinks, unless the process has moved since the shell set it."""
    logical = os.environ.get("PWD", "")
    with suppress(OSError):
        if os.path.isabs(logical) and os.path.samefile(logical, "."):
            return logical
    try:
        return os.getcwd()
    except OSError as error:
        raise ConfigError(f"cannot find the working directory: {error.strerror}") from None


def absolute(path: str) -> str:
    if not os.path.isabs(path):
        path = os.path.join(working_directory(), path)
    tidy = os.path.normpath(path)
    # Dropping `link/..` from a path can make it name another file.
    return tidy if ".." not in path or os.path.realpath(tidy) == os.path.realpath(path) else path


def locate(explicit: str | None) -> str:
    """The absolute path of `explicit`, else of `$JOBD_CONFIG`, else of the first usual place with a file."""
    named = explicit or os.environ.get("JOBD_CONFIG")
    places = [absolute(place) for place in ([os.path.expanduser(named)] if named else _USUAL_PLACES)]
    for place in places:
        if os.path.exists(place):
            return place
    message = f"no configuration file can be reached at {', '.join(places)}"
    if not named:
        message += "; name one with --config or $JOBD_CONFIG, or write one with `jobd init`"
    elif not explicit:
        message += ", which $JOBD_CONFIG names"
    for place in places:
        if os.path.exists(near := place.removesuffix(".yaml") + ".yml"):
            message += f" (did you mean {near}?)"
    raise ConfigError(one_line(message))
