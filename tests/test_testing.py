import asyncio
import subprocess
import sys
import textwrap
from datetime import UTC, datetime, timedelta

import pytest

import jobd
from jobd.testing import fake

seen = []


@pytest.fixture
def jobs():
    seen.clear()
    with fake() as jobs:
        yield jobs


@jobd.job(queue="mail", timeout="1h")
def send(order: int, when: datetime | None = None, token: str = ""):
    seen.append(order)


@jobd.job(tries=3, backoff=["1m", "1h"])
def flaky(failures: int):
    seen.append(jobd.current().attempt)
    if jobd.current().attempt <= failures:
        raise ValueError("not yet")


@flaky.failed
def gave_up(failure, failures):
    seen.append(failure.error)


@jobd.job(keep_result="1h")
async def double(number: int) -> int:
    await asyncio.sleep(0)
    await send.adispatch(jobd.current().attempt)
    return number * 2


@jobd.job(lane="{tenant}", rate="1/m")
def limited(tenant: str):
    seen.append(tenant)


@jobd.job(unique=True)
def single():
    seen.append(jobd.current().id)


@jobd.job
def restless():
    raise jobd.Release(5)


def test_arguments_match_however_they_are_spelt(jobs):
    when = datetime(2030, 1, 1, tzinfo=UTC)
    send.options(delay="5m").dispatch(1, when=when)
    [found] = jobs.assert_dispatched(send, 1, when, queue="mail")
    assert (found.arguments["when"], found.due_at) == (when, jobs.now + timedelta(minutes=5))
    assert jobs.assert_dispatched(send.name) == jobs.assert_dispatched(send.bind(order=1, when=when))
    jobs.assert_not_dispatched(send, 1)
    jobs.assert_not_dispatched(send, queue="other")
    assert seen == []


def test_failures_list_what_was_dispatched(jobs):
    with pytest.raises(AssertionError, match="found none"):
        jobs.assert_dispatched(send)
    send.dispatch(1, token="hunter2")
    for check in (
        lambda: jobs.assert_dispatched(send, 2),
        lambda: jobs.assert_not_dispatched(send),
        jobs.assert_nothing_dispatched,
    ):
        with pytest.raises(AssertionError, match=r"send\(1, token=.*\) on queue 'mail'") as caught:
            check()
        assert "hunter2" not in str(caught.value)


def test_mistakes_in_a_test_are_refused(jobs):
    with pytest.raises(jobd.InvalidPayload):
        send.dispatch(object())
    with pytest.raises(jobd.InvalidPayload):
        jobs.assert_not_dispatched(send, ordre=1)
    with pytest.raises(TypeError, match="expected a job"):
        jobs.assert_not_dispatched(send.function)
    with pytest.raises(jobd.JobdError, match="with jobd"):
        fake().assert_nothing_dispatched()


def test_retries_follow_the_backoff_on_the_virtual_clock(jobs):
    start = jobs.now
    flaky.dispatch(2)
    assert jobs.drain(within="59s") == 1
    assert jobs.drain() == 2
    assert (seen, jobs.now - start, jobs.failed) == ([1, 2, 3], timedelta(minutes=61), [])


def test_a_failure_runs_its_hook_and_is_raised_once(jobs):
    job_id = flaky.dispatch(9)
    with pytest.raises(jobd.JobFailed) as caught:
        jobs.drain()
    assert isinstance(caught.value.__cause__, ValueError)
    assert seen == [1, 2, 3, "ValueError: not yet"]
    assert jobs.drain() == 0
    assert [failure.id for failure in jobs.failed] == [job_id]


def test_workflows_and_results(jobs):
    members = jobd.batch([send.bind(2), send.bind(3)], always=send.bind(4))
    *_, last = jobd.chain(send.bind(0), members, double.bind(21)).dispatch()
    jobs.assert_not_dispatched(double)
    jobs.drain()
    assert (seen[:3], sorted(seen[3:]), jobd.result(last)) == ([0, 2, 3], [1, 4], 42)
    jobs.assert_dispatched(double, 21)


def test_a_batch_catches_a_failure(jobs):
    batch_id = jobd.batch([flaky.bind(9)], then=send.bind(1), catch=send.bind(2)).dispatch()
    jobs.drain(allow_failures=True)
    assert [found.arguments["order"] for found in jobs.assert_dispatched(send)] == [2]
    assert jobd.find_batch(batch_id).failed == 1


def test_lanes_keep_their_rate(jobs):
    jobd.dispatch_many(limited.bind(tenant) for tenant in "aab")
    jobs.drain(within="30s")
    assert sorted(seen) == ["a", "b"]
    assert jobs.drain() == 1


def test_a_twin_is_dropped(jobs):
    assert single.dispatch() == single.dispatch()
    assert len(jobs.dispatched) == 1


def test_the_step_limit_ends_an_endless_job(jobs):
    restless.dispatch()
    with pytest.raises(AssertionError, match=r"max_steps=7 .*restless"):
        jobs.drain(max_steps=7)


