import asyncio
import contextlib
import sqlite3
import threading

import psycopg
import pytest
from sqlalchemy import create_engine
from sqlalchemy.orm import Session

import jobd
from jobd.store.outbox import Outbox
from tests.harness import until


@pytest.fixture
def session():
    with Session(create_engine("sqlite://")) as session:
        yield session


def sender(app, **options):
    return jobd.ref("jobs.work", client=app.client, **options)


def stored(app, *ids):
    return {job.id for job in app.client.store.get(ids)}


def test_a_block_stores_on_a_clean_exit_whatever_the_limit(app):
    app.configure(queues={"default": {"max_size": 1}})
    with jobd.transaction():
        kept = {sender(app).dispatch(), asyncio.run(sender(app).adispatch())}
        with contextlib.suppress(KeyError), jobd.transaction():
            sender(app).dispatch()
            raise KeyError
        assert app.count("ready") == 0
    assert (stored(app, *kept), app.count("ready")) == (kept, 2)


def test_a_session_stores_what_survives_its_savepoints(local_app, session):
    send = sender(local_app, after_commit=session).dispatch
    send()
    session.rollback()
    kept = {send()}
    with session.begin_nested():
        kept.add(send())
    savepoint = session.begin_nested()
    with session.begin_nested():
        send()
    savepoint.rollback()
    assert local_app.count("ready") == 0
    session.commit()
    send()
    session.close()
    session.commit()
    assert (stored(local_app, *kept), local_app.count("ready")) == (kept, 2)


@pytest.mark.parametrize("session_is_inside", [True, False])
@pytest.mark.parametrize("failing", [None, "inner", "outer"])
def test_nested_forms_must_both_succeed(local_app, session, session_is_inside, failing):
    outer, inner = (jobd.transaction, session.begin)[:: 1 if session_is_inside else -1]
    with contextlib.suppress(KeyError), outer():
        with contextlib.suppress(KeyError), inner():
            sender(local_app, after_commit=session).dispatch()
            if failing == "inner":
                raise KeyError
        assert local_app.count("ready") == 0
        if failing == "outer":
            raise KeyError
    assert local_app.count("ready") == (failing is None)


def test_an_async_session(local_app):
    from sqlalchemy.ext.asyncio import AsyncSession

    async def work():
        async with AsyncSession() as session:
            send = sender(local_app, after_commit=session).adispatch
            await send()
            await session.rollback()
            job_id = await send()
            assert local_app.count("ready") == 0
            await session.commit()
            return job_id

    assert stored(local_app, asyncio.run(work()))
    assert local_app.count("ready") == 1


def test_jobs_that_miss_the_store_are_logged(local_app, session, caplog):
    send = jobd.ref("jobs.work", client=jobd.Client(local_app.config_path), after_commit=session).dispatch
    ids = [send(), send()]
    with pytest.raises(jobd.ConfigError, match="no store"):
        session.commit()
    assert all(job_id in caplog.text for job_id in ids)
    session.commit()


def test_what_cannot_be_followed_is_refused():
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        with pytest.raises(TypeError, match="Use `outbox`"):
            jobd.ref("a", after_commit=connection)
        with pytest.raises(jobd.JobdError, match="needs a transaction"):
            jobd.once(connection, "key")
    with pytest.raises(TypeError, match="found Engine"):
        jobd.ref("a", outbox=create_engine("sqlite://"))


def test_once_leaves_one_effect_after_a_kill_before_the_acknowledgement(local_app):
    Outbox(f"sqlite://{local_app.root}/shop.db", "jobd").migrate()
    local_app.write_jobs("""
        from sqlalchemy import create_engine, text

        @jobd.job
        def charge():
            with create_engine("sqlite:///shop.db").begin() as connection:
                if first := jobd.once(connection, "charge:1"):
                    connection.execute(text("INSERT INTO charges VALUES (1)"))
            note("first", first)
            if first:
                os.kill(os.getpid(), signal.SIGKILL)
    """)
    with contextlib.closing(sqlite3.connect(local_app.root / "shop.db")) as database:
        database.execute("CREATE TABLE charges (id)")
        local_app.dispatch("charge")
        local_app.start()
        assert local_app.wait_notes("first", 2) == [[True], [False]]
        assert database.execute("SELECT * FROM charges").fetchall() == [(1,)]


@pytest.mark.parametrize("ending", ["commit", "rollback"])
def test_a_rival_for_a_key_waits_for_the_outcome(postgres_server, ending):
    url, key, outcome = postgres_server.url, f"race '%s?' {ending}", []
    Outbox(url, "jobd").migrate()
    with psycopg.connect(url) as first, psycopg.connect(url) as second:
        assert jobd.once(first, key)
        rival = threading.Thread(target=lambda: outcome.append(jobd.once(second, key)))
        rival.start()
        until(lambda: first.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone())
        getattr(first, ending)()
        rival.join()
    assert outcome == [ending == "rollback"]


def test_two_jobs_racing_on_a_key_leave_one_effect(local_app):
    Outbox(f"sqlite://{local_app.root}/shop.db", "jobd").migrate()
    local_app.configure({"concurrency": 2})
    local_app.write_jobs("""
        import sqlite3, threading
        both = threading.Barrier(2)

        @jobd.job
        def charge(number):
            with sqlite3.connect("shop.db") as connection:
                both.wait()
                first = jobd.once(connection, "charge:1")
            note("first", first)
    """)
    local_app.dispatch_each("charge", [1, 2])
    local_app.start()
    assert sorted(local_app.wait_notes("first", 2)) == [[False], [True]]


def test_importing_jobd_loads_no_framework(local_app):
    local_app.write_jobs("")
    loaded = local_app.python("import sys; print(*sys.modules)").stdout.split()
    assert not {"django", "sqlalchemy", "psycopg", "sqlite3", "asgiref"} & set(loaded)
