"""Lookups, against the joins of Polars and pandas."""

import pickle
from datetime import UTC, datetime

import numpy as np
import pytest

from feedline.preprocess import Lookup, Preprocessor, Standardize, Vocabulary
from feedline.schema import DataError, Ragged, SparseRows

PLANES = {
    "tail": ["N1", "N2", "N3"],
    "seats": [55, 182, 20],
    "maker": ["Embraer", "Airbus", "Bell"],
}
HOURS = np.datetime64("2024-01-01T00", "s") + 3600 * np.arange(10**5)


def listed(block):
    return {name: column.tolist() for name, column in block.items()}


def random_keys(random, kind, count, distinct):
    numbers = random.integers(0, distinct, count)
    if kind == "text":
        return np.array([f"{'é' * (n % 7)}{n}" for n in numbers], np.dtypes.StringDType())
    return HOURS[numbers].astype("M8[us]") if kind == "time" else (numbers - 3) * (2**45 + 1)


@pytest.mark.parametrize(
    ("kinds", "distinct"),
    [
        (["text"], 50),
        (["text"], 10**5),
        (["integer"], 10**5),
        (["time"], 999),
        (["text", "time"], 40),
        (["integer", "integer", "text"], 12),
    ],
)
def test_it_is_a_left_join(kinds, distinct):
    pl = pytest.importorskip("polars")
    random = np.random.default_rng(0)

    def frame(count):
        keys = (random_keys(random, kind, count, distinct) for kind in kinds)
        return pl.DataFrame({f"k{i}": key.tolist() for i, key in enumerate(keys)})

    rows = frame(3000)
    side = frame(distinct ** len(kinds) // 2).unique(maintain_order=True).with_row_index("n")
    side = side.with_columns(word=pl.format("w{}", "n"), x=(pl.col("n") / 7).cast(pl.Float32))
    wanted = rows.join(side, rows.columns, how="left", maintain_order="left")
    assert 0 < wanted["n"].null_count() < len(rows)

    found = Lookup(side, rows.columns, defaults={"word": "none"})(rows)
    assert list(found) == wanted.columns
    assert found["word"].tolist() == wanted["word"].fill_null("none").to_list()
    for name in ("n", "x"):
        np.testing.assert_array_equal(found[name], wanted[name].to_numpy(), strict=True)


@pytest.mark.parametrize("library", ["pyarrow", "polars", "pandas"])
def test_frames_with_nulls_lists_and_zones(library):
    pa, module = pytest.importorskip("pyarrow"), pytest.importorskip(library)
    noon = datetime(2024, 1, 1, 12, tzinfo=UTC)
    table = pa.table(
        {
            "id": [2**53 + 1, None, 2**53, None],
            "n": [1, 2, None, 4],
            "word": [None, "b", "c", "d"],
            "tags": [["x", "y"], [], ["z"], None],
            "at": pa.array([noon, noon, None, noon], pa.timestamp("us", "Asia/Tokyo")),
            "flag": [True, False, None, True],
            "raw": [b"\xff", b"", None, b"a"],
        }
    )
    if library == "polars":
        table = module.from_arrow(table)
    elif library == "pandas":
        table = table.to_pandas(types_mapper={pa.int64(): module.Int64Dtype()}.get)
    lookup = Lookup(table, "id", defaults={})
    for own in (lookup, pickle.loads(pickle.dumps(lookup))):
        found = own({"id": [2**53, 2**53 + 1, 7]})
        np.testing.assert_array_equal(found["n"], [np.nan, 1, np.nan])
        np.testing.assert_array_equal(found["flag"], [np.nan, 1, np.nan])
        assert found["word"].tolist() == ["c", "", ""]
        assert found["tags"].tolist() == [["z"], ["x", "y"], []]
        assert found["at"].tolist() == [None, noon.replace(tzinfo=None), None]
        assert found["raw"].tolist() == [b"", b"\xff", b""]
        assert own == lookup


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_times_of_pandas_match_across_zones(unit):
    pd = pytest.importorskip("pandas")
    times = pd.Series(pd.to_datetime([1, 2, None], unit=unit, utc=True))
    lookup = Lookup(pd.DataFrame({"at": times, "then": times}), "at", defaults="2020-02-02")
    found = lookup({"at": times[::-1].dt.tz_convert("Asia/Tokyo")})["then"]
    wanted = [np.datetime64("2020-02-02"), np.datetime64(2, unit), np.datetime64(1, unit)]
    np.testing.assert_array_equal(found, wanted)


def test_equal_keys_match_whatever_their_type():
    lookup = Lookup({"id": np.array([3, 255], np.uint8), "v": [1, 2]}, "id", defaults=0)
    for keys in ([3, 255, -1], [3.0, 255.0, 3.5], [3, 255, None], np.float32([3, 255, np.nan])):
        assert lookup({"id": keys})["v"].tolist() == [1, 2, 0]
    days = Lookup({"at": np.array(["2024-01-01", "NaT"], "M8[D]"), "v": [1, 2]}, "at", defaults=0)
    times = np.array(["2024-01-01T00", "2024-01-01T05", "NaT"], "M8[ns]")
    assert days({"at": times})["v"].tolist() == [1, 0, 0]


def test_the_parts_of_a_key_do_not_run_together():
    lookup = Lookup(
        {"a": ["x", "xy", ""], "b": ["yz", "z", "z"], "v": [1, 2, 3]}, ["a", "b"], defaults=0
    )
    found = lookup({"a": ["xy", "x", "x", "", "q"], "b": ["z", "yz", "z", "z", ""]})
    assert found["v"].tolist() == [2, 1, 0, 0, 0]


def test_other_names_one_row_and_a_label():
    lookup = Lookup(PLANES, {"plane": "tail"}, columns="seats", prefix="its_")
    assert lookup({"plane": "N2"}) == {"plane": "N2", "its_seats": 182}
    assert lookup({"plane": "N3"}, 1) == ({"plane": "N3", "its_seats": 20}, 1)
    assert lookup({"plane": []})["its_seats"].shape == (0,)


def test_defaults_keep_the_type_and_shape():
    table = {
        "k": [1],
        "small": np.int8([5]),
        "vector": np.float32([[1, 2]]),
        "other": np.float32([[3, 4]]),
        "list": Ragged([7, 8], [0, 2]),
    }
    defaults = {"small": -1, "vector": 0, "other": [8, 9], "list": [0]}
    found = Lookup(table, "k", defaults=defaults)({"k": np.array([2, 1])})
    assert listed(found) == {
        "k": [2, 1],
        "small": [-1, 5],
        "vector": [[0, 0], [1, 2]],
        "other": [[8, 9], [3, 4]],
        "list": [[0], [7, 8]],
    }
    assert all(found[name].dtype == table[name].dtype for name in defaults)


def test_it_keeps_a_copy_of_the_table():
    table = {"k": np.arange(3), "v": np.arange(3.0)}
    lookup = Lookup(table, "k")
    table["v"][:] = 9
    lookup({"k": [0, 1, 2]})["v"][:] = 7
    assert lookup({"k": [1]})["v"].tolist() == [1]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"k": ["", "a", "b", "a"], "v": [0] * 4}, {}, "rows 1 and 3 of the table both have k='a'"),
        ({"k": [0.0, -0.0], "v": [1, 2]}, {}, "rows 0 and 1"),
        ({"k": [], "v": []}, {}, "has no rows"),
        ({"k": [None], "v": [1]}, {}, "every row of the table has a gap"),
        ({"k": [1]}, {}, "no column but its key"),
        ({"key": [1], "v": [1]}, {}, "no column 'k'"),
        ({"k": [[1, 2]], "v": [1]}, {}, "a key must be one text, number or time"),
        ({"k": [1], "v": [1, 2]}, {}, "equally many rows"),
        ({"k": [1], "v": SparseRows([1.0], [0], [0, 1], 2)}, {}, "cannot hold column 'v'"),
        ({"k": [1], "v": [1]}, {"defaults": {"w": 0}}, "defaults=: there is no column 'w'"),
        ({"k": [1], "v": [1]}, {"defaults": 0.5}, "default of column 'v' .*0.5"),
        ({"k": [1], "v": ["a"]}, {"defaults": 0}, "default of column 'v' .* 0 is not text"),
        ({"k": [1], "v": [2**53 + 1]}, {"defaults": {}}, "only floats can hold a gap"),
        ({"k": [1, 2], "v": [2**53 + 1, None]}, {}, "column 'v': .*9007199254740993"),
    ],
)
def test_faults_in_a_table_are_named(table, options, message):
    with pytest.raises(ValueError, match=message):
        Lookup(table, "k", **options)


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"tail": ["N1", "N9"]}, "no row with tail='N9'.*defaults="),
        ({"tail": ["N1", None]}, "no row with tail=None"),
        ({"tail": [1]}, "'tail': the known keys are text, and 1 is not"),
        ({"tail": ["N1"], "seats": [1]}, "both the rows and the table have 'seats'"),
        ({"tale": ["N1"]}, "no column 'tail'"),
    ],
)
def test_faults_in_a_block_are_named(block, message):
    with pytest.raises(ValueError, match=message):
        Lookup(PLANES, "tail")(block)


