"""Chains, batches and results, with one daemon for each store."""

import contextlib
import os
import random
import signal
import time
from collections import Counter

import pytest

import jobd
from jobd.client.client import chunks
from jobd.client.starting import start_workflow
from jobd.client.workflows import _Target
from jobd.core.ids import new_id
from jobd.core.records import Move, NewJob
from jobd.core.workflows import BatchPlan, Step, member_id
from jobd.daemon.outcomes import Outcomes
from jobd.ops.batches import Batches, CancelBatch
from jobd.ops.requests import PAGE
from jobd.store.contract import Conflict
from jobd.store.removal import close_batch
from tests.conftest import fresh_store
from tests.harness import App, until
from tests.store.verbs import claim

JOBS = """
    from datetime import date

    @jobd.job
    def step(label):
        note("ran", label)

    @jobd.job(tries=1, keep_result="1h")
    def fragile(label, mended):
        if not os.path.exists(os.path.join(os.path.dirname(NOTES), mended)):
            raise ValueError("not mended")
        note("ran", label)
        return label

    @jobd.job
    def held(label, gate):
        note("holding", gate)
        wait_for(gate)
        note("ran", label)

    @jobd.job(tries=2, backoff=[3600])
    def stumble(gate, release):
        note("holding", gate)
        wait_for(gate)
        raise jobd.Release(3600) if release else ValueError("not now")

    @jobd.job
    def report():
        batch = jobd.current().batch
        note("batch", batch and [batch.name, batch.total, batch.succeeded, batch.progress])

    @jobd.job(keep_result="1h")
    def echo(value, gate=None):
        if gate:
            wait_for(gate)
        return value

    @jobd.job(keep_result="1h")
    async def new_year(year) -> date:
        return date(year, 1, 1)

    @jobd.job(keep_result="1h")
    def unencodable():
        note("ran", "unencodable")
        return object()

    @jobd.job(keep_result=3)
    def brief():
        return 1

    @jobd.job(tries=0)
    def member(number):
        note("member", number)
        time.sleep(float(os.environ["PAUSE"]))

    @jobd.job(queue="idle")
    def parked():
        pass
"""


class Flows(App):
    def job(self, function, *args, **options):
        return self.call(function, *args, options={"client": self.client} | options)

    def steps(self, *labels, **options):
        return [self.job("step", label, **options) for label in labels]

    def batch(self, members, **options):
        """With callbacks that note their own names."""
        callbacks = {name: self.job("step", name) for name in ("then", "catch", "always")}
        return jobd.batch(members, **callbacks | options)

    def ran(self):
        """In order, once nothing more can run."""
        until(lambda: not self.count("ready", "running"))
        return [label for (label,) in self.notes("ran")]

    def progress(self, batch_id):
        return jobd.find_batch(batch_id, self.client)

    def result(self, job_id, wait=30):
        return jobd.result(job_id, wait, self.client)

    def only(self, state):
        (job_id,) = self.client.store.in_state(self.client.store.find("", 100), state)
        return job_id


@contextlib.contextmanager
def flows_on(folder, store_keys):
    with contextlib.closing(Flows(folder, store_keys)) as app:
        app.write_jobs(JOBS)
        app.configure({"processes": 2, "queue": ["default"]}, queues={"idle": {}, "tiny": {"max_size": 1}})
        yield app


@pytest.fixture(scope="module")
def shared(shared_store_keys, tmp_path_factory):
    with flows_on(tmp_path_factory.mktemp("flows"), shared_store_keys) as app:
        app.start()
        yield app


@pytest.fixture
def flows(shared):
    yield shared
    store = shared.client.store
    for state in ("waiting", "failed"):
        store.remove(store.find("", 10_000), state)
    shared.wait_drained()
    (shared.root / "notes").unlink(missing_ok=True)


def test_a_chain_runs_in_order_and_a_batch_can_be_a_step(flows):
    a, b, z = flows.steps("a", "b", "z")
    inner = jobd.batch(flows.steps("m", "m", "m"))
    ids = jobd.chain(a, jobd.chain(b, inner), jobd.batch([]), z).dispatch()
    assert flows.ran() == ["a", "b", "m", "m", "m", "z"]
    assert len(ids) == 5
    assert flows.progress(ids[2]).succeeded == 3


def test_retrying_a_failed_step_carries_the_chain_on(flows):
    ids = jobd.chain(flows.job("fragile", "a", "chain-mended"), *flows.steps("b")).dispatch()
    assert flows.ran() == []
    flows.open("chain-mended")
    flows.run("retry", ids[0])
    assert flows.ran() == ["a", "b"]


