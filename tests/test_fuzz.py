"""Seeded fuzz of the parsers of rates and of the control socket's requests."""

import json
import random

import msgspec
import pytest

from jobd.core.errors import JobdError
from jobd.core.units import to_rate
from jobd.ops.protocol import decode_request, request_decoder

PIECES = [*'019./-e \n\0"\\{}[],:smhd٣é', "ms", "9" * 400, "1e999", "null", "\\ud800", "[" * 2000]
VALUES = [None, True, 0, -1, 2**70, 1.5, "", "failed", "\0", "\ud800", [], ["a"], [[]], {}, {"a": 1}]


def mutated(chance, text):
    for _ in range(chance.randrange(3)):
        at = chance.randrange(len(text) + 1)
        text = text[:at] + chance.choice(["", *PIECES]) + text[at + chance.randrange(3) :]
    return text


def test_any_text_gives_a_usable_rate_or_an_error_that_shows_one():
    chance, refusals = random.Random(1), []
    for _ in range(10_000):
        text = mutated(chance, chance.choice(["10/s", "5000/h", "5/10s", " 3 / 0.5 ms", "0/d", "1/36500d"]))
        try:
            count, window = to_rate(text)
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert count == int(text.partition("/")[0]) > 0
            assert 0 < window <= 36500 * 86_400_000
            assert to_rate(f"{count}/{window}ms") == (count, window)
    assert 1000 < len(refusals) < 9000
    assert all("such as 10/s" in refusal for refusal in refusals)


@pytest.mark.parametrize("value", [None, 5, 1.5, b"1/s", ["1/s"]])
def test_a_rate_must_be_text(value):
    with pytest.raises(ValueError, match="expected a rate"):
        to_rate(value)


def test_any_line_gives_a_request_or_a_refusal():
    chance, understood = random.Random(1), 0
    kinds = sorted(msgspec.inspect.type_info(request_decoder().type).types, key=lambda kind: kind.tag)
    for _ in range(10_000):
        kind = chance.choice(kinds)
        fields = {field.name: chance.choice(VALUES) for field in kind.fields if chance.random() < 0.5}
        text = mutated(chance, json.dumps({"request": kind.tag} | fields))
        try:
            request = decode_request(text.encode(chance.choice(["utf-8", "latin-1"]), "replace"))
        except JobdError:
            continue
        understood += 1
        assert decode_request(msgspec.json.encode(request)) == request
    assert 200 < understood < 9000
