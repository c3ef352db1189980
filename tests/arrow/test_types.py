"""Every Arrow type, in every container, against values written out by hand or given by pyarrow."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pytest

from feedline.core import read
from feedline.schema import (
    Bytes,
    ClassLabel,
    DataError,
    Hashed,
    Schema,
    Sequence,
    Sparse,
    Tensor,
    Text,
    Timestamp,
)

pa = pytest.importorskip("pyarrow")

import pyarrow.parquet as pq  # noqa: E402

from feedline.arrow import schema_of, to_arrow, to_block  # noqa: E402

NAN = float("nan")
INT, FLOAT = Tensor((), np.int64), Tensor((), np.float64)
NOON = datetime(2024, 2, 29, 12, 0, 0, 123000)


def case(values, kind, feature, expected=None):
    return pytest.param(
        pa.array(values, kind), feature, values if expected is None else expected, id=str(kind)
    )


CASES = [
    case([-(2**63), 0, 2**63 - 1], pa.int64(), INT),
    case([0, 1, 2**64 - 1], pa.uint64(), Tensor((), np.uint64)),
    case([-128, 0, 127], pa.int8(), Tensor((), np.int8)),
    case([1, None, 3], pa.int32(), FLOAT, [1.0, NAN, 3.0]),
    case([0.5, None, -np.inf], pa.float32(), Tensor((), np.float32), [0.5, NAN, -np.inf]),
    case([True, False, True], pa.bool_(), Tensor((), bool)),
    case([True, None, False], pa.bool_(), FLOAT, [1.0, NAN, 0.0]),
    case(["é\0", None, "x" * 300], pa.string(), Text(), ["é\0", "", "x" * 300]),
    case(["a", "", "b"], pa.large_string(), Text()),
    case(["a", None, "b" * 20], pa.string_view(), Text(), ["a", "", "b" * 20]),
    case([b"\xff\0", None, b""], pa.binary(), Bytes(), [b"\xff\0", b"", b""]),
    case([b"ab", None, b"\0\0"], pa.binary(2), Bytes(), [b"ab", b"", b"\0\0"]),
    case(["b", None, "a"], pa.dictionary(pa.int32(), pa.string()), Text(), ["b", "", "a"]),
    case([NOON, None, NOON], pa.timestamp("ms"), Timestamp(unit="ms")),
    case(
        [NOON.replace(tzinfo=timezone(timedelta(hours=2))), None, NOON.replace(tzinfo=UTC)],
        pa.timestamp("us", "Asia/Tokyo"),
        Timestamp(),
        [NOON - timedelta(hours=2), None, NOON],
    ),
    case([date(1, 1, 1), None, date(2024, 2, 29)], pa.date32(), Timestamp(unit="D")),
    case([timedelta(1), None, timedelta(-1)], pa.duration("ms"), Tensor((), "m8[ms]")),
    case(
        [time(1), None, time(0)],
        pa.time32("ms"),
        Tensor((), "m8[ms]"),
        [timedelta(hours=1), None, timedelta(0)],
    ),
    case(
        [Decimal("1234567.89"), None, Decimal("0.07")],
        pa.decimal128(38, 18),
        FLOAT,
        [1234567.89, NAN, 0.07],
    ),
    case([2**60 + 1, -1, 0], pa.decimal128(38, 0), INT),
    case([None] * 3, pa.null(), FLOAT, [NAN] * 3),
    case([[1, 2], None, []], pa.list_(pa.int32()), Tensor((None,), np.int32), [[1, 2], [], []]),
    case(
        [[1, None], [], [3]],
        pa.large_list(pa.int64()),
        Tensor((None,), np.float64),
        [[1.0, NAN], [], [3.0]],
    ),
    case([[1, 2], [3, 4], [5, 6]], pa.list_(pa.uint8(), 2), Tensor((2,), np.uint8)),
    case([["a"], [], ["b", "c"]], pa.list_(pa.string()), Sequence(Text())),
    case(
        [[[1], []], [], [[2, 3]]],
        pa.list_(pa.list_(pa.int64())),
        Sequence(Tensor((None,), np.int64)),
    ),
    case(
        [{"n": 1, "s": "a"}, None, {"n": 3, "s": None}],
        pa.struct([("n", pa.int64()), ("s", pa.string())]),
        Schema({"n": FLOAT, "s": Text()}),
        {"n": [1.0, NAN, 3.0], "s": ["a", "", ""]},
    ),
    case(
        [[("a", 1)], None, [("b", 2), ("c", 3)]],
        pa.map_(pa.string(), pa.int64()),
        Sequence({"key": Text(), "value": INT}),
        {"key": [["a"], [], ["b", "c"]], "value": [[1], [], [2, 3]]},
    ),
    pytest.param(
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(12).reshape(3, 2, 2)),
        Tensor((2, 2), np.int64),
        np.arange(12).reshape(3, 2, 2).tolist(),
        id="tensor",
    ),
]


def listed(column):
    if isinstance(column, dict):
        return {name: listed(part) for name, part in column.items()}
    return column.to_scipy().toarray().tolist() if hasattr(column, "indptr") else column.tolist()


def taken(values, rows):
    if isinstance(values, dict):
        return {name: taken(part, rows) for name, part in values.items()}
    return [values[row] for row in rows]


def write(table, path):
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=2, write_statistics=path.stem != "bare")
        return
    options = pa.ipc.IpcWriteOptions(compression="zstd" if path.stem == "packed" else None)
    new = pa.ipc.new_stream if path.suffix == ".arrows" else pa.ipc.new_file
    with new(path, table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=2)


@pytest.mark.parametrize(
    "name", ["a.parquet", "bare.parquet", "a.arrow", "packed.feather", "a.arrows"]
)
@pytest.mark.parametrize(("array", "feature", "expected"), CASES)
def test_files(tmp_path, name, array, feature, expected):
    write(pa.table({"v": array, "row": range(3)}), tmp_path / name)
    ds = read(tmp_path / name)
    assert ds.schema["v"] == feature
    assert repr(listed(ds.to_arrays()["v"])) == repr(expected)
    mixed = ds.shuffle(seed=1).to_arrays()
    assert repr(listed(mixed["v"])) == repr(taken(expected, mixed["row"]))


@pytest.mark.parametrize(("array", "feature", "expected"), CASES)
def test_slices_and_round_trips(array, feature, expected):
    table = pa.table({"v": pa.concat_arrays([array] * 5)})
    schema = schema_of(table)
    assert schema["v"] == feature
    for start, count in [(0, 0), (1, 2), (10, 4)]:
        block = to_block(table.slice(start, count), schema)
        wanted = repr(taken(expected, [row % 3 for row in range(start, start + count)]))
        assert repr(listed(block["v"])) == wanted
        assert repr(listed(to_block(to_arrow(block, schema), schema)["v"])) == wanted


def test_null_rows_of_fixed_lists():
    table = pa.table({"v": pa.array([[1, 2], None, [3, 4]], pa.list_(pa.int8(), 2))})
    np.testing.assert_array_equal(to_block(table)["v"], [[1, 2], [NAN, NAN], [3, 4]])


def test_to_block_cannot_change_the_table():
    table = pa.table({"n": [1.0, 2.0], "lists": [[1], [2]]})
    block = to_block(table)
    block["n"][:] = block["lists"].values[:] = 0
    assert table.to_pydict() == {"n": [1.0, 2.0], "lists": [[1], [2]]}


def test_features_that_arrow_lacks_are_restored(tmp_path):
    schema = Schema(
        {
            "kind": ClassLabel(["cat", "dog"]),
            "sparse": Sparse(5, np.float32),
            "image": Tensor((None, None, 1), np.uint8),
            "boxes": Sequence({"kind": ClassLabel(["a", "b"]), "at": Tensor((2,), np.float32)}),
            "site": Hashed(10),
        }
    )
    rows = [
        {
            "kind": i % 2,
            "sparse": {i: 1.5},
            "image": np.full((i + 1, 2, 1), i),
            "boxes": [{"kind": "b", "at": [i, 0.5]}] * i,
            "site": f"s{i}",
        }
        for i in range(3)
    ]
    block = schema.collate([schema.encode_example(row) for row in rows])
    pq.write_table(to_arrow(block, schema), tmp_path / "a.parquet")
    ds = read(tmp_path / "a.parquet")
    assert ds.schema == Schema({**schema, "site": INT})
    got = ds.to_arrays()
    sparse = got.pop("sparse")
    assert (sparse.indices.tolist(), sparse.data.tolist()) == ([0, 1, 2], [1.5] * 3)
    assert listed(got) == listed({name: block[name] for name in got})


def test_the_first_version_of_stored_features_is_read():
    stored = '{"version": 1, "columns": [["", {"type": "ClassLabel", "names": ["a", "b"]}]]}'
    field = pa.field("y", pa.int64(), metadata={"feedline.schema": stored})
    assert schema_of(pa.schema([field]))["y"] == ClassLabel(["a", "b"])
    assert schema_of(pa.schema([field.with_type(pa.string())]))["y"] == Text()


@pytest.mark.parametrize(
    ("values", "feature", "expected"),
    [
        (["dog", "cat"], ClassLabel(["cat", "dog"]), [1, 0]),
        ([1, -1], ClassLabel(["cat", "dog"]), [1, -1]),
        (["a", None], Hashed(1000), [int(Hashed(1000).encode_example(v)) for v in ("a", "")]),
        ([7, 8], Hashed(1000), [int(Hashed(1000).encode_example(v)) for v in (7, 8)]),
        ([1, 2], str, ["1", "2"]),
        (["1", "2"], np.int8, [1, 2]),
        ([0.1, 2.0], np.float32, [float(np.float32(0.1)), 2.0]),
        (["02/01/2024", None], Timestamp("%d/%m/%Y"), [datetime(2024, 1, 2), None]),
        ([[1, 2], [3, 4]], Tensor((2,), np.float32), [[1, 2], [3, 4]]),
    ],
)
def test_declared_types(tmp_path, values, feature, expected):
    pq.write_table(pa.table({"v": values}), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", types={"v": feature}).to_arrays()["v"].tolist() == expected


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
@pytest.mark.parametrize(
    ("values", "feature", "message"),
    [
        ([1, None, 3, 2**53 + 1], None, "9007199254740993 cannot be held as float64"),
        ([1, 2, 3, None], np.int64, "null.*defaults="),
        ([1, 2, 3, 300], np.uint8, "300"),
        ([1.0, 2.0, 3.0, 0.5], np.int64, "0.5"),
        ([0, 1, 0, 2], ClassLabel(num_classes=2), "class 2"),
        (["a", "a", "a", "z"], ClassLabel(["a"]), "'z'"),
        ([[1], [2], [3], [4, 5]], Tensor((1,), np.int64), "2 items"),
        ([b"a", b"b", b"c", b"\xff"], str, "UTF-?8"),
    ],
)
def test_no_value_changes_silently(tmp_path, name, values, feature, message):
    write(pa.table({"v": values}), tmp_path / name)
    ds = read(tmp_path / name, types=None if feature is None else {"v": feature})
    with pytest.raises(DataError, match=f"{name}, row 4, column 'v': .*{message}"):
        ds.to_arrays()


def test_a_default_keeps_integers_exact(tmp_path):
    pq.write_table(pa.table({"id": [2**60 + 1, None], "s": [None, "x"]}), tmp_path / "a.parquet")
    got = read(tmp_path / "a.parquet", defaults={"id": -1, "s": "?"}).to_arrays()
    assert listed(got) == {"id": [2**60 + 1, -1], "s": ["?", "x"]}


def test_a_type_that_numpy_lacks_can_be_left_out(tmp_path):
    interval = pa.array([(1, 2, 3)], pa.month_day_nano_interval())
    write(pa.table({"span": interval, "n": [1]}), tmp_path / "a.arrow")
    with pytest.raises(DataError, match=r"column 'span'.*columns="):
        read(tmp_path / "a.arrow")
    assert listed(read(tmp_path / "a.arrow", columns=["n"]).to_arrays()) == {"n": [1]}
