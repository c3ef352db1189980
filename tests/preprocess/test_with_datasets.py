import re

import numpy as np
import pytest

from feedline.preprocess import Lookup, Preprocessor, Standardize, TimeParts, Vocabulary
from feedline.schema import Hashed, Timestamp

core = pytest.importorskip("feedline.core")

TRANSFORMS = {"x": Standardize(["a"]), "ids": Vocabulary(["b"])}
COLUMNS = {"a": np.arange(100.0), "b": [f"w{i % 7}" for i in range(100)], "y": np.arange(100)}
EXPECTED = Preprocessor.fit(COLUMNS, TRANSFORMS)


@pytest.mark.parametrize(
    "stages",
    [
        lambda ds: ds,
        lambda ds: ds.with_label("y").batch(32),
        lambda ds: ds.with_label("a"),
        lambda ds: ds.batch(32, pad_remainder=True),
        lambda ds: ds.batch(32).map(lambda batch: batch),
        lambda ds: ds.filter(lambda row: True).prefetch(),
        lambda ds: ds.shard(1, 0),
    ],
)
def test_any_form_of_dataset_gives_the_same_fit(stages):
    assert Preprocessor.fit(stages(core.from_arrays(COLUMNS)), TRANSFORMS) == EXPECTED


def test_a_generator_runs_once():
    started = []

    def rows():
        started.append(1)
        yield from zip(*COLUMNS.values(), strict=True)

    assert Preprocessor.fit(core.GeneratorDataset(rows, list(COLUMNS)), TRANSFORMS) == EXPECTED
    assert started == [1]


def test_fit_leaves_the_epoch_alone():
    used, fresh = (core.from_arrays(COLUMNS).shuffle(seed=1) for _ in range(2))
    Preprocessor.fit(used, TRANSFORMS)
    assert used.to_arrays()["y"].tolist() == fresh.to_arrays()["y"].tolist()


def test_fits_that_would_differ_by_rank_or_never_end_are_refused():
    ds = core.from_arrays(COLUMNS)
    with pytest.raises(core.PipelineError, match="before shard"):
        Preprocessor.fit(ds.shard(2, 0).batch(8), TRANSFORMS)
    with pytest.raises(core.PipelineError, match="before repeat"):
        Preprocessor.fit(ds.repeat(), TRANSFORMS)
    with pytest.raises(core.PipelineError, match="without their mask"):
        Preprocessor.fit(ds.batch(8, pad_remainder=True).drop("mask"), TRANSFORMS)


@pytest.mark.parametrize(
    "stages",
    [
        lambda ds: ds.map_batches(EXPECTED).batch(100),
        lambda ds: ds.map(EXPECTED).batch(100),
        lambda ds: ds.batch(100).map(EXPECTED),
        lambda ds: ds.with_label("y").map_batches(EXPECTED).batch(100).map(lambda x, y: x),
        lambda ds: ds.map_batches(EXPECTED, num_parallel_workers=2).batch(100),
    ],
)
def test_it_maps_like_any_function(stages):
    (batch,) = stages(core.from_arrays(COLUMNS))
    for name in TRANSFORMS:
        np.testing.assert_array_equal(batch[name], EXPECTED(COLUMNS)[name], strict=True)


def test_tuples_become_dicts():
    rows = core.GeneratorDataset(lambda: zip(*COLUMNS.values(), strict=True), list(COLUMNS))
    for ds in (rows.map_batches(EXPECTED), rows.batch(8).map(EXPECTED)):
        np.testing.assert_equal(ds.to_arrays(), EXPECTED(COLUMNS))


def test_a_state_belongs_to_what_was_learnt():
    ds = core.from_arrays(COLUMNS)
    state = iter(ds.map_batches(EXPECTED).batch(8)).state_dict()
    reloaded = Preprocessor.from_json(EXPECTED.to_json())
    assert len(list(ds.map_batches(reloaded).batch(8).iterator(state=state))) == 13
    other = Preprocessor.fit(ds.take(50), TRANSFORMS)
    with pytest.raises(core.StateError):
        ds.map_batches(other).batch(8).iterator(state=state)


def test_a_cache_is_rebuilt_for_another_fit(tmp_path):
    ds = core.from_arrays(COLUMNS)
    for pre in (EXPECTED, Preprocessor.fit(ds.take(50), TRANSFORMS)):
        cached = ds.map_batches(pre).cache(tmp_path / "cache").to_arrays()
        np.testing.assert_array_equal(cached["x"], pre(COLUMNS)["x"])


def test_input_schema_keeps_how_a_file_was_parsed(tmp_path):
    read_csv = pytest.importorskip("feedline.csv").read_csv
    (path := tmp_path / "a.csv").write_text("site,other,Day\nx,1,31/01/2024\ny,2,01/02/2024\n")
    types = {"site": Hashed(99), "Day": Timestamp("%d/%m/%Y")}
    ds = read_csv(path, types=types)
    pre = Preprocessor.fit(ds, {"ids": [TimeParts("day", "month"), Vocabulary("site")]})
    assert list(pre.input_schema.values()) == list(types.values())
    assert ds.map_batches(pre).to_arrays()["ids"][:, 0].tolist() == [1, 2]


def test_only_the_users_own_frames_are_in_a_traceback():
    class Shouting(Lookup):
        def __call__(self, block):
            return super().__call__({"k": np.strings.upper(block["k"])})

    rows, table = core.from_arrays({"k": ["a", "b"]}), {"k": ["A"], "n": [1]}
    with pytest.raises(core.errors.UserCodeError, match="no row with k='a'") as raised:
        rows.map_batches(Lookup(table, "k")).to_arrays()
    assert "Traceback" not in str(raised.value)
    with pytest.raises(core.errors.UserCodeError, match="no row with k='B'") as raised:
        rows.map_batches(Shouting(table, "k")).to_arrays()
    assert re.findall(r'File ".*?(\w+\.py)"', str(raised.value)) == ["test_with_datasets.py"]
