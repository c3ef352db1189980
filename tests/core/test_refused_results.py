"""Results of user code that would silently stand for something else."""

import gc

import numpy as np
import pytest

from feedline.core import UserCodeError, from_arrays

LARGE = 2**53 + 1
COLUMNS = {
    "pandas": lambda library, values: library.array(values),
    "polars": lambda library, values: library.Series(values),
    "pyarrow": lambda library, values: library.array(values),
}


def numbers():
    return from_arrays({"v": np.arange(2)})


@pytest.mark.parametrize("name", COLUMNS)
def test_integers_beside_nulls_are_not_rounded(name):
    library = pytest.importorskip(name)

    def result_of(value):
        return numbers().map_batches(lambda v: COLUMNS[name](library, [value, None]), "v")

    np.testing.assert_array_equal(result_of(LARGE - 1).to_arrays()["v"], [LARGE - 1, np.nan])
    with pytest.raises(UserCodeError, match=f"{LARGE} cannot be held as float64"):
        result_of(LARGE).to_arrays()


@pytest.mark.parametrize("name", ["pandas", "polars"])
def test_integers_beside_floats_in_a_frame_are_not_rounded(name):
    frame = pytest.importorskip(name).DataFrame
    with pytest.raises(UserCodeError, match=f"{LARGE} cannot be held as float64"):
        list(numbers().map_batches(lambda v: frame({"id": v + LARGE, "x": v / 2}), "v"))
    found = numbers().map_batches(lambda v: frame({"id": v, "x": v * 1e30}), "v").to_arrays()
    assert found["v"].tolist() == [[0, 0], [1, 1e30]]


@pytest.mark.parametrize("name", ["pandas", "polars"])
def test_a_frame_is_not_taken_for_the_rows_of_flat_map(name):
    frame = pytest.importorskip(name).DataFrame({"a": [1, 2]})
    with pytest.raises(UserCodeError, match="gives its columns"):
        list(numbers().flat_map(lambda v: frame, "v"))


def test_a_set_does_not_decide_the_order_of_flat_map():
    with pytest.raises(UserCodeError, match="sorted"):
        list(numbers().flat_map(lambda v: {"a", "b"}, "v"))


async def is_never_true(v):
    return False


@pytest.mark.filterwarnings("ignore:coroutine")
@pytest.mark.parametrize("predicate", [is_never_true, lambda v: (v == bad for bad in (5, 6))])
def test_a_predicate_that_has_not_run_does_not_count_as_true(predicate):
    with pytest.raises(UserCodeError, match="without having run"):
        list(numbers().filter(predicate, "v"))
    gc.collect()  # Otherwise a later test gets the coroutine's warning.
