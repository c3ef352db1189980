"""Python's values become columns, and integers become text, as Python and NumPy convert them."""

import enum

import numpy as np
import pytest

from feedline.schema import DataError, TextColumn
from feedline.schema.columns import as_column, flatten_text


@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "i8", "u8"])
def test_integers_become_the_digits_that_python_gives(dtype):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    edges = [sign * 10**power + step for sign in (1, -1) for power in range(20) for step in (-1, 0)]
    drawn = [int(rng.integers(2**63)) >> int(rng.integers(63)) for _ in range(3000)]
    numbers = [n for n in [limits.min, limits.max, *edges, *drawn] if limits.min <= n <= limits.max]
    for count in (0, 1, 2, len(numbers)):
        texts = TextColumn(*flatten_text(np.array(numbers[:count], dtype)))
        assert texts.tolist() == list(map(str, numbers[:count])) and texts.offsets[0] == 0


def test_objects_that_are_all_strings_become_text():
    color = enum.Enum("Color", {"RED": "red"}, type=str)
    strings = ["", "a\0", "é" * 8, "x" * 15, "y" * 300, np.str_("z"), color.RED, "end"]
    objects = np.array(strings, object)
    for column in (as_column(strings), as_column(objects), as_column(objects[::-1])[::-1]):
        assert column.dtype.kind == "T" and column.tolist() == strings
    assert as_column(objects.reshape(2, 4).T).tolist() == objects.reshape(2, 4).T.tolist()
    assert as_column(np.array(["a", None])).dtype == object
    with pytest.raises(DataError, match="not valid Unicode"):
        as_column(["a", "\ud800"])


@pytest.mark.parametrize(
    "rows", [[1, -(2**63)], [1, 2**63], [0.5, np.inf], [1, 0.5], [0.5, 1], [1, True], [True, False]]
)
def test_lists_of_numbers_get_the_type_that_numpy_gives(rows):
    column = as_column(rows)
    assert column.dtype == np.array(rows).dtype and column.tolist() == rows


@pytest.mark.parametrize("order", "<>")
def test_the_byte_order_does_not_change_text(order):
    words = np.array(["ab", "é"], f"{order}U2")
    assert as_column(words).tolist() == TextColumn(*flatten_text(words)).tolist() == ["ab", "é"]
    assert TextColumn(*flatten_text(np.array([1.5], f"{order}f8"))).tolist() == ["1.5"]
