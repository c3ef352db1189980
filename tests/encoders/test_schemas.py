"""decode with a schema."""

import json

import numpy as np
import pytest

from feedline.encoders import array_to_npy, array_to_recordio_protobuf, decode
from feedline.encoders.content_types import CSV, JSON, NPY, RECORDIO_PROTOBUF
from feedline.encoders.errors import ClientError
from feedline.schema import (
    ClassLabel,
    Hashed,
    Schema,
    Sequence,
    Sparse,
    SparseRows,
    Tensor,
    Timestamp,
)

SCHEMA = Schema(
    {
        "zip": str,
        "id": np.int64,
        "price": np.float32,
        "site": Hashed(1000),
        "size": ClassLabel(["S", "L"]),
        "at": Timestamp(unit="s"),
        "paid": bool,
    }
)
HEADER = "zip,id,price,site,size,at,paid\n"
LINES = ["007,9007199254740993,0.1,a.com,L,2020-01-02T03:04:05,true\n", ",2,,,S,,false\n"]
ROWS = [
    ["007", 2**53 + 1, 0.1, "a.com", "L", "2020-01-02T03:04:05", True],
    [None, 2, None, None, "S", None, False],
]
RECORDS = [dict(zip(SCHEMA, row, strict=True)) for row in ROWS]
EXPECTED = {
    "zip": np.array(["007", ""], "T"),
    "id": np.array([2**53 + 1, 2]),
    "price": np.float32([0.1, np.nan]),
    "site": np.array([Hashed(1000).encode_example(site) for site in ("a.com", "")]),
    "size": np.array([1, 0]),
    "at": np.array(["2020-01-02T03:04:05", "NaT"], "M8[s]"),
    "paid": np.array([True, False]),
}


def assert_rows(block, rows):
    assert list(block) == list(EXPECTED)
    for name, column in EXPECTED.items():
        np.testing.assert_array_equal(block[name], column[rows], strict=True)
        assert block[name].flags.writeable


def lists(body, content_type, schema):
    return {name: column.tolist() for name, column in decode(body, content_type, schema).items()}


@pytest.mark.parametrize("rows", [[], [0], [1], [0, 1], [1, 0, 1]])
def test_a_row_reads_the_same_in_any_company_and_form(rows):
    text, records = "".join(LINES[row] for row in rows), [RECORDS[row] for row in rows]
    for body in (text, HEADER + text, ("\ufeff" + HEADER + text).replace("\n", "\r\n").encode()):
        assert_rows(decode(body, CSV, SCHEMA), rows)
    columns = {name: [record[name] for record in records] for name in SCHEMA}
    for value in (records, [ROWS[row] for row in rows], columns, {"instances": records}):
        assert_rows(decode(json.dumps(value), JSON, SCHEMA), rows)
    assert_rows(decode(array_to_npy(np.array(records, object)), NPY, SCHEMA), rows)


def test_one_json_row_needs_no_list():
    for value in (ROWS[0], RECORDS[0] | {"extra": 1}):
        assert_rows(decode(json.dumps(value), JSON, SCHEMA), [0])


def test_a_header_may_reorder_and_add_columns():
    schema = {"a": int, "b": str}
    for header in ("b,x,a", '"B", x , A', "b,,a"):
        assert lists(f"{header}\n1,2,3\n", CSV, schema) == {"a": [3], "b": ["1"]}
    assert lists("b,a\n1,2", CSV, {"a": int}) == {"a": [2]}


def test_no_csv_row_is_dropped():
    words, number = {"a": str, "b": str}, {"n": float}
    assert lists("x,y\n,\n#,\na,b\n", CSV, words)["a"] == ["x", "", "#", "a"]
    assert lists("a,c\nx,y\n", CSV, words)["a"] == ["a", "x"]
    assert lists("a,b\nx,y\n", "text/csv; header=absent", words)["a"] == ["a", "x"]
    for header in ("", "n\n", "N\r\n"):
        found = decode(f"{header}\n1\n\n2\n\n", CSV, number)["n"]
        np.testing.assert_array_equal(found, [np.nan, 1, np.nan, 2, np.nan])


def test_a_word_that_is_also_the_only_name():
    schema = {"word": str}
    assert lists("word\nx\n", CSV, schema) == {"word": ["x"]}
    for body in ("word", "Word\nx"):
        with pytest.raises(ClientError, match="header=absent"):
            decode(body, CSV, schema)
    with pytest.raises(ClientError, match="header=absent"):
        decode("A,B\nx,y", CSV, {"a": str, "b": str})
    assert lists("word", "text/csv; header=absent", schema) == {"word": ["word"]}
    assert lists("word", "text/csv; header=present", schema) == {"word": []}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1,x\n2.5,y", "line 2, column 'a': '2.5' is not a valid int8"),
        ('b,a\n"x\n",1\ny,', "line 4, column 'a': the value is missing"),
        ("300,x", "'300' does not fit int8"),
        ("1,x\n2", "line 2: the row has 1 field"),
        ("1;x", "must be a comma"),
        ("a,c\n1,x", "If this line is a header, it lacks 'b'"),
        ("Report\n\na,b\n1,x", "The header must be the first line"),
        ("a,b,a\n1,x,2", "more than once"),
        ('1,x\n2,"y\n3,z', "line 2: a quote is not closed"),
        ('1,"x"y', "closing quote"),
        (b"1,caf\xe9", "charset"),
        ("1,\ud800", "UTF-8"),
    ],
)
def test_a_bad_csv_row_is_named(body, message):
    with pytest.raises(ClientError, match=message):
        decode(body, CSV, {"a": np.int8, "b": str})


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([[1, "x"], [2.5, "y"]], "row 2, column 'a'"),
        ([[1, "x"], [None, "y"]], "row 2, column 'a': the value is missing"),
        ([[300, "x"]], "row 1, column 'a'"),
        ([[1, 2]], "not text"),
        ([[1, "\ud800"]], "UTF-8"),
        ([[1, "x"], [2]], "row 2 is"),
        ([{"a": 1}], "row 1 lacks 'b'"),
        ({"a": [1]}, "lacks 'b'"),
        ({"a": [1, 2], "b": ["x"]}, "one length"),
        ({"a": [1, 2], "b": "xy"}, "one length"),
        (3, "row 1 is"),
    ],
)
def test_a_bad_json_row_is_named(value, message):
    with pytest.raises(ClientError, match=message):
        decode(json.dumps(value), JSON, {"a": np.int8, "b": str})


