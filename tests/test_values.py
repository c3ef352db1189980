"""One table of cases, over every reader and decoder: a cell means the same wherever it is."""

import csv
import io
import json
import re
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pytest

from feedline.core import from_arrays, read
from feedline.core._internal.sources import frames
from feedline.encoders import decode
from feedline.schema import Bytes, ClassLabel, Hashed, Sequence, Tensor, Timestamp, as_feature
from feedline.schema.gaps import MISSING_WORDS, GapRule

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
feather = pytest.importorskip("pyarrow.feather")
pl = pytest.importorskip("polars")
pd = pytest.importorskip("pandas")

NAN, REFUSED = float("nan"), ...
SITE, PET, STARS = Hashed(10**9), ClassLabel(["cat", "NA"]), ClassLabel(["1", "2", "3"])
NOON = datetime(2023, 11, 14, 12)
UNIX_NOON = 1699963200


def hashes(*texts):
    return SITE.encode_column(texts).tolist()


CASES = [
    # the declared type, the cells, what they mean, and perhaps the default
    (float, [1.5, None, 2], [1.5, NAN, 2]),
    (float, ["1.5", " 2 ", "1e3", "+4", "-inf"], [1.5, 2, 1000, 4, -np.inf]),
    (float, ["", *MISSING_WORDS, "NULL", "N/A"], [NAN] * (len(MISSING_WORDS) + 3)),
    (float, ["NA", None, "", "3"], [-1, -1, -1, 3], -1),
    (float, [1, "2.5", None], [1, 2.5, NAN]),
    (float, ["1_000"], REFUSED),
    (float, [10**400], REFUSED),
    (float, ["1,5"], REFUSED),
    (float, ["1\n2"], REFUSED),
    (float, ['"1"'], REFUSED),
    (np.float32, ["1.00000005960464477539062501"], [float(np.nextafter(np.float32(1), 2))]),
    (np.float32, [1e39], REFUSED),
    (np.float32, ["1e39"], REFUSED),
    (int, ["7", "007", "3.0", str(2**63 - 1)], [7, 7, 3, 2**63 - 1]),
    (int, [3.0, 4.0], [3, 4]),
    (int, [2**53 + 1, None], [2**53 + 1, 0], 0),
    (int, [1, "null"], [1, 9], 9),
    (int, [1, None], REFUSED),
    (int, ["1", "NA"], REFUSED),
    (int, [1.5], REFUSED),
    (int, ["0x10"], REFUSED),
    (np.uint8, [300], REFUSED),
    (np.uint8, ["-1"], REFUSED),
    (np.uint64, [2**64 - 1, 1], [2**64 - 1, 1]),
    (bool, [True, False], [True, False]),
    (bool, [1, 0], [True, False]),
    (bool, ["TRUE", "f", "yes", "0"], [True, False, True, False]),
    (bool, [True, "no", None], [True, False, False], False),
    (bool, [2], REFUSED),
    (bool, [True, None], REFUSED),
    (str, ["NA", " a ", None, "007", "2024-01-02"], ["NA", " a ", "", "007", "2024-01-02"]),
    (str, ["a", None], ["a", "?"], "?"),
    (Bytes(), ["é", None], ["é".encode(), b""]),
    (SITE, ["a", None, "NA"], hashes("a", "", "NA")),
    (SITE, [7, None], hashes("7", "")),
    (SITE, [True, False, None], hashes("true", "false", "")),
    (SITE, [1.5, 0.25], hashes("1.5", "0.25")),
    (SITE, [7, "x", True, None], hashes("7", "x", "true", "?"), "?"),
    (PET, ["cat", "NA", " cat "], [0, 1, 0]),
    (PET, ["NA", None, "null"], [1, 0, 0], "cat"),
    (PET, ["dog"], REFUSED),
    (PET, ["cat", None], REFUSED),
    (STARS, [1, 3], [0, 2]),
    (STARS, [1, "3"], [0, 2]),
    (STARS, [0], REFUSED),
    (ClassLabel(["false", "true"]), [True, False], [1, 0]),
    (ClassLabel(num_classes=3), ["2", "0.0"], [2, 0]),
    (ClassLabel(num_classes=3), [3], REFUSED),
    (Timestamp(), ["2023-11-14T12:00:00", "2023-11-14 14:00+02:00"], [NOON, NOON]),
    (Timestamp(), ["2023-11-14 12:00:00 UTC", None, "NA", "NaT"], [NOON, None, None, None]),
    (Timestamp(), [None, "null"], [NOON, NOON], NOON),
    (Timestamp(), ["14/11/2023"], REFUSED),
    (Timestamp(), [20231114], REFUSED),
    (Timestamp(), [UNIX_NOON * 1000], REFUSED),
    (Timestamp(), [True], REFUSED),
    (Timestamp(unit="s"), ["2023-11-14T12:00:00.5"], REFUSED),
    (Timestamp("%d.%m.%Y %H"), ["14.11.2023 12", ""], [NOON, None]),
    (Timestamp("%d %b %Y %H"), ["14 Nov 2023 12", "N/A"], [NOON, None]),
    (Timestamp("%Y%m%d%H"), [2023111412, None], [NOON, None]),
    (Timestamp("%s"), [UNIX_NOON, None, -1], [NOON, None, datetime(1969, 12, 31, 23, 59, 59)]),
    (Timestamp("%s"), [UNIX_NOON + 0.1], [NOON + timedelta(milliseconds=100)]),
    (Timestamp("%s", "s"), [UNIX_NOON + 0.5], REFUSED),
    (Timestamp("%s", "ns"), [253402300799], REFUSED),
    (Timestamp("%Q"), [UNIX_NOON * 1000 + 1], [NOON + timedelta(milliseconds=1)]),
    (Timestamp(), [UNIX_NOON, None, 0], [NOON, None, datetime(1970, 1, 1)]),
    (Timestamp(unit="s"), [str(UNIX_NOON), "2023-11-14T12:00Z"], [NOON, NOON]),
    (Timestamp(unit="ms"), [UNIX_NOON + 0.25], [NOON + timedelta(milliseconds=250)]),
    (Timestamp(unit="D"), [UNIX_NOON], REFUSED),
]
NESTED = [
    (Tensor((2,), np.int8), [["1", "2"], None], [[1, 2], [5, 5]], 5),
    (Tensor((2,), np.int8), [[1]], REFUSED),
    (Tensor((None,), np.float32), [[1, "2.5", True, "NA"], None], [[1, 2.5, 1, NAN], []]),
    (Tensor((None,), "M8[s]"), [["2023-11-14T12:00"]], [[NOON]]),
    (Sequence(SITE), [[True], [], [False, None]], [hashes("true"), [], hashes("false", "")]),
    (Sequence(PET), [["NA", "cat"]], [[1, 0]]),
    (Sequence({"n": int}), [[{"n": "1"}], None], {"n": [[1], []]}),
    ({"n": float, "s": str}, [{"n": "1", "s": "a"}, None], {"n": [1, NAN], "s": ["a", ""]}),
    ({"n": float}, [{"n": "1"}, {"n": 2, "other": 3}], {"n": [1, 2]}),
    ({"n": float}, [1], REFUSED),
    (float, [[1]], REFUSED),
]


