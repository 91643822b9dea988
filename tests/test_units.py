from contextlib import suppress
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobd.core.units import show_seconds, to_bytes, to_ms, to_seconds

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@pytest.mark.parametrize(
    ("convert", "meanings"),
    [
        (to_seconds, {0: 0, 1.5: 1.5, "010": 10, ".5": 0.5, "250ms": 0.25, " 90 s ": 90, "1.5m": 90}),
        (to_seconds, {"2h": 7200, "7d": 604800, timedelta(minutes=2): 120}),
        (to_bytes, {"0": 0, "128": 128 << 20, "512kb": 512 << 10, "1.5 GiB": 3 << 29, "1G": 1 << 30}),
        (show_seconds, {0.25: "0.25s", 120: "120s", 900: "15m", 901: "901s", 7200: "2h", 86400: "1d"}),
        (to_ms, {0: 0, 0.0001: 1, 1.1: 1100, 2.007: 2007}),
    ],
)
def test_conversions(convert, meanings):
    assert {value: convert(value) for value in meanings} == meanings


@pytest.mark.parametrize(
    "value", ["", "-1", "1,5", "1M", "13:00", "1h30m", "nan", "36501d", -1, True, None, float("nan"), 10**400]
)
def test_bad_times_are_refused(value):
    with pytest.raises(ValueError, match="expected seconds"):
        to_seconds(value)


@pytest.mark.parametrize("text", ["", "-1", "GB", "1,5GB", "12 parsecs"])
def test_bad_sizes_are_refused(text):
    with pytest.raises(ValueError, match="expected megabytes"):
        to_bytes(text)


@seeded
@given(st.integers(0, 10**11))
def test_a_shown_time_reads_back(ms):
    assert to_seconds(show_seconds(ms / 1000)) == ms / 1000


@seeded
@given(st.text() | st.from_regex(r"[0-9.]{1,20} ?[a-zA-Z]{0,3}", fullmatch=True))
def test_any_text_gives_a_quantity_or_a_value_error(text):
    for convert in (to_seconds, to_bytes):
        with suppress(ValueError):
            assert 0 <= convert(text) < float("inf")
