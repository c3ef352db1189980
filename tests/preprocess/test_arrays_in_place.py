"""The arrays of `from_arrays` are read in place, and must be neither changed nor kept."""

import numpy as np
import pytest

from feedline.core import from_arrays
from feedline.preprocess import (
    Cross,
    LogScale,
    Lookup,
    OneHot,
    Preprocessor,
    QuantileBuckets,
    Standardize,
    TimeParts,
    Vocabulary,
)
from feedline.schema import Ragged, TextColumn


def table():
    """Return some columns, and the arrays that hold their values."""
    numbers = np.arange(40)
    text = TextColumn.from_array([f"a b{number}" for number in numbers])
    lists = Ragged.from_lengths(np.arange(80), [2] * 40)
    arrays = {"n": numbers, "x": np.sqrt(numbers), "day": numbers.astype("M8[D]")}
    return arrays | {"text": text, "lists": lists}, [*arrays.values(), text.data, lists.values]


def fit(transform):
    return lambda rows: Preprocessor.fit(rows, {"out": transform})


MAKERS = {
    "groups of numbers": fit(Standardize("x", group="n")),
    "groups of text": fit(LogScale("x", group="text")),
    "vocabulary": fit(Vocabulary(["n", "x", "text"])),
    "tags": fit(Vocabulary("text", separator=" ")),
    "lists": fit(OneHot("lists")),
    "cross": fit(Cross(["n", "text"], 99)),
    "buckets": fit(QuantileBuckets("x")),
    "time": fit(TimeParts("day", ["year"])),
    "lookup by numbers": lambda rows: Lookup(rows, "n"),
    "lookup by text": lambda rows: Lookup(rows, "text"),
}


@pytest.mark.parametrize("name", MAKERS)
def test_what_was_learnt_is_independent_of_the_arrays(name):
    columns, arrays = table()
    learnt = MAKERS[name](from_arrays(columns))
    for array, untouched in zip(arrays, table()[1], strict=True):
        assert array.flags.writeable and np.array_equal(array, untouched)
        array[:] = array[0]
    assert learnt == MAKERS[name](table()[0])


def test_the_columns_that_pass_through_are_copies():
    columns = {"x": np.arange(40.0), "group": np.arange(40) % 3, "other": np.arange(40)}
    rows = from_arrays(columns)
    batches = list(rows.map_batches(fit(Standardize("x", group="group"))(rows)).batch(16))
    assert np.array_equal(np.concatenate([batch["other"] for batch in batches]), columns["other"])
    for batch in batches:
        for name in ("group", "other"):
            assert batch[name].flags.writeable and not np.shares_memory(batch[name], columns[name])