def as_csv(cells):
    text = io.StringIO()
    spelled = (cell if isinstance(cell, str | None) else json.dumps(cell) for cell in cells)
    csv.writer(text).writerows([["row", "v"], *enumerate(spelled)])
    return text.getvalue()


def as_rows(cells):
    return [{"row": row, "v": cell} for row, cell in enumerate(cells)]


def as_table(cells):
    """Return None if no Arrow column holds the cells as they are."""
    for kind in (None, pa.uint64()):
        try:
            array = pa.array(cells, kind)
        except (pa.ArrowException, OverflowError, TypeError):
            continue
        return pa.table({"row": range(len(cells)), "v": array})
    return None


def in_files(cells, folder, with_csv=True):
    texts = {"a.jsonl": "\n".join(map(json.dumps, as_rows(cells)))}
    texts["a.json"] = json.dumps(as_rows(cells), indent=1)
    if with_csv:
        texts["a.csv"] = as_csv(cells)
    for name, text in texts.items():
        (folder / name).write_text(text, "utf-8", newline="")
    if (table := as_table(cells)) is not None:
        pq.write_table(table, folder / "a.parquet")
        feather.write_feather(table, folder / "a.arrow", "uncompressed")
    return sorted(folder.iterdir())


def listed(column):
    if isinstance(column, dict):
        return {name: listed(part) for name, part in column.items()}
    return column.tolist()