def test_a_batch_that_succeeds_calls_then_and_always(flows):
    then = jobd.chain(flows.job("report"), *flows.steps("then"))
    flows.batch(flows.steps("m", "m"), then=then, name="import").dispatch()
    ran = flows.ran()
    assert ran[:2] == ["m", "m"]
    assert sorted(ran[2:]) == ["always", "then"]
    flows.dispatch("report")
    assert flows.wait_notes("batch", 2) == [[["import", 2, 2, 1]], [None]]


def test_catch_runs_at_the_first_failure_and_a_retry_carries_the_batch_on(flows):
    members = [flows.job("fragile", "f", "batch-mended")] * 2 + [flows.job("held", "h", "last")]
    batch_id, _ = jobd.chain(flows.batch(members), *flows.steps("next")).dispatch()
    assert flows.wait_notes("ran") == [["catch"]]
    assert not flows.progress(batch_id).finished
    flows.open("last")
    assert flows.ran() == ["catch", "h", "always"]
    assert [(each["state"], each["failed"]) for each in flows.ask(Batches(batch_id))] == [("failed", 2)]
    flows.open("batch-mended")
    flows.run("retry", "all")
    assert sorted(flows.ran()[3:]) == ["f", "f", "next", "then"]
    assert flows.ask(Batches(batch_id))[0]["state"] == "finished"


def test_allow_failures_lets_then_run(flows):
    flows.batch([flows.job("fragile", "f", "never"), *flows.steps("m")], allow_failures=True).dispatch()
    assert sorted(flows.ran()) == ["always", "catch", "m", "then"]


def test_an_empty_batch_finishes_at_once(flows):
    assert flows.progress(flows.batch(iter([]), unique="empty").dispatch()).finished
    assert sorted(flows.ran()) == ["always", "then"]


def test_a_unique_batch_has_one_unfinished_at_a_time(flows):
    def dispatch():
        return jobd.batch([flows.job("held", "m", "unique")], unique="key").dispatch()

    first = dispatch()
    assert dispatch() == first
    flows.open("unique")
    assert flows.ran() == ["m"]
    assert dispatch() != first
    assert flows.ran() == ["m", "m"]


def test_a_large_batch_is_cancelled_over_several_requests(flows):
    batch_id = flows.batch(flows.steps(*["m"] * (PAGE + 100), delay="1h")).dispatch()
    first = flows.ask(CancelBatch(batch_id))
    last = flows.ask(CancelBatch(batch_id, first["cursor"]))
    assert (first["cancelled"], last["cancelled"], last["cursor"]) == (PAGE, PAGE + 100, None)
    assert flows.ran() == ["always"]


def test_a_chunk_that_arrives_after_its_batch_was_cancelled_is_refused(flows):
    def limits(chunk):
        """Asked just before each chunk is sent."""
        if chunk[0] is members[2]:
            flows.ask(CancelBatch(plan.id))
        return {}

    plan = BatchPlan(new_id())
    members = [NewJob(member_id(plan.id, n), "idle", "jobs.parked", "{}") for n in range(4)]
    start_workflow(flows.client.store, [Step(batch=plan)], iter([[job] for job in members]), limits)
    progress = flows.progress(plan.id)
    assert (progress.total, progress.cancelled, flows.count("ready")) == (2, 2, 0)
    assert flows.client.store.cells("batch-stored/") == {}


def test_cancelling_deletes_waiting_members_and_lets_running_ones_finish(flows):
    members = [flows.job("held", "h", "cancel"), *flows.steps("m", "m", delay="1h")]
    batch_id, _ = jobd.chain(flows.batch(members), *flows.steps("next")).dispatch()
    flows.wait_notes("holding")
    seen = flows.ask(CancelBatch(batch_id))
    assert (seen["state"], seen["cancelled"], seen["pending"]) == ("cancelled", 2, 1)
    flows.open("cancel")
    assert flows.ran() == ["h", "always"]


@pytest.mark.parametrize("release", [False, True])
def test_a_member_of_a_cancelled_batch_gets_no_further_attempt(flows, release):
    batch_id = flows.batch([flows.job("stumble", gate := new_id(), release)]).dispatch()
    flows.wait_notes("holding")
    flows.ask(CancelBatch(batch_id))
    flows.open(gate)
    assert flows.ran() == ["always"]
    assert (flows.progress(batch_id).cancelled, flows.count("delayed")) == (1, 0)


