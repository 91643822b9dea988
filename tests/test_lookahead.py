"""The daemon naps for as long as its workers have jobs ready, so too high a guess leaves them idle."""

import pytest

from jobd.core.lookahead import Pace


def pace_after(*run_times):
    pace = Pace()
    for seconds in run_times:
        pace.note(seconds, 1)
    return pace


def test_jobs_of_unknown_length_count_for_nothing():
    assert Pace().work_ahead(jobs=4, places=2) == 0


@pytest.mark.parametrize("before", [[], [2.0] * 20])
def test_one_quick_job_is_enough_to_expect_more(before):
    assert pace_after(*before, 0.00001).work_ahead(jobs=4, places=2) == pytest.approx(0.00001)


def test_one_slow_job_is_not_enough_to_expect_more():
    assert pace_after(*[0.00001] * 100, 0.004).work_ahead(jobs=4, places=2) < 0.002


def test_only_jobs_that_wait_count():
    steady = pace_after(*[0.005] * 100)
    assert steady.work_ahead(jobs=2, places=2) == 0
    assert steady.work_ahead(jobs=4, places=2) == pytest.approx(0.005)
