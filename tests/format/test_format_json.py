"""The JSON reader against Python's json."""

import json
import math
import random
import re

import pytest
from format_probe import damage, json_values, run_probe, seeded
from hypothesis import given, settings
from hypothesis import strategies as st

probe = pytest.fixture(scope="module")(run_probe)

SURROGATE = re.compile("[\ud800-\udfff]")
PAIRS = {"object_pairs_hook": tuple}


def mend(value, dialect):
    """Applies the rules in which a dialect differs from Python."""
    if isinstance(value, list | tuple):
        return type(value)(mend(item, dialect) for item in value)
    if isinstance(value, str) and SURROGATE.search(value):
        if dialect == "strict":
            raise ValueError("a lone surrogate")
        return SURROGATE.sub("\ufffd", value)
    if dialect == "strict" and isinstance(value, int | float) and not math.isfinite(value):
        raise ValueError("not finite")
    return value


def agree(probe, text, dialect):
    """Returns whether both took the text."""
    answer = dict(probe.ask(dialect, probe.write(text), **PAIRS))
    try:
        expected = mend(json.loads(text.decode("utf-8" if dialect == "strict" else "utf-8-sig"), **PAIRS), dialect)
    except (ValueError, OverflowError):
        assert "error" in answer, text
        return False
    assert repr(answer) == repr({"value": expected}), text
    return True


dialects = pytest.mark.parametrize("dialect", ["strict", "python"])


@dialects
@settings(seeded, max_examples=200)
@given(value=json_values, escaped=st.booleans(), indent=st.sampled_from([None, 1, "\t"]))
def test_what_python_writes_reads_the_same(probe, dialect, value, escaped, indent):
    agree(probe, json.dumps(value, ensure_ascii=escaped, indent=indent).encode(), dialect)


@dialects
def test_damaged_text_gets_the_same_verdict(probe, dialect):
    rng = random.Random(1)
    samples = [
        rb'{"a":[1,-2.5e+3,0,null],"b":{"":true},"c":[[],{}]}',
        '["plain and longer than a word","é€😀\\u00e9\\ud83d\\ude00\\"\\\\\\/\\b\\f\\n\\r\\t"]'.encode(),
        b"10",
        b"-0.1E2",
    ]
    verdicts = [agree(probe, damage(rng.choice(samples), rng), dialect) for _ in range(4000)]
    assert 400 < sum(verdicts) < 3600


def test_every_byte_is_judged_at_every_place_in_a_word(probe):
    for place in range(9):
        taken = sum(agree(probe, b'"' + b"a" * place + bytes([byte]) + b'# !]"', "strict") for byte in range(256))
        assert taken == 94


@pytest.mark.parametrize(
    ("number", "valid"),
    [
        ("1.7976931348623157e308", True),
        ("1.7976931348623159e308", False),
        ("-17976931348623157e292", True),
        ("0.00018e312", False),
        ("0.00017e312", True),
        ("0e999999999999999999999", True),
        ("1e-999999999999999999999", True),
        ("1e999999999999999999999", False),
        pytest.param("1" * 309, True, id="309 digits"),
        pytest.param("1" * 310, False, id="310 digits"),
    ],
)
def test_a_number_must_fit_a_double(probe, number, valid):
    assert agree(probe, number.encode(), "strict") == valid
