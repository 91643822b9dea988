from typing import Literal

from msgspec import Struct


class RunOptions(Struct):
    """What `jobd run` hands to the daemon's process."""

    config_path: str
    """Unresolved, like `directory`, so that each release is found through its symlink."""
    directory: str
    environment: str | None = None
    log_format: Literal["text", "json"] = "text"
    drain_timeout: float | None = None
    until_empty: bool = False
    only: tuple[str, ...] = ()
    """Supervisors; if empty, all."""
    watch: bool = False
