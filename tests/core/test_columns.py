"""Sources of columns, and the stages that arrange columns and batches."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from feedline.core import GeneratorDataset, PipelineError, from_arrays, from_source
from feedline.schema import Ragged, Schema, Sequence, Tensor, Text


def people():
    return from_arrays({"age": [30, 41, 52], "height": [1.5, 1.6, 1.7], "name": ["a", "b", "c"]})


def sentences(lengths):
    return from_arrays({"ids": [np.arange(n) + 1 for n in lengths], "n": lengths})


def test_select_drop_and_rename():
    assert list(people().select("name", "age")[0]) == ["name", "age"]
    assert list(people().drop("height").rename(age="years")[0].items()) == [
        ("years", 30),
        ("name", "a"),
    ]
    assert people().rename({"age": "height", "height": "age"})[0]["height"] == 30


def test_an_unknown_column_names_the_near_one():
    with pytest.raises(ValueError, match="height"):
        people().select("heigth")


def test_rename_never_overwrites_a_column():
    with pytest.raises(ValueError, match="name"):
        people().rename(age="name")


@pytest.mark.parametrize("batch_first", [False, True])
def test_stack(batch_first):
    ds = people().batch(3) if batch_first else people()
    ds = ds.stack("x", ["height", "age"], np.float32, shape=(2, 1))
    batch = next(iter(ds if batch_first else ds.batch(3)))
    expected = np.float32([[1.5, 30], [1.6, 41], [1.7, 52]]).reshape(3, 2, 1)
    np.testing.assert_array_equal(batch["x"], expected, strict=True)
    assert list(batch) == ["x", "name"]


def test_stack_promotes_but_never_changes_a_value_unasked():
    assert people().stack("x", ["age", "height"]).schema["x"] == Tensor((2,), np.float64)
    large = from_arrays({"a": [2**53 + 1], "b": [0.5]})
    for ds in (large.stack("x", ["a", "b"]), large.stack("x", ["b"], np.int32)):
        with pytest.raises(ValueError, match="without changing it"):
            list(ds)
    with pytest.raises(ValueError, match="Hashed"):
        people().stack("x", ["age", "name"])


def test_labels():
    features, label = people().with_label("age").batch(2)[0]
    assert (list(features), label.tolist()) == (["height", "name"], [30, 41])
    assert people().with_label(["age", "name"])[1] == ({"height": 1.6}, {"age": 41, "name": "b"})
    assert people().with_label("age").map(lambda x, y: (x, y + 1))[0][1] == 31


def test_element_spec_and_repr():
    features, label = people().with_label("age").batch(2, drop_remainder=True).element_spec
    assert (features["height"].shape, label.dtype) == ((2,), np.int64)
    assert people().batch(2).element_spec["age"].shape == (None,)
    assert "shuffle(seed=0).batch(2)" in repr(people().shuffle().batch(2))


def test_the_notebook_view_keeps_names_as_text():
    page = from_arrays({"<script>": [1]}).select("<script>")._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page


@pytest.mark.parametrize("stage", [lambda ds: ds, lambda ds: ds.cache(), lambda ds: ds.repeat(3)])
def test_batches_are_writable_and_private(stage):
    values = np.arange(10)
    ds = stage(from_arrays({"v": values})).batch(4)
    expected = [batch["v"].tolist() for batch in ds]
    for batch, before in zip(ds, expected, strict=True):
        assert batch["v"].tolist() == before
        batch["v"][:] = -1
    assert [batch["v"].tolist() for batch in ds] == expected
    assert values.tolist() == list(range(10))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames(frame):
    arrays = from_arrays(frame({"i": [1, 2], "gap": [1, None], "t": ["x", None]})).to_arrays()
    assert arrays["i"].dtype == np.int64
    np.testing.assert_array_equal(arrays["gap"], [1.0, np.nan])
    assert arrays["t"].tolist() == ["x", ""]


def test_columns_of_unequal_length_are_refused():
    with pytest.raises(ValueError, match="equally many rows"):
        from_arrays({"a": [1, 2], "b": [1]})


def test_sparse_and_nested_columns_follow_the_shuffle():
    matrix = scipy.sparse.csr_array(np.diag(np.arange(1, 7)))
    ds = from_arrays({"m": matrix, "inner": {"i": np.arange(6)}}).shuffle().batch(4)
    for batch in ds:
        np.testing.assert_array_equal(
            batch["m"].to_scipy().toarray(), matrix.toarray()[batch["inner"]["i"]]
        )


def test_ragged_batches_and_padding():
    ds = sentences([2, 0, 3])
    assert isinstance(ds.batch(3)[0]["ids"], Ragged)
    assert ds.batch(3)[0]["ids"].tolist() == [[1, 2], [], [1, 2, 3]]
    assert ds.padded_batch(2)[0]["ids"].tolist() == [[1, 2], [0, 0]]
    assert ds.padded_batch(2, {"ids": [4]}, -1)[1]["ids"].tolist() == [[1, 2, 3, -1]]
    with pytest.raises(ValueError, match="ids"):
        list(ds.padded_batch(3, {"ids": [2]}))


def test_bucket_by_length():
    lengths = np.random.default_rng(0).integers(1, 30, 200)
    ds = sentences(lengths).bucket_by_length("ids", [10, 20], [8, 4, 2])
    batches = list(ds)
    assert sorted(np.concatenate([batch["n"] for batch in batches])) == sorted(lengths)
    for batch in batches:
        (bucket,) = set(batch["n"] // 10)
        assert batch["ids"].shape[1] == batch["n"].max() and len(batch["n"]) <= [8, 4, 2][bucket]
        assert np.count_nonzero(batch["ids"], axis=1).tolist() == batch["n"].tolist()
    iterator = iter(ds)
    next(iterator), next(iterator)
    resumed = ds.iterator(state=iterator.state_dict())
    assert [b["n"].tolist() for b in resumed] == [b["n"].tolist() for b in batches[2:]]


def test_declared_sequences_and_nested_features():
    rows = [{"words": ["a", "b"], "box": {"x": 1}}, {"words": [], "box": {"x": 2}}]
    schema = Schema({"words": Sequence(Text()), "box": {"x": np.int8}})
    batch = GeneratorDataset(rows, schema=schema, shuffle=False).batch(2)[0]
    assert batch["words"].tolist() == [["a", "b"], []]
    np.testing.assert_array_equal(batch["box"]["x"], np.int8([1, 2]), strict=True)


def test_drop_missing():
    ds = from_arrays({"x": [1.0, np.nan, 3.0], "t": ["a", "b", ""]})
    assert ds.drop_missing("x").to_arrays()["t"].tolist() == ["a", ""]
    assert ds.drop_missing().to_arrays()["t"].tolist() == ["a"]


def test_concat_matches_columns_by_name_and_refuses_other_types():
    swapped = people().select("name", "height", "age")
    assert people().concat(swapped).to_arrays()["age"].tolist() == [30, 41, 52] * 2
    with pytest.raises(PipelineError, match="same type"):
        people().concat(from_arrays({"age": [0.5], "height": [1.0], "name": ["d"]}))


def test_mix_draws_by_weight():
    a, b = (from_arrays({"v": np.full(10, v)}).repeat() for v in (0, 1))
    assert a.mix([b], [1, 3]).take(20_000).to_arrays()["v"].mean() == pytest.approx(0.75, abs=0.01)


class Squares:
    schema = Schema({"v": np.int32})

    def __init__(self, gather):
        self.gather = gather

    def __len__(self):
        return 5


def test_any_object_with_the_methods_of_a_table_is_a_source():
    ds = from_source(Squares(lambda indices, columns: {"v": indices**2}))
    np.testing.assert_array_equal(ds.to_arrays()["v"], np.int32([0, 1, 4, 9, 16]), strict=True)


@pytest.mark.parametrize(
    "gather",
    [
        lambda i, _: {"v": i[1:]},
        lambda i, _: {"w": i},
        lambda i, _: {"v": i / 2},
        lambda i, _: {"v": [2**40] * len(i)},
        lambda i, _: {"v": ["x"] * len(i)},
    ],
)
def test_a_source_that_breaks_its_contract_raises(gather):
    with pytest.raises(ValueError, match="Squares"):
        list(from_source(Squares(gather)))


@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table])
def test_nested_columns_of_frames_are_never_rounded(frame):
    inner = from_arrays(frame({"s": [{"a": 2**53 + 1, "b": 0.5}]})).to_arrays()["s"]
    assert (inner["a"].tolist(), inner["b"].tolist()) == ([2**53 + 1], [0.5])
    gappy = from_arrays(frame({"s": [{"a": 1}, None]})).to_arrays()["s"]
    np.testing.assert_array_equal(gappy["a"], [1, np.nan])
    with pytest.raises(ValueError, match="too large"):
        from_arrays(frame({"v": [[2**53 + 1, None], [1]]}))


def test_several_columns_into_one():
    ds = from_arrays({"a": np.arange(3), "keep": np.arange(3), "b": np.arange(3)})
    summed = ds.map_batches(np.add, ["a", "b"], "sum")
    assert list(summed.schema) == list(summed[2]) == ["sum", "keep"]
    assert summed.select("sum").to_arrays()["sum"].tolist() == [0, 2, 4]
    with pytest.raises(ValueError, match=r"columns_order=\['sum', 'keep'\]"):
        ds.map(np.add, ["a", "b"], "sum")


@pytest.mark.parametrize(
    ("mistake", "fix"),
    [
        (lambda ds: ds["a"], "select"),
        (lambda ds: ds[:2], "take"),
        (lambda ds: ds.shuffle(seed=None), "seed must be an integer"),
        (lambda ds: ds.split(0.5, seed=None), "seed must be an integer"),
        (lambda ds: ds.random_map(print, seed=None), "seed must be an integer"),
        (lambda ds: type(ds)([1, 2]), "from_arrays"),
        (lambda ds: ds.iterator(state='{"version": 1}'), "json.loads"),
    ],
)
def test_a_newcomer_s_mistake_names_its_fix(mistake, fix):
    with pytest.raises((TypeError, ValueError), match=fix):
        mistake(from_arrays({"a": np.arange(3)}))


@pytest.mark.parametrize("combine", [lambda a, b: a.concat(b), lambda a, b: a.mix([b])])
def test_inputs_that_give_more_columns_than_they_are_asked_for(combine):
    table = from_arrays({"v": [0, 1, 2], "w": [5, 6, 7]})
    generated = GeneratorDataset(lambda: iter([{"w": 8, "v": 3}]), ["w", "v"])
    filtered = from_arrays({"v": [4, 9], "w": [1, 0]}).filter(lambda w: w, "w")
    both = combine(combine(table, generated), filtered)
    assert sorted(next(iter(both.select("v").batch(9)))["v"].tolist()) == [0, 1, 2, 3, 4]
