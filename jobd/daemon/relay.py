"""Moving jobs from the application's outbox tables into the store."""

import math

from jobd.daemon.feeder import Feeder
from jobd.daemon.releases import Releases
from jobd.daemon.services import Services


class Relay:
    def __init__(self, services: Services, releases: Releases, feeder: Feeder) -> None:
        self._services = services
        self._releases = releases
        self._feeder = feeder

    def tick(self, now: float) -> float:
        return math.inf
