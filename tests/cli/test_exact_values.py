"""feedline convert keeps each value, null and type that the output can hold."""

import json
import math
import os
import threading
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

from feedline.core import read
from feedline.schema import Hashed

pa = pytest.importorskip("pyarrow")
csv, feather, parquet = (
    pytest.importorskip(f"pyarrow.{name}") for name in ("csv", "feather", "parquet")
)

BIG = 2**60 + 1
MOMENT = datetime(2024, 3, 10, 6, 59, 59, 123000, UTC)
FLAT = {
    "row": pa.array([0, 1, 2]),
    "small": pa.array([7, None, -3], pa.int8()),
    "id": pa.array([BIG, None, -BIG]),
    "unsigned": pa.array([2**64 - 1, None, 0], pa.uint64()),
    "flag": pa.array([True, None, False]),
    "text": pa.array(["", None, 'é "a",\\\n\t\x01']),
    "real": pa.array([math.nan, None, 7.0]),
    "endless": pa.array([math.inf, -math.inf, 1e300]),
    "zoned": pa.array([MOMENT, None, MOMENT], pa.timestamp("ms", "America/New_York")),
    "local": pa.array([1, None, 10**18], pa.timestamp("ns")),
    "day": pa.array([date(2024, 2, 29), None, date(1, 1, 1)]),
    "clock": pa.array([time(1, 2, 3, 4), None, time(0)]),
    "money": pa.array(
        [Decimal("12345678901234567890.12345678"), None, Decimal("-1E-8")], pa.decimal128(28, 8)
    ),
    "kind": pa.array(["b", None, "a"]).dictionary_encode(),
}
NESTED = {
    "ids": pa.array([[BIG, None], None, []]),
    "point": pa.array([{"x": BIG, "on": None}, None, {"x": None, "on": True}]),
    "turns": pa.array([[{"say": ""}, None, {"say": None}], [], None]),
}
BINARY_ONLY = {
    "pairs": pa.array([[("a", 1)], None, []], pa.map_(pa.string(), pa.int64())),
    "raw": pa.array([b"\xff", None, b""]),
    "wait": pa.array([timedelta(1), None, timedelta(0)]),
    "half": pa.array([0.1, None, 2], pa.float32()),
    "nothing": pa.nulls(3),
    "image": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(12).reshape(3, 2, 2)),
}
BINARY = ["parquet", "arrow"]


