import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobd.core.grouping import error_pattern
from jobd.store.contract import Selection
from tests.store.verbs import claim, ids, move, push, walk


def fail(store, errors, queue="default", name="job"):
    push(store, len(errors), queue=queue, name=name)
    jobs = claim(store, len(errors), [queue])
    for job, error in zip(jobs, errors, strict=True):
        move(store, [job], reason="exception", error=error, pattern=error_pattern(error))
    return ids(jobs)


def groups(store, limit=10, **selection):
    found = store.failure_groups(Selection(**selection), limit)
    return [(group.job, group.queue, group.pattern, group.count) for group in found]


def test_failures_are_grouped_by_job_and_error_largest_first(store, clock):
    fail(store, ["KeyError: 1", "KeyError: 'a'", "OSError: gone", "OSError: gone", "KeyError: 22"])
    clock.now += 5
    fail(store, ["KeyError: 3"])
    fail(store, ["KeyError: 4"], queue="mail", name="send")
    push(store, 9)
    keys, gone = ("job", "default", "KeyError: #"), ("job", "default", "OSError: gone", 2)
    mail = ("send", "mail", "KeyError: #", 1)
    assert groups(store) == [(*keys, 4), gone, mail]
    assert groups(store, limit=1) == [(*keys, 4)]
    assert groups(store, queue="mail") == groups(store, job="send") == [mail]
    assert groups(store, error="OSError") == [gone]
    assert groups(store, job="job", since=clock.now) == [(*keys, 1)]
    latest = [group.last_failed_at for group in store.failure_groups(Selection(), 2)]
    assert latest == [clock.now, clock.now - 5]


def test_revived_and_removed_jobs_leave_their_group(store):
    revived, removed, kept = fail(store, ["KeyError: 1"] * 3)
    store.revive([revived])
    store.remove([removed], "failed")
    assert groups(store) == [("job", "default", "KeyError: #", 1)]
    store.remove([kept], "failed")
    assert groups(store) == []


def test_the_error_filter_is_a_plain_prefix_of_the_pattern(store):
    [percent, _] = fail(store, ["Full: % of 9 used", "Full: all used"])
    assert ids(walk(store, "failed", error="Full: %")) == [percent]
    assert ids(walk(store, "failed", error="Full: % of # used")) == [percent]
    assert groups(store, error="*") == groups(store, error="F_ll") == groups(store, error="used") == []


@pytest.mark.parametrize(
    ("error", "pattern"),
    [
        ("Bounce: can't reach ann@example.com after 30s", "Bounce: can't reach # after #"),
        ('Missing: "a b" in 123e4567-e89b-12d3-a456-426614174000', "Missing: # in #"),
        ("Bounce: 'a b'@example.com", "Bounce: #"),
        ("its worker exited with code 7", "its worker exited with code 7"),
    ],
)
def test_a_pattern_drops_an_exceptions_particulars(error, pattern):
    assert error_pattern(error) == pattern


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.text("a1 '\"@-#:", max_size=200))
def test_a_pattern_is_its_own_pattern(message):
    pattern = error_pattern(f"Error: {message}")
    assert error_pattern(pattern) == pattern
