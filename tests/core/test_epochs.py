import threading

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, from_arrays
from feedline.samplers import Permutation


def numbers(n=50):
    return from_arrays({"v": np.arange(n)})


def order(elements):
    return np.hstack([element["v"] for element in elements]).tolist()


def test_each_pass_is_the_next_epoch_also_through_derived_datasets():
    ds = numbers().shuffle(seed=3)
    passes = [order(ds), order(ds.batch(8)), order(ds.map(lambda row: row).batch(7))]
    assert passes == [Permutation(50, 3, epoch)[:].tolist() for epoch in range(3)]


def test_a_peek_does_not_count_but_a_second_element_does():
    ds = numbers().shuffle()
    next(iter(ds)), ds[3], len(ds), ds.element_spec, repr(ds)
    iterator = iter(ds)
    assert iterator.epoch == 0
    next(iterator), next(iterator)
    assert iter(ds).epoch == 1


def test_the_only_element_counts():
    ds = numbers().shuffle().batch(50)
    assert order([next(iter(ds))]) != order([next(iter(ds))])


def test_a_given_epoch_and_a_loader_leave_the_counter_alone():
    ds = numbers().shuffle()
    assert order(ds.iterator(epoch=5)) == order(ds.iterator(epoch=5))
    list(ds.loader())
    assert iter(ds).epoch == 0


def test_seed_and_epoch_are_not_interchangeable():
    assert order(numbers().shuffle(seed=1)) != order(numbers().shuffle(seed=0).iterator(epoch=1))


def test_repetitions_differ_and_each_holds_every_row():
    passes = np.reshape(order(numbers().shuffle().repeat(3).batch(16)), (3, 50))
    assert (np.sort(passes) == np.arange(50)).all()
    assert len(set(map(tuple, passes))) == 3


def test_take_follows_each_epoch_and_skip_refuses_to():
    ds = numbers().shuffle()
    assert order(ds.take(5)) != order(ds.take(5))
    with pytest.raises(PipelineError, match="split"):
        ds.skip(5)


def test_indexing_shows_the_next_pass():
    ds = numbers().shuffle().batch(8)
    shown = [ds[0], ds[-1]]
    batches = list(ds)
    assert order(shown) == order([batches[0], batches[-1]])
    with pytest.raises(IndexError):
        ds[7]


@pytest.mark.parametrize(
    "empty",
    [numbers(0), numbers().filter(lambda row: False), GeneratorDataset(lambda: iter(()), ["v"])],
)
def test_an_endless_repeat_of_nothing_raises(empty):
    with pytest.raises(PipelineError, match="never give a row"):
        next(iter(empty.repeat().batch(2)))


def test_loader_binds_its_epoch_at_the_first_next():
    ds = numbers().shuffle().batch(10)
    loader = ds.loader()
    early = iter(loader)
    loader.set_epoch(4)
    assert order(early) == order(ds.iterator(epoch=4))
    assert (loader.epoch, len(loader)) == (5, 5)
    assert order(loader) == order(ds.iterator(epoch=5))


def test_two_threads_on_one_iterator_get_each_row_once():
    iterator, seen = iter(numbers(20_000).shuffle().batch(7)), [[], []]
    threads = [threading.Thread(target=part.extend, args=[iterator]) for part in seen]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert sorted(order(seen[0] + seen[1])) == list(range(20_000))


def test_two_threads_on_one_dataset_each_get_a_whole_pass():
    ds, seen = numbers(20_000).shuffle().batch(64), [[], []]
    threads = [threading.Thread(target=part.extend, args=[ds]) for part in seen]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert sorted(order(seen[0])) == sorted(order(seen[1])) == list(range(20_000))