def test_a_preprocessor_saves_only_the_columns_that_it_reads():
    makers = Lookup({"maker": ["Airbus", "Embraer"], "land": ["FR", "BR"]}, "maker")
    planes = Lookup(PLANES | {"owner": ["Ann", "Bo", "Cy"]}, "tail")
    unused = Lookup({"other": [1], "z": [1]}, "other")
    rows = {"n": [7, 8], "tail": ["N1", "N2"]}
    transforms = {"x": Standardize("seats"), "ids": Vocabulary("land")}
    pre = Preprocessor.fit(rows, transforms, lookups=[planes, unused, makers])
    assert list(pre.input_schema) == ["tail"]
    assert "owner" not in pre.to_json()
    for own in (pre, Preprocessor.from_json(pre.to_json())):
        found = own(rows | {"n": np.array([7, 8])})
        assert listed(found) == {"x": [[-1], [1]], "ids": [[1], [2]], "n": [7, 8]}
        with pytest.raises(DataError, match="no row with maker='Bell'"):
            own({"tail": "N3"})


def test_a_column_that_has_two_sources_is_refused():
    planes, transforms = Lookup(PLANES, "tail"), {"x": Standardize("seats")}
    with pytest.raises(DataError, match="both the rows and the table have 'seats'"):
        Preprocessor.fit({"tail": ["N1"], "seats": [3]}, transforms, lookups=planes)
    with pytest.raises(DataError, match="both the rows and the table have 'seats'"):
        Preprocessor.fit({"tail": ["N1"]}, transforms, lookups=[planes, planes])


