"""The store thread's work: one batch to the store, and its answer back."""

import time

from msgspec import Struct

from jobd.core.errors import ConfigError, StoreUnavailable
from jobd.core.settings import Settings
from jobd.daemon.log import Log
from jobd.daemon.outcomes import Outcomes
from jobd.daemon.state_dir import Succession
from jobd.ops.orders import Orders, read_orders
from jobd.store.contract import Claim, Conflict, Store
from jobd.store.rounds import Fetched, Limits, fetch

_STRAGGLER_WAIT = 30
"""Seconds for which we look out for a claim that reaches the store after we gave it up."""


class Batch(Struct):
    outcomes: Outcomes
    claims: list[Claim]
    poll: bool
    """Whether to sweep, and read the orders."""
    asked_at: float


class Answer(Struct):
    exchanged: Fetched
    orders: Orders
    at: float
    """On the monotonic clock."""


class Courier:
    def __init__(
        self, store: Store, log: Log, daemon_id: str, succession: Succession, settings: Settings
    ) -> None:
        self._succession = succession
        self._store = store
        self._log = log
        self._daemon_id = daemon_id
        self._settings = settings
        self._limits = Limits()
        self._prepared = self._started = False
        self._unanswered: list[str] = []
        """Leases of claims that the store may have granted, though we never heard."""
        self._stragglers: dict[str, float] = {}
        """Those that we have recovered once, and until when to do so at each poll."""
        self._in_doubt = False
        self._orders = Orders()

    def deliver(self, batch: Batch) -> Answer | StoreUnavailable:
        try:
            self._catch_up()
            if batch.poll:
                self._recover_stragglers()
                self._store.sweep()
                self._orders = read_orders(self._store)
                self._limits.paused_lanes = self._orders.paused_lanes
            if paused := self._orders.paused:
                for claim in batch.claims:
                    claim.queues = {name: ms for name, ms in claim.queues.items() if name not in paused}
            self._unanswered = [claim.lease.id for claim in batch.claims]
            exchanged = self._exchange(batch)
        except (StoreUnavailable, ConfigError) as error:
            if isinstance(error, ConfigError):
                if not self._started:
                    raise
                self._prepared = False  # the store has gone from under us
            self._in_doubt = True
            return StoreUnavailable(str(error))
        self._unanswered, self._in_doubt = [], False
        return Answer(exchanged, self._orders, time.monotonic())

    def publish(self, settings: Settings) -> None:
        self._settings, self._prepared = settings, False

    def _catch_up(self) -> None:
        if not self._prepared:
            self._store.prepare(self._settings.client.queues)
            self._limits.queues = {
                name: its.rules for name, its in self._settings.queues.items() if its.rules
            }
            self._prepared = True
        if not self._started:
            if count := self._store.recover(self._succession.predecessor):
                self._log.warning(
                    "jobs_recovered", count=count, cause="the last daemon here did not stop cleanly"
                )
            self._succession.take_over()
            self._started = True
        while self._unanswered:
            self._store.recover(self._unanswered[-1], lost=False)
            self._stragglers[self._unanswered.pop()] = time.monotonic() + _STRAGGLER_WAIT

    def _recover_stragglers(self) -> None:
        for lease, until in list(self._stragglers.items()):
            self._store.recover(lease, lost=False)
            if time.monotonic() > until:
                del self._stragglers[lease]

    def _exchange(self, batch: Batch) -> Fetched:
        while True:
            change = batch.outcomes.change(self._store)
            try:
                return fetch(self._store, self._daemon_id, change, batch.claims, self._limits)
            except Conflict:
                leases = change.leases()
                for job_id in leases.keys() - self._store.held(leases):
                    batch.outcomes.drop(job_id)
                    if not self._in_doubt:  # or else it was most likely stored, and only the answer lost
                        self._log.warning("outcome_refused", id=job_id, cause="its lease has been replaced")
