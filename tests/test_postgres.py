"""What is particular to PostgreSQL. The conformance suite covers the rest."""

import contextlib
import signal
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from jobd.core.errors import ConfigError, QueueFull, StoreUnavailable
from jobd.core.leases import ItemLease
from jobd.core.records import Move, NewJob
from jobd.core.settings import QueueLimits, StoreAddress
from jobd.store import open_store
from jobd.store.contract import Cell, Change, Claim, Selection
from jobd.store.rounds import Limits, fetch
from tests.harness import App, until
from tests.servers import Postgres, Server, program


class PgBouncer(Server):
    ready_text = "process up"
    user = Postgres.user

    def __init__(self, server):
        super().__init__()
        self.url = f"postgresql://jobd@127.0.0.1:{self.port}/postgres"
        (self.folder / "pooler.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={server.port} user=jobd\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )

    def command(self):
        return [program("pgbouncer"), "pooler.ini"]


@pytest.fixture(scope="module")
def pooler(postgres_server):
    with PgBouncer(postgres_server) as server:
        yield server


@pytest.fixture(params=["postgres_server", "pooler"])
def url(request):
    return request.getfixturevalue(request.param).url


@pytest.fixture
def name():
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture
def connect(postgres_server, name):
    with contextlib.ExitStack() as stack:
        yield lambda url=postgres_server.url: stack.enter_context(
            contextlib.closing(open_store(StoreAddress(url, name)))
        )


@pytest.fixture
def store(connect):
    store = connect()
    store.migrate()
    return store


@pytest.fixture
def admin(postgres_server):
    with psycopg.connect(postgres_server.url, autocommit=True) as connection:
        yield connection


def job(queue="q", body="{}", **fields):
    return NewJob(uuid.uuid4().hex, queue, "jobs.work", body, **fields)


def claim(store, holder="daemon", queues=("q",), limit=10):
    wanted = Claim(ItemLease.new(queues[0], holder), dict.fromkeys(queues, 60_000), limit, limit)
    return fetch(store, holder, Change(), [wanted], Limits()).claimed[0]


def finish(store, jobs, untied=False):
    store.exchange(Change(done={each.id: each.lease for each in jobs}, untied=untied))


def together(count, work):
    barrier = threading.Barrier(count)

    def run(number):
        barrier.wait(30)
        return work(number)

    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(run, range(count)))


def test_claimers_never_share_a_job(store, connect, url):
    jobs = [job() for _ in range(600)] + [job("r", lane=f"lane{n % 40}") for n in range(120)]
    store.push(jobs, {})

    def drain(number):
        own, ids = connect(url), []
        while own.counts():
            claimed = claim(own, f"daemon{number}", ("q", "r"))
            assert len(claimed) <= 10
            finish(own, claimed, untied=True)
            ids += [each.id for each in claimed]
        return ids

    assert sorted(each for ids in together(5, drain) for each in ids) == sorted(each.id for each in jobs)


def test_producers_never_exceed_max_size_or_duplicate_a_key(store, connect, url):
    def produce(_):
        own = connect(url)
        for _ in range(15):
            with contextlib.suppress(QueueFull):
                own.push([job()], {"q": QueueLimits(max_size=40)})
        return [own.push([job("r", unique_key=f"key{n}")], {}) for n in range(15)]

    first, *others = together(5, produce)
    assert others == [first] * 4
    assert {queue: counts.ready for queue, counts in store.counts().items()} == {"q": 40, "r": 15}


def test_a_daemon_drains_what_crossing_producers_push(connect, url, name, tmp_path):
    """A deadlock would reach a producer as an error, or the daemon's log as an absent store."""
    with contextlib.closing(App(tmp_path, {"store": url, "name": name})) as app:
        app.write_jobs(
            """
            @jobd.job
            def plain(n): note("ran", n)
            @jobd.job(queue="other", lane=lambda n: n % 5, unique=True)
            def tied(n): note("ran", n)
            """
        )
        app.configure({"queue": ["default", "other"], "processes": 2})
        daemon = app.start()

        def produce(number):
            app.python(
                f"""
                for n in range({number * 100}, {number * 100 + 100}, 4):
                    calls = [jobs.plain.bind(n), jobs.tied.bind(n + 1), jobs.tied.bind(n + 2)]
                    jobd.dispatch_many(calls[::{(-1) ** number}])
                    jobd.dispatch_many([jobs.plain.bind(n + 3)])
                """
            )

        together(3, produce)
        app.wait_drained()
        assert sorted(app.notes("ran")) == [[n] for n in range(300)]
        assert "deadlock" not in daemon.output()


