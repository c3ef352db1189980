import gzip
from datetime import datetime

import numpy as np
import pytest

from feedline.core import Stacking
from feedline.core.extend import source_of
from feedline.csv import CsvError, CsvWarning, _inference, _opened, read_csv
from feedline.schema import Bytes, ClassLabel, Feature, Hashed, Json, Timestamp

pytestmark = pytest.mark.filterwarnings("error::feedline.csv.CsvWarning")


@pytest.fixture
def column(read):
    """The values of some cells, and the type of the first."""

    def column(cells, **options):
        values = read("id,v\n" + "".join(f"1,{cell}\n" for cell in cells), **options)["v"]
        return values, type(values[0])

    return column


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "-2", "+3", " 4 ", '"5"'], [1, -2, 3, 4, 5]),
        (["4"] * 30_000 + ["4.6"], [4.0] * 30_000 + [4.6]),
        (["3", "8", "2e3"], [3.0, 8.0, 2000.0]),
        (["1", "", "NA", "N/A", "NaN", "null"], [1.0, *[None] * 5]),
        (["Kenya", "NA", "null", ""], ["Kenya", "NA", "null", ""]),
        (["\u221217.25", "\u22123"], [-17.25, -3.0]),
        (["true", "FALSE"], [True, False]),
        (["TRUE", "NA", "false", ""], [1.0, None, 0.0, None]),
        (["00501", "10001"], ["00501", "10001"]),
        (["0", "0.5", "-0.25"], [0.0, 0.5, -0.25]),
        ([str(2**63 - 1), str(-(2**63))], [2**63 - 1, -(2**63)]),
        (["2024-02-29", ""], [datetime(2024, 2, 29), None]),
        (["2024-01-01T01:00:00+01:00"], [datetime(2024, 1, 1)]),
        (['"1,234.5"', "7"], [1234.5, 7.0]),
    ],
)
def test_inference(column, cells, expected):
    assert column(cells) == (expected, type(expected[0]))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["81"] * 200 + ["K81"], r"line 202, column 'v'.*'K81'"),
        (["1", "2", "?"], r"na_values=\['\?'\]"),
        ([str(2**64), "1"], "exactly"),
        ([str(2**53 + 1), "NA"], "exactly"),
        ([str(2**53 + 1), "0.5"], "exactly"),
        (["1,234", "12,500"], "thousands=','"),
        (["1 234", "12 500"], "thousands=' '"),
        (["03/04/2024", "05/06/2024"], r"Timestamp\("),
        (["15 Jan 2024", "3 Feb 2024"], r"Timestamp\("),
        (["$1,200.50", "$3"], "has a unit"),
        (["2024-01-01", "2024-01-02", "2023-02-29"], "not an ISO date"),
    ],
)
def test_a_column_keeps_its_text_and_says_why(column, cells, message):
    with pytest.warns(CsvWarning, match=message):
        assert column(f'"{cell}"' for cell in cells)[0] == cells


def test_thousands_and_decimal_marks(column):
    assert column(['"1,234"', '"12,345,678"'], thousands=",")[0] == [1234, 12345678]
    assert column(['"1.234,5"'], thousands=".", decimal=",")[0] == [1234.5]
    with pytest.raises(CsvError, match="1,23"):
        column(['"1,23"'], thousands=",", types=float)


def test_decimal_commas_that_start_late(read):
    assert read("a;b\n" + "1;2\n" * 30_000 + "1,5;2\n")["a"][-2:] == [1.0, 1.5]


@pytest.mark.parametrize("top", [0, 30_000])
@pytest.mark.parametrize("types", [None, float, int])
@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_point_between_semicolons_that_may_separate_thousands(read, top, types, on_error):
    text = "a;b\n" + "1;20\n" * top + "2;-1.000\n3;850\n"
    with pytest.raises(CsvError, match=rf"line {top + 2}, column 'b'.*'-1.000'.*thousands='.'"):
        read(text, types=types, on_error=on_error)
    assert read(text, types=types, thousands=".")["b"][-2:] == [-1000, 850]
    assert read(text, types=types, decimal=".")["b"][-2:] == [-1, 850]
    assert read(text, types=types, columns=["a"])["a"][-1] == 3


@pytest.mark.parametrize("top", [0, 30_000])
@pytest.mark.parametrize("other", ["0.125", "1.5", "1234.567", "1.234e3"])
def test_another_number_shows_that_the_point_is_a_decimal_mark(read, top, other):
    assert read("a;b\n1;1.234\n" + "1;2\n" * top + f"{other};3\n")["b"][0] == 1.234


