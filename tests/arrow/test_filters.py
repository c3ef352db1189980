"""`filters=`, against pyarrow's own evaluation of every row."""

import datetime as dt
import decimal
import pickle

import numpy as np
import pytest

from feedline.core import StateError, read
from feedline.schema import DataError

pa = pytest.importorskip("pyarrow")

import pyarrow.compute as pc  # noqa: E402
import pyarrow.feather as feather  # noqa: E402
import pyarrow.parquet as pq  # noqa: E402

ROWS, GROUP = 120, 6
DAY = dt.datetime(2024, 1, 1)
OPS = ["=", "!=", "<", "<=", ">", ">=", "in", "not in"]
LADDERS = {
    "n": (pa.int32(), [-2, -1, 0, 1, 5]),
    "big": (pa.uint64(), [0, 1, 2**31, 2**32, 2**62]),
    "x": (pa.float64(), [-1.5, -0.0, 0.0, 2.0, float("nan")]),
    "word": (pa.string(), ["", "a", "ab", "z", "é"]),
    "kind": (pa.dictionary(pa.int32(), pa.string()), ["a", "b", "c", "d", "e"]),
    "flag": (pa.bool_(), [False, False, True, True, True]),
    "at": (pa.timestamp("s"), [DAY + dt.timedelta(hours=n) for n in range(5)]),
    "day": (pa.date32(), [DAY.date() + dt.timedelta(n) for n in range(5)]),
    "price": (pa.decimal128(5, 2), [decimal.Decimal(25 * n).scaleb(-2) for n in range(-2, 3)]),
}


def clustered_table(rng):
    """Most row groups hold one or two values of a column, so that statistics decide many."""
    columns = {"id": np.arange(ROWS)}
    for name, (kind, ladder) in LADDERS.items():
        values = []
        for _ in range(ROWS // GROUP):
            few = rng.integers(0, 6, rng.integers(1, 3))
            values += [[*ladder, None][n] for n in rng.choice(few, GROUP)]
        columns[name] = pa.array(values, kind)
    return pa.table(columns)


def random_condition(rng):
    name, op = str(rng.choice(list(LADDERS))), str(rng.choice(OPS))
    ladder = LADDERS[name][1]
    if "in" in op:
        return name, op, [ladder[rng.integers(5)], [*ladder, None][rng.integers(6)]]
    return name, op, ladder[rng.integers(5)]


def ids(ds):
    return ds.to_arrays()["id"].tolist()


def spoil(path, group):
    data, metadata = bytearray(path.read_bytes()), pq.read_metadata(path).row_group(group)
    for column in map(metadata.column, range(metadata.num_columns)):
        start = column.dictionary_page_offset or column.data_page_offset
        data[start : start + column.total_compressed_size] = b"\xff" * column.total_compressed_size
    path.write_bytes(data)


@pytest.mark.parametrize("form", ["parquet", "no statistics", "arrow"])
def test_random_filters_give_the_rows_that_pyarrow_keeps(tmp_path, form):
    rng = np.random.default_rng(len(form))
    table, path = clustered_table(rng), tmp_path / ("a.arrow" if form == "arrow" else "a.parquet")
    if form == "arrow":
        feather.write_feather(table, path, chunksize=GROUP)
    else:
        pq.write_table(table, path, GROUP, write_statistics=form == "parquet")
    for turn in range(80 if form == "parquet" else 8):
        sizes = rng.integers(1, 3, rng.integers(1, 3))
        filters = [[random_condition(rng) for _ in range(size)] for size in sizes]
        expression = pq.filters_to_expression(filters)
        if turn % 4 == 0:
            filters = expression = ~expression
        expected, ds = table.filter(expression)["id"].to_pylist(), read(path, filters=filters)
        if turn % 2:  # A pass in order does without the counts.
            assert len(ds) == len(expected), filters
        assert ids(ds.select("id")) == expected, filters


def test_statistics_spare_row_groups_and_counting(tmp_path):
    pq.write_table(pa.table({"id": np.arange(50)}), path := tmp_path / "a.parquet", 10)
    for group in (0, 1, 3):
        spoil(path, group)
    assert ids(read(path, filters=[("id", ">=", 22), ("id", "<", 30)])) == list(range(22, 30))
    assert ids(read(path, filters=pc.field("id") > 46)) == [47, 48, 49]
    assert len(read(path, filters=[("id", ">=", 25)])) == 25  # Group 3 passes as a whole.
    with pytest.raises(DataError, match=r"a\.parquet.*damaged"):
        ids(read(path, filters=[("id", ">=", 25)]))


@pytest.fixture
def days(tmp_path):
    for day in range(4):
        (folder := tmp_path / "t" / f"day={day}" / f"month=0{day + 1}").mkdir(parents=True)
        table = pa.table({"id": np.arange(30) + 30 * day, "v": np.arange(30) % 3})
        pq.write_table(table, folder / "part.parquet", 10)
    return tmp_path / "t"


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ([("day", ">=", 2)], range(60, 120)),
        ([("month", "=", 4), ("v", "=", 1)], range(91, 120, 3)),
        ([("month", "in", {"02", "03"}), ("day", "!=", "1")], range(60, 90)),
        (
            [[("day", "=", 1), ("v", "=", 0)], [("day", "=", 3)]],
            [*range(30, 60, 3), *range(90, 120)],
        ),
        (pc.field("day") >= 2, range(60, 120)),
        ((pc.field("day") == 3) & (pc.field("v") * 2 == 2), range(91, 120, 3)),
    ],
)
def test_partitions_are_skipped_unopened(days, filters, expected):
    (days / "day=0/month=01/part.parquet").write_bytes(b"not Parquet")
    ds = read(days, filters=filters)
    assert len(ds) == len(expected) and ids(ds) == list(expected)
    assert ds.schema["month"].dtype.kind == "T"