def test_requests_keep_large_keys_exact():
    for key, dtype in [(5, np.float64), (2**53 + 1, np.int64)]:
        lookup = Lookup({"id": [1, key], "v": [1.0, 2.0]}, "id")
        pre = Preprocessor.fit({"id": [1]}, {"x": Standardize("v")}, lookups=[lookup])
        assert pre.input_schema["id"].dtype == dtype


def test_a_saved_table_takes_little_more_than_its_bytes():
    table = {"id": np.arange(10**5), "v": np.random.default_rng(0).random((10**5, 4), np.float32)}
    pre = Preprocessor.fit({"id": [1, 2]}, {"x": Standardize("v")}, lookups=Lookup(table, "id"))
    text, request = pre.to_json(), {"id": table["id"][::-7]}
    assert len(text) < 1.34 * sum(column.nbytes for column in table.values())
    np.testing.assert_equal(Preprocessor.from_json(text)(request), pre(request))


@pytest.mark.parametrize(
    "stages",
    [
        lambda ds, lookup: ds.map_batches(lookup),
        lambda ds, lookup: ds.map(lookup),
        lambda ds, lookup: ds.batch(2).map(lookup).unbatch(),
        lambda ds, lookup: ds.map_batches(lookup, num_parallel_workers=2, executor="process"),
    ],
)
def test_it_maps_like_any_function(stages):
    core = pytest.importorskip("feedline.core")
    lookup = Lookup(core.from_arrays(PLANES).shuffle(seed=1), "tail")
    joined = stages(core.from_arrays({"tail": ["N3", "N1", "N3"]}), lookup).to_arrays()
    assert listed(joined) == {
        "tail": ["N3", "N1", "N3"],
        "seats": [20, 55, 20],
        "maker": ["Bell", "Embraer", "Bell"],
    }


def test_states_and_caches_belong_to_the_table(tmp_path):
    core = pytest.importorskip("feedline.core")
    rows = core.from_arrays({"k": np.arange(1000)})

    def joined(changed_row):
        return rows.map_batches(Lookup({"k": np.arange(1000), "v": np.eye(1000)[changed_row]}, "k"))

    state = iter(joined(500)).state_dict()
    assert len(list(joined(500).iterator(state=state))) == 1000
    with pytest.raises(core.StateError):
        joined(501).iterator(state=state)
    versions = []
    for row in (500, 500, 501):
        assert joined(row).cache(tmp_path / "cache").to_arrays()["v"].argmax() == row
        versions.append((tmp_path / "cache/manifest.json").read_bytes())
    assert versions[0] == versions[1]