def save(table, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if path.endswith("parquet"):
        parquet.write_table(table, path, row_group_size=2)
    else:
        feather.write_feather(table, path, "uncompressed", chunksize=2)
    return path


def load(path):
    return parquet.read_table(path) if path.endswith("parquet") else feather.read_table(path)


def assert_same(found, expected):
    assert found.schema.types == expected.schema.types
    assert repr(found.to_pydict()) == repr(expected.to_pydict())


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").split("\n")[:-1]]


@pytest.fixture
def convert(feedline):
    def run(source, out, *options):
        result = feedline("convert", source, out, *options)
        assert result.code == 0, result.err
        return out

    return run


@pytest.mark.parametrize("target", BINARY)
@pytest.mark.parametrize("source", BINARY)
def test_between_binary_formats_nothing_changes(convert, source, target):
    path = save(pa.table(FLAT | NESTED | BINARY_ONLY, metadata={"by": "me"}), f"a.{source}")
    out = load(convert(path, f"b.{target}"))
    assert_same(out, load(save(load(path), f"expected.{target}")))
    assert out.schema.metadata[b"by"] == b"me"
    some = load(convert(path, f"c.{target}", "-c", "ZONED,id,turns"))
    assert_same(some, out.select(["zoned", "id", "turns"]).rename_columns(some.column_names))


@pytest.mark.parametrize("source", BINARY)
def test_csv_is_read_back_as_the_same_values(convert, source):
    table = pa.table(FLAT)
    types = {field.name: field.type for field in table.schema} | {"kind": pa.string()}
    options = csv.ConvertOptions(
        column_types=types,
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    out = convert(save(table, f"a.{source}"), "b.csv")
    back = csv.read_csv(out, None, csv.ParseOptions(newlines_in_values=True), options)
    assert repr(back.to_pydict()) == repr(table.to_pydict())


def test_csv_spreads_out_structs_and_fixed_lists(convert):
    pairs = pa.array([[BIG, None], None, [1, 2]], pa.list_(pa.int64(), 2))
    points = pa.array(NESTED["point"].to_pylist(), pa.struct({"x": pa.int64(), "on": pa.bool_()}))
    table = pa.table({"row": FLAT["row"], "point": points, "pair": pairs})
    assert Path(convert(save(table, "a.arrow"), "b.csv")).read_text().split() == [
        "row,point/x,point/on,pair_0,pair_1",
        f"0,{BIG},,{BIG},",
        "1,,,,",
        "2,,True,1,2",
    ]


@pytest.mark.parametrize("source", BINARY)
def test_json_lines_hold_the_same_values(convert, source):
    table = pa.table(FLAT | NESTED)
    out = convert(save(table, f"a.{source}"), "b.jsonl")
    spelled = {
        "zoned": ["2024-03-10T06:59:59.123Z", None, "2024-03-10T06:59:59.123Z"],
        "local": ["1970-01-01T00:00:00.000000001", None, "2001-09-09T01:46:40.000000000"],
        "day": ["2024-02-29", None, "0001-01-01"],
        "clock": ["01:02:03.000004", None, "00:00:00.000000"],
        "money": [12345678901234567890.12345678, None, -1e-8],
    }
    found = {name: [row[name] for row in lines_of(out)] for name in table.column_names}
    assert repr(found) == repr(table.to_pydict() | spelled)
    assert '"money":12345678901234567890.12345678' in Path(out).read_text("utf-8")


def test_from_json_lines(convert):
    table = pa.table({name: FLAT[name] for name in ("id", "flag", "text", "real")} | NESTED)
    rows = [
        row | {"at": at, "log": [{"at": at}], "day": "2024-01-02"}
        for row, at in zip(
            table.to_pylist(), [None, "2024-03-10T07:00:00+01:00", None], strict=True
        )
    ]
    Path("a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert repr(lines_of(convert("a.jsonl", "b.jsonl"))) == repr(rows)
    for target in BINARY:
        out = load(convert("a.jsonl", f"b.{target}"))
        for name in (*table.column_names, "log"):
            values = out[name].to_pylist()
            if name in ("turns", "log"):
                assert out[name].type == pa.json_()
                values = [text and json.loads(text) for text in values]
            assert repr(values) == repr([row[name] for row in rows])
        assert out["at"][1].as_py() == datetime(2024, 3, 10, 6, tzinfo=UTC)
        assert out["day"][0].as_py() == datetime(2024, 1, 2)
    assert Path(convert("a.jsonl", "b.csv", "-c", "id,real,at")).read_text().split()[1:3] == [
        f"{BIG},nan,",
        ",,2024-03-10T07:00:00+01:00",
    ]


CSV = f"""\
row,small,id,flag,real,code,day,zoned,midnight
0,7,{BIG},true,7.0,007,2024-01-02,2024-03-10T07:00:00+01:00,2024-01-02T00:00:00
1,,,,,,,,
2,NA,-5,FALSE,8.0,8,2024-01-03,2024-03-10T06:00:00Z,2024-01-03T00:00:00
"""


@pytest.mark.parametrize("target", BINARY)
@pytest.mark.parametrize("by_way_of", [None, "csv"])
def test_from_csv(convert, by_way_of, target):
    Path("a.csv").write_text(CSV)
    source = convert("a.csv", f"between.{by_way_of}") if by_way_of else "a.csv"
    types = {"code": pa.string(), "zoned": pa.timestamp("us", "UTC")}
    options = csv.ConvertOptions(column_types=types | {"midnight": pa.timestamp("us")})
    assert_same(load(convert(source, f"b.{target}")), csv.read_csv("a.csv", None, None, options))


def test_from_csv_to_json_lines_with_options(convert):
    Path("a.csv").write_text("n;x;m;t\n1;1,0;-99;1\n;;5;\n")
    options = "-o", "na_values=[-99]", "-o", "types={'t': float}"
    assert repr(lines_of(convert("a.csv", "b.jsonl", *options))) == repr(
        [{"n": 1, "x": 1.0, "m": None, "t": 1.0}, {"n": None, "x": None, "m": 5, "t": None}]
    )


def test_a_late_fraction_keeps_a_csv_column_floats(convert):
    Path("a.csv").write_text("a,b\n" + "1,1\n,1\n" * 50_000 + "0.5,1\n")
    assert load(convert("a.csv", "b.parquet"))["a"][-3:].to_pylist() == [1.0, None, 0.5]


def test_csv_from_a_pipe(convert):
    os.mkfifo("pipe.csv")
    writer = threading.Thread(target=Path("pipe.csv").write_text, args=(CSV,))
    writer.start()
    out = load(convert("pipe.csv", "b.parquet"))
    writer.join()
    assert (out["small"].type, out["zoned"].type.tz) == (pa.int64(), "UTC")


def test_options_change_only_their_columns(convert):
    path = save(pa.table(FLAT), "a.parquet")
    types = "types={'small': float32, 'real': float32, 'kind': str, 'text': Hashed(9)}"
    defaults = "defaults={'id': 0, 'flag': False, 'zoned': '2000-01-01', 'money': 0, 'row': 0.5}"
    out = load(convert(path, "b.parquet", "-o", types, "-o", defaults))
    assert out["id"].to_pylist() == [BIG, 0, -BIG]
    assert out["flag"].to_pylist() == [True, False, False]
    assert out["zoned"].to_pylist() == [MOMENT, datetime(2000, 1, 1, tzinfo=UTC), MOMENT]
    assert out["money"].to_pylist() == [FLAT["money"][0].as_py(), 0, Decimal("-1E-8")]
    assert repr(out["real"].to_pylist()) == "[nan, None, 7.0]" and out["real"].type == "float"
    assert out["kind"].to_pylist() == ["b", None, "a"] and out["small"].null_count == 1
    assert out["text"].null_count == 0
    assert_same(out.select(["unsigned", "day"]), load(path).select(["unsigned", "day"]))


def test_files_of_different_types_and_their_folders(convert, feedline):
    views = pa.array([[1], None, [2, 3]], pa.list_view(pa.int8()))
    save(pa.table({"id": FLAT["small"], "ids": views}), "data/part=1/a.arrow")
    save(pa.table({"ids": NESTED["ids"], "id": FLAT["id"]}), "data/part=2/a.arrow")
    assert load(convert("data", "b.parquet")).to_pydict() == {
        "id": [7, None, -3, BIG, None, -BIG],
        "ids": [[1], None, [2, 3], [BIG, None], None, []],
        "part": [1, 1, 1, 2, 2, 2],
    }
    save(pa.table({"ids": views, "id": FLAT["real"]}), "data/part=3/a.arrow")
    assert "part=2/a.arrow, row 1, column 'id'" in feedline("convert", "data", "c.parquet").error


@pytest.mark.parametrize("target", BINARY)
def test_dictionaries_that_differ_between_batches(convert, monkeypatch, target):
    monkeypatch.setattr("feedline.arrow._write._GROUP_BYTES", 1)
    names = [["b", "a"], ["c"], [None, "a"], ["d", "b"]]
    for number, own in enumerate(names):
        kinds = pa.array(own).dictionary_encode()
        inner = pa.StructArray.from_arrays([kinds], ["kind"])
        save(pa.table({"kind": kinds, "inner": inner}), f"data/{number}.parquet")
    out = convert("data", f"b.{target}")
    expected = [name for own in names for name in own]
    assert load(out)["kind"].to_pylist() == expected
    assert [row["kind"] for row in load(out)["inner"].to_pylist()] == expected
    assert pa.types.is_dictionary(load(out)["kind"].type)
    assert read(out).to_arrays()["kind"].tolist() == [name or "" for name in expected]


@pytest.mark.parametrize("target", [*BINARY, "csv", "jsonl"])
def test_what_polars_writes(convert, target):
    polars = pytest.importorskip("polars")
    columns = {"row": [0, 1], "text": ["a", None], "kind": ["x", None], "id": [None, BIG]}
    polars.DataFrame(columns, schema_overrides={"kind": polars.Categorical}).write_ipc("a.arrow")
    readers = {"arrow": "ipc", "jsonl": "ndjson"}
    back = getattr(polars, f"read_{readers.get(target, target)}")(convert("a.arrow", f"b.{target}"))
    assert back.to_dict(as_series=False) == columns


@pytest.mark.parametrize("target", [*BINARY, "csv", "jsonl"])
def test_ids_stay_in_their_buckets(convert, target):
    path = save(pa.table({name: FLAT[name] for name in ("row", "small", "id")}), "a.parquet")
    types = {"small": Hashed(10**6), "id": Hashed(10**6)}
    before, after = (read(p, types=types).to_arrays() for p in (path, convert(path, f"b.{target}")))
    assert all(before[name].tolist() == after[name].tolist() for name in types)


def test_values_that_a_format_cannot_hold_are_refused(feedline):
    save(pa.table(BINARY_ONLY), "a.arrow")
    for out in ("b.csv", "b.jsonl"):
        assert "column 'raw'" in feedline("convert", "a.arrow", out, "-c", "raw").error
    assert "column 'pairs/key'" in feedline("convert", "a.arrow", "b.csv").error
