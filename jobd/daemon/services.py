from collections import Counter

from msgspec import Struct

from jobd.daemon.census import Census
from jobd.daemon.log import Log
from jobd.daemon.loop import Loop
from jobd.daemon.outcomes import Recorder


class Services(Struct):
    """What all of a daemon's pools share."""

    loop: Loop
    log: Log
    recorder: Recorder
    census: Census
    lock: int
    daemon_id: str
    worker_exits: Counter[str]
    """By cause."""
