import json

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, StateError, from_arrays


def numbers(n):
    return from_arrays({"v": np.arange(n)})


def lists(elements):
    return [np.asarray(element["v"]).tolist() for element in elements]


def after(ds, count):
    iterator = iter(ds)
    return lists(next(iterator) for _ in range(count)), json.loads(
        json.dumps(iterator.state_dict())
    )


def test_nine_rows_on_two_ranks():
    ranks = [lists(numbers(9).shard(2, rank).batch(4)) for rank in range(2)]
    assert [len(batches) for batches in ranks] == [2, 2]
    assert sorted(v for batches in ranks for batch in batches for v in batch) == list(range(9))


@pytest.mark.parametrize("saves", [(3, 7), (5,), (5, 5, 10), (0, 1, 2), tuple(range(15))])
def test_a_loader_restored_again_and_again_gives_the_uninterrupted_run(saves):
    def make():
        return numbers(23).shuffle(seed=1).batch(5).loader()

    loader = make()
    expected = [lists(loader) for _ in range(3)]
    loader, seen, saves = make(), [[], [], []], list(saves)
    while loader.epoch < 3:
        epoch, count = loader.epoch, 0
        for batch in loader:
            seen[epoch].append(batch["v"].tolist())
            count += 1
            if sum(map(len, seen)) in saves:
                break
        assert count, "an epoch was empty"
        state, loader = loader.state_dict(), make()
        loader.load_state_dict(state)
    assert seen == expected


def test_a_restored_iterator_is_followed_by_the_later_epochs():
    first = numbers(23).shuffle().batch(5)
    list(first)
    head, state = after(first, 2)
    second = numbers(23).shuffle().batch(5)
    assert head + lists(second.iterator(state=state)) == lists(first.iterator(epoch=1))
    assert lists(second) == lists(first.iterator(epoch=2))


def test_a_buffer_shuffle_of_a_generator_saved_at_every_position():
    def make():
        return GeneratorDataset(lambda: ({"v": v} for v in range(30))).shuffle(8, seed=2)

    whole = lists(make())
    assert whole != sorted(whole) == list(range(30))
    for count in range(31):
        head, state = after(make(), count)
        assert head + lists(make().iterator(state=state)) == whole


def test_two_steps_on_three_ranks_and_the_rest_on_two():
    def make(ranks, rank):
        return numbers(24).shuffle().shard(ranks, rank).batch(2)

    heads, states = zip(*(after(make(3, rank), 2) for rank in range(3)), strict=True)
    tails = [lists(make(2, rank).iterator(state=states[0])) for rank in range(2)]
    assert sorted(np.concatenate([*heads, *tails], axis=None)) == list(range(24))


@pytest.mark.parametrize("buffer_size", [None, 50])
def test_rows_before_the_state_are_not_mapped(buffer_size):
    called = []
    ds = (
        numbers(1000)
        .map(lambda v: called.append(int(v)) or v, "v")
        .shuffle(buffer_size=buffer_size)
        .batch(10)
    )
    head, state = after(ds, 90)
    called.clear()
    tail = lists(ds.iterator(state=state))
    assert called == np.ravel(tail).tolist()
    assert sorted(np.ravel(head + tail)) == list(range(1000))


def test_the_state_counts_what_was_received_not_what_was_prefetched():
    head, state = after(numbers(100).batch(3).prefetch(20), 2)
    assert head + lists(numbers(100).batch(3).iterator(state=state)) == lists(numbers(100).batch(3))
    assert len(json.dumps(state)) < 200


@pytest.mark.parametrize(
    "other",
    [
        numbers(31).shuffle(seed=1),
        numbers(30).shuffle(seed=2),
        numbers(30),
        from_arrays({"v": np.arange(30) + 1}).shuffle(seed=1),
    ],
)
def test_a_state_from_other_data_or_another_seed_is_refused(other):
    _, state = after(numbers(30).shuffle(seed=1).batch(4), 2)
    with pytest.raises(ValueError, match="other data, another seed"):
        other.batch(4).iterator(state=state)


@pytest.mark.parametrize(
    "change",
    [
        {"version": 99},
        {"position": -1},
        {"epoch": "1"},
        {"finished": None},
        {"marks": [1]},
        {"marks": [2, None, None]},
        {"marks": [[], [], []]},
        {"marks": 5},
        {"marks": [2, 10**6, None]},
        {"marks": [7, 8, None]},
    ],
)
def test_a_damaged_state_is_refused(change):
    ds = numbers(30).batch(4)
    with pytest.raises(StateError):
        list(ds.iterator(state=after(ds, 2)[1] | change))


def test_a_stream_that_has_become_shorter_is_refused():
    _, state = after(GeneratorDataset(lambda: ({"v": v} for v in range(30))).batch(4), 5)
    with pytest.raises(StateError, match="ends at"):
        list(GeneratorDataset(lambda: ({"v": v} for v in range(9))).batch(4).iterator(state=state))


def test_a_filter_between_shard_and_batch_needs_even_false():
    with pytest.raises(PipelineError, match="even=False"):
        numbers(9).shard(2, 0).filter(lambda row: row["v"] > 2).batch(2)
    ds = numbers(9).shard(2, 0, even=False).filter(lambda row: row["v"] > 2).batch(2)
    assert lists(ds) == [[4, 6], [8]]


def test_batching_again_after_shard_needs_equal_rows():
    with pytest.raises(PipelineError, match="even=False"):
        numbers(9).shard(2, 0).batch(3).unbatch().batch(4)
    assert lists(numbers(9).shard(2, 0).batch(2, True).unbatch().batch(4)) == [[0, 2, 4, 6]]
