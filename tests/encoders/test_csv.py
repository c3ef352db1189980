import numpy as np
import pytest

from feedline.encoders import array_to_csv, csv_to_numpy, decode
from feedline.encoders.errors import ClientError


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize(
    ("text", "shape"),
    [("#,#", (1, 2)), ("#\n#\n", (2,)), ("#", (1,)), ("#,#\r\n#,#\r\n", (2, 2)), ("", (0,))],
)
def test_only_a_single_column_loses_its_axis(text, shape, quote):
    array = csv_to_numpy(text.replace("#", f"{quote}8{quote}"))
    np.testing.assert_array_equal(array, np.full(shape, 8.0), strict=True)


@pytest.mark.parametrize(
    ("numbers", "dtype"),
    [
        ([2**53, 1], np.float64),
        ([2**53 + 1, -1], np.int64),
        ([-(2**63), 2**63 - 1], np.int64),
        ([2**64 - 1, 0], np.uint64),
        ([2**63 + 1, -1], object),
        ([2**53 + 1, 0.5], object),
        ([2**60, 0.5], np.float64),
        ([10**400, 1], object),
        ([1e300, 1], np.float64),
    ],
)
def test_large_integers_stay_exact(numbers, dtype):
    for text in ("\n".join(map(str, numbers)), "\n".join(f'"{n}"' for n in numbers)):
        array = csv_to_numpy(text)
        assert array.tolist() == numbers and array.dtype == dtype


@pytest.mark.parametrize(
    ("text", "dtype", "expected"),
    [
        ("9007199254740993\n3.0\n1e2\n-0.0", np.int64, [2**53 + 1, 3, 100, 0]),
        ("9007199254740993.0", np.int64, [2**53 + 1]),
        ("255\n0", np.uint8, [255, 0]),
        ("0.1\nnan\n-inf", np.float32, [0.1, np.nan, -np.inf]),
        ("False\n true\n0\n1", bool, [False, True, False, True]),
        ("007\n1.50", str, ["007", "1.50"]),
        ("007\n1.50", object, ["007", "1.50"]),
        ("2020-01-02", "M8[D]", ["2020-01-02"]),
    ],
)
def test_an_explicit_dtype(text, dtype, expected):
    np.testing.assert_array_equal(csv_to_numpy(text, dtype), np.array(expected, dtype), strict=True)


@pytest.mark.parametrize(
    ("cell", "dtype"),
    [
        *[(cell, int) for cell in ("1.5", "nan", "1e999999999", "1.00000000000000000001", "", "a")],
        *[("256", np.uint8), ("-1", np.uint64), ("1e300", np.float32), ("", float), ("2", bool)],
    ],
)
def test_a_cell_that_does_not_fit_is_named(cell, dtype):
    with pytest.raises(ClientError, match="line 4, field 2"):
        csv_to_numpy(f'"1\n",0\n\n1,{cell}\n0,1\n', dtype)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3,4\n5\n", "line 3: the row has 1 field, but 2 are"),
        ("1\n2,3\n", "line 2: the row has 2 fields, but 1 is"),
        ('"a\nb",c\nd,e,f', "line 3: the row has 3"),
        ('1,2\n""\n', "line 2: the row has 1"),
        ('a\n"b\nc\n', "line 2: the CSV cannot be read"),
        ('"a"b', "line 1"),
        (b"caf\xe9", "charset"),
    ],
)
def test_broken_text_is_refused(text, message):
    with pytest.raises(ClientError, match=message):
        csv_to_numpy(text)


def test_blank_lines_are_rows_only_in_one_column():
    assert csv_to_numpy("\n1,2\n\n \n3,4\n\n").tolist() == [[1, 2], [3, 4]]
    assert csv_to_numpy("\n1\n\n2\n").tolist() == ["", "1", "", "2"]
    assert csv_to_numpy("1,2\n,\n").tolist() == [["1", "2"], ["", ""]]


@pytest.mark.parametrize("kind", [str, bytes, bytearray, memoryview])
@pytest.mark.parametrize(("text", "cells"), [("1,2", [1, 2]), ("é,2_0", ["é", "2_0"])])
def test_any_body_with_or_without_a_byte_order_mark(kind, text, cells):
    for body in (text, "\ufeff" + text):
        assert csv_to_numpy(body if kind is str else kind(body.encode())).tolist() == [cells]


def test_codes_with_underscores_stay_text():
    assert csv_to_numpy("2024_01\n7").tolist() == ["2024_01", "7"]


def test_awkward_text_comes_back():
    cells = ["a\rb", "c\r\nd", "", " ", '"', ",", "=1+1", "end\0", "é😀"]
    column = np.array(cells, np.dtypes.StringDType())
    assert csv_to_numpy(array_to_csv(column)).tolist() == cells
    assert csv_to_numpy(array_to_csv(column.reshape(3, 3))).ravel().tolist() == cells


def test_one_long_cell_does_not_widen_all_the_others():
    array = csv_to_numpy("a\n" * 50_000 + "b" * 100_000)
    assert array.nbytes < 1 << 20 and array[-1] == "b" * 100_000


def test_a_declared_header_is_left_out():
    assert decode('a,"b\n"\n1,2\n', "text/csv; header=present").tolist() == [[1, 2]]
    with pytest.raises(ClientError, match="line 3"):
        decode("a,b\n1,2\n3", "text/csv; header=present")


def test_what_has_no_rows_and_columns():
    assert array_to_csv(42) == "42\n" and array_to_csv([]) == ""
    for value in (np.zeros((2, 2, 2)), {"a": 1}):
        with pytest.raises(ClientError, match="vector or matrix"):
            array_to_csv(value)