def test_recovery_passes_over_a_job_whose_outcome_is_being_stored(store, admin, name):
    store.push([job() for _ in range(3)], {})
    ending, *_ = claim(store)
    with admin.transaction():
        admin.execute(f'DELETE FROM "jobd_{name}".jobs WHERE id = %s', [ending.id])
        assert store.recover("daemon") == 2  # waiting for it could be a deadlock


def test_daemons_migrate_together(connect, url, admin, name):
    together(6, lambda _: connect(url).migrate())
    assert admin.execute(f"SELECT version FROM jobd_{name}.format").fetchall() == [(1,)]


def test_a_role_needs_only_its_own_schema(connect, postgres_server, admin, name):
    admin.execute(f"CREATE ROLE {name} LOGIN")
    store = connect(postgres_server.url.replace("jobd@", f"{name}@"))
    with pytest.raises(ConfigError, match="permission denied"):
        store.migrate()
    admin.execute(f"CREATE SCHEMA jobd_{name} AUTHORIZATION {name}")
    store.migrate()
    store.push([job()], {})
    assert len(claim(store)) == 1
    assert store.vitals().size > 0


def test_notifications_are_throttled(store, admin, name):
    admin.execute(f"LISTEN jobd_{name}")
    for _ in range(200):
        store.push([job()], {})
    due = sorted(each.due_at for each in claim(store, limit=200))
    heard = list(admin.notifies(timeout=0.1))
    assert 1 <= len(heard) <= (due[-1] - due[0]) / 10 + 10


def test_the_bell_alone_leaves_nothing_waiting(store, connect, url):
    bell, producer, claimed = connect(url).listen("daemon"), connect(url), []
    assert next(bell) == set()

    def consume():
        with contextlib.closing(bell):
            while len(claimed) < 30:
                assert next(bell) == {"q"}
                claimed.extend(claim(store, limit=30))

    consumer = threading.Thread(target=consume, daemon=True)
    consumer.start()
    for _ in range(30):
        producer.push([job()], {})
    consumer.join(30)
    assert len(claimed) == 30


def test_busy_tables_are_vacuumed_by_count_not_proportion(store, admin, name):
    tables = admin.execute(
        "SELECT relname FROM pg_class WHERE relnamespace = %s::regnamespace "
        "AND 'autovacuum_vacuum_scale_factor=0' = ANY(reloptions)",
        [f"jobd_{name}"],
    )
    assert {table for (table,) in tables} == {"jobs", "sizes", "lanes", "turns", "cells"}


def test_space_is_given_back_once_a_large_backlog_has_gone(store):
    store.push([kept := job(delay=3_600_000)], {})
    store.push([job() for _ in range(30_000)], {})
    while claimed := claim(store, limit=10_000):
        store.exchange(Change({each.id: each.lease for each in claimed}, untied=True))
    assert store.vitals().size > 8e6
    until(lambda: store.sweep() or store.vitals().size < 1e6)
    assert store.find("", 2) == [kept.id]


def entries_read(store, admin, name):
    store.close()  # a session reports its figures as it ends
    sessions = "SELECT FROM pg_stat_activity WHERE application_name = %s"
    until(lambda: not admin.execute(sessions, [name]).rowcount)
    total = "SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname = %s"
    return admin.execute(total, [f"jobd_{name}"]).fetchone()[0]


def test_a_page_of_failed_jobs_reads_only_itself(connect, postgres_server, admin, name):
    store = connect(f"{postgres_server.url}?application_name={name}")
    store.migrate()
    store.push([job() for _ in range(3000)], {})
    moves = [Move(each.id, each.lease, reason="exception", error="E") for each in claim(store, limit=3000)]
    store.exchange(Change(moves=moves))
    before = entries_read(store, admin, name)
    assert len(store.page("failed", Selection(), None, 100).jobs) == 100
    assert entries_read(store, admin, name) - before < 200


def test_statistics_from_an_empty_queue_cause_no_scans(connect, postgres_server, admin, name):
    store = connect(f"{postgres_server.url}?application_name={name}")
    store.migrate()
    store.push([job(lane="first", unique_key="first")], {})
    finish(store, claim(store))
    admin.execute(f"ANALYZE jobd_{name}.jobs, jobd_{name}.lanes")
    store.push([job(lane=f"lane{n}", unique_key=f"key{n}") for n in range(2000)], {})

    claim(store)  # steps over the dead entries that the push has left
    before = entries_read(store, admin, name)
    first, *rest = claim(store)
    assert store.held({first.id: first.lease}) == {first.id}
    store.exchange(Change(moves=[Move(first.id, first.lease, 1000, hold_lane=True)]))
    finish(store, rest)
    store.remove([first.id], "waiting")
    assert entries_read(store, admin, name) - before < 2000