@pytest.mark.parametrize("top", [0, 30_000])
@pytest.mark.parametrize("delimiter", "\t;|")
@pytest.mark.parametrize("cells", [["1,20", "1,2"], ["1,2", "3", "1,200"], ["4,5", "1,0", "1"]])
def test_lists_that_would_be_equal_as_numbers_stay_text(read, top, delimiter, cells):
    text = f"k{delimiter}v\n" + "".join(f"x{delimiter}{cell}\n" for cell in ["7"] * top + cells)
    with pytest.warns(CsvWarning, match="may be a list.*decimal=','"):
        assert read(text)["v"][top:] == cells
    assert read(text, decimal=",")["v"][top:] == [float(c.replace(",", ".")) for c in cells]


@pytest.mark.parametrize(
    ("delimiter", "cells"),
    [("\t", ["1,20", "3,45", "0"]), ("\t", ["2,0", "1,25"]), (";", ["12,50", "3,5", "4"])],
)
def test_decimal_commas_as_programs_and_people_write_them(read, delimiter, cells):
    text = f"k{delimiter}v\n" + "".join(f"x{delimiter}{cell}\n" for cell in cells)
    assert read(text)["v"] == [float(cell.replace(",", ".")) for cell in cells]


def test_truth_values_with_a_gap(column, write):
    cells = ["True", "", "false"]
    assert column(cells, defaults={"v": True}) == ([True, True, False], bool)
    assert column(cells, defaults={"v": 0.5})[0] == [1, 0.5, 0]
    assert column(cells, defaults={"v": "unknown"})[0] == ["True", "unknown", "false"]
    assert column(cells, types={"v": np.float32})[0] == [1, None, 0]
    ds = read_csv(write("v,w\ntrue,1\nNA,2\n"))
    np.testing.assert_array_equal(ds.stack("x", ["v", "w"]).to_arrays()["x"], [[1, 1], [np.nan, 2]])


@pytest.mark.parametrize(
    "feature", [Timestamp(), Timestamp(unit="ms"), Timestamp(unit="ns"), Timestamp("%s")]
)
def test_unix_seconds_are_what_the_feature_makes_of_them(write, feature):
    cells = ["1700000000", "1700000000.25", "0", "-1.5", "+86400.000000000000", ""]
    path = write("k,v\n" + "".join(f"1,{cell}\n" for cell in cells))
    found = read_csv(path, types={"v": feature}).to_arrays()["v"]
    assert found[0] == np.datetime64("2023-11-14T22:13:20")
    np.testing.assert_array_equal(found, [feature.encode_example(cell) for cell in cells])


def test_unix_milliseconds(column):
    expected = [
        datetime(2023, 11, 14, 22, 13, 20, 123500),
        datetime(1969, 12, 31, 23, 59, 59, 999000),
    ]
    assert column(["1700000000123.5", "-1"], types={"v": Timestamp("%Q")})[0] == expected


@pytest.mark.parametrize("cell", ["2019", "202403", "20240331", "1700000000123", "1700000000.5"])
def test_numbers_that_are_not_plainly_unix_seconds_raise(column, cell):
    with pytest.raises(CsvError, match=r"line 2.*Timestamp\("):
        column([cell], types={"v": Timestamp(unit="s")})


@pytest.mark.parametrize("order", [1, -1])
def test_times_with_and_without_an_offset(column, write, monkeypatch, chunks_of, order):
    usual, other = ["2021-03-04T05:00:00", "2021-03-04T05:00:00+02:00"][::order]
    with pytest.warns(CsvWarning, match="has no offset"):
        assert column([usual, other])[0] == [usual, other]
    monkeypatch.setattr(_inference, "SAMPLED_STREAM_BYTES", 100)
    chunks_of(64)
    path = write(gzip.compress(("v\n" + f"{usual}\n" * 500 + other).encode()))
    with pytest.raises(CsvError, match=r"line 502.*offset, unlike"):
        read_csv(path).to_arrays()


@pytest.mark.parametrize("name", ["t.csv", "t.tsv"])
def test_with_every_type_declared_no_cell_is_surveyed(write, monkeypatch, name):
    monkeypatch.setattr(_opened, "survey_columns", None)
    text = "a,b\n" + "1,x\n" * 600_000 + '2,"open'
    path = write(text.replace(",", "\t" if name == "t.tsv" else ","), name)
    for options in ({"types": {"a": int, "b": str}}, {"types": {"a": int}, "columns": ["a"]}):
        assert list(read_csv(path, **options).schema) == list(options["types"])