def test_a_backoff_worked_out_before_the_cancel_is_refused_after_it(flows):
    store = flows.client.store
    batch_id = flows.batch(flows.steps("m", queue="idle")).dispatch()
    (member,) = claim(store, queues=["idle"])
    outcomes = Outcomes(moves={member.id: Move(member.id, member.lease, 3_600_000)}, has_members=True)
    stale = outcomes.change(store)
    flows.ask(CancelBatch(batch_id))
    with pytest.raises(Conflict):
        store.exchange(stale)
    store.exchange(outcomes.change(store))
    assert flows.ran() == ["always"]


def test_a_failed_member_of_a_cancelled_batch_stays_failed(flows):
    batch_id = flows.batch([flows.job("fragile", "f", "never"), *flows.steps("m", delay="1h")]).dispatch()
    failed = flows.wait_failed(member_id(batch_id, 0))["id"]
    flows.ask(CancelBatch(batch_id))
    assert "its batch was cancelled" in flows.run("retry", failed, code=1).stderr
    assert flows.json("retry", "all")["skipped"] == 1
    assert sorted(flows.ran()) == ["always", "catch"]
    assert flows.only("failed") == failed


def test_a_cancel_that_the_last_member_beats_is_an_error(flows, monkeypatch):
    batch_id = flows.batch([flows.job("held", "h", gate := new_id())]).dispatch()

    def close_late(*arguments, **options):
        flows.open(gate)
        until(lambda: flows.progress(batch_id).finished)
        return close_batch(*arguments, **options)

    monkeypatch.setattr("jobd.ops.batches.close_batch", close_late)
    with pytest.raises(jobd.JobdError, match="already finished"):
        CancelBatch(batch_id).perform(flows.client.store)
    assert sorted(flows.ran()) == ["always", "h", "then"]


def test_clear_leaves_the_jobs_that_it_sets_off(flows):
    then = jobd.batch(flows.steps("a", "b", queue="idle"))
    always, last = flows.job("parked", queue="idle", delay="1h"), flows.job("parked", queue="idle")
    members = flows.steps(*["m"] * (2 * PAGE), queue="idle")
    jobd.chain(jobd.batch(members, then=then, always=always, allow_failures=True), last).dispatch()
    assert flows.json("clear", "idle", "--yes")["count"] == 2 * PAGE
    assert flows.count("ready", "delayed") == 4
    assert flows.json("clear", "idle", "--yes")["count"] == 4


def test_members_that_are_cancelled_or_forgotten_leave_no_batch_hanging(flows):
    members = [flows.job("fragile", "f", "never"), flows.job("held", "h", "never")]
    batch_id = flows.batch([*members, *flows.steps("m", queue="idle")]).dispatch()
    flows.wait_notes("holding")
    until(lambda: flows.notes("ran") and flows.count("running") == 1)
    flows.run("forget", flows.only("failed"))
    flows.run("cancel", "--force", flows.only("waiting"), flows.only("running"))
    assert flows.ran() == ["catch", "always"]
    progress = flows.progress(batch_id)
    assert (progress.finished, progress.cancelled, progress.failed) == (True, 3, 0)


def test_a_batch_stays_open_until_its_last_chunk_is_stored(flows):
    def members():
        yield from flows.steps(*["m"] * 2001)
        assert flows.ran() == ["m"] * 2000
        assert flows.ask(Batches(limit=1))[0]["state"] == "open"

    flows.batch(members()).dispatch()
    assert Counter(flows.ran()) == {"m": 2001, "then": 1, "always": 1}


def test_an_error_among_the_members_cancels_what_was_stored(flows):
    with pytest.raises(TypeError, match=r"job\.bind"):
        flows.batch([*flows.steps(*["m"] * 2001, queue="idle"), "not a job"]).dispatch()
    assert flows.ran() == ["always"]


def test_a_batch_that_is_cancelled_while_open_takes_no_more_members(flows):
    def members():
        yield from flows.steps(*["m"] * 2001, queue="idle")
        flows.run("batches", flows.ask(Batches(limit=1))[0]["id"], "--cancel")
        yield from flows.steps(*["late"] * 3000, queue="idle")
        pytest.fail("the members of a cancelled batch were read to the end")

    assert flows.progress(flows.batch(members()).dispatch()).finished
    assert flows.ran() == ["always"]


def test_a_committed_batch_that_is_sent_again_goes_on_where_it_stopped(flows):
    (step,) = jobd.chain(flows.batch(flows.steps(*["m"] * 2001))).plan(_Target(flows.client, None))

    def interrupted():
        yield from list(chunks(step.jobs))[:2]
        raise jobd.StoreUnavailable("away")

    with pytest.raises(jobd.StoreUnavailable):
        start_workflow(flows.client.store, [step], interrupted(), lambda _: {})
    assert flows.ran() == ["m"] * 2000
    for _ in range(2):
        flows.client.store_committed([[step]])
        assert Counter(flows.ran()) == {"m": 2001, "then": 1, "always": 1}


