"""Ranks that have divided different rows say so."""

import uuid

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, from_arrays

group = pytest.importorskip("torch.distributed")
fake = pytest.importorskip("torch.testing._internal.distributed.fake_pg")
loader = pytest.importorskip("feedline.torch").loader


@pytest.fixture
def as_rank():
    """Return a function that gives the values of an epoch on one of two ranks, which take turns."""
    store = group.HashStore()

    def values(rank, ds):
        group.init_process_group("fake", store=store, rank=rank, world_size=2)
        try:
            return [v for batch in loader(ds) for v in batch["v"].tolist()]
        finally:
            group.destroy_process_group()

    return values


def without(bad, rows):
    def checked(v):
        if v in bad:
            raise FileNotFoundError(v)
        return v

    return from_arrays({"v": np.arange(rows)}).map(checked, "v", on_error="skip").batch(4)


@pytest.mark.parametrize(("rows", "where"), [(100, "the end"), (3000, "step 256")])
def test_a_row_that_always_fails_on_one_rank_is_noticed(as_rank, rows, where):
    as_rank(0, without({3}, rows))
    with pytest.raises(PipelineError, match=f"by {where} of epoch 0, rank 1 has had other rows"):
        as_rank(1, without({3, 50}, rows))


def test_ranks_that_agree_go_through_two_datasets_with_one_fingerprint(as_rank):
    first, second = (
        [as_rank(rank, without(bad, 3000)) for bad in ({3}, {4, 5})] for rank in (0, 1)
    )
    assert sorted(first[0] + second[0]) == [v for v in range(3000) if v != 3]
    assert sorted(first[1] + second[1]) == [v for v in range(3000) if v not in (4, 5)]


def test_noise_in_a_generators_values_is_no_disagreement(as_rank):
    def rows():
        return ({"v": v, "noise": uuid.uuid4().int % 1000} for v in range(3000))

    first, second = (as_rank(rank, GeneratorDataset(rows).batch(4)) for rank in (0, 1))
    assert sorted(first + second) == list(range(3000))