def test_declared_features(column):
    def declared(feature, *cells):
        return column(cells, types={"v": feature})[0]

    assert declared(ClassLabel(["no", "yes"]), "yes", " no") == [1, 0]
    assert declared(ClassLabel(num_classes=3), "2") == [2]
    assert declared(Hashed(99), "a", "") == [Hashed(99).encode_example(t) for t in ("a", "")]
    assert declared(Bytes(), "é", "") == ["é".encode(), b""]
    assert declared(str, "007", "NA") == ["007", "NA"]
    assert declared(bool, "yes", "0") == [True, False]
    assert declared(Timestamp("%d/%m/%Y"), "03/04/2024", "") == [datetime(2024, 4, 3), None]


def test_defaults_and_na_values(column):
    assert column(["1", "NA"], types={"v": np.int8}, defaults={"v": -1}) == ([1, -1], int)
    assert column(["1", "?"], na_values=["?"]) == ([1.0, None], float)
    assert column(["1.5", "-999.0"], na_values={"v": [-999]})[0] == [1.5, None]
    assert column(["a", ""], defaults={"v": "none"})[0] == ["a", "none"]
    with pytest.raises(ValueError, match="'v'"):
        column(["1"], types={"v": np.int8}, defaults={"v": 0.5})


@pytest.mark.parametrize("late", ["4.6", "007", "x", "", str(2**63)])
def test_a_misfit_after_the_sample_raises(write, monkeypatch, chunks_of, late):
    monkeypatch.setattr(_inference, "SAMPLED_STREAM_BYTES", 100)
    chunks_of(64)
    ds = read_csv(write(gzip.compress(b"id,v\n" + b"1,4\n" * 500 + f"1,{late}\n".encode())))
    with pytest.raises(CsvError, match=r"line 502.*inferred from the start"):
        ds.to_arrays()


@pytest.mark.parametrize("dtype", [None, np.float32, np.float64, np.float16])
@pytest.mark.parametrize("names", [["a", "b", "c"], ["c", "a"], ["b"]])
def test_a_stacked_matrix_equals_its_columns(write, dtype, names):
    rows = "".join(f"{i},{i / 7},{i % 2 == 0},x\n" for i in range(700))
    ds = read_csv(write("a,b,c,t\n" + rows))
    columns = ds.to_arrays()
    expected = np.stack([columns[name] for name in names], axis=1, dtype=dtype, casting="unsafe")
    np.testing.assert_array_equal(
        ds.stack("x", names, dtype).to_arrays()["x"], expected, strict=True
    )


def test_one_source_can_be_stacked_in_several_ways(write):
    source = source_of(read_csv(write("a,b\n1,2\n3,4\n")))
    rows = np.arange(2)

    def stacked(*columns):
        return source.stacked(Stacking("a", columns, np.dtype(np.int64), False))

    assert source.gather(rows, ["a"])["a"].tolist() == [1, 3]
    assert stacked("a", "b").gather(rows, ["a"])["a"].tolist() == [[1, 2], [3, 4]]
    assert stacked("b", "a").gather(rows, ["a"])["a"].tolist() == [[2, 1], [4, 3]]
    assert source.gather(rows, ["a"])["a"].tolist() == [1, 3]


def test_long_numbers_have_as_many_decimals_as_short_ones(read):
    text = "k\tv\n" + "a\t123456789012345,50\n" * 3 + "b\t1,25\n"
    assert read(text)["v"] == [123456789012345.5] * 3 + [1.25]


def test_defaults_that_compare_equal_stay_apart(read):
    found = read("a,b,c\n,,1\n", types=Json(), defaults={"a": 1, "b": True})
    assert repr([found["a"], found["b"]]) == "[[1], [True]]"


@pytest.mark.parametrize("word", ["1e+16", "9999999999999999.0", "9.9e+36", "-1e-05"])
@pytest.mark.parametrize("types", [None, float])
def test_a_gap_may_be_spelled_as_any_number(read, word, types):
    found = read(f"v\n{word}\n{word}\n2.5e+16\n", types=types, header=True, na_values=[word])
    assert found["v"] == [None, None, 2.5e16]


def test_the_schema_of_one_file_declares_the_types_of_another(write, read):
    schema = read_csv(write("code,n\nA1,1.5\nB2,2\n")).schema
    assert read("code,n\n12,1\n34,2\n", types=dict(schema)) == {
        "code": ["12", "34"],
        "n": [1.0, 2.0],
    }


def test_a_feature_that_is_defined_again_runs_its_new_code(read):
    for own in (2, 3):

        class Scaled(Feature):
            dtype = np.dtype(np.float64)

            def encode_example(self, value, own=own):
                return own * float(value)

        assert read("v\n1\n2\n", types=Scaled())["v"] == [own, 2 * own]
