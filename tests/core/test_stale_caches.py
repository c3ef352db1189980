"""A stored cache is used for as long as it holds what its code would give."""

import os
import random

import numpy as np
import pytest

from feedline.core import GeneratorDataset, from_arrays

ROWS = 3000


def numbers():
    return from_arrays({"v": np.arange(ROWS)})


def setting():
    """No reading of the code can tell which variable this is."""
    return int(os.environ["_".join(["FEEDLINE", "TEST", "SETTING"])])


@pytest.fixture
def choose(monkeypatch):
    return lambda value: monkeypatch.setenv("FEEDLINE_TEST_SETTING", str(value))


def stored(ds, folder, **options):
    """Return the cached columns, and the name of the build that holds them."""
    columns = ds.cache(folder, **options).to_arrays()
    (build,) = folder.glob("data-*")
    return {name: column.tolist() for name, column in columns.items()}, build.name


def generated():
    for v in range(ROWS):
        yield {"v": v * setting()}


class Growing:
    def __len__(self):
        return 100 * setting()

    def __getitem__(self, index):
        return {"v": index}


PIPELINES = {
    "map": (
        lambda: numbers().map(lambda v: v * setting(), "v"),
        lambda k: [v * k for v in range(ROWS)],
    ),
    "only the later rows": (
        lambda: numbers().map(lambda v: v if v < 2000 else setting(), "v"),
        lambda k: [*range(2000), *[k] * 1000],
    ),
    "batches": (
        lambda: numbers().batch(7).map_batches(lambda v: v + setting(), "v"),
        lambda k: [v + k for v in range(ROWS)],
    ),
    "filter": (
        lambda: numbers().filter(lambda v: v % setting() == 0, "v"),
        lambda k: list(range(0, ROWS, k)),
    ),
    "flat_map": (
        lambda: numbers().flat_map(lambda v: [v] * setting(), "v"),
        lambda k: np.repeat(range(ROWS), k).tolist(),
    ),
    "a filter that keeps more at the end": (
        lambda: numbers().filter(lambda v: v < 900 * setting(), "v"),
        lambda k: list(range(900 * k)),
    ),
    "the later rows of flat_map": (
        lambda: numbers().flat_map(lambda v: [v if v < 100 else setting()], "v"),
        lambda k: [*range(100), *[k] * (ROWS - 100)],
    ),
    "the later rows of a skipping map": (
        lambda: numbers().map(lambda v: v if v < 100 else setting(), "v", on_error="skip"),
        lambda k: [*range(100), *[k] * (ROWS - 100)],
    ),
    "a longer source": (
        lambda: GeneratorDataset(Growing(), shuffle=False),
        lambda k: list(range(100 * k)),
    ),
    "generator": (lambda: GeneratorDataset(generated), lambda k: [v * k for v in range(ROWS)]),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_change_that_only_the_rows_show_rebuilds_it(name, choose, tmp_path):
    make, expected = PIPELINES[name]
    choose(2)
    first = stored(make(), tmp_path)
    assert first[0] == {"v": expected(2)}
    assert stored(make(), tmp_path) == first
    choose(3)
    assert stored(make(), tmp_path)[0] == {"v": expected(3)}


def test_a_file_whose_name_is_made_at_run_time(tmp_path, monkeypatch):
    def label(v):
        with open(f"labels-{v % 2}.txt") as file:
            return file.read()

    monkeypatch.chdir(tmp_path)
    for names in (["cat", "dog"], ["cat", "fox"]):
        for number, name in enumerate(names):
            (tmp_path / f"labels-{number}.txt").write_text(name)
        assert stored(numbers().take(50).map(label, "v"), tmp_path / "c")[0] == {"v": names * 25}


def test_a_change_of_dtype_alone_rebuilds_it(choose, tmp_path):
    for size in 4, 8:
        choose(size)
        ds = numbers().map_batches(lambda v: v.astype(f"i{setting()}"), "v").cache(tmp_path)
        assert ds.to_arrays()["v"].itemsize == size


@pytest.mark.parametrize("draw", [random.random, lambda: np.random.default_rng().random()])
def test_a_random_column_neither_rebuilds_it_nor_hides_a_change(draw, choose, tmp_path):
    def make():
        return numbers().take(50).map(lambda row: {"noise": draw(), "setting": setting()})

    choose(2)
    assert stored(make(), tmp_path) == stored(make(), tmp_path)
    choose(3)
    assert stored(make(), tmp_path)[0]["setting"] == [3] * 50


def test_the_check_leaves_the_global_generator_where_it_was(tmp_path):
    ds = numbers().take(50).map(lambda v: random.random(), "v")
    stored(ds, tmp_path)
    before = random.getstate()
    stored(ds, tmp_path)
    assert random.getstate() == before


def test_with_a_key_the_code_is_neither_read_nor_run(tmp_path):
    first = stored(numbers().map(lambda v: v + 1, "v"), tmp_path, key="one")
    assert stored(numbers().map(lambda v: 1 // 0, "v"), tmp_path, key="one") == first
    found, _ = stored(numbers().map(lambda v: -v, "v"), tmp_path, key="two")
    assert found == {"v": [-v for v in range(ROWS)]}


def test_a_key_does_not_stand_for_the_data_or_the_stages(tmp_path):
    for ds in from_arrays({"v": [1, 2]}), from_arrays({"v": [1, 3]}), numbers().take(2):
        assert stored(ds.map(int, "v"), tmp_path, key="")[0] == {"v": [r["v"] for r in ds]}


@pytest.mark.parametrize("stage", [lambda ds: ds.batch(2), lambda ds: ds.filter(lambda row: True)])
def test_a_rank_never_gets_the_stored_rows_of_another(stage, tmp_path):
    for rank in range(2):
        own = stage(numbers().shard(2, rank, even=False))
        assert stored(own, tmp_path, key="one")[0] == {"v": list(range(rank, ROWS, 2))}


def test_a_new_key_of_an_earlier_cache_rebuilds_a_later_one(tmp_path):
    for k in 1, 2:
        first = numbers().take(3).map(lambda v, k=k: v * k, "v").cache(tmp_path / "a", key=str(k))
        assert stored(first.map(int, "v"), tmp_path / "b", key="one")[0] == {"v": [0, k, 2 * k]}


def test_a_key_needs_a_path():
    with pytest.raises(ValueError, match="needs a path"):
        numbers().cache(key="one")
