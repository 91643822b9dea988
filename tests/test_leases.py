from hypothesis import given, settings
from hypothesis import strategies as st

from jobd.core.leases import ItemLease, QueueLease


def test_a_lease_ends_exactly_on_time():
    lease = ItemLease.new("mail", "daemon", 500, now=1000)
    assert (lease.queue_id, lease.holder, lease.obtained_at, lease.expires_at) == (
        "mail",
        "daemon",
        1000,
        1500,
    )
    assert [lease.expired(now) for now in (0, 1499, 1500)] == [False, False, True]
    assert [lease.remaining_ms(now) for now in (1000, 1499, 9000)] == [500, 1, 0]


def test_zero_is_a_value_and_not_a_default():
    lease = ItemLease.new("mail", "daemon", 0, now=0)
    assert (lease.obtained_at, lease.expires_at) == (0, 0)


def test_by_default_a_lease_runs_thirty_seconds_from_now():
    lease = ItemLease.new("mail", "daemon")
    assert lease.expires_at - lease.obtained_at == 30_000
    assert not lease.expired()
    assert ItemLease.new("mail", "daemon", now=1).expired()


def test_ids_start_with_the_holder_and_keep_their_parts_apart():
    parts = [("b/c", "a", 1), ("c", "a/b", 1), ("c", "a/b", 2), ("c", "a", 1)]
    leases = [ItemLease.new(queue, holder, now=now) for queue, holder, now in parts]
    assert len({lease.id for lease in leases}) == len(parts)
    assert all(lease.id.startswith(lease.holder) for lease in leases)


def test_by_default_a_queue_lease_runs_five_seconds():
    lease = QueueLease.new("mail", "daemon", now=7)
    assert lease == QueueLease(QueueLease.derive_id("mail", "daemon", 7), "mail", "daemon", 7, 5007)


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.integers(0, 50), st.integers(0, 50), st.integers(0, 150))
def test_a_lease_has_expired_exactly_when_nothing_remains(start, duration, now):
    lease = QueueLease.new("mail", "daemon", duration, now=start)
    assert lease.remaining_ms(now) == max(0, start + duration - now)
    assert lease.expired(now) == (lease.remaining_ms(now) == 0)


def test_each_queue_holder_and_time_has_its_own_id():
    texts = ["", "1", "/", "/1", "1/", "1/1", "//"]
    parts = [(queue, holder, now) for queue in texts for holder in texts for now in (0, 1, 17)]
    assert len({QueueLease.derive_id(*part) for part in parts}) == len(parts)
