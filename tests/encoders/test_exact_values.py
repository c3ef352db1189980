"""Each encoder writes the values of lists, series and frames unchanged, or raises."""

import csv
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest

from feedline.encoders import decode, encode
from feedline.encoders.content_types import CSV, JSON, NPY, RECORDIO_PROTOBUF

BIG = 2**60 + 1
TABLES = {
    "ids beside floats": [[BIG, 0.5], [BIG + 2, 0.25]],
    "small ids beside floats": [[7, 0.5], [8, 1.0]],
    "ids with nulls": [[BIG, 1], [None, 2]],
    "small ids with nulls": [[7, 1], [None, 2]],
    "signed and unsigned": [[2**64 - 1, -1], [2**63 + 1, -2]],
    "truth values beside numbers": [[True, 2], [False, 3]],
    "numbers beside text": [[BIG, "a"], [None, "b\0"]],
}


def as_pandas(rows):
    pd = pytest.importorskip("pandas")
    columns = enumerate(map(list, zip(*rows, strict=True)))
    return pd.DataFrame({i: pd.array(c) if None in c else pd.Series(c) for i, c in columns})


def as_polars(rows):
    pl = pytest.importorskip("polars")
    return pl.DataFrame(
        pl.Series(str(i), column, pl.UInt64 if column[0] == 2**64 - 1 else None)
        for i, column in enumerate(zip(*rows, strict=True))
    )


def as_arrow(rows):
    pytest.importorskip("pyarrow")
    return as_polars(rows).to_arrow()


FORMS = pytest.mark.parametrize("form", [list, tuple, as_pandas, as_polars, as_arrow])
ROWS = pytest.mark.parametrize("rows", TABLES.values(), ids=TABLES)


def cells(body):
    return list(csv.reader(io.StringIO(body)))


def with_none_for_nan(array):
    return [[None if value != value else value for value in row] for row in array.tolist()]


@FORMS
@ROWS
def test_text_formats_keep_each_value_and_its_type(form, rows):
    assert repr(json.loads(encode(form(rows), JSON))) == repr(rows)
    assert cells(encode(form(rows), CSV)) == [
        ["" if v is None else str(v) for v in r] for r in rows
    ]


@FORMS
@ROWS
def test_npy_keeps_each_value(form, rows):
    assert with_none_for_nan(decode(encode(form(rows), NPY), NPY)) == rows


@FORMS
@pytest.mark.parametrize("name", TABLES)
def test_a_record_keeps_each_value_or_is_refused(form, name):
    rows = TABLES[name]
    fits = name.startswith(("small", "truth")) and not ("nulls" in name and form in (list, tuple))
    if fits:
        body = encode(form(rows), RECORDIO_PROTOBUF)
        assert with_none_for_nan(decode(body, RECORDIO_PROTOBUF)) == rows
    else:
        with pytest.raises(ValueError, match="a record"):
            encode(form(rows), RECORDIO_PROTOBUF)


@pytest.mark.parametrize("form", [as_pandas, as_polars, as_arrow])
def test_a_series_with_nulls(form):
    frame = form(TABLES["ids with nulls"])
    series = frame[0] if form is as_pandas else frame["0"]
    assert encode(series, CSV) == f'{BIG}\n""\n'
    assert json.loads(encode({"id": series}, JSON)) == {"id": [BIG, None]}
    assert decode(encode([series, series], NPY), NPY).tolist() == [[BIG, None]] * 2


def test_categories_with_nulls():
    pd = pytest.importorskip("pandas")
    assert encode(pd.Series(pd.Categorical([BIG, None, 7])), JSON) == f"[{BIG}, null, 7]"


def test_rows_of_different_dtypes():
    rows = [np.array([BIG]), np.array([0.5], np.float32), [np.uint64(2**64 - 1)]]
    assert encode(rows, CSV).split() == [str(BIG), "0.5", str(2**64 - 1)]
    assert decode(encode(rows, NPY), NPY).tolist() == [[BIG], [0.5], [2**64 - 1]]


def test_plain_lists_and_frames_stay_plain_arrays():
    assert decode(encode([[1, 0.5]], NPY), NPY).dtype == np.float64
    assert decode(encode(as_pandas([[1, 0.5]]), NPY), NPY).dtype == np.float64
    assert decode(encode(["a", "bc"], NPY), NPY).dtype == "U2"


@pytest.mark.parametrize("form", [as_pandas, as_polars, as_arrow])
def test_times_keep_their_meaning(form):
    moment = datetime(2024, 3, 10, 6, tzinfo=UTC)
    frame = form(
        [[moment, moment.replace(tzinfo=None), date(2024, 1, 2), 1], [None, None, None, 2]]
    )
    for (zoned, local, day, _), gaps in (
        json.loads(encode(frame, JSON)),
        cells(encode(frame, CSV)),
    ):
        assert datetime.fromisoformat(zoned) == moment
        assert datetime.fromisoformat(local) == moment.replace(tzinfo=None)
        assert day == "2024-01-02" and not any(gaps[:3])


def test_nanoseconds_are_not_written_as_bare_integers():
    times = np.array(["2024-01-02T00:00:00.000000001", "NaT"], "M8[ns]")
    assert encode({"t": times}, JSON) == '{"t": ["2024-01-02T00:00:00.000000001", null]}'
    assert "2024-01-02T" in encode(np.rec.fromarrays([times, [1, 2]]), JSON)
    with pytest.raises(TypeError, match="timedelta64"):
        encode(times - times, JSON)


def test_csv_cells_are_values_and_never_printouts():
    assert encode([[b"a", Decimal("0.10")]], CSV) == "a,0.10\n"
    nested = np.fromiter([np.arange(2000), np.arange(2)], object)
    for value in ([{"id": 1}], nested, [b"\xff"], np.zeros(1, "i4,i4"), {"id": [1]}):
        with pytest.raises(ValueError, match="CSV"):
            encode(value, CSV)
