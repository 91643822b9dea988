"""Test an application's jobs with no daemon, store or file."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jobd.testing.fakes import Fake


def fake(config: str | os.PathLike[str] | None = None, *, env: str | None = None) -> "Fake":
    """`with fake() as jobs:` keeps every dispatch in memory, to be checked or run.

    With a configuration file, its queues, limits, `tries` and `backoff` apply. Its store is never opened.
    """
    from jobd.testing.fakes import Fake  # pytest imports this package each time that it starts

    return Fake(config, env)
