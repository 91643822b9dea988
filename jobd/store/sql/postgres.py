"""The PostgreSQL dialect. It keeps nothing in a session, so it works behind a pooler in transaction mode."""

import contextlib
import math
import re
import time
from collections.abc import Iterator, Sequence

import psycopg

from jobd.core.errors import ConfigError, StoreUnavailable
from jobd.core.settings import StoreAddress
from jobd.store.connection import Shared
from jobd.store.contract import ATTENTION, DEADLINE, Clock, Vitals, check_format, refusal
from jobd.store.sql.database import TABLES, Database, Mode, Rows, Step, load_statements
from jobd.store.sql.postgres_link import Link
from jobd.store.sql.postgres_plans import keys_first
from jobd.store.sql.postgres_vacuum import Vacuum
from jobd.store.urls import label_of, without_password

_WORDS = {
    "now": ":now",
    "rows": "jsonb_array_elements",
    "texts": "json_array_elements_text",
    "pairs": "json_each_text",
    "json": "jsonb",
    "greatest": "greatest",
    "body": "convert_to(body, 'UTF8')",
    "skip_locked": "FOR UPDATE SKIP LOCKED",
    "and_unmarked": "AND vests_at <> -1",
    "vacuum": "autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, "
    "autovacuum_vacuum_cost_delay = 0",
}
_NOW = b"CAST(floor(date_part('epoch', statement_timestamp()) * 1000) AS bigint)"
# A queue's statistics are always out of date, so the planner is held to the indexes.
_SETTINGS = [
    b"SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
    b"SET LOCAL statement_timeout = %d" % (DEADLINE * 1000),
    # Rows are sent before the commit, so a client that stops reading many is cut off, and its locks freed.
    b"SET LOCAL tcp_user_timeout = 2000",
    *(
        b"SET LOCAL %s = off" % name
        for name in b"jit enable_seqscan enable_bitmapscan enable_hashjoin enable_mergejoin".split()
    ),
]
# These run side by side. A transaction that writes with any other takes the store's lock, as on SQLite.
_NEED_NO_LOCK = {"insert", "insert_one", "claim", "delete_done", "next_due", "now"}
_NOTIFY_GAP = 0.01
_PING_AFTER = 5
_POOLER_POLL = 0.05


