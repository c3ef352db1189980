"""The optional parts of a Transform: its outputs, and the rows that it refuses."""

import numpy as np
import pytest

from feedline.core import PipelineError, UserCodeError, from_arrays
from feedline.core.extend import RowError, Transform
from feedline.schema import DataError
from feedline.schema.errors import UnknownColumnError


class Inverse(Transform):
    input_columns, output_columns = ["x"], ["y"]

    def __init__(self, skips_bad_rows=False):
        self.skips_bad_rows = skips_bad_rows

    def apply(self, block):
        if len(zeros := np.flatnonzero(block["x"] == 0)):
            raise RowError(int(zeros[-1]), "zero has no inverse")
        return {"y": 1 / block["x"], "scratch": block["x"]}


X = np.where(np.arange(500) % 7 == 3, 0, np.arange(1, 501))


def test_only_the_declared_outputs_are_used():
    rows = from_arrays({"x": [2], "z": [5]}).apply(Inverse())
    assert rows[0] == {"x": 2, "z": 5, "y": 0.5}
    with pytest.raises(UnknownColumnError):
        rows.select("scratch")


def test_a_missing_output():
    transform = Inverse()
    transform.output_columns = ["w"]
    with pytest.raises(UserCodeError, match="did not return its output 'w'"):
        from_arrays({"x": [2]}).apply(transform).to_arrays()


def test_the_first_refused_row_raises_after_those_before_it():
    iterator = iter(from_arrays({"x": [*range(1, 41), 0, 5, 0]}).apply(Inverse()))
    assert [next(iterator)["x"] for _ in range(40)] == list(range(1, 41))
    with pytest.raises(DataError, match="row 40: zero has no inverse"):
        next(iterator)


def test_refused_rows_are_skipped_and_counted():
    rows = from_arrays({"x": X}).apply(Inverse(skips_bad_rows=True))
    assert np.array_equal(rows.to_arrays()["y"], 1 / X[X != 0])
    assert rows.skipped.count == (X == 0).sum()
    assert not list(from_arrays({"x": [0, 0]}).apply(Inverse(skips_bad_rows=True)))
    with pytest.raises(PipelineError, match="before batch"):
        from_arrays({"x": X}).batch(2).apply(Inverse(skips_bad_rows=True))
