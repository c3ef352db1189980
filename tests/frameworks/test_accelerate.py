from itertools import islice

import numpy as np
import pytest

from feedline.core import from_arrays

accelerate = pytest.importorskip("accelerate")
torch = pytest.importorskip("torch")
loader = pytest.importorskip("feedline.torch").loader


def registered():
    accelerator = accelerate.Accelerator(cpu=True)
    ds = from_arrays({"id": np.arange(20)}).shuffle(seed=1).batch(8)
    batches = accelerator.prepare(loader(ds, accelerator.device))
    accelerator.register_for_checkpointing(batches)
    return accelerator, batches


def test_every_saved_state_resumes(tmp_path):
    accelerator, batches = registered()
    whole = []
    for _ in range(2):
        for batch in batches:
            whole.append(batch["id"].tolist())
            accelerator.save_state(tmp_path / str(len(whole)))
    for step in range(1, 7):
        accelerator, batches = registered()
        accelerator.load_state(tmp_path / str(step))
        assert [b["id"].tolist() for _ in range(batches.epoch, 2) for b in batches] == whole[step:]


def numbers(count):
    return from_arrays({"id": np.arange(count)})


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


PIPELINES = {
    "table": lambda rows: rows.batch(2),
    "stream": lambda rows: rows.filter(lambda row: True).batch(2),
}


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_the_last_batch_of_an_epoch_makes_a_step(pipeline):
    accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=2)
    batches, steps = accelerator.prepare(loader(PIPELINES[pipeline](numbers(10)))), []
    for _ in range(2):
        for _ in batches:
            assert len(list(loader(numbers(2).batch(2)))) == 1  # An evaluation on the way.
            with accelerator.accumulate():
                steps.append(accelerator.sync_gradients)
    assert steps == [False, True, False, True, True] * 2
    assert not accelerator.gradient_state.in_dataloader


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("skipped", [0, 3, 5])
def test_skipped_batches_are_left_out_and_the_next_epoch_follows(pipeline, skipped):
    ds = PIPELINES[pipeline](numbers(10).shuffle(seed=1))
    batches = loader(ds)
    batches.set_epoch(2)
    assert ids(accelerate.skip_first_batches(batches, skipped)) == ids(ds.iterator(2))[skipped:]
    assert ids(batches) == ids(ds.iterator(3))


def test_skipped_batches_are_not_read_and_a_loaded_state_is_not_skipped_again():
    read = []
    ds = numbers(1000).map(lambda n: read.append(n) or n, "id", output_types=np.int64).batch(100)
    first, resumed = loader(ds), loader(ds)
    assert len(list(islice(first, 7))) == 7
    for batches in (loader(ds), resumed):
        resumed.load_state_dict(first.state_dict())
        read.clear()
        rest = accelerate.skip_first_batches(batches, 7)
        assert (len(rest), np.ravel(ids(rest)).tolist()) == (3, list(range(700, 1000)))
        assert sorted(read) == list(range(700, 1000))


@pytest.mark.parametrize("name", ["_add_dataloader", "active_dataloader"])
def test_an_accelerate_that_tracks_loaders_in_another_way_fails(monkeypatch, name):
    accelerator = accelerate.Accelerator(cpu=True)
    monkeypatch.delattr(accelerate.state.GradientState, name)
    with pytest.raises(AttributeError, match=name):
        for batch in loader(numbers(4).batch(2)):
            accelerator.gather_for_metrics(batch)


def gather_and_accumulate(folder):
    accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=2)
    tokens = from_arrays({"id": np.arange(11), "tokens": [[1] * (n + 1) for n in range(11)]})
    results = []
    for ds in (numbers(11).batch(4), numbers(17).batch(4), tokens.batch_by_length("tokens", 16)):
        own, gathered, names, steps = [], [], [], []
        for batch in accelerator.prepare(loader(ds)):
            own += batch["id"].tolist()
            gathered += accelerator.gather_for_metrics({"id": batch["id"]})["id"].tolist()
            names += accelerator.gather_for_metrics(list(map(str, batch["id"].tolist())))
            with accelerator.accumulate():
                steps.append(accelerator.sync_gradients)
        at_once = accelerator.gather_for_metrics(torch.tensor(own))
        assert sorted(at_once.tolist()) == sorted(gathered)
        results.append([own, gathered, names, steps])
    usual = accelerator.prepare(torch.utils.data.DataLoader(range(11), 4))
    return results, [n for batch in usual for n in accelerator.gather_for_metrics(batch).tolist()]


@pytest.mark.timeout(300)
def test_two_ranks_train_on_each_row_once_and_gather_it_once(on_two_ranks, tmp_path):
    (first, usual), (second, _) = on_two_ranks(gather_and_accumulate, tmp_path)
    for rows, (own, gathered, names, steps), other in zip((11, 17, 11), first, second, strict=True):
        assert sorted(own + other[0]) == sorted(gathered) == list(range(rows))
        assert names == list(map(str, gathered))
        assert [gathered, names, steps] == other[1:]
        assert steps[-1]
    assert usual == list(range(11))