def test_a_filter_that_nothing_passes_keeps_the_columns(days):
    for filters in ([("day", ">", 9)], [("v", "in", [])], pc.field("day") < 0):
        ds = read(days, filters=filters)
        assert (len(ds), list(ds.schema), ids(ds)) == (0, ["id", "v", "day", "month"], [])
        assert not list(ds.shuffle(chunks=2).batch(4))


def test_filtered_rows_shard_shuffle_and_resume(days):
    def rank(number, filters=(("v", "!=", 0), ("day", "<", 3))):
        ds = read(days, columns=["id"], filters=filters).shuffle(seed=1, chunks=4)
        return pickle.loads(pickle.dumps(ds.shard(2, number).batch(4)))

    epochs = [[i for batch in rank(number) for i in batch["id"].tolist()] for number in (0, 1)]
    assert sorted(epochs[0] + epochs[1]) == [i for i in range(90) if i % 3]
    next(iterator := iter(rank(0)))
    rest = rank(0).iterator(state=iterator.state_dict())
    assert [i for batch in rest for i in batch["id"].tolist()] == epochs[0][4:]
    with pytest.raises(StateError):
        rank(0, [("v", "!=", 1), ("day", "<", 3)]).iterator(state=iterator.state_dict())


def test_caches_indexes_and_written_files_follow_the_filter(days, tmp_path):
    for v in (0, 1):
        ds = read(days, filters=[("v", "=", v), ("id", "<", 95)], index=tmp_path / "index")
        assert len(ds) == 32 and ids(ds.cache(tmp_path / "cache")) == list(range(v, 95, 3))
    ds.write(tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["id"].to_pylist() == list(range(1, 95, 3))


def test_stored_values_are_compared_and_errors_name_their_row(tmp_path):
    table = pa.table(
        {"id": [0, 1, 2, 3], "n": [None, 5, 300, 7], "at": np.arange(4).astype("M8[D]")}
    )
    pq.write_table(table, path := tmp_path / "a.parquet")
    assert ids(read(path, defaults={"n": 5}, filters=[("n", "=", 5)])) == [1]
    assert ids(read(path, filters=[("n", "in", [None])])) == [0]
    assert ids(read(path, filters=[("at", ">", "1970-01-02"), ("n", "<", np.int8(9))])) == [3]
    with pytest.raises(DataError, match="row 3, column 'n'"):
        read(path, types={"n": np.int8}, filters=[("id", ">", 0)]).to_arrays()


def test_a_decimal_of_another_scale(tmp_path):
    prices = pa.array(map(decimal.Decimal, ["0.25", "0.50", "0.75"]), pa.decimal128(5, 2))
    pq.write_table(pa.table({"id": [0, 1, 2], "price": prices}), path := tmp_path / "a.parquet", 2)
    assert ids(read(path, filters=[("price", "<=", decimal.Decimal("0.5"))])) == [0, 1]


def test_a_stored_column_and_one_that_a_file_lacks(tmp_path):
    for month, more in (("01", {"extra": [1, 2]}), ("02", {})):
        (tmp_path / f"m={month}").mkdir()
        table = pa.table({"id": np.arange(2) + 10 * int(month), "m": [int(month)] * 2, **more})
        pq.write_table(table, tmp_path / f"m={month}" / "p.parquet")
    assert ids(read(tmp_path, filters=[("m", "=", 2)])) == [20, 21]
    assert ids(read(tmp_path, defaults={"extra": 2}, filters=[("extra", "=", 2)])) == [11]
    assert ids(read(tmp_path, defaults={"extra": 2}, filters=pc.field("extra").is_null())) == [
        20,
        21,
    ]


def test_views_and_nested_fields(tmp_path):
    words = pa.array(["a", "b" * 20, "c"], pa.string_view())
    table = pa.table({"id": [0, 1, 2], "word": words, "user": [{"age": n} for n in (3, 9, 5)]})
    feather.write_feather(table, path := tmp_path / "a.arrow")
    assert read(path, filters=[("word", ">", "a")]).to_arrays()["word"].tolist() == ["b" * 20, "c"]
    assert ids(read(path, filters=pc.field("user", "age") < 9)) == [0, 2]


@pytest.mark.parametrize(
    ("filters", "error", "message"),
    [
        ([], ValueError, "filters is a list such as"),
        (("v", "=", 1), ValueError, "filters is a list such as"),
        ("v > 1", ValueError, "filters is a list such as"),
        ([("v", "~", 1)], ValueError, "has the op '~'"),
        ([("v", "in", 1)], ValueError, "takes a list of values"),
        ([("v", "=", None)], ValueError, "For nulls"),
        ([("vv", "=", 1)], KeyError, "Did you mean 'v'"),
        ([("v", "=", "one")], DataError, "filters do not fit"),
        ([("day", "=", "one")], DataError, "day=0 cannot be compared with 'one'"),
        (pc.field("absent") > 1, DataError, "filters do not fit.*absent"),
        (pc.field("v") + 1, DataError, "not truth values"),
    ],
)
def test_a_wrong_filter_is_refused_at_once(days, filters, error, message):
    with pytest.raises(error, match=message):
        read(days, filters=filters)
