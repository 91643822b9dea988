"""Arguments come back as they were sent, or are refused at dispatch."""

import enum
import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jobd
from jobd.client.arguments import Signature
from jobd.core.masking import MASK, masked
from jobd.core.records import decode_payload


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Line:
    price: Decimal
    colours: tuple[Colour, ...]


def signature_with(annotation):
    def function(amount): ...

    function.__annotations__ = {"amount": annotation}
    return Signature("job", function)


def round_trip(signature, *args, **kwargs):
    body = signature.encode(args, kwargs).encode()
    return signature.decode(decode_payload(body), body)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (datetime, datetime(2030, 1, 2, 3, 4, 5, 6, UTC)),
        (datetime, datetime(2030, 1, 2)),
        (date, date(2030, 1, 2)),
        (timedelta, timedelta(days=-1, microseconds=1)),
        (UUID, UUID(int=7)),
        ("UUID | None", UUID(int=7)),
        (Decimal, Decimal("0.10")),
        (Colour, Colour.RED),
        (list[Line], [Line(Decimal("1.50"), (Colour.RED,))]),
        (tuple[int, str], (1, "a")),
        (set[int], {1}),
        (dict[int, bytes], {1: b"\0\xff"}),
        (int, 2**80),
        (str, "\0 é 😀 \u2028"),
    ],
    ids=ascii,
)
def test_values_come_back_as_annotated(annotation, value):
    signature = signature_with(annotation)
    assert repr(round_trip(signature, value)) == repr(((value,), {}))
    assert repr(round_trip(signature, amount=value)) == repr(((), {"amount": value}))


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
        lambda inner: st.lists(inner) | st.dictionaries(st.text('aé\0"\\😀'), inner),
        max_leaves=8,
    )
)
def test_plain_values_need_no_annotation(value):
    assert round_trip(signature_with(Any), value) == ((value,), {})


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (int, "42"),
        (int, None),
        (UUID, str(UUID(int=7))),
        (list[int], (1, 2)),
        (float, float("nan")),
        (Any, float("inf")),
        (Any, (1, 2)),
        (Any, {1: "a"}),
        (Any, Decimal(1)),
        (Any, date(2030, 1, 2)),
    ],
    ids=ascii,
)
def test_what_would_change_is_refused_by_name(annotation, value):
    with pytest.raises(jobd.InvalidPayload, match=r"\): .*amount"):
        signature_with(annotation).encode((value,), {})


def test_what_json_cannot_hold_is_refused_with_or_without_the_code():
    loop = []
    loop.append(loop)
    for value in (object(), "\ud800", loop, float("nan")):
        with pytest.raises(jobd.InvalidPayload):
            signature_with(Any).encode((value,), {})
        with pytest.raises(jobd.InvalidPayload):
            jobd.ref("job").bind(value)


@pytest.mark.parametrize(
    ("args", "kwargs"), [((), {}), ((1, 2), {}), ((1,), {"amount": 1}), ((1,), {"x": 1})]
)
def test_a_call_must_fit_the_signature(args, kwargs):
    with pytest.raises(jobd.InvalidPayload):
        signature_with(int).encode(args, kwargs)


def test_every_kind_of_parameter_is_typed():
    def function(first: date, /, *rest: UUID, only: Decimal, spare: int = 1, **more: Colour): ...

    args, kwargs = (date(2030, 1, 2), UUID(int=1), UUID(int=2)), {"only": Decimal(1), "self": Colour.RED}
    assert round_trip(Signature("job", function), *args, **kwargs) == (args, kwargs)


def test_the_size_limit_is_in_bytes():
    assert round_trip(signature_with(str), "é" * 500_000) == (("é" * 500_000,), {})
    with pytest.raises(jobd.PayloadTooLarge):
        signature_with(str).encode(("é" * 2**19,), {})
    with pytest.raises(jobd.PayloadTooLarge):
        jobd.ref("job").bind("é" * 2**19)


def test_secrets_are_masked_by_position_keyword_and_key():
    def function(user, password, settings, api_token): ...

    body = Signature("job", function).encode(
        ("ann", "one", {"secret": "two", "n": 1}), {"api_token": "three"}
    )
    assert masked(body.encode()) == (["ann", MASK, {"secret": MASK, "n": 1}], {"api_token": MASK})


def test_secret_headers_are_masked_however_they_are_spelt():
    body = b'{"args":[{"X-Api-Key":"a","private_key":"b","Accept":"c"}]}'
    assert masked(body) == ([{"X-Api-Key": MASK, "private_key": MASK, "Accept": "c"}], {})


@pytest.mark.parametrize("value", [math.inf, [math.nan], {1: "a", "1": "b"}], ids=str)
def test_what_json_would_lose_is_refused_as_a_result_and_by_ref(value):
    assert "can't be kept" in Signature("job", lambda: None).encode_result(value).error
    with pytest.raises(jobd.InvalidPayload):
        jobd.ref("job").bind(value)


def test_bytes_that_a_person_writes_are_never_base64():
    def job(plain: bytes, optional: bytes | None): ...

    assert Signature("job", job).parse(["abcd", "abcd"]) == ((b"abcd", b"abcd"), {})
