"""Whoever catches an error and asks again must never be told that the data has ended."""

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, UserCodeError, from_arrays


def failing(v):
    if v == 6:
        raise OSError("the disk has gone")
    return v


def numbers():
    return from_arrays({"v": np.arange(10)})


PIPELINES = {
    "map": lambda: numbers().map(failing, "v"),
    "threads": lambda: numbers().map(failing, "v", num_parallel_workers=2, executor="thread"),
    "prefetch": lambda: numbers().map(failing, "v").batch(2).prefetch(),
    "filter": lambda: numbers().filter(lambda v: failing(v) >= 0, "v"),
    "flat_map": lambda: numbers().flat_map(lambda v: [failing(v)], "v"),
    "buckets": lambda: (
        numbers().map(lambda v: [failing(v)], "v").bucket_by_length("v", [5], batch_size=2)
    ),
    "concat": lambda: numbers().drop_missing().map(failing, "v").concat(numbers()),
    "generator": lambda: GeneratorDataset(lambda: ({"v": failing(v)} for v in range(10))),
}
PASSES = {
    "iterator": iter,
    "loader": lambda ds: iter(ds.loader()),
    "blocks": lambda ds: ds.blocks(),
    "dicts": lambda ds: ds.create_dict_iterator(num_epochs=2),
}


@pytest.mark.parametrize("start", PASSES)
@pytest.mark.parametrize("name", PIPELINES)
def test_the_good_rows_come_once_and_then_the_error_each_time(name, start):
    elements, found = PASSES[start](PIPELINES[name]()), []
    for _ in range(3):
        with pytest.raises(UserCodeError, match="the disk has gone"):
            for element in elements:
                found += np.ravel(element["v"]).tolist()
        assert found == list(range(6))


def test_an_iterator_that_died_is_not_at_its_end():
    rows = iter(GeneratorDataset({"v": failing(v)} for v in range(10)))
    with pytest.raises(UserCodeError):
        list(rows)
    with pytest.raises(PipelineError):
        next(rows)


@pytest.mark.parametrize("start", ["iterator", "loader", "dicts"])
def test_after_an_error_that_has_passed_no_row_is_lost_or_repeated(start):
    is_broken, found = [True], []
    ds = numbers().shuffle().flat_map(lambda v: [failing(v) if is_broken else v] * 2, "v").batch(3)
    batches = PASSES[start](ds)
    with pytest.raises(UserCodeError):
        found.extend(v for batch in batches for v in batch["v"].tolist())
    is_broken.clear()
    found.extend(v for batch in batches for v in batch["v"].tolist())
    assert found == np.repeat(numbers().shuffle().to_arrays()["v"], 2).tolist()


@pytest.mark.parametrize("method", ["map", "filter", "flat_map", "map_batches"])
def test_stop_iteration_in_user_code_is_an_error(method):
    with pytest.raises(UserCodeError, match="StopIteration"):
        list(getattr(numbers(), method)(lambda v: next(iter(())), "v"))
