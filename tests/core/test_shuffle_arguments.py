"""A bare number is the size of a buffer, though it looks like a seed."""

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, from_arrays


def numbers(count):
    return from_arrays({"v": np.arange(count)})


def values(ds):
    return ds.to_arrays()["v"].tolist()


@pytest.mark.parametrize("size", [1, 42, 999])
@pytest.mark.parametrize(
    "stage",
    [
        lambda ds: ds,
        lambda ds: ds.map(int, "v"),
        lambda ds: ds.repeat(),
        lambda ds: ds.drop_missing(),
        lambda ds: ds.filter(bool, "v"),
    ],
)
def test_a_small_bare_number_on_a_larger_table_names_both_keywords(stage, size):
    with pytest.raises(PipelineError, match=rf"seed={size}\b.*buffer_size={size}\b"):
        stage(numbers(2000)).shuffle(size)


@pytest.mark.parametrize(
    ("count", "size", "seed"), [(2000, 1000, {}), (42, 42, {}), (2000, 42, {"seed": 0})]
)
def test_any_other_number_is_a_buffer(count, size, seed):
    found = values(numbers(count).shuffle(size, **seed))
    assert found == values(numbers(count).shuffle(buffer_size=size))
    assert found != sorted(found) == list(range(count))
    assert all(v < position + size for position, v in enumerate(found))


def test_a_generator_takes_any_buffer():
    found = values(GeneratorDataset(lambda: iter(range(500)), ["v"]).shuffle(42))
    assert found != sorted(found) == list(range(500))
