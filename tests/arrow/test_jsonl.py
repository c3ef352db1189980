"""JSON Lines, against Python's json module."""

import gzip
import json
import random
from datetime import datetime

import numpy as np
import pytest

from feedline.core import read
from feedline.schema import DataError, Sequence, Tensor, Text, Timestamp

pytest.importorskip("pyarrow")

from feedline.arrow import _json_sample, _sections

NAN = float("nan")


@pytest.fixture(params=[16, 1 << 20], ids=["tiny sections", "one section"], autouse=True)
def _section_size(request, monkeypatch):
    monkeypatch.setattr(_sections, "SECTION_BYTES", request.param)


@pytest.fixture
def lines(tmp_path):
    def write(*rows, **options):
        text = "\n".join(row if isinstance(row, str) else json.dumps(row) for row in rows)
        (tmp_path / "a.jsonl").write_text(text, "utf-8", newline="")
        return read(tmp_path / "a.jsonl", **options)

    return write


def values(ds):
    def listed(column):
        is_dict = isinstance(column, dict)
        return {k: listed(v) for k, v in column.items()} if is_dict else column.tolist()

    return repr(listed(ds.to_arrays()))


def test_random_rows(lines):
    rng = random.Random(0)
    rows = [
        {
            "id": rng.getrandbits(62),
            "x": rng.choice([rng.random() * 10 ** rng.randint(-20, 20), float(i)]),
            "text": "".join(rng.choices('a"\\\n,é\U0001f600\u2028', k=rng.randint(0, 9))),
            "tokens": [rng.randrange(99) for _ in range(rng.randint(0, 3))],
            "ok": rng.random() < 0.5,
        }
        for i in range(60)
    ]
    assert values(lines(*rows)) == repr({name: [row[name] for row in rows] for name in rows[0]})


def test_later_rows_widen_types_and_add_keys(lines):
    ds = lines(
        {"n": 1, "when": "2024-01-02", "tags": [], "user": {"id": 1}, "gone": 1},
        {"n": 2.5, "when": "soon", "tags": ["a"], "user": {"id": 2, "name": "b"}, "new": "x"},
        {},
    )
    assert ds.schema["tags"] == Sequence(Text())
    assert values(ds) == repr(
        {
            "n": [1.0, 2.5, NAN],
            "when": ["2024-01-02", "soon", ""],
            "tags": [[], ["a"], []],
            "user": [{"id": 1}, {"id": 2, "name": "b"}, None],
            "gone": [1.0, NAN, NAN],
            "new": ["", "x", ""],
        }
    )


def test_iso_times(lines):
    ds = lines({"t": "2024-01-02T03:00:00.5+01:00"}, {"t": None}, {"t": "2024-01-02T00:00:00Z"})
    assert ds.schema["t"] == Timestamp()
    assert values(ds) == repr(
        {"t": [datetime(2024, 1, 2, 2, 0, 0, 500000), None, datetime(2024, 1, 2)]}
    )
    assert values(lines({"t": "2024-01-02"}, types=str)) == repr({"t": ["2024-01-02"]})


def test_as_people_save_it(lines, tmp_path):
    clean = values(lines({"a": 1}, {"a": 2}))
    assert values(lines('\ufeff{"a": 1}\r', "\r", ' {"a": 2} \r', "", "")) == clean
    (tmp_path / "B.NDJSON.gz").write_bytes(gzip.compress(b'{"a":1}\n{"a":2}\n'))
    assert values(read(tmp_path / "B.NDJSON.gz")) == clean
    assert values(lines({"a": NAN}, {"a": np.inf}, {"a": 1})) == repr({"a": [NAN, np.inf, 1.0]})


def test_mixed_columns_are_declared_or_left_out(lines):
    rows = {"id": 1, "v": 7}, {"id": 2, "v": "x"}, {"id": 3, "v": {"k": "é"}}
    with pytest.raises(DataError, match=r"line 2.*types=\{'v': str\}"):
        lines(*rows)
    assert values(lines(*rows, columns=["id"])) == repr({"id": [1, 2, 3]})
    assert values(lines(*rows[:2], types={"v": str})) == repr({"id": [1, 2], "v": ["7", "x"]})
    assert lines(*rows, types={"v": str}).to_arrays()["v"][2] == '{"k": "é"}'


@pytest.mark.parametrize("other", [0.5, 2**64 - 1, None])
def test_large_integers_are_never_rounded(lines, other):
    with pytest.raises(DataError, match="'id'"):
        lines({"id": 2**60 + 1}, {"id": other}).to_arrays()


def test_large_integers_can_be_declared(lines):
    ds = lines({"id": 2**60 + 1}, {"id": 2**64 - 1}, types={"id": np.uint64})
    assert values(ds) == repr({"id": [2**60 + 1, 2**64 - 1]})


@pytest.mark.parametrize("bad", ['{"a": ', "[1]", "null", '{"a": 1, "a": 2}', "{'a': 1}"])
def test_a_bad_line_is_named(lines, bad):
    with pytest.raises(DataError, match=r"a\.jsonl, line 4: "):
        lines({"a": 1}, "", {"a": 2}, bad, {"a": 3})


def test_a_null_is_no_row_even_on_the_first_line(lines):
    with pytest.raises(DataError, match=r"line 1: 'null': it is not an object"):
        lines("null", {"a": 1})
    assert values(lines({"a": "} null"})) == repr({"a": ["} null"]})


def test_nothing_after_the_sample_is_lost(lines, monkeypatch):
    monkeypatch.setattr(_json_sample, "INFERENCE_BYTES", 1)
    monkeypatch.setattr(_json_sample, "HEAD_BYTES", 1)
    monkeypatch.setattr(_sections, "SECTION_BYTES", 16)
    start = [{"n": 1, "d": {"a": 1}}] * 3
    for late in ({"n": 1.5}, {"n": "x"}, {"new": 1}, {"d": {"a": 1, "b": 2}}):
        with pytest.raises(DataError, match=r"line 4.*types="):
            lines(*start, start[0] | late).to_arrays()
    ds = lines(*start, start[0] | {"n": 1.5, "new": "x"}, types={"n": float, "new": str})
    assert ds.schema["n"] == Tensor((), np.float64)
    assert ds.to_arrays()["new"].tolist() == ["", "", "", "x"]


def test_limits(lines, monkeypatch):
    with pytest.raises(DataError, match="no columns"):
        lines("", "")
    monkeypatch.setattr(_sections, "MAX_LINE_BYTES", 100)
    with pytest.raises(DataError, match="line 2 is longer than the limit"):
        lines({"a": "x"}, {"a": "x" * 200})


@pytest.mark.parametrize("packed", [(), (0,), (2,), (1, 4)])
def test_small_files_are_sampled_as_one_file_would_be(tmp_path, lines, packed):
    rows = [{"a": 1}, {"b": "x", "a": 2}, {"c": [1]}, {"a": 0.5}, {"c": [1.5], "b": None}]
    (folder := tmp_path / "parts").mkdir()
    for number, row in enumerate(rows):
        text = json.dumps(row).encode()
        (folder / f"{number}.jsonl").write_bytes(gzip.compress(text) if number in packed else text)
    assert values(read(folder)) == values(lines(*rows))
    (folder / "5.jsonl").write_text('{}\n{"a": "many"}')
    with pytest.raises(DataError, match=r"5\.jsonl, line 2, column 'a'"):
        read(folder)