def test_a_float_never_becomes_infinite():
    for body, content_type in [("1e39", CSV), ("[1e39]", JSON), (array_to_npy([1e39]), NPY)]:
        with pytest.raises(ClientError, match="float32"):
            decode(body, content_type, {"x": np.float32})


def test_many_short_rows_get_no_wide_arrays(refused_cheaply):
    schema = {"x": Tensor((2000,))}
    with refused_cheaply("line 1"):
        decode("1\n" * 50_000, CSV, schema)
    with refused_cheaply():
        decode(array_to_npy(np.zeros((10**12, 0))), NPY, schema)


@pytest.mark.parametrize("feature", [Tensor((None,)), ClassLabel(num_classes=2), Sparse(10**6)])
def test_a_long_string_among_numbers_gets_no_wide_array(feature, refused_cheaply):
    values = [0] * 2000 + ["b" * 100_000]
    for value in (values, dict(enumerate(values))):
        with refused_cheaply("column 'x'"):
            decode(json.dumps([{"x": value}]), JSON, {"x": feature})


def test_a_tensor_takes_several_cells():
    schema = {"x": Tensor((2, 1), np.int32), "y": np.float32}
    expected, matrix = {"x": [[[1], [2]], [[4], [5]]], "y": [3, 6]}, [[1, 2, 3], [4, 5, 6]]
    assert lists("1,2,3\n4,5,6", CSV, schema) == expected
    assert lists("y,x_1,x_0\n3,2,1\n6,5,4", CSV, schema) == expected
    for value in (expected, matrix, [[[[1], [2]], 3], [[[4], [5]], 6]]):
        assert lists(json.dumps(value), JSON, schema) == expected
    assert lists("[1, 2, 3]", JSON, schema) == {"x": [[[1], [2]]], "y": [3]}
    assert lists(array_to_npy(matrix), NPY, schema) == expected
    assert lists(array_to_recordio_protobuf(matrix), RECORDIO_PROTOBUF, schema) == expected
    with pytest.raises(ClientError, match=r"shape \(2, 2\) does not fit"):
        decode(array_to_npy(np.eye(2)), NPY, schema)


@pytest.mark.parametrize(
    ("feature", "value", "expected"),
    [
        (float, [1, 2], [1, 2]),
        (float, [[1], [2]], [1, 2]),
        (float, 1, [1]),
        (Tensor((2,)), [1, 2], [[1, 2]]),
        (Tensor((2,)), [[1, 2], [3, 4]], [[1, 2], [3, 4]]),
        (np.float16, [[1], [2]], [1, 2]),
    ],
)
def test_one_column(feature, value, expected):
    assert lists(json.dumps(value), JSON, {"x": feature}) == {"x": expected}
    assert lists(array_to_npy(value), NPY, {"x": feature}) == {"x": expected}


def test_nested_ragged_and_sparse_columns_in_json():
    schema = {"tags": Sequence(str), "at": {"x": float}, "bag": Sparse(9)}
    rows = [
        {"tags": [], "at": {"x": None}, "bag": {"8": 2}},
        {"tags": ["a", None], "at": {"x": 1}, "bag": {}},
    ]
    block = decode(json.dumps(rows), JSON, schema)
    assert block["tags"].tolist() == [[], ["a", ""]] and block["bag"].indices.tolist() == [8]
    np.testing.assert_array_equal(block["at"]["x"], [np.nan, 1])
    with pytest.raises(ClientError, match="CSV cannot hold"):
        decode("a,1,2", CSV, schema)


def test_a_structured_array_is_read_by_name():
    body = array_to_npy(np.array([("x", 1, 0)], [("b", "U1"), ("a", "i8"), ("extra", "u1")]))
    assert lists(body, NPY, {"a": float, "b": str}) == {"a": [1], "b": ["x"]}


def test_sparse_records_and_their_labels():
    body = array_to_recordio_protobuf(SparseRows([1.5], [10**9 - 1], [0, 0, 1], 10**9), [1, 0])
    block = decode(body, RECORDIO_PROTOBUF, {"label": ClassLabel(["a", "b"]), "x": Sparse(10**9)})
    assert block["label"].tolist() == [1, 0] and block["x"].dtype == np.float32
    assert block["x"].indptr.tolist() == [0, 0, 1]
    with pytest.raises(ClientError, match="Sparse"):
        decode(body, RECORDIO_PROTOBUF, {"x": Tensor((10**9,))})


def test_a_schema_that_grows_is_seen_anew():
    schema = Schema({"a": int})
    assert lists("1", CSV, schema) == {"a": [1]}
    schema.add_column("b", str)
    assert lists("1,2", CSV, schema) == {"a": [1], "b": ["2"]}
