import asyncio
import contextlib
import signal
import sqlite3
import uuid

import psycopg

import jobd
from jobd.ops.outbox import outbox_reports
from jobd.store.outbox import ADD, Outbox
from tests.harness import App, until

JOBS = """
@jobd.job
def work(value):
    note("ran", value)
"""


def with_outbox(app, url):
    app.write_jobs(JOBS)
    app.configure(outbox=url)
    Outbox(url, "").migrate()
    return jobd.ref("jobs.work", client=app.client)


def test_a_kill_just_after_the_commit_loses_nothing(app):
    url = f"sqlite://{app.root}/shop.db"
    app.write_jobs(JOBS)
    app.configure(outbox=url)
    assert "shop.db is up to date" in app.run("migrate").stdout
    source = """
        import os, sqlalchemy.orm
        session = sqlalchemy.orm.Session(sqlalchemy.create_engine("sqlite:///shop.db"))
        work = jobs.work.options(outbox=session)
        work.dispatch("rolled back")
        session.rollback()
        jobd.batch([work.bind("member")], then=jobs.work.bind("then")).dispatch()
        jobd.dispatch_many(work.bind(value) for value in "ab")
        session.commit()
        os.kill(os.getpid(), 9)
    """
    app.python(source, code=-signal.SIGKILL)
    assert app.count("ready") == 0
    app.start()
    assert sorted(app.wait_notes("ran", 4)) == [["a"], ["b"], ["member"], ["then"]]


def test_postgres_rows_are_relayed_once_by_a_fleet_in_any_commit_order(tmp_path, postgres_server):
    from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

    url = postgres_server.url
    keys = {"store": f"sqlite://{tmp_path}/store.db", "name": f"test-{uuid.uuid4().hex[:12]}"}

    async def dispatch_async():
        engine = create_async_engine(url.replace("://", "+psycopg://"))
        async with AsyncSession(engine) as session, await psycopg.AsyncConnection.connect(url) as plain:
            for connection in (session, plain):
                assert [await jobd.aonce(connection, keys["name"]) for _ in "12"] == [True, False]
                await connection.rollback()
                await work.options(outbox=connection).adispatch("async")
                await connection.commit()
        await engine.dispose()

    with contextlib.closing(App(tmp_path, keys)) as app, psycopg.connect(url) as slow:
        with_outbox(app, url)
        app.configure(outbox=url, state_dir="${STATE}")
        for daemon in [app.spawn(env={"STATE": str(tmp_path / name)}) for name in "ab"]:
            daemon.wait_running()
        app.configure(outbox=url)
        work = jobd.ref("jobs.work", client=app.client)
        work.options(outbox=slow).dispatch("slow \0 '%s?")
        asyncio.run(dispatch_async())
        assert app.wait_notes("ran", 2) == [["async"]] * 2
        jobd.dispatch_many(work.options(outbox=slow).bind(number) for number in range(600))
        slow.commit()
        until(lambda: not Outbox(url, keys["name"]).oldest())
        app.wait_drained()
        assert len(app.notes("ran")) == 603
        assert ["slow \0 '%s?"] in app.notes("ran")


def test_a_failed_block_takes_its_rows_back(local_app):
    url = f"sqlite://{local_app.root}/shop.db"
    work = with_outbox(local_app, url)
    with sqlite3.connect(local_app.root / "shop.db") as connection:
        kept = asyncio.run(work.options(outbox=connection).adispatch(1))
        with contextlib.suppress(KeyError), jobd.transaction():
            work.options(outbox=connection).dispatch(2)
            raise KeyError
    assert [row_id for row_id, _ in Outbox(url, "jobd").oldest()] == [kept]


def test_bad_rows_and_an_absent_database_hold_up_nothing(local_app, postgres_server):
    url = f"sqlite://{local_app.root}/shop.db"
    absent = f"postgresql://jobd:hunter2secret@127.0.0.1:{postgres_server.port}/absent"
    work = with_outbox(local_app, url)
    with sqlite3.connect(local_app.root / "shop.db") as connection:
        connection.executemany(ADD, [("jobd", "0", "{"), ("jobd", "1", "[]"), ("jobd", "2", "[{}]")])
        work.options(outbox=connection).dispatch(1)
    local_app.configure(outbox=[absent, url])
    daemon = local_app.start()
    assert local_app.wait_notes("ran") == [[1]]
    until(lambda: len(outbox_reports(local_app.client.store)) == 2)
    failing, working = local_app.json("status")["outboxes"]
    assert (working["backlog"], working["set_aside"], working["error"]) == (0, 3, None)
    assert '"absent" does not exist' in failing["error"]
    shown = local_app.run("status").stdout
    assert "Outbox error" in shown
    assert "hunter2" not in shown + daemon.output()


def test_rows_that_cannot_be_deleted_run_once(local_app):
    work = with_outbox(local_app, f"sqlite://{local_app.root}/shop.db")
    with sqlite3.connect(local_app.root / "shop.db") as connection:
        connection.execute(
            "CREATE TRIGGER no BEFORE DELETE ON jobd_outbox BEGIN SELECT raise(FAIL, 'no'); END"
        )
        work.options(outbox=connection).dispatch(1)
    daemon = local_app.start()
    until(lambda: daemon.events("outbox_failing") and local_app.notes("ran"))
    local_app.wait_drained()
    with connection:
        connection.execute("DROP TRIGGER no")
        work.options(outbox=connection).dispatch(2)
    assert local_app.wait_notes("ran", 2) == [[1], [2]]
