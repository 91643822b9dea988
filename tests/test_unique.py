"""Unique jobs, with a real daemon."""

from jobd.ops.jobs import Cancel, Retry
from tests.harness import until

JOBS = """
@jobd.job(tries=1)
def gated(gate, fails=False):
    note("start", gate)
    wait_for(gate)
    note("end", gate)
    assert not fails

@jobd.job(tries=1, timeout=1)
def ends(how: str):
    if how == "timeout":
        time.sleep(60)
    if how == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    assert how == "success"

@jobd.job(tries=2, backoff="1h")
def backs_off():
    raise OSError
"""


def dispatch(app, function, *args, **options):
    return app.client.dispatch(app.call(function, *args, options={"unique": True} | options))


def test_a_key_is_held_while_its_job_lives_and_freed_on_every_way_out(app):
    app.write_jobs(JOBS)
    app.configure({"processes": 2})
    store = app.client.store
    ways = ["success", "exception", "timeout", "crash", 404]
    firsts = app.dispatch_each("ends", ways * 2, unique=True)
    assert firsts[:5] == firsts[5:] == [dispatch(app, "ends", how) for how in ways]
    assert app.count("ready") == 5
    app.start()
    app.wait_succeeded(firsts[0])
    assert [app.wait_failed(each)["reason"] for each in firsts[1:4]] == ways[1:4]
    until(lambda: app.show(firsts[4])["state"] == "waiting" and store.get(firsts[4:5])[0].progress)
    assert dispatch(app, "ends", 404) == firsts[4], "it is waiting for code that can run it"

    invalid = app.call("ends", "invalid", options={"unique": True})
    invalid.body = "not JSON"
    firsts[4], ways[4] = app.client.dispatch(invalid), "invalid"
    assert app.wait_failed(firsts[4])["reason"] == "invalid"
    seconds = app.dispatch_each("ends", ways, unique=True, delay="1h")
    assert len({*firsts, *seconds}) == len({*firsts}) + 5

    assert Cancel(ids=seconds).perform(store)["ids"] == seconds
    assert not {*seconds} & {*app.dispatch_each("ends", ways, unique=True, delay="1h")}

    running = dispatch(app, "gated", "never")
    app.wait_notes("start")
    assert dispatch(app, "gated", "never") == running
    assert Cancel(ids=[running], force=True).perform(store)["ids"] == [running]
    assert dispatch(app, "gated", "never", delay="1h") != running

    retrying = dispatch(app, "backs_off")
    until(lambda: store.get([retrying])[0].history)
    assert dispatch(app, "backs_off") == retrying


def test_twins(app):
    app.write_jobs(JOBS)
    app.configure({"processes": 2})
    store = app.client.store
    app.start()

    first = dispatch(app, "gated", "a", unique_until="started")
    app.wait_notes("start")
    twin = dispatch(app, "gated", "a", unique_until="started")
    assert first != twin == dispatch(app, "gated", "a", unique_until="started")
    app.wait_succeeded(app.dispatch("ends", "success"))  # on the worker that the twin could have had
    assert app.show(twin)["state"] == "waiting"
    app.open("a")
    app.wait_succeeded(twin)
    assert [kind for kind, _ in app.notes()] == ["start", "end", "start", "end"]

    failed = dispatch(app, "gated", "a", True)
    app.wait_failed(failed)
    twin = dispatch(app, "gated", "a", True, delay="1h")
    refused = Retry(ids=[failed]).perform(store)
    assert refused["ids"] == []
    assert "twin" in refused["errors"][0]
    assert (app.show(failed)["state"], app.show(twin)["state"]) == ("failed", "waiting")
    Cancel(ids=[twin]).perform(store)
    (app.root / "a").unlink()
    assert Retry(ids=[failed]).perform(store)["ids"] == [failed]
    assert dispatch(app, "gated", "a", True) == failed