def test_run_twice_keeps_the_id_and_raises(jobs):
    jobs.run_twice(single)
    assert seen == [seen[0]] * 2
    with pytest.raises(ValueError, match="not yet"):
        jobs.run_twice(flaky, 1)


def test_a_transaction_counts_once_it_commits(jobs):
    with pytest.raises(KeyError), jobd.transaction():  # noqa: PT012
        send.dispatch(1)
        raise KeyError
    with jobd.transaction():
        send.dispatch(2)
        jobs.assert_nothing_dispatched()
    assert [found.arguments["order"] for found in jobs.dispatched] == [2]


def test_a_configuration_applies_but_no_store_is_touched(tmp_path):
    path = tmp_path / "jobd.yaml"
    path.write_text("imports: [shop]\nsupervisors: {main: {queue: [default, small]}}\n")
    path.write_text(path.read_text() + "queues: {small: {max_size: 1}}\n")
    with fake(path) as jobs:
        with pytest.raises(jobd.UnknownQueue):
            send.dispatch(1)
        restless.options(queue="small").dispatch()
        with pytest.raises(jobd.QueueFull):
            restless.options(queue="small").dispatch()
        flaky.options(client=jobd.Client(path)).dispatch(0)
        jobs.assert_dispatched(flaky, 0)
    assert list(tmp_path.iterdir()) == [path]


def run_pytest(folder, source, *arguments):
    (folder / "test_it.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "-m", "pytest", "-q", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_fixture_sees_through_djangos_test_transaction(tmp_path):
    (tmp_path / "settings.py").write_text(
        "INSTALLED_APPS = ['jobd.integrations.django']\n"
        "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3', 'NAME': ':memory:'}}\n"
    )
    source = """
        import contextlib, sys
        import jobd, pytest
        from django.db import connection, transaction
        from django.test import TestCase

        assert "apsw" not in sys.modules and "jobd.testing.fakes" not in sys.modules

        @jobd.job
        def step(number):
            connection.cursor().execute("SELECT 1")
            if number == 1:
                with transaction.atomic():
                    step.dispatch(9)

        def check(jobs):
            with contextlib.suppress(KeyError), transaction.atomic():
                step.dispatch(0)
                with transaction.atomic(), jobd.transaction():
                    step.dispatch(0)
                raise KeyError
            jobs.assert_nothing_dispatched()
            with transaction.atomic():
                step.dispatch(1)
                with contextlib.suppress(KeyError), transaction.atomic():
                    step.dispatch(0)
                    raise KeyError
                jobs.assert_nothing_dispatched()
            with pytest.raises(AssertionError):
                jobs.assert_not_dispatched(step, 1)
            step.dispatch(2)
            with jobd.transaction():
                step.dispatch(3)
            assert jobs.drain() == 4
            assert [found.arguments["number"] for found in jobs.dispatched] == [1, 2, 3, 9]

        @pytest.mark.django_db
        def test_never_committed(fake_jobs):
            check(fake_jobs)

        @pytest.mark.django_db(transaction=True)
        def test_committed(fake_jobs):
            check(fake_jobs)

        class Case(TestCase):
            def test_case(self):
                with jobd.testing.fake() as jobs, self.captureOnCommitCallbacks(execute=True):
                    check(jobs)
                assert len(jobs.dispatched) == 4
        """
    assert "3 passed" in run_pytest(tmp_path, source, "--ds=settings")


@pytest.mark.parametrize("option", ["after_commit", "outbox"])
def test_a_sessions_rollback_undoes_its_dispatch(option):
    from sqlalchemy import create_engine, text
    from sqlalchemy.orm import Session

    with jobd.testing.fake() as jobs, Session(create_engine("sqlite://")) as session:
        sender = jobd.ref("mail").options(**{option: session})
        session.execute(text("SELECT 1"))
        sender.dispatch(1)
        session.rollback()
        jobs.assert_nothing_dispatched()
        session.execute(text("SELECT 1"))
        sender.dispatch(2)
        session.commit()
        with pytest.raises(AssertionError, match="mail"):
            jobs.assert_nothing_dispatched()


def test_a_workflow_follows_one_transaction_and_a_spent_batch_is_refused():
    from sqlalchemy import create_engine, event
    from sqlalchemy.orm import Session

    member, then = jobd.ref("member"), jobd.ref("then").bind()
    with jobd.testing.fake() as jobs, Session(create_engine("sqlite://")) as session:
        batch = jobd.batch((member.bind(n) for n in range(2)), then=then)
        batch.dispatch(after_commit=session)
        jobd.batch([], then=then).dispatch(after_commit=session)
        session.rollback()
        with pytest.raises(ValueError, match="used up"):
            batch.dispatch()
        with pytest.raises(ValueError, match="another transaction"):
            jobd.batch([member.bind(), member.options(after_commit=session).bind()]).dispatch()
        jobs.assert_nothing_dispatched()
        event.listen(session, "after_commit", lambda _: member.options(after_commit=session).dispatch(7))
        session.commit()
        jobs.assert_dispatched(member, 7)