class Postgres(Database):
    def __init__(self, address: StoreAddress, clock: Clock | None, patience: float) -> None:
        self.label = label_of(address.url)
        self._address = address
        self._clock = clock
        self._patience = patience
        self._channel = f"jobd_{address.name}"
        schema = f'"{self._channel}"'
        names = {table: f"{schema}.{table}" for table in (*TABLES, "refuse")}
        self._text = load_statements(
            "postgres", _WORDS | names | {"schema": schema, "schema_name": self._channel}
        )
        self._parts = {
            name: re.split(rb":([a-z_]+)", keys_first(sql).encode()) for name, sql in self._text.items()
        }
        self._parts["insert_one"] = self._parts["call_insert"]
        self._json_parameters = set(re.findall(rb"json\w+\(:(\w+)", "".join(self._text.values()).encode()))
        self._refuse = names["refuse"].encode()
        self._link: Shared[Link] = Shared(self._connect, Link.is_usable, self.label, patience)
        self._vacuum = Vacuum(address.url, self._text)
        self._notified_at: dict[str, float] = {}

    def _connect(self) -> Link:
        """A dead first host takes 2 s to pass over, which may be more than the daemon's patience."""
        if "," not in self.label:
            return Link(self._address.url, self._link.time_left())
        self._link.deadline += DEADLINE - self._patience
        return Link(self._address.url, self._link.time_left())

    def migrate(self) -> None:
        self.vitals()
        with self._errors(), self._link as link:
            insert = self._text["insert_one"].replace(":", "_")
            steps = [Step("lock", {}), Step("create", {"schema": self._text["schema"], "insert": insert})]
            self._send(link, steps, _SETTINGS[:1])
            self._check(link)

    def vitals(self) -> Vitals:
        with self._errors(), self._link as link:
            [[(size, fsync, synchronous_commit, autovacuum, encoding)]] = self._send(
                link, [Step("vitals", {})], []
            )
        if encoding != "UTF8":
            raise ConfigError(
                f"{self.label} has the encoding {encoding}, which can't hold every job. "
                "Use a database made with ENCODING 'UTF8'"
            )
        risks = [
            f"PostgreSQL has {setting} off, so {effect}"
            for setting, value, effect in (
                ("fsync", fsync, "a power cut can lose any job"),
                ("synchronous_commit", synchronous_commit, "a crash can lose the latest jobs"),
                ("autovacuum", autovacuum, "claims get slower and slower"),
            )
            if value == "off"
        ]
        return Vitals(size or 0, risks)

    def run(self, mode: Mode, steps: Sequence[Step], ring: Sequence[str] = ()) -> list[Rows]:
        """Exchanges are synced too: workers outlive a crash of the server, so their leases must."""
        names = {step.statement for step in steps}
        lock = [] if mode == "read" or names <= _NEED_NO_LOCK else [Step("lock", {})]
        with self._errors(), self._link as link:
            if not link.checked:
                self._check(link)
            settings = _SETTINGS
            if names == {"insert_one"}:  # it waits for no lock, and its plan is kept
                settings = [] if link.reads_committed else _SETTINGS[:1]
            results = self._send(link, [*lock, *steps, *self._notify(ring)], settings)
        self._vacuum.on_dead_rows(sum(step.touches or 0 for step in steps))
        return results[len(lock) :][: len(steps)]

    def shrink(self) -> None:
        self._vacuum.shrink_if(lambda: bool(self.run("read", [Step("is_swollen", {})])[0][0][0]))

    def ring(self, queues: Sequence[str]) -> None:
        with contextlib.suppress(StoreUnavailable, ConfigError):
            self.run("read", [], queues) if queues else None

    def listen(self, listener: str) -> Iterator[set[str]]:
        with self._errors(), contextlib.closing(Link(self._address.url, DEADLINE)) as link:
            if not link.is_direct(time.monotonic() + DEADLINE):
                yield from self._watch_sizes(link)
            link.send(b'LISTEN "%s"' % self._channel.encode(), time.monotonic() + DEADLINE)
            yield set()
            echo: set[str] = set()
            while True:
                # Senders keep quiet for a moment after each notification, so each is passed on twice.
                rung = link.notifications(2 * _NOTIFY_GAP if echo else _PING_AFTER)
                if rung or echo:
                    yield rung | echo
                else:
                    link.send(b"SELECT", time.monotonic() + DEADLINE)
                echo = rung - {ATTENTION}

    def close(self) -> None:
        self._link.close()

    def _watch_sizes(self, link: Link) -> Iterator[set[str]]:
        """Stands in for notifications, which don't pass through a pooler."""

        def stamps() -> set[tuple[str, int]]:
            return set(link.send(self._text["stamps"].encode(), time.monotonic() + DEADLINE)[0])

        seen = stamps()
        yield set()
        while True:
            time.sleep(_POOLER_POLL)
            before, seen = seen, stamps()
            if changed := {queue for queue, _ in seen - before}:
                yield changed

    def _notify(self, queues: Sequence[str]) -> list[Step]:
        """Throttled: all commits that notify queue up on one lock for the whole server."""
        now = time.monotonic()
        due = [
            name
            for name in queues
            if name == ATTENTION or now > self._notified_at.get(name, -math.inf) + _NOTIFY_GAP
        ]
        self._notified_at.update(dict.fromkeys(due, now))
        return [Step("notify", {"queues": " ".join(due)[:7000]})] if due else []

    def _check(self, link: Link) -> None:
        check_format(self._send(link, [Step("format", {})], [])[0][0][0], self.label, self._address.name)
        [[(isolation,)]] = link.send(b"SHOW default_transaction_isolation", self._link.deadline)
        link.checked, link.reads_committed = True, isolation == "read committed"

    def _send(self, link: Link, steps: Sequence[Step], settings: list[bytes]) -> list[Rows]:
        now = link.literal(self._clock()) if self._clock else _NOW
        statements = [self._fill(link, step, now) for step in steps]
        return link.send(b";\n".join([*settings, *statements]), self._link.deadline)[len(settings) :]

    def _fill(self, link: Link, step: Step, now: bytes) -> bytes:
        parts = self._parts[step.statement].copy()
        parts[1::2] = [
            now
            if name == b"now"
            else link.literal(step.parameters[name.decode()], name in self._json_parameters)
            for name in parts[1::2]
        ]
        sql = b"".join(parts)
        if step.touches is None:
            return sql
        guard = b"WITH changed AS (%s RETURNING 1) SELECT %s('') FROM changed HAVING count(*) <> %d"
        return guard % (sql, self._refuse, step.touches)

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.errors.UndefinedTable, psycopg.errors.InvalidSchemaName):
            check_format(None, self.label, self._address.name)
        except psycopg.errors.InsufficientPrivilege as error:
            raise ConfigError(
                f"{self.label}: {error.diag.message_primary}. "
                f'Let this role own the schema "{self._channel}", or create it'
            ) from None
        except (psycopg.Error, OSError) as error:
            if getattr(error, "sqlstate", None) == "JD001":
                raise refusal(getattr(error, "diag").message_primary or "") from None  # noqa: B009
            text = f"{self.label}: {without_password(str(error), self._address.url)}"
            raise (ConfigError if type(error) is psycopg.ProgrammingError else StoreUnavailable)(
                text
            ) from None
