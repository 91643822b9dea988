"""When a pool should claim, from which queues, and how much."""

import math

from jobd.core.leases import START_ALLOWANCE_MS
from jobd.core.lookahead import Pace, lookahead
from jobd.core.units import to_ms
from jobd.daemon.crew import Crew
from jobd.daemon.ledger import Ledger
from jobd.store.contract import CLAIM_BYTES
from jobd.worker.wire import Plan

_MOST_WITH_PRIORITIES = 320
"""An urgent job can wait for two exchanges, so where there are higher queues they are kept short."""


class Appetite:
    def __init__(self, plan: Plan, crew: Crew, ledger: Ledger) -> None:
        self._crew = crew
        self._ledger = ledger
        self._concurrency = plan.supervisor.concurrency
        self._lease_ms = {
            queue: to_ms(plan.settings.queues[queue].retry_after) + START_ALLOWANCE_MS
            for queue in plan.queues
        }
        self._due = dict.fromkeys(plan.queues, 0.0)
        """When each queue may next have a job ready."""
        self.claim_at = 0.0
        self.pace = Pace()
        self.met_recovered = False
        """A recovered job isn't kept waiting ready, or the next lost daemon would count against it too."""
        self.met_limits = False
        """A job that is waiting ready would use up its lane's limit."""

    def expect(self, due: dict[str, float]) -> None:
        for queue in due.keys() & self._due.keys():
            self._due[queue] = min(self._due[queue], due[queue])
            self.claim_at = min(self.claim_at, due[queue])

    def idle(self) -> int:
        """How many more jobs would start at once; negative when some are waiting ready."""
        workers = self._crew.available()
        elsewhere = sum(
            len(self._ledger.running_on(each)) for each in self._crew.workers if not each.available
        )
        return min(len(workers), self._crew.size) * self._concurrency - len(self._ledger.jobs) + elsewhere

    def ask(self, now: float) -> tuple[dict[str, int], int, int] | None:
        """The queues with their lease durations, how many jobs, and how many of those would start at once."""
        queues, idle, ahead = self._lease_ms, self.idle(), self._lookahead()
        limit = idle + ahead
        if limit <= 0:
            # Full, but a higher queue's jobs go in front of those that are waiting ready.
            higher = list(queues)[: self._ledger.lowest_rank]
            queues, limit = (
                {queue: queues[queue] for queue in higher if self._due[queue] <= now},
                limit + ahead,
            )
            if limit <= 0 or not queues:
                return None
        self._due |= dict.fromkeys(queues, math.inf)  # unless the bell rings meanwhile, the answer says when
        self.claim_at = min(self._due.values())
        if len(self._due) > 1:
            limit = min(limit, max(idle, _MOST_WITH_PRIORITIES))
        return queues, limit, max(0, idle)

    def _lookahead(self) -> int:
        if self.met_recovered or self.met_limits or self._ledger.spool.size >= CLAIM_BYTES:
            return 0
        workers = min(len(self._crew.available()), self._crew.size)
        return lookahead(workers * self._concurrency, workers, self.pace.mean)
