"""An application's code around its workers and jobs."""

import signal

import pytest

import jobd
from tests.harness import until

HOOKS = """
    @jobd.on_worker_start
    def first():
        note("start")
        if os.path.exists("broken"):
            raise RuntimeError("no database")

    @jobd.on_worker_start
    async def second():
        global loop
        loop = asyncio.get_running_loop()
        note("async start")

    @jobd.on_worker_stop
    async def last():
        note("async stop", loop is asyncio.get_running_loop())

    @jobd.on_worker_stop
    def faulty():
        note("stop")
        raise RuntimeError("could not close")

    @jobd.job(tries=1)
    async def work():
        note("job", loop is asyncio.get_running_loop())
"""

MIDDLEWARE = """
    import contextlib, contextvars, threading

    span = contextvars.ContextVar("span", default=None)

    @jobd.middleware
    def outer(run):
        note("outer", run.job, span.get())
        span.set((jobd.current().id, threading.get_ident()))
        try:
            yield
        except BaseException as error:
            note("swallowed", type(error).__name__)
        else:
            note("done")

    @contextlib.contextmanager
    def connection(run):
        note("inner")
        if run.job == "jobs.refused":
            raise OSError("no connection")
        try:
            yield
        finally:
            note("closed")

    jobd.middleware(lambda run: connection(run))

    @jobd.job(tries=1)
    def plain(fail):
        note("job", span.get() == (jobd.current().id, threading.get_ident()))
        if fail:
            raise ValueError("bad")

    @jobd.job(tries=1)
    async def awaits(fail):
        await asyncio.sleep(0)
        plain(fail)

    @jobd.job(tries=1, timeout=0.1)
    async def overdue():
        await asyncio.sleep(60)

    @jobd.job(tries=1)
    def refused():
        note("job")
"""

LONG = """
    @jobd.job(tries=1)
    def long(label):
        note("began", label)
        while not jobd.current().stopping:
            if os.path.exists("look") and label == "old":
                note("not stopping")
            time.sleep(0.005)
        raise jobd.Release()
"""
both_runners = pytest.mark.parametrize("concurrency", [1, 2])


def start(app, source, **main):
    app.write_jobs(source)
    app.configure(main)
    return app.start()


@both_runners
def test_worker_hooks_run_in_order_around_each_workers_life_on_the_jobs_loop(local_app, concurrency):
    daemon = start(local_app, HOOKS, concurrency=concurrency)
    local_app.wait_succeeded(local_app.dispatch("work"))
    daemon.signal(signal.SIGTERM)
    assert daemon.wait() == 0
    assert local_app.notes() == [["start"], ["async start"], ["job", True], ["stop"], ["async stop", True]]
    assert "could not close" in daemon.output()


def test_a_recycled_worker_runs_its_stop_hooks_and_a_failing_start_hook_is_a_boot_failure(local_app):
    daemon = start(local_app, HOOKS, max_jobs=1)
    local_app.open("broken")
    for _ in range(2):
        local_app.dispatch("work")
    assert "no database" in until(lambda: daemon.events("worker_boot_failed"))[0]["error"]
    assert (local_app.wait_notes("async stop"), local_app.notes("job")) == ([[True]], [[True]])
    (local_app.root / "broken").unlink()
    local_app.wait_drained()
    assert (local_app.count("failed"), len(local_app.notes("job"))) == (0, 2)


@both_runners
def test_middleware_surrounds_every_attempt_and_cannot_hide_a_failure(local_app, concurrency):
    app, expected = local_app, []
    start(app, MIDDLEWARE, concurrency=concurrency)
    for name in ("plain", "awaits"):
        app.wait_succeeded(app.dispatch(name, False))
        assert app.wait_failed(app.dispatch(name, True))["error"] == "ValueError: bad"
        around = [["outer", f"jobs.{name}", None], ["inner"], ["job", True], ["closed"]]
        expected += [*around, ["done"], *around, ["swallowed", "ValueError"]]
    assert app.notes() == expected
    assert app.wait_failed(app.dispatch("overdue"))["reason"] == "timeout"
    assert app.wait_failed(app.dispatch("refused"))["error"] == "OSError: no connection"
    assert app.notes("swallowed")[2:] == [["CancelledError"], ["OSError"]]
    assert len(app.notes("job")) == 4


def test_async_middleware_is_refused_by_name():
    async def traced(run):
        yield

    with pytest.raises(jobd.ConfigError, match="traced must be a plain"):
        jobd.middleware(traced)


@both_runners
def test_stopping_is_false_on_a_reload_and_true_for_old_and_new_workers_on_a_stop(local_app, concurrency):
    app = local_app
    daemon = start(app, LONG, concurrency=concurrency)
    old = app.dispatch("long", "old")
    app.wait_notes("began")
    daemon.signal(signal.SIGHUP)
    until(lambda: daemon.events("reloaded"))
    new = app.dispatch("long", "new")
    app.wait_notes("began", 2)
    app.open("look")
    app.wait_notes("not stopping")
    daemon.signal(signal.SIGTERM)
    assert daemon.wait() == 0
    assert app.notes("began") == [["old"], ["new"]]
    assert [(job["state"], job["attempts"]) for job in map(app.show, (old, new))] == [("waiting", 0)] * 2
