"""`mix(stop="first")`."""

import numpy as np
import pytest

from feedline.core import Dataset, GeneratorDataset, from_arrays


def inputs(sizes, is_stream=False):
    """The ten thousands of a value say which input it is from."""
    spans = [range(10_000 * n, 10_000 * n + size) for n, size in enumerate(sizes)]
    if is_stream:
        return [GeneratorDataset(lambda span=span: ({"v": v} for v in span)) for span in spans]
    return [from_arrays({"v": np.array(span, np.int64)}) for span in spans]


def values(rows):
    return [int(row["v"]) for row in rows]


@pytest.mark.parametrize("is_stream", [False, True])
@pytest.mark.parametrize("sizes", [(1, 50), (256,), (300, 300), (2000, 700, 5000), (3, 2, 2)])
def test_it_is_the_whole_mix_until_one_input_has_given_its_last_row(sizes, is_stream):
    weights, last_rows = range(1, len(sizes) + 1), [10_000 * n + s - 1 for n, s in enumerate(sizes)]
    for seed in range(3):
        whole = values(Dataset.mix(inputs(sizes), weights, seed=seed))
        end = min(map(whole.index, last_rows)) + 1
        mixed = Dataset.mix(inputs(sizes, is_stream), weights, seed=seed, stop="first")
        assert values(mixed) == whole[:end]


def test_the_weights_hold_to_the_end():
    found = np.array(values(Dataset.mix(inputs([9000, 1000]), [3, 1], stop="first")))
    assert (found >= 10_000).sum() == 1000
    assert 0.2 < (found[-1000:] >= 10_000).mean() < 0.3


def test_an_endless_input_does_not_make_it_endless():
    finite, other = inputs([20, 3])
    found = finite.mix([other.repeat()], stop="first").to_arrays()["v"]
    assert (found[found < 10_000].tolist(), found[-1]) == (list(range(20)), 19)


def test_an_empty_input_ends_it_unless_it_has_no_weight():
    assert values(Dataset.mix(inputs([3, 0]), stop="first")) == []
    assert values(Dataset.mix(inputs([3, 0]), [1, 0], stop="first")) == [0, 1, 2]


def test_it_resumes_up_to_its_last_row():
    ds = Dataset.mix(inputs([300, 900]), stop="first")
    rows = ds.iterator(epoch=2)
    steps = [(int(row["v"]), rows.state_dict()) for row in rows]
    for place in 0, 255, 256, len(steps) - 2, len(steps) - 1:
        assert values(ds.iterator(state=steps[place][1])) == [v for v, _ in steps[place + 1 :]]


def test_its_length_is_not_known_and_other_choices_are_refused():
    with pytest.raises(TypeError, match="stream"):
        len(Dataset.mix(inputs([3, 4]), stop="first"))
    with pytest.raises(ValueError, match="'all' or 'first'"):
        Dataset.mix(inputs([3, 4]), stop="last")
