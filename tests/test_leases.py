from jobd.core.leases import ItemLease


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
