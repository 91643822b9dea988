"""The chaos driver, at a small size."""

import pytest

from tests.chaos.driver import Plan, run
from tests.chaos.ledger import JOBS, audit
from tests.conftest import STORES


@pytest.mark.parametrize("store", STORES)
def test_a_fleet_loses_no_job_and_overlaps_no_runs(store, tmp_path):
    report = run(Plan(store, jobs=4000, faults=4 if store == "sqlite" else 8, longest_fault=0.4), tmp_path)
    assert report.breaches(resume_within=5) == {}  # with room for a loaded machine
    assert report.faults_under_load
    assert store == "sqlite" or report.events["store_unavailable"]


def test_the_audit_finds_a_loss_a_repeat_and_an_overlap(local_app):
    local_app.write_jobs(JOBS)
    local_app.python("""
        import fcntl, os
        for number in (1, 1, 2):
            jobs.work(number)
        fcntl.lockf(jobs.ledger, fcntl.LOCK_EX, 1, 3)
        os.wait() if os.fork() else jobs.work(3)
    """)
    assert audit(local_app, 5) == {"lost": [0, 4], "overlapping": [3], "failed": {}, "repeated": 1}
