from hypothesis import given, settings
from hypothesis import strategies as st

from jobd.core.lanes import PLAIN, Offer, Rules, admit, allowance, lane_id, lane_parts, lane_prefix
from jobd.core.records import to_json

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
QUEUE = Offer(PLAIN, 0)
names = st.text("a@%2540", max_size=8)
caps = st.none() | st.integers(1, 5)


@seeded
@given(names, names, names)
def test_a_lane_id_keeps_its_name_and_template_apart(name, template, other):
    lane = lane_id(name, template)
    assert lane_parts(lane) == (name, template)
    assert lane.startswith(lane_prefix(other)) == (other == name)


def test_long_and_unprintable_names_stay_short_printable_and_distinct():
    names = ["x" * 999, "x" * 1000, "a\0", "a\n", "a\t", "a\xa0", "a\u200c", "\n\ud800", "\n\\ud800"]
    lanes = {lane_id(name, "{t}") for name in names}
    assert len(lanes) == len(names)
    assert all(len(lane) < 200 and lane.isprintable() for lane in lanes)
    assert {lane_id(*lane_parts(lane)) for lane in lanes} == lanes


@seeded
@given(st.integers(1, 9), st.lists(st.tuples(st.integers(0, 400), st.integers(1, 4)), min_size=10))
def test_a_rate_bounds_every_window_and_wastes_little(rate, requests):
    rules, offer, now, starts = Rules(window=1000, rate=rate), Offer("a@", 0), 0, []
    for step, wanted in requests:
        now += step
        allowed = allowance(offer, rules, wanted, now)
        assert allowed.count >= min(wanted, rate - sum(at >= now - 1016 for at in starts))
        starts += [now] * allowed.count
        assert sum(at >= now - 1000 for at in starts) <= rate
        if not allowed.count:
            assert allowed.cause == "rate"
            assert [allowance(offer, rules, 1, allowed.not_before + d).count for d in (-1, 0)] == [0, 1]
        offer = Offer("a@", 0, None, 0, allowed.starts, allowed.count, now)


def test_what_a_rate_remembers_stays_short():
    offer = Offer("a@", 0)
    for now in range(0, 9000, 5):
        starts = allowance(offer, Rules(window=6000, rate=10**6), 1, now).starts
        offer = Offer("a@", 0, None, 0, starts, 1, now)
    assert len(offer.starts) < 1000


@seeded
@given(
    st.lists(st.tuples(caps, st.integers(0, 6), st.booleans())), caps, st.integers(0, 20), st.integers(0, 20)
)
def test_grants_stay_within_every_limit(lanes, queue_cap, limit, idle):
    offers = [Offer(f"{n}@", n, cap and to_json(Rules(cap)), busy) for n, (cap, busy, _) in enumerate(lanes)]
    paused = {f"{n}@" for n, (*_, is_paused) in enumerate(lanes) if is_paused}
    room = {f"{n}@": max(0, cap - busy) if cap else limit for n, (cap, busy, _) in enumerate(lanes)}
    room |= dict.fromkeys(paused, 0)
    admission = admit(
        Offer(PLAIN, 0, running=2), queue_cap and Rules(queue_cap), offers, limit, idle, paused, 0
    )
    most = min(limit, max(0, queue_cap - 2)) if queue_cap else limit
    total = sum(grant.count for grant in admission.lanes)
    assert all(0 <= grant.count <= room[grant.lane] for grant in admission.lanes)
    assert total <= (min(most, idle) if admission.needs_idle else most)
    assert total or not (most and idle and any(room.values()))


@seeded
@given(st.integers(1, 12), st.integers(1, 40))
def test_free_lanes_share_evenly_and_the_longest_waiting_get_the_rest(count, limit):
    offers = [Offer(f"{n}@", n) for n in range(count)]
    admission = admit(QUEUE, None, offers, limit, 0, (), 0)
    shares = [(f"{n}@", limit // count + (n < limit % count)) for n in range(min(count, limit))]
    assert [(grant.lane, grant.count) for grant in admission.lanes] == shares
    assert not admission.needs_idle
