"""Lines of JSON in `feedline.parse`, against Python's `json`."""

import json
import re

import numpy as np
from fuzzing import attempt, exactly, on_all_kernels

from feedline.parse import Rows
from feedline.parse.json_values import MOST_DEPTH, Kind, Lines

SEEDS = [
    b'{"a":1,"b":-2.5e3,"c":"x"}\n{"c":null, "a" : 12345678901234567890,"b":NaN}\r\n{}',
    b'{"long_key_of_text":"' + rb"caf\u00e9 \"x\"\n\\ \ud83d\ude00 \t" * 5 + b'"}',
    '{"é\\u00e9":"😀","k\\"":[true,false,null,[],{}],"o":{"p":[1,{"q":-Infinity}]}}'.encode(),
    b'{"a":[0.1,1E-2,-0,3]}\n{"a":[]}\n{"a":["\\ud800",""]}\n[1]\n{"a":1,"a":2}',
]


class Pairs(list):
    """An object, with every key that it has."""


def depth(value):
    parts = [part for _, part in value] if isinstance(value, Pairs) else value
    return 1 + max(map(depth, parts), default=0) if isinstance(value, list) else 0


def expected(line):
    """The object on a line, or None."""
    try:
        pairs = json.loads(line.decode(), object_pairs_hook=Pairs)
        is_good = isinstance(pairs, Pairs) and len(dict(pairs)) == len(pairs)
        return json.loads(line.decode()) if is_good and depth(pairs) <= MOST_DEPTH else None
    except (ValueError, RecursionError):
        return None


def rebuilt(values, row):
    """One value, by way of the kernel for its kind."""
    one = values[row : row + 1]
    (loaded,) = one.json().tolist()
    if one.seen & Kind.STRING:
        assert bool(one.seen & Kind.SURROGATE) == bool(re.search("[\ud800-\udfff]", loaded))
        return loaded if one.seen & Kind.SURROGATE else one.strings()[0]
    if one.seen & Kind.NUMBER:
        numbers = one.numbers(np.dtype(float if one.seen & Kind.REAL else np.int64))
        return loaded if numbers is None else numbers.item()
    if one.seen & Kind.ARRAY:
        items, _ = one.items()
        return [rebuilt(items, item) for item in range(len(items))]
    if one.seen & Kind.OBJECT:
        objects = one.fields(list(one.fields(()).others))
        return loaded if objects.bad[0] else {n: rebuilt(objects[n], 0) for n in objects.positions}
    return None if one.seen & Kind.GAP else bool(one.seen & Kind.TRUE)


def read(lines):
    stops = np.cumsum(list(map(len, lines)))
    text = Lines(Rows([exactly(b"".join(lines))], np.append(0, stops[:-1]), stops))
    objects = text.objects(list(text.objects(()).others))
    rows = [{} for _ in lines]
    for name in objects.positions:
        for row in np.flatnonzero(~objects[name].of_kind(Kind.ABSENT)):
            rows[row][name] = rebuilt(objects[name], row)
    return [None if bad else row for row, bad in zip(rows, objects.bad, strict=True)]


def check(data):
    lines = data.split(b"\n")
    for line, found in zip(lines, on_all_kernels(read, lines), strict=True):
        wanted = attempt(RecursionError, expected, line)
        assert json.dumps(found, sort_keys=True) == json.dumps(wanted, sort_keys=True), line