def test_vitals_name_risky_settings_and_refuse_other_encodings(connect, postgres_server, admin, name):
    assert connect().vitals().risks == []
    [risk] = connect(f"{postgres_server.url}?options=-csynchronous_commit%3Doff").vitals().risks
    assert "synchronous_commit" in risk
    admin.execute(f"CREATE DATABASE {name} ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(ConfigError, match="LATIN1"):
        connect(postgres_server.url.removesuffix("postgres") + name).vitals()


def test_a_wrong_password_is_not_echoed(connect, postgres_server, admin, name):
    admin.execute(f"CREATE ROLE {name} LOGIN PASSWORD 'right@one'")
    rules = postgres_server.folder / "data/pg_hba.conf"
    rules.write_text(f"host all {name} 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
    admin.execute("SELECT pg_reload_conf()")

    def refusal(password):
        try:
            connect(postgres_server.url.replace("jobd@", f"{name}:{password}@")).vitals()
        except StoreUnavailable as error:
            return str(error)

    message = until(lambda: refusal("hunter2"))
    assert "authentication failed" in message
    assert "hunter2" not in message
    assert refusal("right%40one") is None


@pytest.mark.parametrize(
    "form",
    [
        "jobd:hunter%zz@{}/postgres",
        "jobd:hunter%ff@{}/postgres",
        "{}/postgres?password=xyz&hunter",
        "{}/postgres?password=hunter=2",
        "jobd:xyz@hunter@{}/postgres?hostaddr=127.0.0.1",
    ],
)
def test_a_malformed_url_is_not_echoed(connect, postgres_server, form):
    with pytest.raises(ConfigError, match="malformed") as caught:
        connect("postgresql://" + form.format(f"127.0.0.1:{postgres_server.port}")).migrate()
    assert "hunter" not in str(caught.value)


def test_odd_text_stays_text_and_nul_blocks_no_outcome(store):
    odd = "'; -- \\ \\u0000 :now $1 %s $body$ \" é 🙂"
    store.push([job(body=odd)], {})
    [claimed] = claim(store)
    assert claimed.body.decode() == odd
    failure = Move(claimed.id, claimed.lease, reason="exception", error=f"{odd}\0!", pattern="\0")
    store.exchange(Change(moves=[failure], cells=[Cell(odd, odd)]))
    assert store.get([claimed.id])[0].error == f"{odd}\ufffd!"
    assert store.cells(odd) == {odd: odd}
    assert store.find("\0", 5) == []


def test_a_missing_extra_names_the_library(postgres_server, tmp_path):
    with contextlib.closing(App(tmp_path, {"store": postgres_server.url})) as app:
        (tmp_path / "psycopg.py").write_text("raise ImportError('No module named psycopg')")
        assert "psycopg[binary]" in app.run("migrate", code=78, env={"PYTHONPATH": str(tmp_path)}).stderr


def test_a_client_frozen_in_mid_call_keeps_no_lock(store, postgres_server, admin, name):
    """Its answer is too large for the socket's buffers, so the server can't just send it and commit."""
    store.push([job(body="x" * 2**20) for _ in range(8)], {})
    source = f"""
from jobd.core.leases import ItemLease
from jobd.core.settings import StoreAddress
from jobd.store import open_store
from jobd.store.contract import Cell, Change, Claim
claim = Claim(ItemLease.new("q", "frozen"), {{"q": 60000}}, 8, 8)
open_store(StoreAddress({postgres_server.url!r}, {name!r})).exchange(Change(cells=[Cell("a", "b")]), [claim])
"""
    lock = f"(hashtext('jobd'), hashtext('jobd_{name}'))"
    admin.execute(f"SELECT pg_advisory_lock{lock}")
    with subprocess.Popen([sys.executable, "-c", source]) as client:
        try:
            until(lambda: admin.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount)
            client.send_signal(signal.SIGSTOP)
            admin.execute(f"SELECT pg_advisory_unlock{lock}")
            until(lambda: admin.execute(f"SELECT pg_try_advisory_xact_lock{lock}").fetchone()[0])
        finally:
            client.kill()
    assert len(claim(store)) == (0 if store.cells("a") else 8)  # the call took effect whole or not at all