def check_everywhere(case, folder, with_csv):
    kind, cells, expected, *default = case
    feature = as_feature(kind)
    options = {"types": {"v": feature}, "defaults": {"v": default[0]} if default else None}
    served = feature.with_gaps([GapRule(default=default[0])]) if default else feature
    bodies = {"application/json": json.dumps(as_rows(cells))}
    if with_csv:
        bodies["text/csv"] = as_csv(cells)
    ways = {
        path.name: lambda path=path: read(path, **options).to_arrays()
        for path in in_files(cells, folder, with_csv)
    }
    ways |= {k: lambda k=k: decode(bodies[k], k, {"row": int, "v": served}) for k in bodies}
    for way, get in ways.items():
        if expected is REFUSED:
            with pytest.raises(ValueError, match="column 'v'"):
                pytest.fail(f"{way} gave {get()}")
        else:
            column = get()["v"]
            np.testing.assert_equal(listed(column), expected, way)
            assert isinstance(column, dict) or column.dtype == feature.dtype, way


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case[:2]))
def test_declared_types(case, tmp_path):
    check_everywhere(case, tmp_path, with_csv=True)


@pytest.mark.parametrize("case", NESTED, ids=lambda case: str(case[:2]))
def test_declared_nested_types(case, tmp_path):
    check_everywhere(case, tmp_path, with_csv=False)


def test_only_a_request_refuses_a_number_for_text(tmp_path):
    for path in in_files([7], tmp_path):
        assert read(path, types={"v": str}).to_arrays()["v"].tolist() == ["7"]
    with pytest.raises(ValueError, match="7 is not text"):
        decode("[7]", "application/json", {"v": str})


@pytest.mark.parametrize("number", [0.00001, 12345678901.5, 2.0**53])
def test_a_request_refuses_a_float_whose_hash_depends_on_the_format(number):
    with pytest.raises(ValueError, match="cannot be hashed"):
        decode(json.dumps([number]), "application/json", {"v": SITE})


def test_truth_values_that_gaps_made_floats_are_served_in_any_spelling(tmp_path):
    for path in in_files([True, None], tmp_path):
        schema = read(path).declared_features()
        for kind, body in (
            ("text/csv", "TRUE\nNA\n0"),
            ("application/json", '["True", null, false]'),
        ):
            np.testing.assert_equal(decode(body, kind, {"v": schema["v"]})["v"], [1, NAN, 0])


PLAIN = [
    # the cells, and the column that they make where no type is declared
    ([1, 2], np.array([1, 2])),
    ([1, None], np.array([1, NAN])),
    ([1.5, None], np.array([1.5, NAN])),
    ([True, False], np.array([True, False])),
    ([True, None, False], np.array([1, NAN, 0])),
    (["a", None, "NA"], np.array(["a", "", "NA"], "T")),
]
TIMES_AS_TEXT = [
    (["0000-01-01"], np.array(["0000-01-01"], "T")),
    (["2023-11-14T12:00:00", None], np.array([NOON, None], "M8[us]")),
    (["2023-11-14T14:00:00+02:00", "2023-11-14T12:00:00Z"], np.array([NOON, NOON], "M8[us]")),
    (["2023-11-14", "2023-11-14T12:00:00Z"], np.array(["2023-11-14", "2023-11-14T12:00:00Z"], "T")),
]
EAST = timezone(timedelta(hours=2))
TYPED = [
    ([b"a\0", None], np.array([b"a\0", b""], object)),
    ([Decimal("0.1"), None], np.array([0.1, NAN])),
    ([date(9999, 12, 31), None], np.array(["9999-12-31", None], "M8[D]")),
    ([NOON, None], np.array([NOON, None], "M8[us]")),
    ([NOON.replace(tzinfo=UTC).astimezone(EAST), None], np.array([NOON, None], "M8[us]")),
    ([timedelta(seconds=1), None], np.array([10**6, None], "m8[us]")),
    ([[1, 2], None, [3]], [[1, 2], [], [3]]),
    ([[1, None], [3]], [[1.0, NAN], [3.0]]),
    ([[True, None], []], [[1.0, NAN], []]),
    ([["a", None], ["b"]], [["a", ""], ["b"]]),
    ([[[1], [2, 3]], [[4]]], [[[1], [2, 3]], [[4]]]),
    ([{"n": 1, "s": None}, {"n": None, "s": "a"}], {"n": [1.0, NAN], "s": ["", "a"]}),
    ([[{"n": 1}, {"n": 2}], []], {"n": [[1, 2], []]}),
    ([2**53 + 1, None], REFUSED),
]


def check(get, expected, way):
    if expected is REFUSED:
        with pytest.raises(ValueError, match="too large"):
            get().to_arrays()
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(get().to_arrays()["v"], expected, way, strict=True)
    else:
        assert repr(listed(get().to_arrays()["v"])) == repr(expected), way


