import signal
import textwrap

import pytest

import jobd

SETTINGS = """
INSTALLED_APPS = ["jobd.integrations.django", "shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}}
"""

JOBS = """
from django.db import connection, transaction

@jobd.job
def work(value):
    was_closed = connection.connection is None
    with transaction.atomic():
        first = jobd.once(connection, "key")
    note("ran", value, was_closed, first)

opened = []

@jobd.job(tries=1)
def query(fails):
    note("found open", sum(map(is_open, opened)))
    connection.ensure_connection()
    opened.append(connection.connection)
    assert not fails

def is_open(raw):
    try:
        return bool(raw.cursor())
    except connection.Database.ProgrammingError:
        return False

@jobd.on_worker_stop
def count_open():
    note("left open", sum(map(is_open, opened)))
"""

SET_UP = """
import asgiref.sync, contextlib, django, os
django.setup()
from django.core.management import call_command
from django.db.transaction import atomic
from shop.jobs import work
call_command("migrate", verbosity=0)
ready = lambda: sum(counts.ready for counts in jobd.Client().store.counts().values())
"""

DISPATCHES = """
with contextlib.suppress(KeyError), atomic():
    work.dispatch("rolled back")
    raise KeyError
with atomic():
    work.dispatch("plain")
    asgiref.sync.async_to_sync(work.adispatch)("async")
    with jobd.transaction():
        work.dispatch("block")
    with contextlib.suppress(KeyError), jobd.transaction():
        work.dispatch("failed block")
        raise KeyError
    with jobd.transaction(), contextlib.suppress(KeyError), atomic():
        work.dispatch("savepoint")
        raise KeyError
    assert ready() == 0
os.kill(os.getpid(), 9)
"""


@pytest.fixture
def site(local_app):
    (local_app.root / "shop").mkdir()
    (local_app.root / "settings.py").write_text(SETTINGS)
    local_app.write_jobs("")
    local_app.write_jobs(JOBS, "shop/jobs.py")
    local_app.env["DJANGO_SETTINGS_MODULE"] = "settings"
    return local_app


@pytest.mark.parametrize("uses_outbox", [False, True])
def test_jobs_follow_atomic_blocks(site, uses_outbox):
    outbox = {"outbox": f"sqlite://{site.root}/shop.db"} if uses_outbox else {}
    site.configure(imports=["jobd.integrations.django"], **outbox)
    assert site.count("ready") == 0
    site.python(SET_UP + DISPATCHES, code=-signal.SIGKILL)
    assert site.count("ready") == (0 if uses_outbox else 3)
    site.start()
    site.wait_notes("ran", 3)
    site.wait_drained()
    assert site.notes("ran") == [["plain", True, True], ["async", True, False], ["block", True, False]]


@pytest.mark.parametrize("concurrency", [1, 2])
def test_a_jobs_connection_is_closed_however_it_ends(site, concurrency):
    site.configure({"concurrency": concurrency}, imports=["jobd.integrations.django"])
    daemon = site.start()
    for fails in (False, True, True):
        site.client.dispatch(jobd.ref("shop.jobs.query").bind(fails))
        site.wait_drained()
    daemon.signal(signal.SIGTERM)
    assert daemon.wait() == 0
    assert (site.notes("found open"), site.notes("left open"), site.count("failed")) == ([[0]] * 3, [[0]], 2)


def test_every_job_that_misses_the_store_is_logged(site):
    source = """
        with atomic():
            work.dispatch(1)
            work.dispatch(2)
    """
    errors = site.python(SET_UP + textwrap.dedent(source), code=1).stderr
    assert errors.count("committed but not stored") == 2


def test_the_integration_names_the_missing_variable(site):
    site.configure(imports=["jobd.integrations.django"])
    del site.env["DJANGO_SETTINGS_MODULE"]
    assert "needs DJANGO_SETTINGS_MODULE" in site.run("check", code=78).stderr
