import numpy as np
import pytest

from feedline.core import PipelineError, from_arrays
from feedline.schema import Ragged, SparseRows


def test_jax_compiles_one_step_for_all_batches():
    jax = pytest.importorskip("jax")
    traces = []

    @jax.jit
    def step(total, batch):
        traces.append(batch["x"].shape)
        return total + ((batch["x"] + 1) * batch["mask"]).sum()

    total = np.float32(0)
    for batch in from_arrays({"x": np.arange(21.0)}).shuffle().batch(8, pad_remainder=True):
        assert type(batch) is dict
        total = np.float32(step(total, batch))
    assert (traces, total) == ([(8,)], sum(range(22)))


@pytest.mark.parametrize("rows", [24, 25, 26, 35])
def test_every_rank_has_full_batches_and_each_row_is_real_once(rows):
    ds, real = from_arrays({"id": np.arange(1, rows + 1)}).shuffle(), []
    for rank in range(3):
        padded = ds.shard(3, rank).batch(4, pad_remainder=True)
        assert {name: spec.shape for name, spec in padded.element_spec.items()} == {
            "id": (4,),
            "mask": (4,),
        }
        for batch in padded.iterator(0):
            assert batch["id"].shape == (4,)
            assert batch["mask"].tolist() == (batch["id"] > 0).tolist()
            real += batch["id"][batch["mask"]].tolist()
    assert sorted(real) == list(range(1, rows + 1))


def test_every_kind_of_column_is_filled_with_empty_rows():
    columns = {
        "text": ["a"],
        "bytes": [b"a"],
        "nested": {"x": np.ones((1, 2))},
        "tokens": Ragged.from_rows([[1, 2]]),
        "sparse": SparseRows([5.0], [1], [0, 1], 2),
        "y": [7],
    }
    ds = from_arrays(columns).with_label("y")
    ((batch, label),) = ds.batch(2, pad_remainder="real")
    assert (label.tolist(), batch["real"].tolist()) == ([7, 0], [True, False])
    assert (batch["text"].tolist(), batch["bytes"].tolist()) == (["a", ""], [b"a", b""])
    assert batch["nested"]["x"].tolist() == [[1, 1], [0, 0]]
    assert (batch["tokens"].tolist(), batch["sparse"].indptr.tolist()) == ([[1, 2], []], [0, 1, 1])
    ((batch, _),) = ds.padded_batch(2, {"tokens": 3}, {"tokens": -1}, pad_remainder=True)
    assert batch["tokens"].tolist() == [[1, 2, -1], [-1, -1, -1]]


def test_the_mask_can_be_selected_alone_and_replaces_no_column():
    ds = from_arrays({"mask": [1, 2, 3]})
    (batch,) = ds.batch(4, pad_remainder="real").select("real")
    assert batch["real"].tolist() == [True, True, True, False]
    with pytest.raises(PipelineError, match="name the mask"):
        ds.batch(4, pad_remainder=True)
