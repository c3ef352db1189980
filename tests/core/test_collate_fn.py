import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, UserCodeError, from_arrays


def numbers(count=7):
    return from_arrays({"v": np.arange(count)})


def as_list(rows):
    return [int(row["v"]) for row in rows]


@pytest.mark.parametrize("result", [None, [], {}, (1, "a"), {"ids": [[1], [2, 3]]}, object()])
def test_the_batch_is_the_very_object_that_it_returns(result):
    batches = list(numbers().batch(3, collate_fn=lambda rows: result).prefetch())
    assert [batch is result for batch in batches] == [True] * 3


def test_it_gets_rows_in_the_form_of_the_dataset():
    ds = from_arrays({"text": ["a", "b"], "y": [0, 1]})
    assert ds.batch(2, collate_fn=list)[0] == [{"text": "a", "y": 0}, {"text": "b", "y": 1}]
    labelled = ds.with_label("y").batch(2, collate_fn=list)
    assert labelled[0] == [({"text": "a"}, 0), ({"text": "b"}, 1)]
    pairs = GeneratorDataset(lambda: iter([(1, "a"), (2, "b")]), ["n", "text"])
    assert list(pairs.batch(2, collate_fn=list)) == [[(1, "a"), (2, "b")]]


def test_rows_need_not_fit_one_array():
    shapes = [(2,)] * 100 + [(3,), (2, 2), ()]
    ds = numbers(len(shapes)).map(lambda v: np.ones(shapes[v]), "v")
    batches = ds.batch(8, collate_fn=lambda rows: [row["v"].shape for row in rows])
    assert [shape for batch in batches for shape in batch] == shapes


def test_length_indexing_and_the_remainder():
    ds = numbers().batch(3, collate_fn=as_list)
    assert (len(ds), ds[-1]) == (3, [6])
    assert list(numbers().batch(3, True, collate_fn=as_list)) == [[0, 1, 2], [3, 4, 5]]
    with pytest.raises(ValueError, match="not both"):
        numbers().batch(3, pad_remainder=True, collate_fn=as_list)


@pytest.mark.parametrize("rank", [0, 1])
def test_it_shards_and_resumes_as_plain_batches_do(rank):
    rows, collated = numbers(41).shuffle().shard(2, rank), []
    expected = [batch["v"].tolist() for batch in rows.batch(4).iterator(epoch=1)]
    ds = rows.batch(4, collate_fn=lambda own: collated.append(as_list(own)) or collated[-1])
    batches = ds.iterator(epoch=1)
    assert [next(batches), next(batches)] == expected[:2]
    collated.clear()
    assert list(ds.iterator(state=batches.state_dict())) == collated == expected[2:]


def test_later_stages_get_its_results():
    ds = numbers().batch(3, collate_fn=lambda rows: {"x": np.array(as_list(rows))})
    full = ds.filter(lambda batch: len(batch["x"]) == 3).map(lambda batch: {"y": -batch["x"]})
    assert [batch["y"].tolist() for batch in full] == [[0, -1, -2], [-3, -4, -5]]


def test_its_error_comes_after_the_earlier_batches():
    found = []
    with pytest.raises(UserCodeError, match="IndexError"):
        found.extend(numbers().batch(3, collate_fn=lambda rows: rows[2]["v"]))
    assert found == [2, 5]


@pytest.mark.parametrize("method", ["cache", "unbatch", "to_arrays", "blocks"])
def test_what_would_make_columns_of_its_results_is_refused(method):
    with pytest.raises(PipelineError, match="collate_fn"):
        getattr(numbers().batch(3, collate_fn=list), method)()
