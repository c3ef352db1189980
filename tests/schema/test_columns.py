import numpy as np
import pytest

from feedline.schema import DataError, Ragged
from feedline.schema.columns import as_column, collate, concatenate, gather

RNG = np.random.default_rng(0)
MATRIX = RNG.random((50, 6))


@pytest.mark.parametrize(
    "array",
    [
        MATRIX,
        MATRIX[::-2],
        MATRIX[:, 1::2],
        MATRIX[:, 0],
        MATRIX[:, :0],
        np.asfortranarray(MATRIX),
        MATRIX.astype(np.float16),
        MATRIX > 0.5,
        MATRIX.astype(np.dtypes.StringDType()),
        np.broadcast_to(MATRIX[0], (50, 6)),
    ],
)
def test_gather_equals_numpy_in_any_layout(array):
    indices = np.random.default_rng(1).integers(len(array), size=200)
    np.testing.assert_array_equal(gather(array, indices), array[indices], strict=True)
    for outside in (-1, len(array)):
        with pytest.raises(IndexError):
            gather(array, np.array([outside]))


@pytest.mark.parametrize(
    "rows", [[[1], [], [2, 3]], [[[1, 2]], [[3], [4]], [[5]]], [["a"], ["b", "c"], []]]
)
def test_ragged_rows_behave_as_lists(rows):
    column = collate(rows)
    assert isinstance(column, Ragged) and column.tolist() == rows
    assert gather(column, np.array([2, 0, 2])).tolist() == [rows[2], rows[0], rows[2]]
    assert concatenate([column[1:], column[:1]]).tolist() == rows[1:] + rows[:1]


@pytest.mark.parametrize("values", [[1, "a"], [2**53 + 1, 0.5], np.ma.masked_equal([1, 2], 2)])
def test_a_column_never_changes_a_value(values):
    try:
        assert as_column(values).tolist() == list(values)
    except DataError as error:
        assert "chang" in str(error) or "mask" in str(error)


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ([[1], [], [2, 3]], {}, [[1, 0], [0, 0], [2, 3]]),
        ([[1], [2, 3]], {"value": -1, "shape": [3]}, [[1, -1, -1], [2, 3, -1]]),
        ([["a"], []], {}, [["a"], [""]]),
        ([[b"a"], []], {}, [[b"a"], [b""]]),
        ([[[1, 2]], []], {"shape": (None, 3)}, [[[1, 2, 0]], [[0, 0, 0]]]),
        ([[[1, 2]], [[3], [4]]], {}, [[[1, 2], [0, 0]], [[3, 0], [4, 0]]]),
        ([[[1], [2, 3]], [[4]]], {"value": 9}, [[[1, 9], [2, 3]], [[4, 9], [9, 9]]]),
    ],
)
def test_padding(rows, options, expected):
    column = Ragged.from_rows(rows)
    padded = column.to_padded(**options)
    assert (padded.dtype, padded.tolist()) == (column.dtype, expected)
    assert len(column[:0].to_padded(**options)) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": [1]}, "do not fit"),
        ({"shape": [2, 2]}, "rows have 1 dimensions"),
        ({"value": 0.5}, "0.5 cannot be held"),
    ],
)
def test_padding_cuts_and_changes_nothing(options, message):
    with pytest.raises(DataError, match=message):
        Ragged.from_rows([[1], [2, 3]]).to_padded(**options)


def test_ragged_values_get_the_machines_byte_order():
    column = Ragged(np.arange(3).astype(np.dtype(np.int32).newbyteorder()), [0, 1, 3])
    assert column.dtype == np.int32 and column.tolist() == [[0], [1, 2]]
