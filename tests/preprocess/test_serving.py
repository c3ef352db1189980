"""A request that holds rows of the training file gives the arrays that training saw."""

import json
from datetime import datetime

import numpy as np
import pytest

from feedline.preprocess import Preprocessor, Standardize, TimeParts, Vocabulary
from feedline.schema import ClassLabel, Hashed, Schema

encoders = pytest.importorskip("feedline.encoders")
read_csv = pytest.importorskip("feedline.csv").read_csv
CSV, JSON = "text/csv", "application/json"
TEXT = "v,c,n,y\n1.5,a,1,0\n-999,?,-999,1\n,,,0\n?,b,7,1\n4,a,2,0\n"
ROWS = [[1.5, "a", 1], [-999, "?", -999], [None, None, None], ["?", "b", 7], [4, "a", 2]]
TRANSFORMS = {"x": Standardize(["v", "n"]), "ids": Vocabulary("c")}


def listed(block):
    return {name: column.tolist() for name, column in block.items()}


def assert_served_as_trained(ds, transforms, requests):
    fitted = Preprocessor.fit(ds, transforms)
    trained = listed(ds.map_batches(fitted).select(list(transforms)).to_arrays())
    for pre in (fitted, Preprocessor.from_json(fitted.to_json())):
        assert pre == fitted
        for schema in (pre.input_schema, Schema.from_json(pre.input_schema.to_json())):
            for body, kind in requests:
                assert listed(pre(encoders.decode(body, kind, schema))) == trained, kind
    return pre, trained


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "a.csv").write_text(text)
        return tmp_path / "a.csv"

    return write


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"defaults": {"v": 0, "c": "unk", "n": 3}},
        {"defaults": -999},
        {"defaults": {"v": float("nan"), "c": ""}},
        {"defaults": {"c": b"unk"}, "types": {"c": Hashed(50), "v": np.float32}},
        {"defaults": {"c": 2}, "types": {"c": ClassLabel(["a", "b", "0"])}},
    ],
)
@pytest.mark.parametrize("stages", [lambda ds: ds, lambda ds: ds.with_label("n").take(9).cache()])
def test_na_values_and_defaults_reach_serving(file, options, stages):
    ds = read_csv(file(TEXT), na_values=["?", "-999"], **options)
    pre, trained = assert_served_as_trained(ds, TRANSFORMS, [(TEXT, CSV), (json.dumps(ROWS), JSON)])
    assert Preprocessor.fit(stages(ds), TRANSFORMS) == pre
    if "types" not in options:
        for number in (1, 2):
            row = pre(dict(zip("vcn", ROWS[number], strict=True)))
            assert listed(row) == {name: rows[number] for name, rows in trained.items()}


def test_rules_follow_a_column_through_rename_and_stack(file):
    text = "a,b\n1,-999\n-999,2\nNA,\n5,6\n"
    ds = read_csv(file(text), na_values={"a": ["-999"]}, defaults={"b": 7})
    ds = ds.rename(a="z").stack("m", ["z", "b"], np.float32)
    rows = [[1, -999], [-999, 2], [None, None], [5, 6]]
    matrix = encoders.encode(np.array(rows, float), "application/x-npy")
    requests = [(text[4:], CSV), (json.dumps(rows), JSON), (matrix, "application/x-npy")]
    assert_served_as_trained(ds, {"x": Standardize("m")}, requests)


@pytest.mark.parametrize(
    "stages",
    [
        lambda ds: ds.batch(2).map(lambda batch: batch),
        lambda ds: ds.map_batches(lambda v: v.astype(np.float32), "v"),
        lambda ds: ds.map(lambda row: row | {"more": 1}),
    ],
)
def test_rules_outlast_functions_that_keep_the_values(file, stages):
    ds = read_csv(file(TEXT), na_values=["?", "-999"], defaults={"v": 0, "c": "unk"})
    _, trained = assert_served_as_trained(ds, TRANSFORMS, [])
    pre = Preprocessor.fit(stages(ds), TRANSFORMS)
    assert listed(pre(encoders.decode(TEXT, CSV, pre.input_schema))) == trained


