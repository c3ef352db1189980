"""The kernels for lines of JSON, against Python's json module."""

import json
import random

import numpy as np
import pytest

from feedline.parse import Rows
from feedline.parse.json_values import MOST_DEPTH, Kind, Lines


def split(lines, names=("a",)):
    encoded = [line if isinstance(line, bytes) else line.encode() for line in lines]
    stops = np.cumsum(list(map(len, encoded)))
    return Lines(Rows([b"".join(encoded)], np.append(0, stops[:-1]), stops)).objects(names)


def python_value(line):
    try:
        return json.loads(line)["a"]
    except ValueError:
        return None


def test_strings_with_escapes_at_every_place():
    rng = random.Random(0)
    good = ["\\\\", '\\"', "\\n", "\\/", "\\u00e9", "\\u20AC", "\\ud83d\\ude00", "é", "n", "u"]
    bad = ["\\", '"', "\\x", "\\u12g4", "\\u12", "\t", "\x1f", "\\\x01"]
    lines = []
    for _ in range(6000):
        parts = rng.choices([*good, "\\\\" * 17, "x" * 29, "y" * 63], k=rng.randrange(14))
        parts.insert(rng.randint(0, len(parts)), rng.choice(["", "", rng.choice(bad)]))
        lines.append(f'{{"a":"{"".join(parts)}"}}')
    objects, wanted = split(lines), list(map(python_value, lines))
    assert objects.bad.tolist() == [text is None for text in wanted]
    halves = objects["a"].of_kind(Kind.SURROGATE)
    assert halves.tolist() == [any("\ud800" <= c <= "\udfff" for c in t or "") for t in wanted]
    kept = [text or "" for text, is_half in zip(wanted, halves, strict=True) if not is_half]
    assert objects["a"][~halves].strings().tolist() == kept


def test_only_what_python_reads_is_a_number():
    rng = random.Random(0)
    parts = ["-", "+", "0", "7", "123456789012345678", ".", "e", "E", "NaN", "Infinity", "/", " "]
    lines = [f'{{"a":{"".join(rng.choices(parts, k=rng.randrange(7)))}}}' for _ in range(20_000)]
    objects, wanted = split(lines), list(map(python_value, lines))
    assert objects.bad.tolist() == [number is None for number in wanted]
    assert objects["a"].of_kind(Kind.REAL).tolist() == [type(n) is float for n in wanted]
    finite = np.array([type(n) is float and np.isfinite(n) for n in wanted])
    found = objects["a"][finite].numbers(np.dtype(float))
    assert found.tolist() == [n for n, is_finite in zip(wanted, finite, strict=True) if is_finite]


def test_every_cut_and_every_lost_byte_is_judged_as_python_does():
    line = '{"a": [1, {"b": [true, null]}, "x", []], "other": {"c": false, "d": {}}} '
    lines = [line[:at] + rest for at in range(len(line)) for rest in ("", line[at + 1 :])]

    def is_json(text):
        try:
            return isinstance(json.loads(text), dict)
        except ValueError:
            return False

    assert split(lines).bad.tolist() == [not is_json(text) for text in lines]


@pytest.mark.parametrize("line", ['{"a":[1,]}', '{"a":1,}', '{"a":{"b":1,}}', "{}{}", '{"a":[}}'])
def test_stray_punctuation_is_bad(line):
    assert split([line]).bad.all()


def test_keys_are_found_in_any_order_and_spelling():
    names = ["a", "a_long_name_1", "a_long_name_2", 'q"', "é", ""]
    lines = [
        json.dumps(
            dict(zip(order, map(names.index, order), strict=True)), ensure_ascii=bool(seed % 2)
        )
        for seed in range(20)
        for order in [random.Random(seed).sample(names, len(names))]
    ]
    objects = split([*lines, '{"new":1,"a":0,"newer":2}'], names)
    assert objects.matrix(names)[:20].numbers(np.dtype(int)).tolist() == [list(range(6))] * 20
    assert objects.others == {"new": 20, "newer": 20}


def test_bad_utf8_spoils_only_its_own_line():
    lines = [b'{"a":1}\xe2', b'{"a":2}', b'{"b":"\xed\xa0\x80"}', '{"a":"é"}']
    assert split(lines).bad.tolist() == [True, False, True, False]


def test_depth_has_a_limit():
    lines = [f'{{"a":{"[" * n}{"]" * n}}}' for n in (MOST_DEPTH - 1, MOST_DEPTH, 10**6)]
    assert split(lines).bad.tolist() == [False, True, True]
