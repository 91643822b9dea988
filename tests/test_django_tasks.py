import pytest

pytest.importorskip("django.tasks", reason="django.tasks needs Django 6, and so Python 3.12 or later")

SETTINGS = """
INSTALLED_APPS = ["jobd.integrations.django"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
TASKS = {
    "default": {
        "BACKEND": "jobd.integrations.django.tasks.JobdBackend",
        "OPTIONS": {"tries": 2, "keep_result": "1h"},
    }
}
"""

TASKS = """
from django.tasks import task
from django.tasks.signals import task_finished, task_started

def signalled(task_result, **_):
    note("signal", task_result.task.name, task_result.status)

task_started.connect(signalled)
task_finished.connect(signalled)

@task(takes_context=True)
def flaky(context, pair: tuple):
    if context.attempt == 1:
        raise ValueError("not yet")
    return [context.task_result.id, context.attempt, pair]

@task
async def double(number):
    return number * 2
"""

SET_UP = "import django; django.setup(); import jobd, jobs\n"


@pytest.fixture
def project(local_app):
    (local_app.root / "settings.py").write_text(SETTINGS)
    local_app.env["DJANGO_SETTINGS_MODULE"] = "settings"
    local_app.configure(imports=["jobd.integrations.django", "jobs"])
    local_app.write_jobs(TASKS)
    return local_app


def test_a_daemon_runs_tasks(project):
    project.start()
    project.python(
        SET_UP
        + """
result = jobs.flaky.enqueue((1, 2))
assert result.status == "READY" and result.enqueued_at
assert jobd.result(result.id, wait=30) == [result.id, 2, [1, 2]]
assert jobd.result(jobs.double.enqueue(number=4).id, wait=30) == 8
"""
    )
    statuses = [note[-1] for note in project.notes("signal")]
    assert statuses == ["RUNNING", "FAILED", "RUNNING", "SUCCESSFUL", "RUNNING", "SUCCESSFUL"]


def test_queues_delays_rollbacks_and_refusals(project):
    project.python(
        SET_UP
        + """
from datetime import UTC, datetime
import jobd.testing, pytest
from django.db import transaction
from django.tasks.exceptions import InvalidTask

later = datetime(2090, 1, 1, tzinfo=UTC)
with jobd.testing.fake() as fake:
    with pytest.raises(KeyError), transaction.atomic():
        jobs.double.enqueue(0)
        raise KeyError
    with pytest.raises(InvalidTask):
        jobs.double.using(priority=5)
    with pytest.raises(jobd.InvalidPayload):
        jobs.double.enqueue(1, 2)
    fake.assert_nothing_dispatched()
    result = jobs.double.using(queue_name="slow", run_after=later).enqueue(1)
    fake.assert_dispatched(jobs.double, 1, queue="slow")
    fake.drain()
    assert (fake.now, jobd.result(result.id)) == (later, 2)
"""
    )