def test_a_refused_workflow_stores_nothing(flows):
    before = flows.ask(Batches())
    with pytest.raises(jobd.QueueFull):
        flows.batch(flows.steps("a", "b", queue="tiny")).dispatch()
    with pytest.raises(jobd.UnknownQueue):
        flows.batch(flows.steps("a"), then=flows.job("step", "b", queue="typo")).dispatch()
    with pytest.raises(jobd.PayloadTooLarge):
        jobd.chain(*flows.steps(*["x" * 600_000] * 2)).dispatch()
    assert flows.ran() == []
    assert flows.ask(Batches()) == before


def test_a_result_is_waited_for(flows):
    job_id = flows.dispatch("echo", {"a": ["é", None]}, "result")
    with pytest.raises(jobd.ResultPending):
        flows.result(job_id, "20ms")
    flows.open("result")
    assert flows.result(job_id) == flows.result(job_id, 0) == {"a": ["é", None]}
    assert flows.result(flows.dispatch("echo", None)) is None


def test_a_later_step_has_a_result_too(flows):
    ids = jobd.chain(flows.job("echo", 1), flows.job("echo", 2)).dispatch()
    assert [flows.result(job_id) for job_id in reversed(ids)] == [2, 1]


def test_a_result_is_typed_where_the_code_is_known(flows):
    job_id = flows.dispatch("new_year", 2027)
    assert flows.result(job_id) == "2027-01-01"
    assert flows.python(f"print(repr(jobd.result({job_id!r})))").stdout == "datetime.date(2027, 1, 1)\n"


def test_a_result_raises_with_the_failure(flows):
    with pytest.raises(jobd.JobFailed, match="not mended") as raised:
        flows.result(flows.dispatch("fragile", "f", "never"))
    assert (raised.value.failure.job, raised.value.failure.reason) == ("jobs.fragile", "exception")


def test_a_value_that_cannot_be_kept_does_not_repeat_the_job(flows):
    with pytest.raises(jobd.InvalidPayload):
        flows.result(flows.dispatch("unencodable"))
    assert flows.ran() == ["unencodable"]


def test_there_is_no_result_without_keep_result_or_after_it(flows):
    def has_none(job_id):
        try:
            flows.result(job_id)
        except jobd.NoResult:
            return True

    job_id = flows.dispatch("brief")
    assert flows.result(job_id) == 1
    assert has_none(flows.dispatch("step", "a"))
    assert has_none("unknown")
    until(lambda: has_none(job_id))


def test_the_command_lists_and_cancels_batches(request, tmp_path):
    with flows_on(tmp_path, fresh_store(request, "sqlite", tmp_path)) as app:
        old, new = (app.batch(app.steps("m", "m"), name=name).dispatch() for name in ("old", "[red]new"))
        assert [each["id"] for each in app.json("batches")] == [new, old]
        listed = app.run("batches", "--limit", "1").stdout
        assert "[red]new" in listed
        assert old not in listed
        assert "needs the id" in app.run("batches", "--cancel", code=2).stderr
        assert "no batch" in app.run("batches", "zz", "--cancel", code=1).stderr
        assert app.json("batches", old, "--cancel")[0]["cancelled"] == 2


def test_then_is_stored_once_under_sigkills(tmp_path, store_keys):
    """BATCH_SIZE=100000 makes this a full-sized run."""
    size, chance = int(os.environ.get("BATCH_SIZE", 600)), random.Random(6)
    env = {"PAUSE": str(1 / size)}
    with flows_on(tmp_path, store_keys) as app:
        members = (app.job("member", number) for number in range(size))
        # No worker takes `then`, so each copy that was stored is there to count.
        batch_id = jobd.batch(members, then=app.job("parked", queue="idle")).dispatch()
        daemon = app.start(env=env)
        victims = ["worker", "daemon", "worker"] * max(1, size // 20_000)
        for victim, mark in zip(victims, sorted(chance.sample(range(size // 2), len(victims))), strict=True):
            until(lambda mark=mark: app.progress(batch_id).succeeded > mark)
            time.sleep(chance.random() / 100)
            if victim == "daemon":
                daemon.kill()
                daemon = app.start(env=env)
            else:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(chance.choice(until(daemon.worker_pids)), signal.SIGKILL)
        until(lambda: app.progress(batch_id).finished, 120)
        assert (app.progress(batch_id).succeeded, app.progress(batch_id).failed) == (size, 0)
        assert {number for (number,) in app.notes("member")} == set(range(size))
        assert [job.name for job in app.client.store.get(app.client.store.find("", 10))] == ["jobs.parked"]
