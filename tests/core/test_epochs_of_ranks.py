"""Ranks count their epochs without asking each other, so what one does alone must not count."""

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, from_arrays


def shuffled():
    return from_arrays({"v": np.arange(96)}).shuffle(seed=3)


def values(batches):
    return [v for batch in batches for v in batch["v"].tolist()]


def order_of(epoch):
    return values(shuffled().batch(8).iterator(epoch=epoch))


LOOKS = {
    "a few rows": lambda whole, own: own.take(2).to_arrays(),
    "a loop over a few": lambda whole, own: list(own.take(3)),
    "a few rows of batches": lambda whole, own: list(own.unbatch().take(5)),
    "all as arrays": lambda whole, own: own.to_arrays(),
    "one batch": lambda whole, own: next(iter(own)),
    "descriptions": lambda whole, own: (repr(own), own._repr_html_(), own.schema, own[3]),
    "an unsharded pass": lambda whole, own: list(whole),
    "unsharded blocks": lambda whole, own: list(whole.blocks()),
    "another number of shards": lambda whole, own: list(whole.shard(2, 0)),
    "a loader": lambda whole, own: list(own.loader()),
}


@pytest.mark.parametrize("look", LOOKS)
def test_what_one_rank_does_alone_leaves_it_in_the_epoch_of_the_others(look):
    whole = shuffled()
    own = whole.shard(3, 0).map(lambda v: v, "v").batch(4)
    for epoch in range(3):
        LOOKS[look](whole, own)
        assert values(own) == order_of(epoch)[::3]


@pytest.mark.parametrize("rank", [0, 1])
def test_take_in_a_training_loop_gets_each_epoch_in_turn(rank):
    own = shuffled().shard(2, rank).batch(4)
    for epoch in range(3):
        if rank == 0:
            own.take(5).to_arrays()
            list(own.take(2))
        assert values(own.take(5)) == order_of(epoch)[rank::2][:20]


def test_a_pipeline_that_is_sharded_anew_for_each_epoch_goes_on():
    whole = shuffled()
    for epoch in range(3):
        assert values(whole.shard(2, 1).batch(4)) == order_of(epoch)[1::2]


def test_shards_of_one_dataset_in_one_process_count_apart():
    whole = shuffled()
    for epoch in range(2):
        found = [values(whole.shard(2, rank).batch(4)) for rank in range(2)]
        assert found == [order_of(epoch)[::2], order_of(epoch)[1::2]]


def test_a_look_shows_the_pass_that_comes_next():
    own = shuffled().shard(2, 0).batch(4)
    list(own), list(own)
    assert own.take(1).to_arrays()["v"].tolist() == order_of(2)[::2][:4]


def long_epochs():
    return from_arrays({"v": np.arange(4000)}).shuffle().shard(2, 0).batch(4)


def test_a_take_whose_length_changes_with_each_epoch_is_refused():
    own = long_epochs()
    list(own.take(110)), list(own.take(120))
    for _ in range(2):
        with pytest.raises(PipelineError, match=r"epoch 0 again.*iterator\(epoch="):
            iter(own.take(130))
    assert values(own.take(130).iterator(epoch=2)) == values(own.iterator(epoch=2))[:520]


def test_one_rank_may_look_at_any_few_elements():
    own = long_epochs()
    first = values(own.iterator(epoch=0))
    for count in (2, 5, 10, 50, 100):
        assert values(own.take(count)) == first[: 4 * count]
    assert values(own) == first


def test_takes_for_training_for_a_score_and_for_a_look_go_together():
    own = long_epochs()
    list(own.take(5))
    for epoch in range(3):
        assert values(own.take(200)) == values(own.iterator(epoch=epoch))[:800]
        list(own.take(110))
    assert len(list(own.take(120))) == 120


def test_any_takes_may_follow_a_generator_whose_epochs_are_all_alike():
    own = GeneratorDataset(lambda: iter(range(960)), ["v"]).shard(2, 0)
    assert [len(list(own.take(count))) for count in (110, 120, 130)] == [110, 120, 130]