def test_rules_of_a_column_that_was_replaced_are_dropped(file):
    ds = read_csv(file("v\n1\n2\n4\n"), na_values=["0"]).map_batches(lambda v: v - 1, "v")
    pre, _ = assert_served_as_trained(ds, {"x": Standardize("v")}, [("0\n1\n3\n", CSV)])
    assert not pre.input_schema["v"].gaps


def test_parquet_defaults_fill_nulls_only_and_truth_values_are_taken(tmp_path):
    pa = pytest.importorskip("pyarrow")
    pq = pytest.importorskip("pyarrow.parquet")
    from feedline.arrow import read_parquet

    columns = {"v": [1, None, 4], "c": ["a", None, "b"], "b": [True, None, False]}
    times = [datetime(2020, 1, 1), None, datetime(2020, 3, 1)]
    pq.write_table(pa.table(columns | {"t": times}), tmp_path / "a.parquet")
    defaults = {"v": 9, "c": "unk", "t": datetime(2020, 7, 1)}
    ds = read_parquet(tmp_path / "a.parquet", defaults=defaults)
    transforms = {"x": Standardize(["v", "b"]), "ids": [Vocabulary("c"), TimeParts("t")]}
    requests = [
        ("1,a,true,2020-01-01\n,,,\n4,b,False,2020-03-01\n", CSV),
        (json.dumps(columns | {"t": ["2020-01-01", None, "2020-03-01"]}), JSON),
    ]
    pre, _ = assert_served_as_trained(ds, transforms, requests)
    assert encoders.decode('[1, "", true, null]', JSON, pre.input_schema)["c"] == [""]
    with pytest.raises(encoders.errors.ClientError, match="column 'b'"):
        encoders.decode("1,a,maybe,\n", CSV, pre.input_schema)
    stacked = ds.stack("m", ["v", "b"])
    assert_served_as_trained(stacked, {"x": Standardize("m")}, [("1,true\n,\n4,false\n", CSV)])


def test_json_truth_values_fit_a_csv_column_that_gaps_made_text(file):
    ds = read_csv(file("b,n\nTrue,1\n,2\nFalse,3\n"))
    assert_served_as_trained(ds, {"ids": Vocabulary("b")}, [("[true, null, false]", JSON)])


def test_names_that_differ_only_in_case_keep_their_places(file):
    ds = read_csv(file("T,v,t\n1,20,300\n2,50,100\n"))
    transforms = {"x": Standardize(["t", "v", "T"])}
    pre, _ = assert_served_as_trained(ds, transforms, [("1,20,300\n2,50,100\n", CSV)])
    assert list(pre.input_schema) == ["T", "v", "t"]


@pytest.mark.parametrize("library", ["pyarrow", "polars", "pandas"])
def test_nulls_of_other_libraries_stay_gaps(library):
    pa, module = pytest.importorskip("pyarrow"), pytest.importorskip(library)
    words = pa.array(["a", None, "b"]).dictionary_encode()
    table = pa.table({"c": words, "n": [2**53 + 1, None, 2**53], "b": [True, None, False]})
    if library == "polars":
        table = module.from_arrow(table)
    elif library == "pandas":
        nullable = {pa.int64(): module.Int64Dtype(), pa.bool_(): module.BooleanDtype()}
        table = table.to_pandas(types_mapper=nullable.get)
    pre = Preprocessor.fit(table, {"ids": Vocabulary(["c", "n", "b"]), "x": Standardize("b")})
    assert listed(pre(table)) == {"ids": [[1, 2, 2], [0, 0, 0], [2, 1, 1]], "x": [[1], [0], [-1]]}
    request = encoders.decode(f"a,{2**53 + 1},1", CSV, pre.input_schema)
    assert pre(request)["ids"].tolist() == [[1, 2, 2]]