@pytest.mark.filterwarnings("ignore:.*stays text")
@pytest.mark.parametrize(("cells", "expected"), PLAIN + TIMES_AS_TEXT, ids=str)
def test_inferred_from_text_files(cells, expected, tmp_path):
    for path in in_files(cells, tmp_path):
        if path.suffix in (".csv", ".json", ".jsonl"):
            check(lambda path=path: read(path), expected, path.name)


@pytest.mark.parametrize("has_arrow_package", [True, False])
@pytest.mark.parametrize(("cells", "expected"), PLAIN + TYPED, ids=str)
def test_frames_are_read_as_files_are(cells, expected, has_arrow_package, tmp_path, monkeypatch):
    if has_arrow_package:
        assert frames._arrow_converter() is not None
    else:
        monkeypatch.setattr(frames, "_arrow_converter", lambda: None)
    table = pa.table({"v": cells})
    pq.write_table(table, tmp_path / "a.parquet")
    feather.write_feather(table, tmp_path / "a.arrow")
    for path in tmp_path.iterdir():
        check(lambda path=path: read(path), expected, path.name)
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    tables = {
        "Arrow": table,
        "Arrow in chunks": pa.concat_tables([table[:1], table[1:]]),
        "Polars": pl.from_arrow(table),
        "pandas on Arrow": table.to_pandas(types_mapper=pd.ArrowDtype),
        "pandas of objects": pd.DataFrame({"v": pd.Series(cells, dtype=object)}),
    }
    if not pa.types.is_nested(table["v"].type):
        tables["pandas"] = table.to_pandas(types_mapper=nullable.get)
    for way, frame in tables.items():
        check(lambda frame=frame: from_arrays(frame), expected, way)


def test_times_with_and_without_a_zone_share_no_inferred_column(tmp_path):
    times = [NOON, NOON.replace(tzinfo=UTC)]
    frame = pd.DataFrame({"v": pd.Series(times, dtype=object)})
    with pytest.raises(ValueError, match=r"to_datetime\(column, utc=True\)"):
        from_arrays(frame)
    mended = from_arrays({"v": pd.to_datetime(frame["v"], utc=True)})
    assert mended.to_arrays()["v"].tolist() == [NOON, NOON]

    for number, time in enumerate(times):
        pq.write_table(pa.table({"v": [time]}), tmp_path / f"{number}.parquet")
    with pytest.raises(ValueError, match="without a zone") as caught:
        read(tmp_path)
    fix = eval(re.search(r"types=(\{.*\})", str(caught.value))[1])
    assert read(tmp_path, types=fix).to_arrays()["v"].tolist() == [NOON, NOON]


@pytest.mark.parametrize(
    ("feature", "cell", "expected"),
    [
        (Timestamp(), 20231114, ["2023-11-14", "1970-08-23T03:45:14"]),
        (Timestamp(), 202311, ["2023-11-01", "1970-01-03T08:11:51"]),
        (Timestamp(), 2023, ["2023-01-01", "1970-01-01T00:33:43"]),
        (Timestamp(), UNIX_NOON * 1000, [NOON]),
        (Timestamp(unit="D"), UNIX_NOON, [NOON]),
        (Timestamp("%s"), "1699963200.1234567", ["2023-11-14T12:00:00.1234567"]),
        (Timestamp(), "2023-11-14T12:00:00.1234567", ["2023-11-14T12:00:00.1234567"]),
    ],
)
@pytest.mark.parametrize("kind", ["application/json", "text/csv"])
def test_each_suggested_timestamp_reads_the_value(feature, cell, expected, kind):
    body = json.dumps([cell]) if kind == "application/json" else str(cell)
    with pytest.raises(ValueError, match="Timestamp") as caught:
        decode(body, kind, {"v": feature})
    fixes = map(eval, re.findall(r"Timestamp\(.*?\)", str(caught.value)))
    found = [decode(body, kind, {"v": fix})["v"][0] for fix in fixes]
    assert found == list(map(np.datetime64, expected))


@pytest.mark.parametrize(
    ("kind", "cell"), [(int, 1), (bool, True), (PET, "cat"), (Tensor((1,), int), [1])]
)
def test_the_suggested_default_fills_the_gap(kind, cell, tmp_path):
    for path in in_files([cell, None], tmp_path, with_csv=False):
        with pytest.raises(ValueError, match=r"(row|line|item) 2, column 'v'") as caught:
            read(path, types={"v": kind}).to_arrays()
        fix = eval(re.search(r"defaults=(\{.*\})", str(caught.value))[1])
        assert not read(path, types={"v": kind}, defaults=fix).to_arrays()["v"][1].any()
