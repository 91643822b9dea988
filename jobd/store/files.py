"""Files that every member of a Unix group can use, whatever the creator's umask."""

import contextlib
import os

from jobd.core.errors import ConfigError


def make_shared_directory(path: str) -> None:
    """Mode 2770: what is created inside belongs to the directory's group."""
    try:
        os.makedirs(path, exist_ok=True)
        in_use = os.listdir(path)
    except OSError as error:
        raise ConfigError(f"can't use the folder {path}: {error.strerror}") from None
    if not in_use:  # one that is in use keeps the mode that its owner chose
        with contextlib.suppress(PermissionError):
            os.chmod(path, 0o2770)


def open_shared(path: str) -> int:
    """Open for reading and writing, creating it with mode 0660."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o660)
    with contextlib.suppress(PermissionError):
        os.fchmod(descriptor, 0o660)
    return descriptor
