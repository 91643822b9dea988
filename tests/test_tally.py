"""Quick successes that a worker has yet to report."""

import pytest

from tests.harness import until

JOBS = """
@jobd.job
def step(then):
    if then == "wait":
        wait_for("never")
    elif then == "die":
        os._exit(3)
"""


@pytest.mark.parametrize(("last", "ends_as"), [("wait", "running"), ("die", "failed")])
def test_successes_are_stored_whatever_the_next_job_does(local_app, last, ends_as):
    local_app.write_jobs(JOBS)
    local_app.configure({"processes": 1, "tries": 1})
    quick = local_app.dispatch_each("step", ["return"] * 1000 + [last])[:-1]
    daemon = local_app.start()
    until(lambda: local_app.count("ready", "running", "failed") == local_app.count(ends_as) == 1)
    until(lambda: len(daemon.events("job_succeeded")) >= len(quick))
    assert sorted(event["id"] for event in daemon.events("job_succeeded")) == quick
