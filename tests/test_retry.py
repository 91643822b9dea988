"""Retry policy, which takes the time as an argument."""

import pytest

from jobd.core.catalog import JobSpec
from jobd.core.records import Claimed, history_of, progress_of
from jobd.core.retry import Setback, judge
from jobd.core.settings import SupervisorSettings


class Life:
    """One job, through setback after setback, each as soon as it falls due."""

    def __init__(self, **options):
        self.spec = JobSpec("job", **options)
        self.job = Claimed("id", "default", "job", b"{}", 0, 0, None, None, False, "lease")
        self.now = 0

    def suffer(self, kind, **details):
        setback = Setback(kind, f"error at {self.now}", **details)
        move = judge(self.job, setback, self.spec, SupervisorSettings("main"), self.now, self.now).move
        self.job.progress = move.progress or self.job.progress
        self.job.history = move.history or self.job.history
        self.now += move.delay or 0
        return move

    def to_the_end(self, kind, **details):
        """The delays in seconds, and the reason that it failed for, if it did within 50 runs."""
        delays = []
        while len(delays) < 50:
            move = self.suffer(kind, **details)
            if move.reason:
                return delays, move.reason
            delays.append(move.delay / 1000)
        return delays, None


@pytest.mark.parametrize(
    ("options", "kind", "expected"),
    [
        ({}, "exception", ([10, 30], "exception")),
        ({}, "timeout", ([10, 30], "timeout")),
        ({}, "crash", ([10, 30], "crash")),
        ({"tries": 1}, "exception", ([], "exception")),
        ({"tries": 5, "backoff": (1, 2.5)}, "exception", ([1, 2.5, 2.5, 2.5], "exception")),
        ({"tries": 0, "backoff": (1,)}, "exception", ([1] * 50, None)),
        ({"tries": 0, "backoff": (1,)}, "crash", ([1] * 4, "crash")),
        ({"fail_on_timeout": True}, "timeout", ([], "timeout")),
        ({"fail_on_timeout": True}, "exception", ([10, 30], "exception")),
        ({"retry_for": 55, "tries": 1, "backoff": (10,)}, "exception", ([10] * 5, "expired")),
        ({"tries": 0}, "invalid", ([], "invalid")),
        ({"tries": 0}, "lost", ([], "lost")),
    ],
    ids=str,
)
def test_delays_and_ending(options, kind, expected):
    assert Life(**options).to_the_end(kind) == expected


def test_fail_ends_a_job_whatever_it_has_left():
    assert Life(retry_for=1000).to_the_end("exception", final=True) == ([], "exception")


def test_jitter_only_adds_up_to_its_share():
    delays, _ = Life(tries=0, backoff=(10,), jitter=0.5).to_the_end("exception")
    assert 10 <= min(delays) < max(delays) <= 15


def test_release_is_bounded_by_retry_for_alone():
    assert Life(tries=1).to_the_end("release", delay=4) == ([4] * 50, None)
    assert Life(retry_for=10).to_the_end("release", delay=4) == ([4, 4], "expired")


def test_retry_for_counts_from_the_first_start():
    life = Life(retry_for=15, backoff=(10,))
    life.suffer("unknown")
    life.now += 3_600_000
    assert life.to_the_end("exception") == ([10], "expired")


@pytest.mark.parametrize("kind", ["release", "unstarted", "stopped", "unknown"])
def test_what_is_not_the_jobs_fault_spends_no_try(kind):
    life = Life(tries=1)
    assert [life.suffer(kind).reason for _ in range(6)] == [None] * 6
    assert (progress_of(life.job).attempts, history_of(life.job)) == (0, [])


def test_a_job_waits_ten_minutes_for_its_code():
    delays, reason = Life(tries=1).to_the_end("unknown")
    assert reason == "invalid"
    assert 600 <= sum(delays) <= 630


def test_the_history_keeps_the_last_ten_attempts():
    life = Life(tries=12)
    life.to_the_end("exception")
    assert [attempt.number for attempt in history_of(life.job)] == list(range(3, 13))
