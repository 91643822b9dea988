"""What one attempt leaves behind must harm neither its own retry nor the jobs after it."""

import pytest

JOBS = """
    import concurrent.futures, multiprocessing

    pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    requests = reader = None

    @jobd.job(tries=1)
    def pooled(text):
        note("pooled", pool.submit(int, text).result())

    async def serve():
        while True:
            (await requests.get()).set_result("served")

    @jobd.job(tries=1, timeout=20)
    async def shared_client(fail):
        global requests, reader
        if reader is None:
            requests, reader = asyncio.Queue(), asyncio.create_task(serve())
        if fail:
            raise ValueError
        requests.put_nowait(answer := asyncio.get_running_loop().create_future())
        note("client", await answer)

    async def do(action):
        await asyncio.sleep(0)
        if action == "exit":
            sys.exit(1)
        if action == "block":
            time.sleep(30)
        raise jobd.Release(delay=100) if action == "release" else jobd.Fail("for good")

    @jobd.job(tries=1)
    async def gathers(action):
        await asyncio.gather(do(action))

    @jobd.job(timeout=1, fail_on_timeout=True)
    async def grouped(action):
        async with asyncio.TaskGroup() as group:
            group.create_task(do(action))

    def write(attempt):
        while True:
            note("wrote", attempt)
            time.sleep(0.005)

    @jobd.job(tries=2, timeout=0.5)
    def threaded():
        concurrent.futures.ThreadPoolExecutor(1).submit(write, jobd.current().attempt).result()
"""


@pytest.fixture
def app(local_app):
    local_app.write_jobs(JOBS)
    return local_app.start().app


def test_shared_things_that_a_failed_job_started_still_serve_later_jobs(app):
    for function, bad, good in (
        ("pooled", "x", "7"),
        ("shared_client", True, False),
        ("gathers", "exit", None),
    ):
        app.wait_failed(app.dispatch(function, bad))
        app.wait_succeeded(
            app.dispatch(function, good) if good is not None else app.dispatch("shared_client", False)
        )
    assert (app.notes("pooled"), app.notes("client")) == ([[7]], [["served"], ["served"]])


def test_a_timed_out_attempts_own_thread_is_gone_before_the_retry(app):
    assert app.wait_failed(app.dispatch("threaded"))["reason"] == "timeout"
    writers = app.notes("wrote")
    assert (writers, writers[-1]) == (sorted(writers), [2])


def test_a_task_group_does_not_hide_what_its_tasks_raise(app):
    released = app.dispatch("grouped", "release")
    failed = app.wait_failed(app.dispatch("grouped", "fail"))
    blocked = app.wait_failed(app.dispatch("grouped", "block"))
    assert (failed["error"], failed["attempts"]) == ("Fail: for good", 1)
    assert (blocked["reason"], blocked["attempts"]) == ("timeout", 1)
    assert (app.show(released)["state"], app.show(released)["attempts"]) == ("waiting", 0)
